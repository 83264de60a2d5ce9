//! Undos that failed for want of a server, which a living agent tries until they work.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use super::{file, replay};
use crate::undo::Undo;
use crate::watchdog::Watchdog;

const RETRY_PERIOD: Duration = Duration::from_secs(3);

/// The retries of one journal. They end when it is dropped, and their entries stay.
#[derive(Default)]
pub(super) struct Retries(Arc<()>);

impl Retries {
    /// Leaves an entry alone unless each of its undos is one to retry. The watchdog runs meanwhile.
    pub fn begin(&self, entry: &Path, undos: Vec<Undo>, watchdog: Option<Arc<Watchdog>>) {
        if !undos.iter().all(Undo::is_retried) {
            return;
        }
        let (journal, entry) = (Arc::downgrade(&self.0), entry.to_owned());
        let thread = thread::Builder::new().name("undo-retry".into());
        let spawned = thread.spawn(move || {
            let _watchdog = watchdog;
            retry(&journal, &entry, &undos);
        });
        if let Err(error) = spawned {
            tracing::error!(%error, "cannot retry an undo");
        }
    }

    /// The same for an entry that an earlier agent wrote.
    pub fn begin_stored(&self, entry: &Path) {
        if let Ok(Some(stored)) = file::read(entry)
            && stored.damage.is_empty()
        {
            self.begin(entry, stored.undos, None);
        }
    }
}

fn retry(journal: &Weak<()>, entry: &Path, undos: &[Undo]) {
    loop {
        thread::sleep(RETRY_PERIOD);
        if journal.strong_count() == 0 {
            return;
        }
        match replay::run_newest_first(undos.iter()).and_then(|()| file::remove(entry)) {
            Ok(()) => return tracing::info!(?entry, "healed a fault whose undo had failed"),
            Err(error) => tracing::debug!(?entry, %error, "an undo failed again"),
        }
    }
}
