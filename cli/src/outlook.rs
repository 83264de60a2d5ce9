//! What is known of some work before it starts, and from that the time that it has left.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use refute_coordinator::Event;
use refute_coordinator::campaign::RunRequest;
use refute_history::units::Period;
use refute_plan::Purpose;

/// What a watcher is told of the past comes all at once, and so says nothing of a trial's length.
pub const SHORTEST_TRIAL: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct Outlook {
    /// The run directory.
    pub dir: Option<PathBuf>,
    /// For how long trials are started, where time ends the work.
    budget: Option<Duration>,
    /// The load of each planned trial, where the plan ends the work.
    loads: Vec<Duration>,
    /// How many trials are expected to run at once.
    jobs: u32,
    /// The first scenario beside which nothing may run, and why.
    pub alone: Option<(String, &'static str)>,
}

impl Outlook {
    pub fn of_run(request: &RunRequest, jobs: u32) -> Outlook {
        let plan = &request.plan;
        let trials = refute_verdict::planned_seeds(plan, &request.selection).into_iter();
        let mut alone = None;
        let loads = trials.map(|(scenario, seed)| {
            let spec = plan.trial(scenario, seed, Purpose::Planned, &request.overrides);
            if let Some(reason) = spec.system.reason_to_run_alone() {
                alone.get_or_insert((spec.scenario.name, reason));
            }
            spec.duration.0
        });
        Outlook {
            dir: Some(request.out.clone()),
            budget: None,
            loads: loads.collect(),
            jobs: if alone.is_some() { 1 } else { jobs },
            alone,
        }
    }

    pub fn lasting(dir: &Path, budget: Period) -> Outlook {
        Outlook {
            dir: Some(dir.to_owned()),
            budget: Some(budget.0),
            ..Outlook::default()
        }
    }
}

/// Follows the events of some work, to say how far it has come.
#[derive(Default)]
pub struct Forecast {
    outlook: Outlook,
    deadline: Option<Instant>,
    pub planned: u64,
    pub planned_so_far: u64,
    /// Their scenarios and seeds. A trial that a coordinator's restart cut short starts again.
    begun: HashSet<(String, u64)>,
    /// When each trial under way began, and its load, by its number.
    running: BTreeMap<u64, (Instant, Duration)>,
    /// What the finished trials took beyond their load, and how many they were.
    overhead: (Duration, u32),
}

impl Forecast {
    pub fn new(outlook: Outlook) -> Forecast {
        Forecast {
            outlook,
            ..Forecast::default()
        }
    }

    pub fn observe(&mut self, event: &Event) {
        let now = Instant::now();
        // The first event starts the clock, since a run may have waited in a queue.
        self.deadline = self
            .deadline
            .or_else(|| now.checked_add(self.outlook.budget?));
        match *event {
            Event::RunStarted { planned_trials, .. } => {
                self.planned = planned_trials;
                self.running.clear();
            }
            Event::Explored { left_ms, .. } => {
                self.deadline = now.checked_add(Duration::from_millis(left_ms));
            }
            Event::TrialStarted {
                number,
                ref scenario,
                seed,
                purpose,
            } => {
                // A soak plans no number of rounds, and has too many to remember.
                let is_new = purpose == Purpose::Planned
                    && (self.planned == 0 || self.begun.insert((scenario.clone(), seed)));
                self.planned_so_far += u64::from(is_new);
                // A rerun or a control has the load of the planned trial before it.
                let place = self.planned_so_far.saturating_sub(1) as usize;
                let load = self.outlook.loads.get(place).copied();
                self.running.insert(number, (now, load.unwrap_or_default()));
            }
            Event::TrialEnded { number, .. } => {
                // A fleet may have agents for fewer jobs than were asked for.
                self.outlook.jobs = self.running.len() as u32;
                let ended = self
                    .running
                    .remove(&number)
                    .map(|(began, load)| (now - began, load));
                if let Some((took, load)) = ended.filter(|(took, _)| *took >= SHORTEST_TRIAL) {
                    self.overhead.0 += took.saturating_sub(load);
                    self.overhead.1 += 1;
                }
            }
            _ => {}
        }
    }

    /// `about 40s left`, or `up to 5m 0s left` for work that its budget ends.
    pub fn in_words(&self) -> Option<String> {
        let left = time_left(self.end()?);
        Some(match (self.deadline, self.overhead) {
            (Some(_), _) => format!("up to {left}"),
            // No trial has yet shown how long the system takes to start and to settle.
            (None, (_, 0)) => format!("about {left}, plus each trial's start and checks"),
            (None, _) => format!("about {left}"),
        })
    }

    /// When the work should end. A run's reruns and controls cannot be foreseen.
    pub fn end(&self) -> Option<Instant> {
        if self.deadline.is_some() {
            return self.deadline;
        }
        let (loads, (began, load)) = (&self.outlook.loads, *self.running.values().last()?);
        let overhead = self.overhead.0.checked_div(self.overhead.1);
        let overhead = overhead.or((!loads.is_empty()).then_some(Duration::ZERO))?;
        let to_come = u32::try_from(self.planned.checked_sub(self.planned_so_far)?).ok()?;
        let later = loads.iter().skip(self.planned_so_far as usize);
        let later = later.fold(overhead.saturating_mul(to_come), |sum, load| {
            sum.saturating_add(*load)
        });
        let own = load.saturating_add(overhead);
        began.checked_add(own.saturating_add(later / self.outlook.jobs.max(1)))
    }
}

/// `1m 30s left`.
pub fn time_left(end: Instant) -> String {
    let seconds = end.saturating_duration_since(Instant::now()).as_secs_f64();
    match seconds.round() as u64 {
        seconds @ ..60 => format!("{seconds}s left"),
        seconds @ ..3600 => format!("{}m {}s left", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m left", seconds / 3600, seconds % 3600 / 60),
    }
}
