//! The wait for one trigger's event, and the record of what it saw.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::future::join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use refute_history::{
    Bound, Evidence, FaultRecord, Nanos, NearEvent, Side, TriggerMatch, TriggerRecord,
};
use refute_plan::{Point, Trigger};
use refute_proto::{Effect, Gate, Matched, Request, WatchSpec, Watched};

use super::round::RunningRound;
use super::sessions::NodeSession;
use super::steps::{Step, new_id};

/// How many other events a trigger that never matched lists.
const NEAREST_EVENTS: usize = 5;

/// The event that a trigger waited for.
#[derive(Clone)]
pub(super) struct Hit {
    /// Its place among the system's nodes.
    pub node: Option<usize>,
    event: String,
    ts: Nanos,
    /// When the hold was over.
    pub acted_ts: Nanos,
}

pub(super) struct Watching<'a> {
    round: &'a RunningRound<'a>,
    trigger: &'a Trigger,
    predecessor: Option<&'a Step<'a>>,
    /// Each watched node, and what its agent does at a match.
    nodes: Vec<(usize, Effect)>,
    /// For each of the system's nodes. A watch stays where it began.
    sessions: Vec<Arc<NodeSession>>,
    not_before_ts: Nanos,
    /// Absent where the coordinator sees the event by itself.
    watch: Option<u64>,
    elections: AtomicU64,
    /// Whether each node led before the fault, where an election is awaited.
    led: Vec<Option<bool>>,
}

impl<'a> Watching<'a> {
    /// Events count from `gate` on, if there is one. A refusal goes into `record`.
    pub async fn begin(
        round: &'a RunningRound<'a>,
        step: &Step<'_>,
        trigger: &'a Trigger,
        nodes: Vec<(usize, Effect)>,
        gate: Option<Gate>,
        record: &mut FaultRecord,
    ) -> Watching<'a> {
        let event = trigger.event(&round.system.members());
        let watching = Watching {
            round,
            trigger,
            predecessor: round.predecessor(step, trigger),
            nodes,
            sessions: round.system.nodes.iter().map(|it| it.session()).collect(),
            not_before_ts: step.scheduled.at.nanos(),
            watch: event.is_some().then(new_id),
            elections: AtomicU64::new(0),
            led: match trigger.leader_change && gate.is_some() {
                true => round.system.who_leads().await,
                false => Vec::new(),
            },
        };
        let Some((event, watch)) = event.zip(watching.watch) else {
            return watching;
        };
        let lifted = watching.predecessor.map(|it| Gate::Lifted(it.id));
        let begun = watching.nodes.iter().map(|&(node, effect)| {
            let spec = Box::new(WatchSpec {
                event: event.clone(),
                nth: trigger.nth.unwrap_or(1),
                hold: trigger.hold.unwrap_or_default(),
                not_before_ns: watching.sessions[node]
                    .timeline()
                    .on_agent(watching.not_before_ts),
                gates: gate.into_iter().chain(lifted).collect(),
                effect,
            });
            watching.sessions[node].call(Request::Watch { watch, spec })
        });
        for (&(node, _), begun) in watching.nodes.iter().zip(join_all(begun).await) {
            round.note_refusal(record, &watching.sessions[node], begun);
        }
        watching
    }

    /// An agent that has a part in the gate's fault has opened it already.
    pub async fn open(&self, gate: Gate, ts: Nanos) {
        self.tell_agents(|node, watch| Request::OpenWatch {
            watch,
            gate,
            at_ns: self.sessions[node].timeline().on_agent(ts),
        })
        .await;
    }

    async fn tell_agents(&self, request: impl Fn(usize, u64) -> Request) {
        let nodes = self
            .nodes
            .iter()
            .filter_map(|&(node, _)| Some(self.sessions[node].call(request(node, self.watch?))));
        join_all(nodes).await;
    }

    /// Waits for the first match on any node.
    pub async fn wait(&self, deadline: impl Future<Output = ()>) -> Option<Hit> {
        let round = self.round;
        let never_opens = async {
            if self.await_predecessor().await {
                std::future::pending().await
            }
        };
        let over = async {
            tokio::select! {
                () = deadline => {}
                () = never_opens => {}
            }
        };
        let seen_here = async {
            if self.trigger.leader_change {
                return self.await_election().await;
            }
            let is_lifted = self.await_predecessor().await;
            round.sleep_until(self.not_before_ts).await;
            is_lifted.then(|| self.hit_now(None, self.trigger.describe()))
        };
        let hit = match self.watch {
            Some(watch) => self.await_match(watch, over).await,
            None => tokio::select! {
                biased;
                hit = seen_here => hit,
                () = over => None,
            },
        };
        hit.filter(|_| !round.system.notes.broken.is_cancelled())
    }

    /// False if the fault that `after` names was never applied.
    pub async fn await_predecessor(&self) -> bool {
        let Some(predecessor) = self.predecessor else {
            return true;
        };
        let _load_goes_on = self.round.load_end.wait_for(0);
        predecessor.over.cancelled().await;
        let was_applied = predecessor.was_applied.load(Relaxed);
        if was_applied {
            self.round.leave_time_to_recover();
            (self.open(Gate::Lifted(predecessor.id), self.round.now())).await;
        }
        was_applied
    }

    async fn await_match(&self, watch: u64, over: impl Future<Output = ()>) -> Option<Hit> {
        let round = self.round;
        let answers = self.nodes.iter().map(|&(node, _)| async move {
            let answer = self.sessions[node].ask(Request::AwaitMatch { watch });
            let Matched {
                event,
                at_ns,
                acted_ns,
            } = answer.await.unwrap_or(None)?;
            let timeline = self.sessions[node].timeline();
            Some(Hit {
                node: Some(node),
                event,
                ts: timeline.place(at_ns),
                acted_ts: timeline.place(acted_ns),
            })
        });
        let mut hits = FuturesUnordered::from_iter(answers).filter_map(std::future::ready);
        tokio::select! {
            hit = hits.next() => hit,
            () = over => {
                // A caller may be in its hold just now, and its fault needs the load.
                let _load_goes_on = round.load_end.wait_for(0);
                self.tell_agents(|_, watch| Request::CloseWatch { watch }).await;
                hits.next().await
            }
        }
    }

    async fn await_election(&self) -> Option<Hit> {
        let mut elections = std::pin::pin!(self.round.system.elections(self.led.clone()));
        while let Some(node) = elections.next().await {
            let is_open = self.round.now() >= self.not_before_ts
                && self.predecessor.is_none_or(|it| it.over.is_cancelled());
            let counts = is_open && self.nodes.iter().any(|(own, _)| *own == node);
            if counts
                && self.elections.fetch_add(1, Relaxed) + 1 >= self.trigger.nth.unwrap_or(1).into()
            {
                let name = &self.round.system.nodes[node].name;
                return Some(self.hit_now(Some(node), format!("{name} became the leader")));
            }
        }
        None
    }

    /// Those on which agents watch.
    pub fn sessions(&self) -> impl Iterator<Item = &Arc<NodeSession>> {
        let watched = self.nodes.iter().filter(|_| self.watch.is_some());
        watched.map(|(node, _)| &self.sessions[*node])
    }

    /// Whether the agent that had the match has fired its own part.
    pub fn has_fired(&self, hit: &Hit) -> bool {
        let mut nodes = self.nodes.iter();
        nodes.any(|(node, effect)| Some(*node) == hit.node && *effect != Effect::Report)
    }

    fn hit_now(&self, node: Option<usize>, event: String) -> Hit {
        let ts = self.round.now();
        Hit {
            node,
            event,
            ts,
            acted_ts: ts,
        }
    }

    /// Lets the callers go.
    pub async fn end(self, hit: Option<Hit>) -> TriggerRecord {
        let nodes = &self.round.system.nodes;
        let asked = self.nodes.iter().filter_map(|&(node, effect)| {
            let answer =
                self.sessions[node].ask::<Watched>(Request::EndWatch { watch: self.watch? });
            Some(async move { (node, effect, answer.await.unwrap_or_default()) })
        });
        let watched = join_all(asked).await;
        let occurrences = watched.iter().map(|(.., it)| it.occurrences).max();
        let matched = hit.map(|hit| {
            let own = watched.iter().find(|(node, ..)| Some(*node) == hit.node);
            TriggerMatch {
                node: hit.node.map(|node| nodes[node].name.clone()),
                event: hit.event,
                ts: hit.ts,
                local: own.is_some_and(|(_, effect, _)| *effect != Effect::Report),
                released_early: own.is_some_and(|(.., it)| it.released_early),
            }
        });
        let others = watched.into_iter().flat_map(|(.., it)| it.others);
        let names = self.nodes.iter().map(|(node, _)| nodes[*node].name.clone());
        TriggerRecord {
            wanted: self.trigger.describe(),
            watched: names.collect(),
            occurrences: occurrences
                .unwrap_or(self.elections.load(Relaxed).max(matched.is_some().into())),
            nearest: nearest(self.trigger, others.filter(|_| matched.is_none())),
            matched,
            ended_ts: self.round.now(),
        }
    }
}

fn nearest(wanted: &Trigger, others: impl Iterator<Item = Point>) -> Vec<NearEvent> {
    let mut others: Vec<Point> = others.collect();
    others.sort_by_cached_key(|point| {
        let unlikeness = 1.0 - wanted.similarity(&point.when);
        ((unlikeness * 1000.0) as u32, u64::MAX - point.count)
    });
    let each = others.into_iter().map(|point| NearEvent {
        node: point.node,
        clause: point.when.clause(),
        count: point.count,
    });
    each.take(NEAREST_EVENTS).collect()
}

/// Makes a trigger's match part of the evidence that the fault owes.
pub(super) fn demand_match(record: &mut FaultRecord, key: &str, trigger: &TriggerRecord) {
    let what = format!("matches of `{key}`");
    let matches = f64::from(trigger.matched.is_some());
    let evidence = Evidence::new(Side::Injector, &what, matches);
    record.evidence.push(evidence.needing(Bound::AtLeast(1.0)));
    record.demands.push(what);
}
