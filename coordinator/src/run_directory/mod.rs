//! The run directory: records of what was seen, and the result and reports made from them.

mod files;
mod history_parts;
mod ledger;
mod metrics;
mod observed;
mod reports;
mod soak;
mod trials;
pub mod viewing;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use refute_plan::Plan;
use refute_report::Digests;
use refute_search::Ledger;
use refute_verdict::{RUN_FORMAT, RunRecord, RunResult};

pub(crate) use files::{sha256, slug};
pub(crate) use observed::{LOG_CUT, read_logs};
pub(crate) use trials::StoredTrial;

use crate::error::CampaignError;
use files::Durability;

const RUN: &str = "run.json";
const PLAN: &str = "plan.yaml";
const RESULT: &str = "result.json";
const SOAK_LEDGER: &str = "soak.json";
const EXPLORATION: &str = "exploration.json";
const REPLAYS: &str = "replays";
const ARTIFACTS: &str = "artifacts";
const LOGS: &str = "logs";
const METRICS: &str = "metrics";
const FOLDERS: [&str; 3] = [ARTIFACTS, LOGS, METRICS];

pub(crate) struct RunDirectory {
    root: PathBuf,
    /// Held while this process may write here. The kernel lets go of it if the process dies.
    lock: Option<File>,
    /// Of the trials in the last report, so that each history is read for it only once.
    digests: Mutex<Digests>,
    /// Likewise for the logs of each finding.
    excerpts: Mutex<reports::KnownExcerpts>,
}

/// All that a run directory records, but for the histories.
pub(crate) struct StoredRun {
    pub record: RunRecord,
    pub source: Vec<u8>,
    /// With each scenario once for each cell.
    pub plan: Plan,
    /// In the order in which they ran.
    pub trials: Vec<StoredTrial>,
    /// Present if the run is a soak or a search.
    pub ledger: Option<Ledger>,
}

/// The first release also ran, and stored, plans in UTF-16 that had no mark.
fn with_byte_order_mark(plan: &[u8]) -> Vec<u8> {
    let mark: &[u8] = match plan {
        [0, 1..=0x7f, ..] => b"\xfe\xff",
        [1..=0x7f, 0, ..] => b"\xff\xfe",
        _ => b"",
    };
    [mark, plan].concat()
}

/// Other runs leave these alone.
const SEARCH_NAMES: [&str; 2] = [EXPLORATION, REPLAYS];

pub(crate) fn first_taken<'a>(
    root: &Path,
    mut names: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let taken = names.find(|name| root.join(name).symlink_metadata().is_ok());
    taken.map(|name| match name {
        RUN => "another run".to_owned(),
        name => format!("{name}, which a run would overwrite"),
    })
}

impl RunDirectory {
    /// Takes a directory that is new, or in which no file of a run's would replace another.
    pub fn create(root: &Path, record: &RunRecord, source: &[u8]) -> Result<Self, CampaignError> {
        let dir = root.to_owned();
        let cannot_create = |source| CampaignError::CannotCreate {
            dir: root.to_owned(),
            source,
        };
        fs::create_dir_all(root).map_err(cannot_create)?;
        let directory = RunDirectory::at(root).map_err(cannot_create)?;
        let busy = (!directory.is_ours()).then(|| "another run".to_owned());
        let of_a_search = SEARCH_NAMES
            .into_iter()
            .filter(|_| record.exploration.is_some());
        let holds = RunDirectory::occupant(root)
            .or(first_taken(root, of_a_search))
            .or(busy);
        if let Some(holds) = holds {
            return Err(CampaignError::Occupied { dir, holds });
        }
        for folder in FOLDERS {
            fs::create_dir(root.join(folder)).map_err(cannot_create)?;
        }
        files::write(&root.join(PLAN), source, Durability::Synced)?;
        directory.write_record(record)?;
        Ok(directory)
    }

    /// All that a run puts at the top of its directory, its record first.
    pub fn own_names() -> impl Iterator<Item = &'static str> {
        let names = [RUN, RESULT, PLAN, SOAK_LEDGER, EXPLORATION, REPLAYS];
        let names = names.into_iter().chain(FOLDERS);
        names.chain(reports::NAMES.iter().copied())
    }

    /// What a new run would overwrite.
    pub fn occupant(root: &Path) -> Option<String> {
        first_taken(
            root,
            Self::own_names().filter(|name| !SEARCH_NAMES.contains(name)),
        )
    }

    pub fn holds_a_run(root: &Path) -> bool {
        root.join(RUN).symlink_metadata().is_ok()
    }

    /// Opens a run without its lock, which would make `report` or a resumed search find it busy.
    pub fn open_to_read(root: &Path) -> Result<RunDirectory, CampaignError> {
        let mut directory = RunDirectory::open(root)?;
        directory.lock = None;
        Ok(directory)
    }

    /// Opens a run, which may still be going on. It changes nothing.
    pub fn open(root: &Path) -> Result<RunDirectory, CampaignError> {
        let not_a_run = |cause: String| CampaignError::NotARun {
            dir: root.to_owned(),
            cause,
        };
        match fs::metadata(root) {
            Err(error) => Err(not_a_run(error.to_string())),
            Ok(found) if !found.is_dir() => Err(not_a_run("it is a file".to_owned())),
            Ok(_) if !Self::holds_a_run(root) && !root.join(RESULT).exists() => {
                Err(not_a_run(format!("it has no {RUN}")))
            }
            Ok(_) => RunDirectory::at(root).map_err(|error| not_a_run(error.to_string())),
        }
    }

    fn at(root: &Path) -> std::io::Result<RunDirectory> {
        let handle = File::open(root)?;
        let lock = match handle.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            // Some network file systems have no locks, and runs must work there too.
            Ok(()) | Err(TryLockError::Error(_)) => Some(handle),
        };
        let root = root.to_owned();
        Ok(RunDirectory {
            root,
            lock,
            digests: Mutex::default(),
            excerpts: Mutex::default(),
        })
    }

    /// Whether no other process is writing here.
    pub fn is_ours(&self) -> bool {
        self.lock.is_some()
    }

    pub fn require_ours(&self) -> Result<(), CampaignError> {
        let dir = self.root.clone();
        self.is_ours()
            .then_some(())
            .ok_or(CampaignError::Busy { dir })
    }

    pub fn write_record(&self, record: &RunRecord) -> Result<(), CampaignError> {
        files::write_json(&self.root.join(RUN), record)
    }

    /// The result as it was last written, if it is there.
    pub fn result(&self) -> Result<Option<RunResult>, CampaignError> {
        let found = self.root.join(RESULT).symlink_metadata().ok();
        (found.map(|_| RunDirectory::published(&self.root))).transpose()
    }

    pub fn load(&self) -> Result<StoredRun, CampaignError> {
        // It is made again from the records, but a newer or damaged one is not ours to replace.
        self.result()?;
        let record: RunRecord = files::read_json(&self.root.join(RUN), RUN_FORMAT)?;
        let path = self.root.join(PLAN);
        let source = files::read(&path)?;
        if sha256(&source) != record.provenance.plan_sha256 {
            return Err(CampaignError::damaged(
                &path,
                "it is not the plan that was run",
            ));
        }
        let plan = refute_plan::parse(&with_byte_order_mark(&source));
        let plan = plan.map_err(|_| CampaignError::damaged(&path, "this Refute cannot read it"))?;
        let plan = plan.in_cells(&record.overrides).into_owned();
        let ledger = self.read_ledger(&record)?;
        let trials = match &ledger {
            None => self.load_trials(&record)?,
            Some(ledger) => self.load_kept(ledger)?,
        };
        Ok(StoredRun {
            record,
            source,
            plan,
            trials,
            ledger,
        })
    }
}
