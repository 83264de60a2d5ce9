//! The victim's side of the evidence: what became of probes while the fault was in force.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use refute_history::{Bound, Evidence, Side};
use refute_plan::{Injection, Peer};

use super::baseline::{self, Burst, Memory, SMALL_ECHO, all_answered};
use super::effect::{Effect, Filter, Shape};
use super::probe::{Path, Probe, Prober};
use crate::error::Context;
use crate::family::Findings;
use crate::waiting::lock;
use crate::{Error, Result};

/// A probe counts as unanswered after this, plus a multiple of the slowest healthy round trip.
const MIN_TIMEOUT: Duration = Duration::from_millis(40);
const TIMEOUT_IN_ROUND_TRIPS: u32 = 3;
/// A cut or a delay is probed about this many times, from its start to its end.
const ROUNDS: u32 = 20;
/// A fault of chance is probed in batches until it shows, fast enough to expect this many hits in
/// its length. The chance of none is then e^-20.
const EXPECTED_HITS: f64 = 20.0;
/// The largest batch fits a socket's default buffer.
const BATCH_SIZES: (f64, f64) = (16.0, 160.0);
const TICK: Duration = Duration::from_millis(20);
/// The share of a delay that probes must feel, which leaves room for a slow baseline.
const DELAY_FELT: f64 = 0.8;
/// How far above a bandwidth limit probes may be measured.
const RATE_SLACK: f64 = 1.25;
/// A burst that the system's own traffic crowded out, or that other work slowed, is sent again.
const BURST_ATTEMPTS: usize = 5;
/// The most by which waiting for probes may lengthen a fault.
pub(super) const LONGEST_EXTENSION: Duration = Duration::from_millis(500);

/// One rule serves all peers. Were every pair probed, a large cluster would drown in probes.
const MAX_PROBED_PEERS: usize = 8;

/// All of a few peers, or an even sample of many, which differs from node to node.
fn probed_peers(injection: &Injection) -> Vec<&Peer> {
    let all = injection.peers.len();
    if all <= MAX_PROBED_PEERS {
        return injection.peers.iter().collect();
    }
    let first = (injection.seed % all as u64) as usize;
    let places = (0..MAX_PROBED_PEERS).map(|turn| (first + turn * all / MAX_PROBED_PEERS) % all);
    places.map(|place| &injection.peers[place]).collect()
}

pub(super) struct Victim {
    effect: Effect,
    prober: Prober,
    /// The paths that worked before the fault, each with its peer and its round trip.
    paths: Vec<Path>,
    healthy: HashMap<Path, (usize, Duration)>,
    burst: Option<Burst>,
    healthy_rate: f64,
    /// The place of the first probe sent under the fault, and of the latest burst.
    start: usize,
    burst_start: usize,
    rounds: usize,
    interval: Duration,
    batch: usize,
    notes: Vec<String>,
}

impl Victim {
    /// Finds the paths that work, before the fault.
    pub fn arm(
        effect: Effect,
        ways: &[Option<u16>],
        injection: &Injection,
        memory: &Mutex<Memory>,
    ) -> Result<Victim> {
        let sample = probed_peers(injection);
        let victim = Victim::probing(&sample, effect, ways, injection, memory)?;
        if !victim.paths.is_empty() || sample.len() == injection.peers.len() {
            return Ok(victim);
        }
        // The whole sample is silent, but another peer may not be.
        let all = Vec::from_iter(&injection.peers);
        Victim::probing(&all, effect, ways, injection, memory)
    }

    fn probing(
        peers: &[&Peer],
        effect: Effect,
        ways: &[Option<u16>],
        injection: &Injection,
        memory: &Mutex<Memory>,
    ) -> Result<Victim> {
        let memory = || lock(memory);
        let to_each = (peers.iter()).map(|peer| baseline::paths_to(peer, ways));
        let to_each: Vec<Vec<Path>> = to_each.collect();
        let prober = Prober::open(&to_each.concat())?;
        let mut best = memory().round_trips.clone();
        let known = (to_each.iter()).all(|paths| paths.iter().any(|path| best.contains_key(path)));
        let fresh = baseline::contact(&prober, &to_each, known);
        for (&path, &time) in &fresh {
            let least = best.entry(path).or_insert(time);
            *least = time.min(*least);
        }
        memory().round_trips.extend(&best);
        let (mut paths, mut healthy, mut notes) = (Vec::new(), HashMap::new(), Vec::new());
        for (index, (peer, own)) in peers.iter().zip(&to_each).enumerate() {
            let answers_now = own.iter().any(|path| fresh.contains_key(path));
            // Silence on a path that is silent already would pass for loss.
            let may_recall = !matches!(effect, Effect::Filter(Filter::Lose(_))) || fresh.is_empty();
            let usable = if answers_now || !may_recall {
                &fresh
            } else {
                &best
            };
            let usable: Vec<&Path> = own.iter().filter(|it| usable.contains_key(it)).collect();
            if !answers_now {
                notes.push(match usable.is_empty() {
                    true => format!("{} answered no probe before the fault", peer.name),
                    false => format!(
                        "{} had stopped answering probes before the fault",
                        peer.name
                    ),
                });
            }
            healthy.extend(usable.iter().map(|&path| (*path, (index, best[path]))));
            paths.extend(usable);
        }
        let (mut burst, mut healthy_rate) = (None, 0.0);
        if let Effect::Shape(Shape::Throttle(limit)) = effect {
            let widest = paths
                .iter()
                .min_by_key(|path: &&Path| path.address.is_ipv6());
            burst = widest.map(|&path| Burst::filling(limit, path));
            healthy_rate = memory().rate;
            for _ in 0..BURST_ATTEMPTS {
                if let Some(burst) = burst.filter(|_| healthy_rate < 2.0 * limit.0 as f64) {
                    healthy_rate = healthy_rate.max(burst.measure(&prober));
                }
            }
            memory().rate = healthy_rate;
        }
        let start = prober.probes().len();
        let ticks = injection.length.0.div_duration_f64(TICK).max(1.0);
        let batch = EXPECTED_HITS / effect.share() / ticks;
        Ok(Victim {
            effect,
            prober,
            paths,
            healthy,
            burst,
            healthy_rate,
            start,
            burst_start: start,
            rounds: 0,
            interval: (injection.length.0 / ROUNDS).max(5 * TICK),
            batch: batch.clamp(BATCH_SIZES.0, BATCH_SIZES.1) as usize,
            notes,
        })
    }

    /// Adds to the notes that it will report.
    pub fn noting(mut self, notes: Vec<String>) -> Victim {
        self.notes.extend(notes);
        self
    }

    /// Sends the next probes, and says when to come again.
    pub fn sample(&mut self) -> Option<Duration> {
        let send = |&path| self.prober.send(path, SMALL_ECHO);
        let wait = match self.effect {
            _ if self.paths.is_empty() => return None,
            Effect::Filter(Filter::Drop | Filter::Reject | Filter::Reset)
            | Effect::Shape(Shape::Delay { .. }) => {
                self.paths.iter().for_each(send);
                self.interval
            }
            // Looked at again later, since a probe that seems lost may only be slow.
            _ if self.is_proven() => return Some(self.interval),
            Effect::Shape(Shape::Throttle(_)) if self.rounds >= BURST_ATTEMPTS => return None,
            Effect::Shape(Shape::Throttle(_)) => {
                self.burst_start = self.burst?.send(&self.prober);
                super::queue::LONGEST_BACKLOG + self.timeout()
            }
            _ => {
                // One path for a whole batch, since only probes on one path have an order.
                let path = &self.paths[self.rounds % self.paths.len()];
                std::iter::repeat_n(path, self.batch).for_each(send);
                TICK
            }
        };
        self.rounds += 1;
        Some(wait)
    }

    fn timeout(&self) -> Duration {
        let probes = self.prober.probes();
        let healthy = self.healthy.values().map(|&(_, time)| time);
        let seen = probes[self.start..].iter().filter_map(|it| it.round_trip);
        MIN_TIMEOUT + TIMEOUT_IN_ROUND_TRIPS * healthy.chain(seen).max().unwrap_or_default()
    }

    fn is_proven(&self) -> bool {
        self.decide().is_ok_and(|evidence| evidence.holds(&[]))
    }

    /// Keeps a very short fault in force until its first probes have had their time.
    pub fn await_first_answers(&self) {
        let timeout = match self.effect {
            Effect::Shape(Shape::Delay { by, jitter }) => self.timeout() + by + jitter,
            Effect::Shape(Shape::Throttle(_)) => self.timeout() + super::queue::LONGEST_BACKLOG,
            _ => self.timeout(),
        };
        let first = self.prober.probes().get(self.start).map(|it| it.sent);
        let left = first.map(|sent| {
            timeout
                .min(LONGEST_EXTENSION)
                .saturating_sub(sent.elapsed())
        });
        let answered = |probes: &[Probe]| all_answered(&probes[self.start..]);
        self.prober.wait(left.unwrap_or_default(), answered);
    }

    pub fn is_answered_within(&self, timeout: Duration) -> bool {
        let any = |probes: &[Probe]| probes[self.start..].iter().any(|probe| probe.answers > 0);
        self.prober.wait(timeout, any)
    }

    pub fn report(&mut self, findings: &mut Findings) -> Result<()> {
        findings.notes.append(&mut self.notes);
        findings.evidence.push(self.decide()?);
        let sent = self.prober.probes().len() - self.start;
        (findings.evidence).push(Evidence::new(Side::Victim, "probes sent", sent as f64));
        Ok(())
    }

    fn decide(&self) -> Result<Evidence> {
        let timeout = self.timeout();
        let all = self.prober.probes();
        let probes = &all[self.start..];
        let first = probes.first().context(match self.paths.is_empty() {
            true => "no peer answered a probe before the fault, so probes can show nothing",
            false => "no probe could be sent during the fault",
        })?;
        let evidence = |what: &str, value: f64, bound| {
            Ok(Evidence::new(Side::Victim, what, value).needing(bound))
        };
        let some = |what, shows: &dyn Fn(&&Probe) -> bool| {
            let count = probes.iter().filter(shows).count();
            evidence(what, count as f64, Bound::AtLeast(1.0))
        };
        match self.effect {
            Effect::Filter(Filter::Drop | Filter::Reject | Filter::Reset) => {
                let answered = probes.iter().filter(|probe| probe.answers > 0);
                let peers: HashSet<usize> = answered.map(|it| self.healthy[&it.path].0).collect();
                if peers.is_empty() && first.sent.elapsed() < timeout {
                    return Err(Error::new("the fault ended before a probe could time out"));
                }
                evidence("peers reachable", peers.len() as f64, Bound::AtMost(0.0))
            }
            Effect::Filter(Filter::Lose(_)) => {
                let now = Instant::now();
                some("probes lost", &|it| {
                    it.answers == 0 && now - it.sent >= timeout
                })
            }
            Effect::Shape(Shape::Duplicate(_)) => {
                some("probes answered twice", &|it| it.answers > 1)
            }
            Effect::Shape(Shape::Reorder { .. }) => some("probes overtaken", &|it| it.overtaken),
            Effect::Shape(Shape::Corrupt(_)) => some("probes corrupted", &|it| it.altered),
            Effect::Shape(Shape::Delay { by, jitter }) => {
                // Probes that the end of the fault let go early say nothing about its size.
                let held = first.sent.elapsed();
                let least = by.saturating_sub(jitter).max(by / 4).min(held / 2);
                let had_time = |probe: &&Probe| probe.sent.elapsed() >= (by + jitter).min(held / 2);
                let added =
                    |it: &Probe| Some(it.round_trip?.saturating_sub(self.healthy[&it.path].1));
                let mut added: Vec<Duration> =
                    probes.iter().filter(had_time).filter_map(added).collect();
                added.sort_unstable();
                let median = added
                    .get(added.len() / 2)
                    .context("no probe was answered")?;
                let millis = |time: Duration| time.as_micros() as f64 / 1e3;
                let bound = Bound::AtLeast(millis(least.mul_f64(DELAY_FELT)));
                evidence("ms added to a probe's round trip", millis(*median), bound)
            }
            Effect::Shape(Shape::Throttle(limit)) => {
                let most = limit.0 as f64 * RATE_SLACK;
                if self.healthy_rate <= most {
                    let rate = self.healthy_rate;
                    return Err(Error::new(format!(
                        "probes reached only {rate:.0} bytes a second before the fault, so they cannot show a limit of {limit}"
                    )));
                }
                let rate_from = |start: usize| self.burst?.rate(&all[start..]);
                let rate = rate_from(self.burst_start).or_else(|| rate_from(self.start));
                let rate = rate.context("no probe was answered")?.round();
                evidence(
                    "bytes a second that probes reached",
                    rate,
                    Bound::AtMost(most),
                )
            }
        }
    }
}
