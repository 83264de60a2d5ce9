//! Finds out which agents have the nodes that a queued run attaches to, so that it holds no other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use refute_plan::{GroupSpec, Selector};

use super::Fleet;
use super::order::Order;
use super::run::Run;
use crate::agents::CALLER;
use crate::trial::placement;

/// Nodes move, so a run that has waited for longer than this looks again before it starts.
const FRESH_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
pub enum Survey {
    #[default]
    NotTaken,
    /// With what the one before found.
    Running(Option<BTreeSet<String>>),
    /// No agents are known if the survey failed. The run then takes all that `select` asks.
    Taken(Option<BTreeSet<String>>, Instant),
}

impl Survey {
    pub fn agents(&self) -> Option<&BTreeSet<String>> {
        match self {
            Survey::NotTaken => None,
            Survey::Running(agents) | Survey::Taken(agents, _) => agents.as_ref(),
        }
    }

    pub fn is_fresh(&self) -> bool {
        matches!(self, Survey::Taken(_, at) if at.elapsed() < FRESH_FOR)
    }
}

impl Order {
    /// Each group that attaches, once.
    fn attached(&self) -> Vec<(&GroupSpec, &Selector)> {
        let mut distinct = Vec::new();
        for group in self.trials.iter().flat_map(|trial| &trial.system.groups) {
            let own = group.select.as_ref().map(|selector| (group, selector));
            distinct.extend(own.filter(|own| !distinct.contains(own)));
        }
        distinct
    }

    /// Whether its nodes can be looked for before it starts. Those that `up` makes cannot.
    pub(super) fn can_be_surveyed(&self) -> bool {
        !self.attached().is_empty() && self.trials.iter().all(|it| it.system.up.is_none())
    }

    /// Whether both may select one node.
    pub(super) fn overlaps(&self, other: &Order) -> bool {
        let kinds = |order: &Order| {
            let attached = order.attached().into_iter();
            Vec::from_iter(attached.filter_map(|(_, selector)| selector.kind().ok()))
        };
        let others = kinds(other);
        let mut own = kinds(self).into_iter();
        own.any(|own| others.iter().any(|it| it.covers(&own) || own.covers(it)))
    }
}

impl Fleet {
    /// Starts a survey, unless one is running. `survey` is that of the run's locked state.
    pub(super) fn survey(
        self: &Arc<Self>,
        run: &Arc<Run>,
        order: &Arc<Order>,
        survey: &mut Survey,
    ) {
        if matches!(survey, Survey::Running(_)) {
            return;
        }
        *survey = Survey::Running(survey.agents().cloned());
        let (fleet, run, order) = (self.clone(), run.clone(), order.clone());
        let caller = (run.operator.clone(), run.id.clone());
        tokio::spawn(CALLER.scope(caller, async move {
            let (agents, mut found) = (fleet.registry.agents(), Some(BTreeSet::new()));
            for (group, selector) in order.attached() {
                let nodes = placement::discover(group, selector, &agents, &agents)
                    .await
                    .ok();
                found = found.zip(nodes).map(|(mut found, nodes)| {
                    found.extend(nodes.into_iter().map(|(_, agent)| agent.name.clone()));
                    found
                });
            }
            run.state().survey = Survey::Taken(found, Instant::now());
            fleet.queue_changed.notify_waiters();
        }));
    }
}
