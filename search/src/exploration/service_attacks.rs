//! The ways to attack a call between two services, the likeliest first.

use rand::RngExt;
use rand::seq::IndexedRandom;
use refute_history::units::{Percent, Period};
use refute_history::{Call, CallSide};
use refute_plan::faults::{DropReply, Http, HttpAction};
use refute_plan::{Fault, FaultKind, Trigger};

use super::mutation::log_uniform;
use super::recipe::{Recipe, WARM_UP_MS, millis, step};
use super::services::KnownCall;
use super::system::System;
use super::{Rng, Subject};

#[derive(Clone, Copy, PartialEq)]
enum Attack {
    /// Some of the calls, so that a retry may get through.
    Some(HttpAction),
    /// Every call, for long enough to use up the caller's retries.
    Outage(HttpAction),
    /// The caller's timeout is unknown, so the delays grow.
    Late {
        ms: u64,
    },
    /// The caller dies as it gets an answer. Later answers are those of other statements.
    CallerDies {
        nth: u32,
    },
    /// The caller dies after the work was done, while the answers to this very call are held.
    CallerDiesWaiting,
    /// The server dies just after it has answered.
    ServerDies {
        nth: u32,
    },
    /// The server stands still at a request, which is a late answer in any protocol.
    ServerStalls {
        ms: u64,
    },
    NoAddress,
}

const ON_HTTP: [Attack; 14] = [
    Attack::Some(HttpAction::DropReply),
    Attack::Some(HttpAction::Duplicate),
    Attack::CallerDiesWaiting,
    Attack::Some(HttpAction::Status),
    Attack::Late { ms: 2500 },
    Attack::CallerDies { nth: 1 },
    Attack::Outage(HttpAction::DropRequest),
    Attack::ServerDies { nth: 1 },
    Attack::Outage(HttpAction::DropReply),
    Attack::Late { ms: 6000 },
    Attack::NoAddress,
    Attack::Outage(HttpAction::Status),
    Attack::Some(HttpAction::DropRequest),
    Attack::Late { ms: 16_000 },
];

const ON_ANOTHER_PROTOCOL: [Attack; 14] = [
    Attack::Some(HttpAction::DropReply),
    Attack::ServerDies { nth: 5 },
    Attack::CallerDies { nth: 1 },
    Attack::CallerDies { nth: 2 },
    Attack::CallerDies { nth: 3 },
    Attack::Some(HttpAction::DropReply),
    Attack::CallerDies { nth: 4 },
    Attack::CallerDies { nth: 5 },
    Attack::ServerStalls { ms: 2500 },
    Attack::CallerDies { nth: 6 },
    Attack::Outage(HttpAction::DropReply),
    Attack::CallerDies { nth: 7 },
    Attack::CallerDies { nth: 8 },
    Attack::ServerStalls { ms: 6000 },
];

/// How many attacks of a call are listed. The later ones are drawn.
pub const LISTED_ATTACKS: u64 = ON_HTTP.len() as u64;

/// A fault lasts for about this many calls, and hits at least about this many of them.
const CALLS_IN_A_FAULT: f64 = 20.0;
const HITS_IN_A_FAULT: f64 = 6.0;
const MIN_FAULT_MS: u64 = 1200;
const MAX_FAULT_MS: u64 = 4000;

/// Gives nothing if the call's next attack needs a fault that cannot be had.
pub fn attack(
    known: &KnownCall,
    subject: &Subject<'_>,
    system: &System,
    rng: &mut Rng,
) -> Option<Recipe> {
    let list = match known.is_http() {
        true => &ON_HTTP,
        false => &ON_ANOTHER_PROTOCOL,
    };
    let listed = list.get(known.tries as usize).copied();
    let attack = listed.or_else(|| drawn(list, rng))?;
    // A crash at the next call comes at once, and needs an acknowledged write before it.
    let warm_up_ms = match attack {
        Attack::CallerDies { .. } | Attack::ServerDies { .. } => {
            (3 * WARM_UP_MS).min(subject.max_ms() / 4)
        }
        _ => WARM_UP_MS,
    };
    let start_ms = match known.needed_context() {
        Some(context) => millis(context.at),
        None => rng.random_range(warm_up_ms..warm_up_ms + WARM_UP_MS),
    };
    // The last fifth is for the recovery.
    let room_ms = (subject.max_ms() * 4 / 5).checked_sub(start_ms)?;
    let calls_ms = (CALLS_IN_A_FAULT * 1000.0 / known.per_second) as u64;
    let wait_ms = known.first_ms.saturating_sub(start_ms);
    let usual_ms = (calls_ms.clamp(MIN_FAULT_MS, MAX_FAULT_MS) + wait_ms).min(room_ms);
    let aim = Aim {
        known,
        subject,
        system,
    };
    let mut recipe = Recipe {
        faults: Vec::from_iter(known.needed_context().cloned()),
        ..Recipe::default()
    };
    let mut add = |fault: Fault, offset_ms: u64| {
        let at = Some(Period::from_millis(start_ms + offset_ms));
        recipe.faults.push(Fault { at, ..fault });
    };
    match attack {
        Attack::Some(HttpAction::Duplicate) if known.only_reads() => return None,
        Attack::Some(action @ HttpAction::Duplicate) => add(aim.on_calls(action, usual_ms)?, 0),
        Attack::Some(action) => {
            let mut fault = aim.on_calls(action, usual_ms)?;
            narrow(&mut fault.kind, known, usual_ms, listed.is_none(), rng);
            add(fault, 0);
        }
        Attack::Outage(action) => {
            let length_ms = usual_ms.max(MAX_FAULT_MS).min(room_ms);
            add(aim.on_calls(action, length_ms)?, 0);
        }
        Attack::Late { ms } => {
            let by_ms = ms.min(room_ms.saturating_sub(usual_ms / 3));
            add(aim.delay(by_ms, by_ms + usual_ms / 3)?, 0);
        }
        Attack::CallerDiesWaiting => {
            let kill = aim.fault("kill", &known.call.from, subject.outage_ms())?;
            let held_ms = usual_ms / 2;
            add(aim.delay(held_ms + WARM_UP_MS, held_ms + WARM_UP_MS)?, 0);
            add(kill, held_ms);
        }
        Attack::CallerDies { nth } => {
            let kill = aim.fault("kill", &known.call.from, subject.outage_ms())?;
            add(aim.at_call(kill, Call::Receive, &known.node, nth), 0);
        }
        Attack::ServerDies { nth } => {
            let kill = aim.fault("kill", &known.node, subject.outage_ms())?;
            add(aim.at_call(kill, Call::Send, &known.call.from, nth), 0);
        }
        Attack::ServerStalls { ms } => {
            let pause = aim.fault("pause", &known.node, ms.min(room_ms))?;
            add(aim.at_call(pause, Call::Receive, &known.call.from, 1), 0);
        }
        Attack::NoAddress => add(aim.fault("dns", &known.call.from, usual_ms)?, 0),
    }
    // A step that waits for the call must not give up before it comes.
    recipe.min_load_ms = start_ms + usual_ms + 1000;
    Some(recipe)
}

fn drawn(list: &[Attack], rng: &mut Rng) -> Option<Attack> {
    let (nth, ms) = (log_uniform(1, 30, rng) as u32, log_uniform(100, 8000, rng));
    Some(match *list.choose(rng)? {
        Attack::CallerDies { .. } => Attack::CallerDies { nth },
        Attack::ServerDies { .. } => Attack::ServerDies { nth },
        Attack::Late { .. } => Attack::Late { ms },
        Attack::ServerStalls { .. } => Attack::ServerStalls { ms },
        // Once is enough to learn that a caller looks up no name.
        Attack::NoAddress => Attack::Some(HttpAction::DropReply),
        other => other,
    })
}

/// Gives the fault a share of the calls that is all but sure to hit some.
fn narrow(kind: &mut FaultKind, known: &KnownCall, length_ms: u64, varies: bool, rng: &mut Rng) {
    let least = 100.0 * HITS_IN_A_FAULT * 1000.0 / (known.per_second * length_ms as f64);
    // One piece of work takes several statements, and most must still get to their last.
    let usual: f64 = match (varies, known.is_http()) {
        (true, _) => log_uniform(3, 70, rng) as f64,
        (false, true) => 40.0,
        (false, false) => 10.0,
    };
    let percent = Some(Percent(usual.max(least.ceil()))).filter(|it| it.0 < 100.0);
    if let FaultKind::Http(keys) = kind {
        keys.percent = percent;
        if keys.action == HttpAction::Status && varies {
            keys.status = [429, 500, 502, 504].choose(rng).copied();
        }
    } else if let FaultKind::DropReply(keys) = kind {
        keys.percent = percent;
    }
}

struct Aim<'a, 'p> {
    known: &'a KnownCall,
    subject: &'a Subject<'p>,
    system: &'a System,
}

impl Aim<'_, '_> {
    fn fault(&self, label: &str, target: &str, length_ms: u64) -> Option<Fault> {
        let kind =
            (self.system.kind(self.subject, label)).or_else(|| self.subject.aimed_kind(label));
        Some(step(kind?, target, length_ms))
    }

    /// Where `http` is not allowed or does not fit, a reply can still be dropped.
    fn on_calls(&self, action: HttpAction, length_ms: u64) -> Option<Fault> {
        let call = &self.known.call;
        let (ports, from) = (vec![call.port], Some(call.from.clone()));
        let kind = match self.known.is_http() && self.subject.uses("http") {
            true => FaultKind::Http(Http {
                ports,
                from,
                method: call.method.clone(),
                path: call.path.clone(),
                action,
                status: None,
                by: None,
                percent: None,
                nth: None,
            }),
            false if action != HttpAction::DropReply => return None,
            false => FaultKind::DropReply(DropReply {
                ports,
                from,
                percent: None,
                nth: None,
            }),
        };
        Some(step(kind, &self.known.node, length_ms))
    }

    fn delay(&self, by_ms: u64, length_ms: u64) -> Option<Fault> {
        let mut fault = self.on_calls(HttpAction::Delay, length_ms)?;
        if let FaultKind::Http(keys) = &mut fault.kind {
            keys.by = Some(Period::from_millis(by_ms));
        }
        Some(fault)
    }

    fn at_call(&self, fault: Fault, call: Call, peer: &str, nth: u32) -> Fault {
        // A rare call may never come that often.
        let nth = nth.min(self.known.per_second as u32);
        let when = Trigger {
            call: Some(call),
            peer: Some(peer.to_owned()),
            port: Some(self.known.call.port),
            side: Some(CallSide::After),
            nth: Some(nth).filter(|nth| *nth > 1),
            ..Trigger::default()
        };
        Fault {
            when: Some(when),
            ..fault
        }
    }
}
