//! One fault on a node's calls, from its start to its evidence.

use std::sync::Arc;
use std::time::{Duration, Instant};

use refute_history::{Bound, Evidence, Side};

use super::rules::{Action, Rule, Rules, Tally};
use crate::Result;
use crate::family::{Fault, Findings};

/// How long after the heal the evidence waits for a first request that is still under way.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_QUOTED_REQUESTS: usize = 5;

pub(super) struct CallFault {
    rule: Arc<Rule>,
    rules: Arc<Rules>,
}

impl CallFault {
    pub fn new(rule: Rule, rules: Arc<Rules>) -> CallFault {
        let rule = Arc::new(rule);
        CallFault { rule, rules }
    }
}

impl Fault for CallFault {
    fn apply(&mut self) -> Result<()> {
        self.rules.add(self.rule.clone());
        Ok(())
    }

    /// An answer that is still held shows its delay only as the heal lets it go.
    fn observe(&mut self, _: &mut Findings) -> Result<()> {
        Ok(())
    }

    fn lift(&mut self) -> Result<()> {
        self.rules.lift(&self.rule);
        Ok(())
    }

    fn recover(&mut self, findings: &mut Findings) -> Result<()> {
        let began = Instant::now();
        let is_in_doubt = |tally: &Tally| tally.open > 0 && tally.confirmed == 0;
        while is_in_doubt(&self.rule.tally()) && began.elapsed() < CONFIRMATION_TIMEOUT {
            std::thread::sleep(Duration::from_millis(2));
        }
        let mut tally = self.rule.tally().clone();
        // A request that was chosen, but left alone until the heal, has changed nothing.
        let chosen = tally.hit;
        tally.hit *= u64::from(tally.has_acted);
        // Of several targets, one may get all the calls.
        let some = Bound::SumAtLeast(1.0);
        findings.needs(
            Side::Injector,
            Evidence::REQUESTS_HIT,
            tally.hit as f64,
            some,
        );
        let matched = tally.matched as f64;
        findings.informs(Side::Injector, "requests that matched", matched);
        let effect = effect(self.rule.action);
        findings.needs(Side::Victim, effect, tally.confirmed as f64, some);
        if let Action::Delay(_) = self.rule.action {
            let what = "milliseconds of the longest hold";
            findings.informs(Side::Injector, what, tally.longest_hold.as_millis() as f64);
        }
        if tally.hit == 0 && chosen > 0 {
            let note = format!("of the {chosen} chosen, the server answered none in time");
            findings.notes.push(note);
        } else if tally.hit > 0 && tally.confirmed == 0 {
            let note = "the callers had stopped waiting, or the server did not answer";
            findings.notes.push(note.to_owned());
        } else if tally.hit == 0 {
            findings.notes.push(why_none_was_hit(&self.rule, tally));
        }
        Ok(())
    }
}

impl Drop for CallFault {
    fn drop(&mut self) {
        self.rules.lift(&self.rule);
    }
}

/// What the kernel's counters on the two connections show.
fn effect(action: Action) -> &'static str {
    match action {
        Action::Status(_) => "false answers that the caller acknowledged",
        Action::Delay(_) => "answers that the server sent and the caller had to wait for",
        Action::DropRequest => "requests that ended in a reset and were not sent on",
        Action::DropReply | Action::ResetBeforeReply => {
            "answers that the server sent and the caller got a reset for"
        }
        Action::Duplicate => "copies that the server answered",
    }
}

fn why_none_was_hit(rule: &Rule, tally: Tally) -> String {
    let mut others = Vec::from_iter(tally.others);
    others.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let quoted = others.iter().take(MAX_QUOTED_REQUESTS);
    let quoted = Vec::from_iter(quoted.map(|(what, count)| format!("{what} ({count}×)")));
    match (tally.matched, rule.nth) {
        (0, _) if quoted.is_empty() => {
            "no request reached its ports; `refute points` lists the calls between nodes".to_owned()
        }
        (0, _) => format!("no request matched; it saw {}", quoted.join(", ")),
        (matched, Some(nth)) => format!("`nth` is {nth}, and only {matched} matched"),
        (matched, None) => format!("`percent` drew none of the {matched} that matched"),
    }
}
