//! Asks a scenario's `abort_if`, and stops the whole run when it says so or cannot tell.

use std::ops::ControlFlow::{self, Break, Continue};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use refute_history::CommandOutcome;
use refute_plan::{AbortIf, AbortProbe, Observer, Place, Step, TrialSpec};
use refute_proto::{Captured, Request, SnapshotSource};
use refute_verdict::{Problem, ProblemKind};

use super::{System, problem};

/// What a shell exits with when it cannot run a command, and above that when a signal ends one.
const FIRST_CODE_OF_THE_SHELL: i32 = 126;

/// `Break` has the reason to stop.
type Reading = ControlFlow<String>;

impl System {
    /// Before the load, so that no fault is applied to what already suffers, and after the settling,
    /// since a short trial may end before a slow probe does.
    pub(super) async fn probe_once(&self, spec: &TrialSpec) {
        if let Some(probe) = spec.scenario.abort_if.as_ref().map(AbortIf::probe) {
            self.abort_unless_well(&probe).await;
        }
    }

    /// Runs beside the load and the settling.
    pub(super) async fn keep_probing(&self, spec: &TrialSpec) {
        let Some(probe) = spec.scenario.abort_if.as_ref().map(AbortIf::probe) else {
            return;
        };
        while !self.notes.broken.is_cancelled() {
            tokio::time::sleep(probe.every().0).await;
            self.abort_unless_well(&probe).await;
        }
    }

    /// Returns at the first good reading, or after as many bad ones as stop the run.
    async fn abort_unless_well(&self, probe: &AbortProbe) {
        let notes = &self.notes;
        for time in 1.. {
            let Some(Break(cause)) = notes.keep(self.read(probe).await) else {
                return;
            };
            // Once the trial is broken its agents refuse to probe, and that says nothing.
            if notes.broken.is_cancelled() {
                return;
            }
            if time >= probe.times() {
                let mut message = format!("`abort_if` stopped the run: {cause}");
                self.secrets.redact(&mut message);
                notes.report(problem(ProblemKind::Interrupted, None, &message));
                notes.edit(|seen| seen.aborted = true);
                (self.operator.iter()).for_each(|it| it.site.note_abort(&message));
                return notes.cancel.cancel();
            }
            tokio::time::sleep(probe.every().0).await;
        }
    }

    async fn read(&self, probe: &AbortProbe) -> Result<Reading, Problem> {
        match (&probe.command(), &probe.unhealthy) {
            (Some(step), _) => self.read_command(probe, step).await,
            (None, Some(url)) => self.read_url(probe, url).await,
            (None, None) => Ok(Continue(())),
        }
    }

    /// On the first node that can run it, since a fault may have ended some.
    async fn read_command(&self, probe: &AbortProbe, step: &Step) -> Result<Reading, Problem> {
        let is_moved = step.place_or(Place::Node) == Place::Operator || self.nodes.is_empty();
        if let Some(operator) = self.operator.as_ref().filter(|_| is_moved) {
            let script = operator.render(step.command(), self.members().into_iter().next());
            let stop = self.notes.broken.child_token();
            let _ends_with_the_probe = stop.clone().drop_guard();
            let ran = operator.run(script, probe.timeout().0, !self.nodes.is_empty(), &stop);
            return Ok(reading_of(&ran.await));
        }
        let mut refusal = String::new();
        for node in &self.nodes {
            let (step, timeout) = (step.clone(), probe.timeout());
            match node.ask(Request::Run { step, timeout }).await {
                Ok(outcome) => return Ok(reading_of(&outcome)),
                Err(lost) if lost.kind == ProblemKind::AgentLost => return Err(lost),
                Err(other) => refusal = other.message,
            }
        }
        Ok(Break(format!("no node could run its command: {refusal}")))
    }

    /// One success is enough, since a fault may have cut some nodes off.
    async fn read_url(&self, probe: &AbortProbe, url: &str) -> Result<Reading, Problem> {
        let source = SnapshotSource::Observer(Box::new(Observer {
            http: Some(url.to_owned()),
            timeout: Some(probe.timeout()),
            ..Observer::default()
        }));
        let mut answers = FuturesUnordered::from_iter(self.nodes.iter().map(|node| {
            let asked = node.ask::<Captured>(Request::Observe(source.clone()));
            asked.map(move |answer| (node, answer))
        }));
        let mut failure = None;
        while let Some((node, answer)) = answers.next().await {
            let cause = match answer {
                Ok(Ok(_)) => return Ok(Continue(())),
                Ok(Err(cause)) => cause.to_string(),
                Err(lost) if lost.kind == ProblemKind::AgentLost => return Err(lost),
                Err(other) => other.message,
            };
            failure.get_or_insert(format!(
                "{url} is unhealthy, as {} found: {cause}",
                node.name
            ));
        }
        Ok(failure.map_or(Continue(()), Break))
    }
}

fn reading_of(ran: &CommandOutcome) -> Reading {
    let told = format!("`{}` {}", ran.command.trim(), ran.summary());
    match ran.exit_code {
        Some(0) => Break(told),
        Some(1..FIRST_CODE_OF_THE_SHELL) => Continue(()),
        _ => Break(format!("it cannot tell whether all is well, since {told}")),
    }
}
