//! The `:time` of each event, kept aside until a check that measures time asks for it.

use super::History;
use crate::{NEVER, Nanos, Timeline, Value};

/// Threads take their times a moment before they record them, so small inversions are normal.
/// A larger one means several clocks, or one that was set back.
const MAX_INVERSION: Nanos = 1_000_000_000;

#[derive(Clone, Debug, Default)]
pub struct Clock {
    /// One for each event so far. They rise strictly, so they keep the file's order.
    times: Vec<Nanos>,
    is_unusable: bool,
    has_advanced: bool,
    /// What Refute's own EDN says of an operation: its position, clock error and send lag.
    corrections: Vec<(usize, Nanos, Nanos)>,
}

impl Clock {
    /// Notes the time of a client's event, which is [`NEVER`] if it has none.
    #[inline]
    pub fn add(&mut self, position: usize, time: Nanos) {
        if self.is_unusable {
            return;
        }
        let last = self.times.last().copied();
        let next = last.map_or(time, |last| time.max(last.saturating_add(1)));
        if next == NEVER || next.saturating_sub(time) > MAX_INVERSION {
            return self.discard();
        }
        self.has_advanced |= self.times.first().is_some_and(|&first| time > first);
        // The nemesis's events lie between, and no operation refers to them.
        self.times.resize(position + 1, next);
    }

    /// When the event at this position happened, if the file has usable times.
    pub fn time(&self, position: u64) -> Option<Nanos> {
        let time = self.times.get(usize::try_from(position).ok()?);
        time.copied().filter(|_| self.has_advanced)
    }

    #[cold]
    pub fn discard(&mut self) {
        *self = Clock {
            is_unusable: true,
            ..Clock::default()
        };
    }

    pub fn correct(&mut self, op: usize, extras: &Value) {
        let [error, lag] = ["clock_error", "send_lag"]
            .map(|name| extras.field(name).and_then(Value::as_int).unwrap_or(0));
        if error > 0 || lag != 0 {
            self.corrections.push((op, error.max(0), lag));
        }
    }
}

impl History {
    /// Gives the operations their events' `:time` in place of their lines, and says whether they
    /// now count nanoseconds. No operation changes its order with another.
    ///
    /// Nothing changes if a client's event has no time, or if the times contradict the file's order.
    pub fn use_clock(&mut self) -> bool {
        let clock = std::mem::take(&mut self.clock);
        if !clock.has_advanced {
            return self.timeline == Timeline::Nanos;
        }
        if self.timeline == Timeline::Lines {
            self.count_events();
        }
        let time = |position: Nanos| clock.times.get(position as usize).copied().unwrap_or(NEVER);
        for op in &mut self.ops {
            (op.invoke_ts, op.complete_ts) = (time(op.invoke_ts), time(op.complete_ts));
        }
        for (position, error, lag) in clock.corrections {
            let op = &mut self.ops[position];
            op.send_lag = lag;
            op.clock_error = error.min(op.complete_ts.saturating_sub(op.invoke_ts) / 2);
            op.invoke_ts += op.clock_error;
            if op.complete_ts != NEVER {
                op.complete_ts -= op.clock_error;
            }
        }
        self.timeline = Timeline::Nanos;
        true
    }

    /// Turns times that are lines into positions among the events.
    #[cold]
    pub(super) fn count_events(&mut self) {
        self.timeline = Timeline::Events;
        let lines = &self.lines;
        let position = |time| lines.partition_point(|&line| Nanos::from(line) < time) as Nanos;
        for op in &mut self.ops {
            op.invoke_ts = position(op.invoke_ts);
            if op.complete_ts != NEVER {
                op.complete_ts = position(op.complete_ts);
            }
        }
    }
}
