//! Models in which a client takes something and gives it back: `lock` and `lease`.

use std::time::Duration;

use refute_history::{Nanos, OpType, Operation, Outcome, Value};

use super::script_state::HeldLocks;
use super::{ClientRng, Generator, Shape};
use crate::driver::Request;

/// Most holders go on at once, so that others take over from the one that stalls.
const STALLING_SHARE: f64 = 0.25;

/// How often a refused client asks whether it is itself the holder, after an unknown outcome.
const RESCUE_SHARE: f64 = 0.25;

/// A holder uses its lease during the first quarter of the TTL, and then renews or releases it.
const TRUSTED_PART: i64 = 4;

/// A team's own client may have other words for a lease that is lost, so a holder also gives up.
const MAX_MISSES: u32 = 3;

fn stall(hold: Option<Duration>, rng: &mut ClientRng) -> Option<Duration> {
    hold.filter(|_| rng.chance(STALLING_SHARE))
}

pub(super) struct Lock {
    hold: Option<Duration>,
    held: Option<Value>,
    /// Locks that an unknown may have left with this client. Nobody else could free them.
    doubtful: Vec<Value>,
    rescue: Option<Value>,
}

impl Lock {
    pub fn new(shape: &Shape) -> Lock {
        Lock {
            hold: shape.hold.map(|hold| hold.0),
            held: None,
            doubtful: Vec::new(),
            rescue: None,
        }
    }
}

impl Generator for Lock {
    fn next(&mut self, rng: &mut ClientRng) -> Request {
        match self.held.take().or_else(|| self.rescue.take()) {
            Some(key) => Request::new(OpType::Release, key, Value::Null),
            None => Request::new(OpType::Acquire, rng.any_key(), Value::Null),
        }
    }

    fn locks(&self) -> HeldLocks {
        HeldLocks {
            certain: self.held.clone(),
            doubtful: self.doubtful.clone(),
        }
    }

    fn take_over(&mut self, locks: HeldLocks) {
        (self.held, self.doubtful) = (locks.certain, locks.doubtful);
    }

    fn observe(&mut self, operation: &Operation, rng: &mut ClientRng) -> Option<Duration> {
        let key = operation.key.clone();
        let doubted = self.doubtful.contains(&key);
        match (operation.op_type, operation.outcome) {
            (OpType::Acquire, Outcome::Ok) => {
                self.held = Some(key);
                return stall(self.hold, rng);
            }
            (OpType::Acquire, Outcome::Fail) => {
                self.rescue = (doubted && rng.chance(RESCUE_SHARE)).then_some(key);
            }
            (_, Outcome::Ok) => {}
            _ if doubted => {}
            _ => self.doubtful.push(key),
        }
        None
    }
}

/// A holder lets go long before its TTL, but misses a pause that outlasts the TTL. So does a real
/// one that is paused between looking at its clock and acting.
pub(super) struct Lease {
    ttl_ms: i64,
    hold: Option<Duration>,
    held: Option<Held>,
}

struct Held {
    key: Value,
    token: Value,
    /// How long ago the grant or its last renewal seems to its holder.
    felt_age: Nanos,
    last_ts: Nanos,
    /// How many requests in a row had no answer that says whose the lease is.
    misses: u32,
}

impl Lease {
    pub fn new(shape: &Shape) -> Lease {
        Lease {
            ttl_ms: shape.ttl_ms(),
            hold: shape.hold.map(|hold| hold.0),
            held: None,
        }
    }

    fn ttl(&self) -> Nanos {
        self.ttl_ms * 1_000_000
    }
}

impl Generator for Lease {
    fn next(&mut self, rng: &mut ClientRng) -> Request {
        let Some(held) = &self.held else {
            return Request::new(OpType::Acquire, rng.any_key(), self.ttl_ms);
        };
        let is_fresh = held.felt_age < self.ttl() / TRUSTED_PART;
        let fits = |op| op != OpType::Acquire && (is_fresh || op != OpType::Use);
        match rng.op_type_among(fits) {
            Some(op_type) => Request::new(op_type, held.key.clone(), held.token.clone()),
            None => Request::new(OpType::Acquire, rng.any_key(), self.ttl_ms),
        }
    }

    fn observe(&mut self, operation: &Operation, rng: &mut ClientRng) -> Option<Duration> {
        let ttl = self.ttl();
        match (operation.op_type, operation.outcome, &mut self.held) {
            (OpType::Acquire, Outcome::Ok, _) => {
                self.held = Some(Held {
                    key: operation.key.clone(),
                    token: operation.output.clone(),
                    felt_age: 0,
                    last_ts: operation.complete_ts,
                    misses: 0,
                });
                return stall(self.hold, rng);
            }
            (OpType::Use | OpType::Renew, Outcome::Ok, Some(held)) => {
                let passed = operation.complete_ts - held.last_ts;
                (held.last_ts, held.misses) = (operation.complete_ts, 0);
                held.felt_age = match operation.op_type {
                    OpType::Renew => 0,
                    _ if passed > ttl => held.felt_age,
                    _ => held.felt_age + passed,
                };
            }
            // As a real holder does, it renews on through an election, until it is told otherwise.
            (OpType::Use | OpType::Renew, _, Some(held))
                if operation.error.as_deref() != Some(Operation::NOT_THE_HOLDER)
                    && held.misses < MAX_MISSES =>
            {
                (held.felt_age, held.misses) = (ttl, held.misses + 1);
            }
            _ => self.held = None,
        }
        None
    }
}
