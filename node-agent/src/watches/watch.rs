//! One trigger on one node, from its first event to its match.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};

use refute_history::{Call, CallSide, Nanos, Operation};
use refute_nemesis::{
    CallEvent, CallObserver, CallWatch, Caller, Calls, HeldCall, Node, ServiceSurvey,
};
use refute_plan::{CallMatcher, EventPattern, OperationPattern, log_matcher};
use refute_proto::{Gate, Matched, Refusal, WatchSpec, Watched, clock};
use regex::Regex;
use tokio_util::sync::CancellationToken;

use super::Census;
use crate::lock;

/// The occurrence that a trigger waited for.
pub struct Match {
    pub event: String,
    pub at_ns: Nanos,
    /// The thread that made the call, which stands still for as long as this lives.
    pub caller: Option<Caller>,
}

enum Matcher {
    Call(CallMatcher, CallSide),
    Log(Regex, Option<String>),
    Operation(OperationPattern),
    Survey,
}

pub struct Watch {
    matcher: Matcher,
    nth: u64,
    census: Census,
    state: Mutex<State>,
    calls: Mutex<Option<CallWatch>>,
    served: Mutex<Option<ServiceSurvey>>,
    /// Set before `decided` is cancelled, if there is a match.
    pub matched: OnceLock<Matched>,
    /// The match's caller, from the end of its hold until its fault is in force.
    pub caller: Mutex<Option<Caller>>,
    pub decided: CancellationToken,
    pub released_early: AtomicBool,
}

struct State {
    from_ns: Nanos,
    shut_gates: Vec<Gate>,
    occurrences: u64,
    /// Takes the one match. Hanging up says that the watch has ended.
    matches: Option<Sender<Match>>,
    /// It has matched, or has been told to look no further.
    is_closed: bool,
}

impl Watch {
    /// Blocks.
    pub fn start(
        spec: &WatchSpec,
        node: &dyn Node,
        calls: &Calls,
        intercepted: &[Call],
        census: Census,
    ) -> Result<(Arc<Watch>, Receiver<Match>), Refusal> {
        let (matcher, watched_calls) = match &spec.event {
            EventPattern::Call { pattern, peers } => {
                let has_folder = node.data_dir().is_some();
                let matcher =
                    CallMatcher::new(pattern, peers.clone(), &node.addresses(), has_folder);
                let matcher = Matcher::Call(matcher.map_err(Refusal::failed)?, pattern.side);
                let watched = (vec![pattern.call], pattern.process.as_deref());
                (matcher, Some(watched))
            }
            EventPattern::Log { pattern, process } => {
                let pattern = log_matcher(pattern).map_err(Refusal::failed)?;
                (Matcher::Log(pattern, process.clone()), None)
            }
            EventPattern::Operation(pattern) => (Matcher::Operation(*pattern), None),
            EventPattern::Survey => {
                let watched = (!intercepted.is_empty()).then(|| (intercepted.to_vec(), None));
                (Matcher::Survey, watched)
            }
        };
        let (sender, matches) = mpsc::channel();
        let served = matches!(matcher, Matcher::Survey).then(|| census.survey_services(node));
        let watch = Arc::new(Watch {
            served: Mutex::new(served.flatten()),
            matcher,
            nth: spec.nth.max(1).into(),
            census,
            state: Mutex::new(State {
                from_ns: spec.not_before_ns,
                shut_gates: spec.gates.clone(),
                occurrences: 0,
                matches: Some(sender),
                is_closed: false,
            }),
            calls: Mutex::default(),
            matched: OnceLock::new(),
            caller: Mutex::default(),
            decided: CancellationToken::new(),
            released_early: AtomicBool::new(false),
        });
        if let Some((kinds, process)) = watched_calls {
            let observer = Box::new(Observer(watch.clone()));
            let watching = calls.watch(&kinds, process, observer);
            *lock(&watch.calls) = Some(watching.map_err(Refusal::failed)?);
        }
        Ok((watch, matches))
    }

    pub fn open(&self, gate: Gate, at_ns: Nanos) {
        let mut state = lock(&self.state);
        if state.shut_gates.contains(&gate) {
            state.shut_gates.retain(|shut| *shut != gate);
            state.from_ns = state.from_ns.max(at_ns);
        }
    }

    /// Looks no further. A match that has been made is still acted on.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        if !std::mem::replace(&mut state.is_closed, true) {
            state.matches = None;
        }
    }

    /// Lets any caller go. Blocks.
    pub fn end(&self) -> Watched {
        let mut state = lock(&self.state);
        (state.is_closed, state.matches) = (true, None);
        let occurrences = state.occurrences;
        drop(state);
        let calls = lock(&self.calls).take();
        drop(calls);
        let served = lock(&self.served).take();
        Watched {
            served: served.map(ServiceSurvey::end).unwrap_or_default(),
            occurrences,
            others: self.census.points(),
            released_early: self.released_early.load(SeqCst),
        }
    }

    pub(super) fn saw_lines(&self, process: Option<&str>, lines: &[u8], at_ns: Nanos) {
        let pattern = match &self.matcher {
            Matcher::Log(_, Some(wanted)) if process.is_some_and(|name| name != wanted) => return,
            Matcher::Log(pattern, _) => Some(pattern),
            Matcher::Survey => None,
            Matcher::Call(..) | Matcher::Operation(_) => return,
        };
        if !self.is_open(at_ns) {
            return;
        }
        let text = String::from_utf8_lossy(lines);
        // The match goes first, since folding the other lines takes time.
        let fits = |line: &&str| pattern.is_some_and(|pattern| pattern.is_match(line));
        let (matching, others): (Vec<&str>, Vec<&str>) = text.lines().partition(fits);
        for line in matching {
            let words = || format!("the line `{}`", self.census.quote(line));
            self.occurred(at_ns, words, None);
        }
        if self.is_open(at_ns) {
            others
                .iter()
                .for_each(|line| self.census.count_line(line, at_ns));
        }
    }

    pub(super) fn saw_operation(&self, op: &Operation) {
        let (Matcher::Operation(pattern), now) = (&self.matcher, clock::now()) else {
            return;
        };
        // One that was sent before a fault may be answered during it, and has not met it.
        if !self.is_open(op.invoke_ts) {
            return;
        }
        match pattern.matches(op) {
            true => {
                let words = || format!("a client's {} ended as `{}`", op.op_type, op.outcome);
                self.occurred(now, words, None);
            }
            false => self.census.count_operation(op),
        }
    }

    fn is_open(&self, at_ns: Nanos) -> bool {
        let state = lock(&self.state);
        !state.is_closed && state.shut_gates.is_empty() && state.from_ns <= at_ns
    }

    /// Holding a caller costs more than all the rest of a call's round trip.
    fn count_unless_last(&self) -> bool {
        let mut state = lock(&self.state);
        let is_early = state.occurrences + 1 < self.nth;
        state.occurrences += u64::from(is_early);
        is_early
    }

    fn occurred(&self, at_ns: Nanos, words: impl FnOnce() -> String, caller: Option<Caller>) {
        let mut state = lock(&self.state);
        if state.is_closed {
            return;
        }
        state.occurrences += 1;
        state.is_closed = state.occurrences == self.nth;
        if let (true, Some(matches)) = (state.is_closed, &state.matches) {
            let _ = matches.send(Match {
                event: words(),
                at_ns,
                caller,
            });
        }
    }
}

struct Observer(Arc<Watch>);

impl CallObserver for Observer {
    fn saw(&mut self, event: &CallEvent) -> Option<CallSide> {
        let watch = &self.0;
        if !watch.is_open(event.at_ns) {
            return None;
        }
        if let Matcher::Call(matcher, side) = &watch.matcher
            && matcher.matches(event.call, &event.paths, event.peer, event.local_port)
        {
            // On the other side only a call that succeeds counts, so each must be held.
            let is_counted = *side == CallSide::Before && watch.count_unless_last();
            return (!is_counted).then_some(*side);
        }
        watch.census.count_call(event);
        None
    }

    fn held(&mut self, event: CallEvent, call: HeldCall) {
        let caller = Caller::new(event.clone(), call);
        let words = || self.0.census.describe_call(&event);
        self.0.occurred(clock::now(), words, Some(caller));
    }
}
