//! What the nodes were seen to do, each with the schedule that brings it about.

use std::collections::BTreeMap;

use refute_history::{Call, Nanos};
use refute_plan::{Fault, Point, Target, Trigger};
use refute_verdict::{Behaviour, ExploredPoint, TrialResult};
use serde::{Deserialize, Serialize};

use super::queues::{self, QueueId, Queues};
use super::recipe::{Recipe, millis};
use super::{Subject, names};

/// Names that never repeat must not fill the memory.
pub const MAX_POINTS: usize = 3000;
/// A longer schedule is seldom met twice in the same way.
const MAX_STEPS_BEFORE_A_POINT: usize = 3;
/// A point that has been waited for this often, and never come, came by chance.
pub const MAX_MISSES: u64 = 2;

/// The role of a node that is in no group.
pub const NODE: &str = "node";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Points {
    all: Vec<KnownPoint>,
    contexts: Vec<Context>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownPoint {
    pub role: String,
    pub when: Trigger,
    context: usize,
    queue: QueueId,
    /// Those that showed it.
    pub nodes: Vec<String>,
    /// It has not been seen without its context.
    is_revealed: bool,
    /// A later trial has shown it too.
    pub has_recurred: bool,
    pub count: u64,
    /// Its first and its last occurrence, from the start of the load.
    pub first_ms: u64,
    pub last_ms: u64,
    /// How many attacks were chosen, how many landed, and how many waited in vain.
    pub tries: u64,
    pub attacks: u64,
    pub misses: u64,
}

/// What must happen before a point comes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub recipe: Recipe,
    /// The point comes while the recipe's last step lasts, rather than after it.
    pub is_during: bool,
}

impl Context {
    /// At most one fault, which waits for no event.
    fn is_plain(&self) -> bool {
        matches!(&self.recipe.faults[..], [] | [Fault { when: None, .. }])
    }

    fn phase(&self) -> String {
        let words = |fault: &Fault| {
            let length = fault.length.filter(|_| !fault.kind.facts().may_be_instant);
            let length = length.map(|length| format!(" for {length}"));
            let event = fault
                .when
                .as_ref()
                .filter(|it| it.call.is_some() || it.log.is_some());
            let event = event.map(|when| Trigger {
                after: None,
                ..when.clone()
            });
            let event = event.map(|when| format!(" at {}", when.describe()));
            format!(
                "{}{}{}",
                fault.describe(),
                length.unwrap_or_default(),
                event.unwrap_or_default()
            )
        };
        let steps = Vec::from_iter(self.recipe.faults.iter().map(words)).join(", then ");
        match self.is_during {
            _ if steps.is_empty() => "load".to_owned(),
            true => format!("during: {steps}"),
            false => format!("after: {steps}"),
        }
    }
}

/// One trial's faults as they ran, each with its start and the start of its heal.
struct Steps<'a> {
    recipe: &'a Recipe,
    ran: Vec<(&'a Fault, Nanos, Nanos)>,
}

impl Steps<'_> {
    fn context_at(&self, ts: Nanos) -> Option<Context> {
        let begun = Vec::from_iter(self.ran.iter().take_while(|step| step.1 <= ts));
        (begun.len() <= MAX_STEPS_BEFORE_A_POINT).then(|| Context {
            is_during: begun.last().is_some_and(|last| ts < last.2),
            recipe: Recipe {
                faults: begun.iter().map(|step| step.0.clone()).collect(),
                min_load_ms: 0,
                ..self.recipe.clone()
            },
        })
    }
}

fn is_on_a_file(when: &Trigger) -> bool {
    when.path.is_some()
}

/// An `open` changes nothing that the call after it would not show.
fn changes_a_file(when: &Trigger) -> bool {
    is_on_a_file(when) && when.call != Some(Call::Open)
}

impl Points {
    pub fn all(&self) -> impl Iterator<Item = &KnownPoint> {
        self.all.iter()
    }

    pub fn is_full(&self) -> bool {
        self.all.len() >= MAX_POINTS
    }

    pub fn get(&self, place: usize) -> Option<(&KnownPoint, &Context)> {
        let point = self.all.get(place)?;
        Some((point, self.contexts.get(point.context)?))
    }

    pub fn edit(&mut self, place: usize, change: impl FnOnce(&mut KnownPoint)) {
        self.all.get_mut(place).map(change);
    }

    pub fn listed<'a>(&'a self, scenario: &'a str) -> impl Iterator<Item = ExploredPoint> + 'a {
        let all = (0..self.all.len()).filter_map(|place| self.get(place));
        all.map(move |(point, context)| ExploredPoint {
            scenario: scenario.to_owned(),
            role: point.role.clone(),
            phase: context.phase(),
            clause: point.when.clause(),
            attacks: point.attacks,
            misses: point.misses,
        })
    }

    /// The point of a queue that has had the least attention, among those that fit in the time.
    pub fn due(&self, queue: QueueId, subject: &Subject<'_>, left_ms: u64) -> Option<usize> {
        let costs = Vec::from_iter(self.contexts.iter().map(|it| it.recipe.cost_ms()));
        let own = self.all.iter().enumerate().filter(|(_, point)| {
            let is_gone = point.misses >= MAX_MISSES * (1 + point.attacks);
            let fits = costs.get(point.context).is_some_and(|cost| *cost < left_ms);
            point.queue == queue && !is_gone && fits
        });
        // A context with few points gets more for each: one recovery logs many lines, and they say much the same.
        let mut context_tries = vec![0; costs.len()];
        for (_, point) in own.clone() {
            context_tries[point.context] += point.tries;
        }
        let due = own.min_by_key(|(place, point)| {
            // Each shard begins with its own share of the points.
            let shard = subject
                .shard
                .map(|it| (it.index() as usize, it.count() as usize));
            let is_foreign = shard.is_some_and(|(index, count)| place % count != index % count);
            let rank = rank(&point.when);
            let turn = context_tries[point.context];
            let delay = rank / 2 * 3 + costs[point.context] / 4000 + turn / 3;
            let attention = point.tries + point.misses + delay;
            (attention, is_foreign, rank, turn, !point.is_revealed)
        });
        due.map(|(place, _)| place)
    }

    /// Takes in what a trial's nodes did. Gives how many of its points were new.
    pub fn learn(
        &mut self,
        subject: &Subject<'_>,
        recipe: &Recipe,
        (result, behaviour): (&TrialResult, &Behaviour),
        queues: &mut Queues,
    ) -> u64 {
        let applied = result.faults.iter().filter_map(|fault| {
            let (applied, lifted) = fault.record.applied.zip(fault.record.lifted)?;
            Some((applied.from_ts, lifted.from_ts))
        });
        let ran = result.schedule.iter().zip(applied);
        let ran = ran.map(|(fault, (from_ts, to_ts))| (fault, from_ts, to_ts));
        let steps = Steps {
            recipe,
            ran: ran.collect(),
        };
        let mut known = BTreeMap::new();
        for (place, point) in self.all.iter().enumerate().rev() {
            known.insert((point.role.clone(), point.when.clause()), place);
        }
        let before = self.all.len();
        let mut seen = Vec::from_iter(behaviour.points.iter().filter_map(as_trigger));
        names::fold(&mut seen, &self.all);
        for point in &seen {
            let name = (role_of(subject, &point.node), point.when.clause());
            let Some(context) = steps.context_at(point.seen.from_ts) else {
                continue;
            };
            match known.get(&name) {
                Some(&place) => {
                    self.all[place].has_recurred |= place < before;
                    self.see_again(place, point, context);
                }
                None => {
                    known.extend(self.add(subject, point, context, true).map(|it| (name, it)));
                }
            }
        }
        let new = (self.all.len() - before) as u64;
        self.adopt(subject, &steps, &seen, before, queues);
        new
    }

    /// A point that also comes with no fault needs none.
    fn see_again(&mut self, place: usize, point: &Point, context: Context) {
        let Some((_, own)) = self.get(place) else {
            return;
        };
        let is_calm = own.recipe.faults.is_empty() && context.recipe.faults.is_empty();
        if is_calm || *own == context {
            let nodes = &mut self.all[place].nodes;
            nodes.extend((!nodes.contains(&point.node)).then(|| point.node.clone()));
        } else if context.recipe.faults.is_empty() {
            let context = self.place_of(context);
            let known = &mut self.all[place];
            (known.context, known.nodes) = (context, vec![point.node.clone()]);
            (known.first_ms, known.last_ms) = (in_ms(point.seen.from_ts), in_ms(point.seen.to_ts));
            known.queue = usual_queue(&point.when);
        }
    }

    /// A node that recovers, or turns to files that it had never touched, makes its everyday calls
    /// in another state too. So each of those becomes a point of that context, in a queue of its own.
    fn adopt(
        &mut self,
        subject: &Subject<'_>,
        steps: &Steps<'_>,
        seen: &[Point],
        first_new: usize,
        queues: &mut Queues,
    ) -> Option<()> {
        let (&(last, _, healed_ts), context) = (steps.ran.last()?, steps.context_at(Nanos::MAX)?);
        // What follows an aimed crash is mostly the same recovery, with one file to repair.
        let is_aimed = !context.is_plain();
        // Files that a longer schedule met by chance are still new to a plain one, which repeats better.
        let is_old = |when: &Trigger| {
            let mut old = (0..first_new).filter_map(|place| self.get(place));
            old.any(|(known, own)| known.when.path == when.path && (is_aimed || own.is_plain()))
        };
        let on_new_files = seen.iter().filter(|point| {
            point.seen.from_ts >= healed_ts && changes_a_file(&point.when) && !is_old(&point.when)
        });
        let mut nodes = Vec::from_iter(on_new_files.map(|point| point.node.clone()));
        let mut weight = queues::NEW_FILES_WEIGHT / if is_aimed { 12.0 } else { 1.0 };
        if let Some(Target::Word(node)) = &last.target
            && last.kind.ends_servers()
            && !is_aimed
            && !self.has_recovery(&role_of(subject, node))
        {
            nodes.push(node.clone());
            weight = queues::RECOVERY_WEIGHT;
        }
        let later = seen.iter().filter(|point| {
            let is_later = point.seen.to_ts >= healed_ts && nodes.contains(&point.node);
            is_later && changes_a_file(&point.when)
        });
        let later = Vec::from_iter(later);
        // Points are limited, so this limits the queues too.
        later.first().filter(|_| !self.is_full())?;
        let (place, queue) = (self.place_of(context.clone()), queues.add(weight));
        for point in later {
            let is_known = |known: &KnownPoint| known.context == place && known.when == point.when;
            if !self.all.iter().any(is_known) {
                let mut point = point.clone();
                point.seen.from_ts = healed_ts + millis(last.length).min(1000) as Nanos * 1_000_000;
                self.add(subject, &point, context.clone(), false);
            }
        }
        let own = self.all.iter_mut().filter(|it| it.context == place);
        (own.filter(|it| is_on_a_file(&it.when))).for_each(|point| point.queue = queue);
        Some(())
    }

    fn has_recovery(&self, role: &str) -> bool {
        let mut all = (0..self.all.len()).filter_map(|place| self.get(place));
        all.any(|(point, context)| {
            let follows_a_crash =
                matches!(&context.recipe.faults[..], [it] if it.kind.ends_servers());
            point.role == role && !point.is_revealed && follows_a_crash && context.is_plain()
        })
    }

    fn add(
        &mut self,
        subject: &Subject<'_>,
        point: &Point,
        context: Context,
        is_revealed: bool,
    ) -> Option<usize> {
        if self.is_full() {
            return None;
        }
        let queue = match usual_queue(&point.when) {
            queues::FILE_CALLS if !context.recipe.faults.is_empty() => queues::REVEALED_CALLS,
            usual => usual,
        };
        let context = self.place_of(context);
        self.all.push(KnownPoint {
            role: role_of(subject, &point.node),
            when: point.when.clone(),
            context,
            queue,
            nodes: vec![point.node.clone()],
            is_revealed,
            has_recurred: !is_revealed,
            count: point.count,
            first_ms: in_ms(point.seen.from_ts),
            last_ms: in_ms(point.seen.to_ts),
            tries: 0,
            attacks: 0,
            misses: 0,
        });
        Some(self.all.len() - 1)
    }

    fn place_of(&mut self, context: Context) -> usize {
        let known = self.contexts.iter().position(|known| *known == context);
        known.unwrap_or_else(|| {
            self.contexts.push(context);
            self.contexts.len() - 1
        })
    }
}

pub fn in_ms(ts: Nanos) -> u64 {
    ts.max(0) as u64 / 1_000_000
}

/// Gives nothing for a file outside the node's folder, which no trigger can name. Peers are folded
/// away, since which node is whose peer changes with each election.
fn as_trigger(point: &Point) -> Option<Point> {
    let mut point = point.clone();
    point.when.peer = None;
    let when = &point.when;
    let is_named = when.call.is_some_and(Call::is_on_socket) || when.path.is_some();
    (is_named || when.log.is_some()).then_some(point)
}

pub fn role_of(subject: &Subject<'_>, node: &str) -> String {
    let mut groups = subject.system.groups.iter();
    let group = groups.find(|group| group.nodes.iter().any(|own| own == node));
    let name = group.and_then(|group| group.name.clone());
    name.unwrap_or_else(|| NODE.to_owned())
}

fn usual_queue(when: &Trigger) -> QueueId {
    match when.call {
        Some(call) if call.is_on_socket() => queues::SOCKET_CALLS,
        Some(_) => queues::FILE_CALLS,
        None => queues::LINES,
    }
}

/// Calls that change what is stored come before those that only look.
fn rank(when: &Trigger) -> u64 {
    match when.call {
        Some(Call::Write | Call::Rename | Call::Send) => 0,
        Some(Call::Fsync | Call::Truncate | Call::Unlink) => 1,
        Some(Call::Open | Call::Connect | Call::Receive) | None => 2,
    }
}
