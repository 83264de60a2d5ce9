//! Bounds on how far an agent's clock is from the coordinator's, and the trial's timeline.

use std::collections::VecDeque;
use std::sync::Arc;

use refute_history::{Interval, Nanos};

use super::AgentLink;

/// Two clocks drift apart by at most one part in this many: NTP slews each by up to 500 ppm.
const DRIFT: Nanos = 1000;

/// A minute of heartbeats, which is longer than an entry can wait in a spool.
const SAMPLES: usize = 256;

/// The agent's clock minus the coordinator's lies within this, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offset {
    low: Nanos,
    high: Nanos,
}

impl Offset {
    pub fn width(self) -> Nanos {
        self.high.saturating_sub(self.low)
    }

    fn middle(self) -> Nanos {
        self.low.midpoint(self.high)
    }

    fn widened(self, by: Nanos) -> Offset {
        Offset {
            low: self.low.saturating_sub(by),
            high: self.high.saturating_add(by),
        }
    }

    fn within(self, other: Offset) -> Option<Offset> {
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        (low <= high).then_some(Offset { low, high })
    }

    fn around(self, other: Offset) -> Offset {
        Offset {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }

    fn furthest_from(self, guess: Nanos) -> Nanos {
        self.high
            .saturating_sub(guess)
            .max(guess.saturating_sub(self.low))
    }
}

#[derive(Default)]
pub struct RoundTrips(VecDeque<(Nanos, Offset)>);

impl RoundTrips {
    /// The agent read its clock at some moment between the two readings of ours.
    pub fn add(&mut self, sent_ns: Nanos, agent_ns: Nanos, received_ns: Nanos) {
        if self.0.len() == SAMPLES {
            self.0.pop_front();
        }
        let (low, high) = (
            agent_ns.saturating_sub(received_ns),
            agent_ns.saturating_sub(sent_ns),
        );
        self.0.push_back((agent_ns, Offset { low, high }));
    }

    /// Bounds that hold all through an interval of the agent's clock.
    pub fn during(&self, interval: Interval) -> Option<Offset> {
        let each = self.0.iter().map(|&(at, offset)| {
            let distance = at
                .abs_diff(interval.from_ts)
                .max(at.abs_diff(interval.to_ts));
            offset.widened((distance / DRIFT as u64) as Nanos + 1)
        });
        let mut agreeing = each.clone();
        let first = agreeing.next()?;
        // Samples that contradict each other mean that a clock jumped, so none can be preferred.
        agreeing
            .try_fold(first, Offset::within)
            .or_else(|| each.reduce(Offset::around))
    }

    pub fn latest(&self) -> Option<Offset> {
        let &(at, _) = self.0.back()?;
        self.during(Interval {
            from_ts: at,
            to_ts: at,
        })
    }
}

/// Puts one agent's times on a round's timeline. The shift is fixed for the round, so that a
/// client's operations keep their order, and what is uncertain about it becomes their error.
#[derive(Clone, Default)]
pub struct ClockMapping {
    /// Absent where all the round's agents read one clock.
    measured: Option<Arc<AgentLink>>,
    offset: Nanos,
    /// The start of the load, on the coordinator's clock.
    origin: Nanos,
    /// The one clock of a round's first agents, for one that joined them. Their times have no error
    /// among themselves, so this one's must also bear what is uncertain about theirs.
    shared: Option<Box<ClockMapping>>,
}

impl ClockMapping {
    /// One for each agent, all of which must have answered a heartbeat.
    pub fn for_all(agents: &[Arc<AgentLink>], origin: Nanos) -> Vec<ClockMapping> {
        let anything = Offset {
            low: Nanos::MIN,
            high: Nanos::MAX,
        };
        let offset = |agent: &AgentLink| agent.round_trips().latest().unwrap_or(anything);
        // Clones of one virtual machine have the same name for different clocks.
        let alike = |agent: &Arc<AgentLink>| {
            !agent.hello.clock.is_empty() && agent.hello.clock == agents[0].hello.clock
        };
        let common = agents.iter().try_fold(anything, |common, agent| {
            common.within(offset(agent)).filter(|_| alike(agent))
        });
        let each = agents.iter().map(|agent| match common {
            Some(common)
                if common.within(Offset { low: 0, high: 0 }).is_some()
                    && agent.hello.clock == refute_proto::clock::identity() =>
            {
                ClockMapping {
                    measured: None,
                    offset: 0,
                    origin,
                    shared: None,
                }
            }
            Some(common) => ClockMapping {
                measured: None,
                offset: common.middle(),
                origin,
                shared: None,
            },
            None => ClockMapping {
                measured: Some(agent.clone()),
                offset: offset(agent).middle(),
                origin,
                shared: None,
            },
        });
        each.collect()
    }

    /// For an agent that joins in the middle of the round. This mapping is that of `first`, which
    /// was there at its start.
    pub fn for_newcomer(&self, first: &Arc<AgentLink>, agent: &Arc<AgentLink>) -> ClockMapping {
        let pair = ClockMapping::for_all(&[first.clone(), agent.clone()], self.origin);
        if self.measured.is_none() && pair[1].measured.is_none() {
            return self.clone();
        }
        let shared = self.measured.is_none().then(|| ClockMapping {
            measured: Some(first.clone()),
            ..self.clone()
        });
        ClockMapping {
            measured: Some(agent.clone()),
            shared: shared.map(Box::new),
            ..pair[1].clone()
        }
    }

    pub fn on_agent(&self, ts: Nanos) -> Nanos {
        ts.saturating_add(self.origin).saturating_add(self.offset)
    }

    pub fn place(&self, agent_ns: Nanos) -> Nanos {
        agent_ns
            .saturating_sub(self.offset)
            .saturating_sub(self.origin)
    }

    /// How wrong [`ClockMapping::place`] can be, for any time in an interval of the agent's clock.
    pub fn error(&self, interval: Interval) -> Nanos {
        let bounds = self
            .measured
            .as_ref()
            .map(|agent| agent.round_trips().during(interval));
        let own = bounds.map_or(0, |bounds| {
            bounds.map_or(Nanos::MAX / 4, |bounds| bounds.furthest_from(self.offset))
        });
        let of_shared = self.shared.as_ref().map_or(0, |shared| {
            shared.error(Interval {
                from_ts: shared.on_agent(self.place(interval.from_ts)),
                to_ts: shared.on_agent(self.place(interval.to_ts)),
            })
        });
        own.saturating_add(of_shared)
    }

    /// An interval of the timeline that certainly holds this one of the agent's.
    pub fn enclose(&self, interval: Interval) -> Interval {
        let error = self.error(interval);
        Interval {
            from_ts: self.place(interval.from_ts).saturating_sub(error),
            to_ts: self.place(interval.to_ts).saturating_add(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_true_offset_is_within_the_bounds_whatever_the_delays_and_the_drift() {
        for seed in 0..200 {
            let mut chance = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
            let shift = chance.random_range(-7_200_000_000_000..7_200_000_000_000i64);
            let ppm = chance.random_range(-950..950i64);
            let agent = |ours: Nanos| shift + ours + ours * ppm / 1_000_000;
            let mut trips = RoundTrips::default();
            for beat in 0..40 {
                let sent = beat * 250_000_000;
                let read = sent + chance.random_range(0..30_000_000);
                trips.add(sent, agent(read), read + chance.random_range(0..2_000_000));
            }
            let from = chance.random_range(0..12_000_000_000);
            let to = from + chance.random_range(0..1_000_000_000);
            let bounds = trips
                .during(Interval {
                    from_ts: agent(from),
                    to_ts: agent(to),
                })
                .unwrap();
            for ours in [from, to] {
                assert!(
                    (bounds.low..=bounds.high).contains(&(agent(ours) - ours)),
                    "seed {seed}"
                );
            }
            assert!(
                bounds.high - bounds.low < 40_000_000,
                "seed {seed}: {bounds:?}"
            );
        }
    }
}
