//! The journal as a living agent writes it.

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use super::file::{self, Header};
use super::replay;
use super::retry::Retries;
use crate::error::Context;
use crate::undo::Undo;
use crate::waiting::lock;
use crate::watchdog::Watchdog;
use crate::{Error, Result};

/// A state directory, held by one agent at a time.
pub(crate) struct Journal {
    pub state_dir: PathBuf,
    owner: String,
    boot: String,
    last_sequence: AtomicU64,
    watchdog_command: Option<Vec<OsString>>,
    /// Entries hold it, so it runs only while there is something to undo.
    watchdog: Mutex<Weak<Watchdog>>,
    retries: Retries,
    _lock: File,
}

impl Journal {
    /// Takes the directory, and heals whatever it still holds.
    pub fn open(state_dir: &Path, watchdog: Option<Vec<OsString>>) -> Result<Journal> {
        let cannot = format!("cannot keep a journal in {}", state_dir.display());
        std::fs::create_dir_all(state_dir).context(&cannot)?;
        let state_dir = state_dir.canonicalize().context(&cannot)?;
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700);
        (private.create(state_dir.join(file::FOLDER))).context(&cannot)?;
        let _lock = replay::lock_directory(&state_dir)?;
        let retries = Retries::default();
        for healed in replay::heal_entries(&state_dir, replay::LOCK_TIMEOUT, |_| true)? {
            let (fault, node) = (&healed.fault, &healed.node);
            match &healed.error {
                None => tracing::info!(fault, node, "healed a fault from an old journal"),
                Some(error) => {
                    tracing::error!(fault, node, error, "cannot heal an old fault");
                    retries.begin_stored(&healed.entry);
                }
            }
        }
        Ok(Journal {
            state_dir,
            owner: format!("{:016x}", RandomState::new().hash_one(std::process::id())),
            boot: file::boot_id(),
            last_sequence: AtomicU64::new(0),
            watchdog_command: watchdog,
            watchdog: Mutex::default(),
            retries,
            _lock,
        })
    }

    /// How the name of everything that this agent makes for a node begins.
    pub fn label_prefix(&self, node: &str) -> String {
        let mut hasher = DefaultHasher::new();
        (&self.owner, node).hash(&mut hasher);
        format!("refute_{:08x}_", hasher.finish() as u32)
    }

    /// An entry that reaches the disk with its first undo.
    pub fn begin(self: &Arc<Self>, node: &str, fault: &str, lease: Option<Duration>) -> UndoLog {
        let sequence = self.last_sequence.fetch_add(1, Ordering::Relaxed) + 1;
        let label = format!("{}{sequence}", self.label_prefix(node));
        let path = self.state_dir.join(file::FOLDER).join(&label);
        UndoLog(Arc::new(Entry {
            journal: self.clone(),
            path: path.with_extension(file::EXTENSION),
            label,
            header: Header {
                format: file::FORMAT,
                owner: self.owner.clone(),
                boot: self.boot.clone(),
                sequence,
                node: node.to_owned(),
                fault: fault.to_owned(),
                lease_ms: lease.map(|lease| lease.as_nanos().div_ceil(1_000_000) as u64),
            },
            written: Mutex::default(),
        }))
    }

    fn watchdog(&self) -> Result<Option<Arc<Watchdog>>> {
        let Some(command) = &self.watchdog_command else {
            return Ok(None);
        };
        let mut known = lock(&self.watchdog);
        let watchdog = match known.upgrade() {
            Some(running) => running,
            None => Arc::new(Watchdog::start(command, &self.state_dir, &self.owner)?),
        };
        *known = Arc::downgrade(&watchdog);
        Ok(Some(watchdog))
    }
}

/// The undos of one fault or one preparation. Clones share them.
#[derive(Clone)]
pub(crate) struct UndoLog(Arc<Entry>);

struct Entry {
    journal: Arc<Journal>,
    path: PathBuf,
    label: String,
    header: Header,
    written: Mutex<Option<Written>>,
}

struct Written {
    file: File,
    /// Kept here too, so that a failing disk cannot stop the agent from healing.
    undos: Vec<Undo>,
    watchdog: Option<Arc<Watchdog>>,
}

impl UndoLog {
    pub fn label(&self) -> &str {
        &self.0.label
    }

    /// Journals an undo and syncs it. Make the change only once this has returned `Ok`.
    pub fn record(&self, undo: Undo) -> Result<()> {
        if self.was_taken_over() {
            return Err(Error::new(
                "the fault was healed while its agent stood still",
            ));
        }
        let entry = &self.0;
        let cannot = format!("cannot write {}", entry.path.display());
        let mut written = self.written();
        if let Some(written) = written.as_mut() {
            file::append(&mut written.file, &undo).context(cannot)?;
            written.undos.push(undo);
            return Ok(());
        }
        let watchdog = entry.journal.watchdog()?;
        let created = file::create(&entry.path, &entry.header, &undo).inspect_err(|_| {
            let _ = file::remove(&entry.path);
        });
        *written = Some(Written {
            file: created.context(cannot)?,
            undos: vec![undo],
            watchdog,
        });
        Ok(())
    }

    /// Whether the watchdog has healed it, having heard nothing from the agent for a whole lease.
    pub fn was_taken_over(&self) -> bool {
        let written = self.written();
        written.is_some() && matches!(self.0.path.try_exists(), Ok(false))
    }

    /// Runs the undos, newest first. Unless all of them work, the entry stays in the journal.
    pub fn undo(&self) -> Result<()> {
        let Some(written) = self.written().take() else {
            return Ok(());
        };
        let _ = file::lock_within(&written.file, replay::LOCK_TIMEOUT);
        let healed_already = matches!(self.0.path.try_exists(), Ok(false));
        // A team's own script may not bear running twice. The rest is run again in case the entry
        // was deleted by hand, or the agent went on applying after the watchdog had been.
        let due = |undo: &&Undo| !(healed_already && matches!(undo, Undo::RunScript(_)));
        if let Err(error) = replay::run_newest_first(written.undos.iter().filter(due)) {
            let retries = &self.0.journal.retries;
            retries.begin(&self.0.path, written.undos, written.watchdog);
            return Err(error);
        }
        file::remove(&self.0.path)
    }

    fn written(&self) -> MutexGuard<'_, Option<Written>> {
        lock(&self.0.written)
    }
}
