//! One injection from its arming to its healing, on a thread of its own, under a lease.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use refute_history::units::Period;
use refute_history::{Evidence, Interval, Nanos};
use refute_plan::Injection;

use crate::error::{Context, attempt_all};
use crate::family::{Family, Fault, FaultContext, Findings};
use crate::restarting::StartAgain;
use crate::{CallEvent, Error, HeldCall, Result};

/// Kernel timeouts are renewed this often in a lease, so that a late renewal or two do no harm.
const RENEWALS_PER_LEASE: Nanos = 4;

/// How one node's part of a fault went. Times are nanoseconds of `CLOCK_MONOTONIC`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// One deciding value for each side, unless `error` says why not, and others that inform.
    pub evidence: Vec<Evidence>,
    /// The undo worked, whatever the system did next.
    pub healed: bool,
    /// It healed by itself, because its lease ran out.
    pub lapsed: bool,
    pub applied: Interval,
    pub lifted: Interval,
    pub error: Option<String>,
    pub notes: Vec<String>,
}

/// What ties an injection to triggers.
#[doc(hidden)]
#[derive(Default)]
pub struct Firing {
    /// The threads that triggers hold on the node, such as the one at whose call it starts.
    pub callers: Vec<Caller>,
    /// Runs as the fault is lifted, before the node can make a call or is started again.
    pub on_lift: Option<Box<dyn FnOnce() + Send>>,
}

/// A thread that stands still at a call for as long as any copy of this lives.
#[doc(hidden)]
#[derive(Clone)]
pub struct Caller(Arc<(CallEvent, HeldCall)>);

impl Caller {
    pub fn new(event: CallEvent, call: HeldCall) -> Caller {
        Caller(Arc::new((event, call)))
    }

    pub fn event(&self) -> &CallEvent {
        &self.0.0
    }
}

/// A fault whose undo is in the journal. Dropping it clears that.
#[must_use]
pub struct Armed(Handle);

/// A fault in force. Dropping it heals it.
#[must_use]
pub struct Active(Handle);

impl Armed {
    pub(crate) fn new(
        family: &'static dyn Family,
        site: FaultContext,
        injection: Injection,
        lease: Duration,
    ) -> Result<Armed> {
        let (proceed, orders) = mpsc::channel();
        let (reply, replies) = mpsc::channel();
        let shared = Arc::new(Lease {
            length: Period(lease).nanos(),
            ends: AtomicI64::new(0),
        });
        let life = Life {
            site,
            lease: shared.clone(),
            orders,
            reply,
        };
        let thread = thread::Builder::new().name(injection.fault.name().to_owned());
        let thread = thread.spawn(move || life.live(family, &injection, lease))?;
        let handle = Handle {
            running: Some((proceed, thread)),
            replies: replies.into(),
            lease: shared,
        };
        handle.reply().map(|()| Armed(handle))
    }

    /// Puts the fault in force, and starts its lease. If that fails, it is undone.
    pub fn apply(self) -> Result<Active> {
        self.apply_with(Firing::default())
    }

    #[doc(hidden)]
    pub fn apply_with(self, firing: Firing) -> Result<Active> {
        if let Some((proceed, _)) = &self.0.running {
            let _ = proceed.send(firing);
        }
        self.0.reply().map(|()| Active(self.0))
    }
}

impl Active {
    /// Starts the lease afresh, unless it has run out already. It never blocks.
    pub fn renew(&self) {
        self.0.lease.renew();
    }

    /// Gathers the evidence, undoes the fault and brings the node back.
    pub fn heal(mut self) -> Report {
        self.0.finish().unwrap_or_else(|| Report {
            error: Some("the fault's thread panicked".to_owned()),
            ..Report::default()
        })
    }
}

struct Handle {
    /// A message applies the fault, and hanging up ends it.
    running: Option<(Sender<Firing>, JoinHandle<Option<Report>>)>,
    replies: std::sync::Mutex<Receiver<Result<()>>>,
    lease: Arc<Lease>,
}

impl Handle {
    fn reply(&self) -> Result<()> {
        let reply = self.replies.lock().ok().and_then(|from| from.recv().ok());
        reply.context("the fault's thread panicked")?
    }

    fn finish(&mut self) -> Option<Report> {
        let (proceed, thread) = self.running.take()?;
        drop(proceed);
        thread.join().ok()?
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(error) = self.finish().and_then(|report| report.error) {
            tracing::warn!(error, "a dropped fault did not end cleanly");
        }
    }
}

struct Lease {
    length: Nanos,
    ends: AtomicI64,
}

impl Lease {
    fn start(&self) {
        (self.ends).store(now().saturating_add(self.length), Ordering::SeqCst);
    }

    /// A renewal that waited while the agent was stopped must not revive a fault that has ended.
    fn renew(&self) {
        if now() < self.ends() {
            self.start();
        }
    }

    fn ends(&self) -> Nanos {
        self.ends.load(Ordering::SeqCst)
    }
}

pub(crate) fn now() -> Nanos {
    let time = clock_gettime(ClockId::CLOCK_MONOTONIC);
    time.map_or(0, |time| Period(time.into()).nanos())
}

/// A panic in a fault must not stand between the node and its undo.
fn guarded<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(Error::new("Refute panicked, which is a bug")))
}

/// The thread's side.
struct Life {
    site: FaultContext,
    lease: Arc<Lease>,
    orders: Receiver<Firing>,
    reply: Sender<Result<()>>,
}

impl Life {
    fn live(self, family: &dyn Family, injection: &Injection, lease: Duration) -> Option<Report> {
        let undo = || guarded(|| self.site.undo.undo());
        let arm = || {
            StartAgain::record(&self.site, &injection.fault)?;
            family.arm(&self.site, injection, lease)
        };
        let mut fault = match guarded(arm) {
            Ok(fault) => fault,
            Err(error) => return self.refuse([Err(error), undo()]),
        };
        let _ = self.reply.send(Ok(()));
        let Ok(Firing { callers, on_lift }) = self.orders.recv() else {
            drop(fault);
            return Some(Report {
                error: undo().err().map(|error| error.to_string()),
                ..Report::default()
            });
        };
        if self.site.undo.was_taken_over() {
            let cause = "the agent stood still for a whole lease before it could apply the fault";
            return self.refuse([Err(Error::new(cause)), undo()]);
        }
        self.lease.start();
        let from_ts = now();
        callers.into_iter().for_each(|caller| fault.meet(caller));
        if let Err(error) = guarded(|| fault.apply()) {
            let (lifted, undone) = (guarded(|| fault.lift()), undo());
            let recovered = guarded(|| fault.recover(&mut Findings::default()));
            return self.refuse([Err(error), lifted, undone, recovered]);
        }
        let applied = Interval {
            from_ts,
            to_ts: now(),
        };
        self.lease.start();
        let _ = self.reply.send(Ok(()));
        Some(self.hold_and_heal(fault.as_mut(), applied, on_lift))
    }

    fn refuse(&self, steps: impl IntoIterator<Item = Result<()>>) -> Option<Report> {
        let _ = self.reply.send(attempt_all(steps));
        None
    }

    fn hold_and_heal(
        &self,
        fault: &mut dyn Fault,
        applied: Interval,
        on_lift: Option<Box<dyn FnOnce() + Send>>,
    ) -> Report {
        let mut findings = Findings::default();
        let (mut lapsed, mut steps) = self.hold(fault, applied.from_ts);
        if !lapsed {
            steps.push(guarded(|| fault.observe(&mut findings)));
            lapsed = self.site.undo.was_taken_over();
        }
        let mut from_ts = now();
        if lapsed {
            // The kernel or the watchdog may have been first, at any time since the last renewal.
            let renewed = self.lease.ends().saturating_sub(self.lease.length);
            from_ts = renewed.clamp(applied.to_ts, from_ts);
            let length = Period(Duration::from_nanos(self.lease.length as u64));
            let cause = format!("its lease of {length} ran out, so it healed by itself");
            steps.insert(0, Err(Error::new(cause)));
        }
        on_lift.into_iter().for_each(|tell| tell());
        let undone = attempt_all([guarded(|| fault.lift()), guarded(|| self.site.undo.undo())]);
        let lifted = Interval {
            from_ts,
            to_ts: now(),
        };
        let recovered = guarded(|| fault.recover(&mut findings));
        let healed = undone.is_ok() && findings.unhealed.is_none();
        steps.extend([undone, recovered]);
        steps.extend(findings.unhealed.map(|cause| Err(Error::new(cause))));
        Report {
            evidence: findings.evidence,
            healed,
            lapsed,
            applied,
            lifted,
            error: attempt_all(steps).err().map(|error| error.to_string()),
            notes: findings.notes,
        }
    }

    /// Samples and renews until told to heal. Says whether the lease ran out first.
    fn hold(&self, fault: &mut dyn Fault, mut last_awake: Nanos) -> (bool, Vec<Result<()>>) {
        let renewal_period = self.lease.length / RENEWALS_PER_LEASE;
        let (mut next_sample, mut next_renewal) = (now(), now() + renewal_period);
        let (mut sampled, mut renewed) = (Ok(()), Ok(()));
        loop {
            // The watchdog takes over only after a long silence. Asking the disk at every turn
            // would let a slow disk hold up the renewals.
            let was_away =
                now() - std::mem::replace(&mut last_awake, now()) > self.lease.length / 2;
            if now() >= self.lease.ends() || (was_away && self.site.undo.was_taken_over()) {
                return (true, vec![sampled, renewed]);
            }
            if now() >= next_renewal {
                renewed = renewed.and(guarded(|| fault.renew()));
                next_renewal = now() + renewal_period;
            }
            if now() >= next_sample {
                let wait = guarded(|| fault.sample());
                next_sample = match &wait {
                    Ok(Some(wait)) => now().saturating_add(Period(*wait).nanos()),
                    _ => Nanos::MAX,
                };
                sampled = wait.map(drop);
            }
            let wake = next_sample.min(next_renewal).min(self.lease.ends());
            let wait = Duration::from_nanos((wake - now()).max(0) as u64);
            if !matches!(
                self.orders.recv_timeout(wait),
                Err(RecvTimeoutError::Timeout)
            ) {
                return (now() >= self.lease.ends(), vec![sampled, renewed]);
            }
        }
    }
}
