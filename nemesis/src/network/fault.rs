//! One network fault on one node, from its arming to its evidence.

use std::sync::Arc;
use std::time::Duration;

use refute_history::{Bound, Evidence, Side};
use refute_plan::Injection;

use super::effect::{Effect, Filter, Selection, Shape, is_this_host};
use super::firewall::{Action, Place, RemoveRules, Rules, Ruleset};
use super::namespace::{Namespace, NamespaceId};
use super::queue::{Queue, Stage, StageId};
use super::victim::{LONGEST_EXTENSION, Victim};
use super::{Link, baseline, cluster_ip, connections, external, needs};
use crate::error::Context;
use crate::family::{Fault, FaultContext, Findings};
use crate::undo::Undo;
use crate::{Error, Node, Result};

pub(super) fn arm(
    site: &FaultContext,
    injection: &Injection,
    lease: Duration,
) -> Result<Box<dyn Fault>> {
    let (effect, ports) = Effect::of(&injection.fault).context("it is no network fault")?;
    let link = site.prepared::<Link>().unwrap_or_default();
    let namespace = Namespace::of(site.node.as_ref())?;
    let external::Resolved {
        injection,
        mut selection,
        ports_in_use,
        mut notes,
    } = external::resolve(site, &namespace, injection, ports)?;
    check_peers(site, &injection)?;
    notes.extend(cluster_ip::select(site.node.as_ref(), &mut selection));
    let (backend, action, queue) = namespace.visit(|| {
        let backend = needs::choose(effect.into(), link.has_queue, Place::Here);
        let backend = backend.map_err(|need| Error::new(format!("it {need}")))?;
        Ok(match effect {
            Effect::Filter(filter) => (backend, Action::Filter(filter), None),
            Effect::Shape(shape) => {
                let queue = link.queue(namespace.id, shape)?;
                let (number, echoes) = (queue.number, effect.needs_echo());
                (
                    backend,
                    Action::Queue { number, echoes },
                    Some((queue, shape)),
                )
            }
        })
    })?;
    let ruleset = Ruleset {
        label: &site.label,
        selection: &selection,
        action,
    };
    // Recording may start the watchdog, which must not keep the node's namespace alive.
    let undo = RemoveRules::new(namespace.id, backend, &ruleset);
    site.undo.record(Undo::RemoveRules(undo))?;
    namespace.enter()?;
    let mut rules = backend.install(&ruleset, lease)?;
    if queue.is_some() {
        // Packets pass through the queue untouched until there is a stage.
        rules.engage()?;
    }
    let ways = baseline::ways(effect, &selection.ports, &ports_in_use);
    let victim = Victim::arm(effect, &ways, &injection, &link.memory)?.noting(notes);
    let home = Home {
        node: site.node.clone(),
        namespace: namespace.id,
    };
    Ok(match queue {
        Some((queue, shape)) => Box::new(Shaped {
            shape,
            waiting: Some(Stage::new(shape, selection, injection.seed)),
            running: None,
            queue,
            victim,
            home,
            holds_every_answer: false,
        }),
        None => Box::new(Filtered {
            effect,
            to_abort: (effect == Effect::Filter(Filter::Reset)).then_some(selection),
            aborted: Ok(0),
            rules,
            victim,
            home,
        }),
    })
}

/// Rules tell nodes apart by their addresses alone.
fn check_peers(site: &FaultContext, injection: &Injection) -> Result<()> {
    let (name, own) = (site.node.name(), site.node.addresses());
    if injection.peers.is_empty() {
        return Err(Error::new(format!(
            "{name} has no peer whose packets could be hit"
        )));
    }
    for peer in &injection.peers {
        let mut addresses = peer.addresses.iter();
        let problem = match addresses.find(|it| own.contains(it) || is_this_host(**it)) {
            Some(shared) => format!("shares the address {shared} with {name}"),
            None if peer.addresses.is_empty() => "has no address".to_owned(),
            None => continue,
        };
        let peer = &peer.name;
        return Err(Error::new(format!(
            "{peer} {problem}, so no rule can select its packets"
        )));
    }
    Ok(())
}

fn injected(effect: Effect, count: u64) -> Evidence {
    Evidence::new(Side::Injector, effect.counted(), count as f64).needing(Bound::SumAtLeast(1.0))
}

/// Where the rules are. A container that starts again leaves them behind, and probes there stay cut.
pub(super) struct Home {
    pub node: Arc<dyn Node>,
    pub namespace: NamespaceId,
}

impl Home {
    pub fn report(&self, findings: &mut Findings) {
        if Namespace::of(self.node.as_ref()).is_ok_and(|now| now.id != self.namespace) {
            let what = "restarts in a new network namespace, which lacks the rules";
            findings.needs(Side::Injector, what, 1.0, Bound::AtMost(0.0));
        }
    }
}

/// A fault that the kernel carries out.
struct Filtered {
    effect: Effect,
    rules: Box<dyn Rules>,
    victim: Victim,
    home: Home,
    to_abort: Option<Selection>,
    aborted: std::io::Result<u64>,
}

impl Fault for Filtered {
    fn apply(&mut self) -> Result<()> {
        self.rules.engage()
    }

    fn renew(&mut self) -> Result<()> {
        self.rules.renew()
    }

    fn sample(&mut self) -> Result<Option<Duration>> {
        if let Some(selection) = self.to_abort.take() {
            self.aborted = connections::abort(&selection);
        }
        Ok(self.victim.sample())
    }

    fn observe(&mut self, findings: &mut Findings) -> Result<()> {
        self.rules.renew()?;
        self.victim.await_first_answers();
        let aborted = self.aborted.as_ref().copied().unwrap_or_else(|error| {
            let note = format!("idle connections were not reset, as the kernel refused: {error}");
            findings.notes.push(note);
            0
        });
        let count = self.rules.count()? + aborted;
        findings.evidence.push(injected(self.effect, count));
        self.home.report(findings);
        self.victim.report(findings)
    }

    fn lift(&mut self) -> Result<()> {
        self.rules.disengage();
        Ok(())
    }
}

/// A fault that the agent carries out, as a stage of the node's queue.
struct Shaped {
    shape: Shape,
    queue: Arc<Queue>,
    waiting: Option<Stage>,
    running: Option<StageId>,
    victim: Victim,
    home: Home,
    /// A delay longer than the fault shows only when its end lets the answers go.
    holds_every_answer: bool,
}

impl Fault for Shaped {
    fn apply(&mut self) -> Result<()> {
        self.running = self.waiting.take().map(|stage| self.queue.add(stage));
        Ok(())
    }

    fn sample(&mut self) -> Result<Option<Duration>> {
        Ok(self.victim.sample())
    }

    fn observe(&mut self, findings: &mut Findings) -> Result<()> {
        self.victim.await_first_answers();
        let tally = self
            .queue
            .tally(self.running.context("it was not applied")?);
        (findings.evidence).push(injected(Effect::Shape(self.shape), tally.hits));
        self.home.report(findings);
        if tally.missed > 0 {
            let what = "packets that passed untouched while the agent was behind";
            (findings.evidence).push(Evidence::new(Side::Injector, what, tally.missed as f64));
        }
        self.holds_every_answer = matches!(self.shape, Shape::Delay { .. })
            && !self.victim.is_answered_within(Duration::ZERO);
        match self.holds_every_answer {
            true => Ok(()),
            false => self.victim.report(findings),
        }
    }

    fn lift(&mut self) -> Result<()> {
        if let Some(stage) = self.running.take() {
            self.queue.remove(stage);
        }
        Ok(())
    }

    fn recover(&mut self, findings: &mut Findings) -> Result<()> {
        if !self.holds_every_answer {
            return Ok(());
        }
        self.victim.is_answered_within(LONGEST_EXTENSION);
        self.victim.report(findings)
    }
}
