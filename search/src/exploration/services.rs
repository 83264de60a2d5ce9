//! The calls that unlike nodes make to each other, as points.

use std::collections::BTreeSet;

use refute_history::Model;
use refute_plan::{Fault, RunsOn, ServiceCall, ServicePoint};
use refute_verdict::{Behaviour, ExploredPoint};
use serde::{Deserialize, Serialize};

use super::Subject;
use super::points::{MAX_MISSES, in_ms, role_of};
use super::queues::{QueueId, Queues};
use super::recipe::{Recipe, millis};

const MAX_CALLS: usize = 300;

/// The weights of the two queues, as multiples of all the others together. An application's own
/// bugs lie in its calls, and its database's many files must not crowd those out.
const HTTP_WEIGHT: f64 = 1.2;
const OTHER_WEIGHT: f64 = 0.6;
/// With no HTTP and a built-in model, the system is a database, and its calls are its replication.
const DATABASE_WEIGHT: f64 = 0.05;

/// A point on a socket names no port from here on.
const FIRST_EPHEMERAL_PORT: u16 = 32768;

/// A call that came once is taken to come about once in this time.
const MIN_WINDOW_MS: u64 = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Services {
    all: Vec<KnownCall>,
    /// Each caller with a node and a port to which its own programs were seen to send.
    links: BTreeSet<(String, String, Option<u16>)>,
    /// For HTTP calls, and for the others.
    queues: Option<[QueueId; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownCall {
    /// The node that serves it.
    pub node: String,
    role: String,
    pub call: ServiceCall,
    /// The fault without which it has not been seen, as with a compensation or a status check.
    pub context: Option<Fault>,
    pub per_second: f64,
    /// From the start of the load.
    pub first_ms: u64,
    /// How many attacks were chosen, how many landed, and how many met no such call.
    pub tries: u64,
    pub attacks: u64,
    pub misses: u64,
}

impl KnownCall {
    pub fn is_http(&self) -> bool {
        self.call.method.is_some()
    }

    /// A call may have come late by chance, so its attacks do without its context until one misses.
    pub fn needed_context(&self) -> Option<&Fault> {
        self.context.as_ref().filter(|_| self.misses > 0)
    }

    pub fn count_attack(&mut self, has_landed: bool) {
        if !has_landed && self.misses + self.attacks == 0 {
            self.tries = 0;
        }
        self.attacks += u64::from(has_landed);
        self.misses += u64::from(!has_landed);
    }

    pub fn only_reads(&self) -> bool {
        matches!(
            self.call.method.as_deref(),
            Some("GET" | "HEAD" | "OPTIONS")
        )
    }
}

fn is_same_request(one: &ServiceCall, other: &ServiceCall) -> bool {
    (one.port, &one.method, &one.path) == (other.port, &other.method, &other.path)
}

impl Services {
    pub fn all(&self) -> impl Iterator<Item = &KnownCall> {
        self.all.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get_mut(&mut self, place: usize) -> Option<&mut KnownCall> {
        self.all.get_mut(place)
    }

    pub fn listed<'a>(&'a self, scenario: &'a str) -> impl Iterator<Item = ExploredPoint> + 'a {
        self.all.iter().map(move |known| ExploredPoint {
            scenario: scenario.to_owned(),
            role: known.role.clone(),
            phase: (known.context.as_ref())
                .map_or("load".to_owned(), |it| format!("during: {}", it.describe())),
            clause: known.call.clause(&known.node),
            attacks: known.attacks,
            misses: known.misses,
        })
    }

    pub fn owns(&self, queue: QueueId) -> bool {
        self.queues.is_some_and(|own| own.contains(&queue))
    }

    /// The commonest call among those of a queue that have had the least attention. One that only
    /// reads gets less.
    pub fn due(&self, queue: QueueId, subject: &Subject<'_>) -> Option<usize> {
        let wants_http = self.queues?[0] == queue;
        let own = self.all.iter().enumerate().filter(|(_, known)| {
            known.is_http() == wants_http && known.misses <= MAX_MISSES * (1 + known.attacks)
        });
        let due = own.min_by_key(|(place, known)| {
            let is_foreign = (subject.shard).is_some_and(|shard| {
                *place as u64 % u64::from(shard.count()) != u64::from(shard.index() % shard.count())
            });
            let attention = (known.tries + known.misses) * (1 + u64::from(known.only_reads()));
            let rarity = std::cmp::Reverse(known.per_second as u64);
            (attention, is_foreign, known.only_reads(), rarity)
        });
        due.map(|(place, _)| place)
    }

    /// Takes in what a trial's nodes did. Gives how many of its calls were new.
    pub fn learn(
        &mut self,
        subject: &Subject<'_>,
        recipe: &Recipe,
        behaviour: &Behaviour,
        queues: &mut Queues,
    ) -> u64 {
        self.links.extend(
            behaviour
                .points
                .iter()
                .filter_map(|it| Some((it.node.clone(), it.when.peer.clone()?, it.when.port))),
        );
        let before = self.all.len();
        let context = match &recipe.faults[..] {
            [] => Some(None),
            [only] if only.when.is_none() && only.every.is_none() => Some(Some(only)),
            _ => None,
        };
        for point in &behaviour.service_points {
            // Nodes that make one call to each other are the members of a cluster.
            let is_mutual = behaviour.service_points.iter().any(|other| {
                (&other.node, &other.call.from) == (&point.call.from, &point.node)
                    && is_same_request(&other.call, &point.call)
            });
            if let Some(context) = context.filter(|_| !is_mutual)
                && self.is_the_systems_own(subject, point)
            {
                self.add(subject, point, context);
            }
        }
        if !self.all.is_empty() {
            let own = *(self.queues).get_or_insert_with(|| [queues.add(1.0), queues.add(1.0)]);
            let others = queues.weight_without(&own);
            queues.set_weight(own[0], others * HTTP_WEIGHT);
            let is_application = subject.scenario.model == Some(Model::Custom)
                || self.all.iter().any(KnownCall::is_http);
            let share = if is_application {
                OTHER_WEIGHT
            } else {
                DATABASE_WEIGHT
            };
            queues.set_weight(own[1], others * share);
        }
        (self.all.len() - before) as u64
    }

    /// Packets do not tell a node's programs from its clients, or from the rest of its host. A
    /// client that never repeats a request must not be judged as if it did.
    fn is_the_systems_own(&self, subject: &Subject<'_>, point: &ServicePoint) -> bool {
        let from = &point.call.from;
        let has_clients = subject.scenario.workload.as_ref().is_some_and(|load| {
            // With a URL or `leader`, any node may have clients.
            let named = (load.to.as_ref()).filter(|to| *to != "leader" && !to.contains("://"));
            named.is_none_or(|to| to == from || *to == role_of(subject, from))
        });
        let is_alone = !has_clients && subject.system.runs_on != RunsOn::Hosts;
        let port = Some(point.call.port).filter(|port| *port < FIRST_EPHEMERAL_PORT);
        is_alone || (self.links).contains(&(from.clone(), point.node.clone(), port))
    }

    fn add(&mut self, subject: &Subject<'_>, point: &ServicePoint, context: Option<&Fault>) {
        let (first_ms, last_ms) = (in_ms(point.seen.from_ts), in_ms(point.seen.to_ts));
        let window_ms = last_ms.saturating_sub(first_ms).max(MIN_WINDOW_MS);
        let new = KnownCall {
            node: point.node.clone(),
            role: role_of(subject, &point.node),
            call: point.call.clone(),
            // What came before the fault began does not need it.
            context: context.filter(|it| millis(it.at) <= first_ms).cloned(),
            per_second: point.count as f64 * 1000.0 / window_ms as f64,
            first_ms,
            tries: 0,
            attacks: 0,
            misses: 0,
        };
        // One replica of a service stands for the rest.
        let is_alike = |one: &str, other: &str| ServiceCall::are_replicas(one, other);
        let is_full = self.all.len() >= MAX_CALLS;
        let known = self.all.iter_mut().find(|known| {
            is_same_request(&known.call, &new.call)
                && is_alike(&known.node, &new.node)
                && is_alike(&known.call.from, &new.call.from)
        });
        match known {
            // The survey slows the nodes, so later trials correct its figures.
            Some(known) => {
                known.per_second = known.per_second.midpoint(new.per_second);
                known.first_ms = known.first_ms.min(new.first_ms);
                known.context.take_if(|_| new.context.is_none());
            }
            None if is_full => {}
            None => self.all.push(new),
        }
    }
}
