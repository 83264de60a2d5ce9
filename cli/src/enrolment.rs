//! Gets an identity for a Kubernetes service-account token, and keeps it fresh.

use std::convert::Infallible;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use refute_history::text::printable;
use refute_proto::{Address, EnrolmentError, Identity};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use crate::exit::Failure;

/// Far more than a token or a CA's certificate has.
const MAX_FILE_BYTES: u64 = 1 << 20;

const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// While the coordinator is away. Its return should not wait long for the agents.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// After a refusal, which waiting seldom mends.
const LONGEST_PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(60);

/// How often the CA's file is read, in case the coordinator has lost its data and made another.
const REREAD_AUTHORITY: Duration = Duration::from_secs(2);

pub struct Enroller {
    pub url: Address,
    /// `-` is standard input.
    pub token_file: PathBuf,
    pub ca_file: PathBuf,
    /// An agent's. An operator has none.
    pub machine: Option<String>,
    pub out: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    #[error(transparent)]
    Enrolment(#[from] EnrolmentError),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let message = printable(&error.to_string());
        match error {
            Error::Unreadable(..) => Failure::bad_input("unreadable-file", message),
            Error::Enrolment(EnrolmentError::Identity(_)) => Failure::bad_input("invalid-pki", message),
            Error::Enrolment(EnrolmentError::Refused(_)) => Failure::bad_input("forbidden", message),
            Error::Enrolment(EnrolmentError::Unavailable(_)) => {
                Failure::bad_input("no-coordinator", message).hint(
                    "check that the URL is that of `serve --enrol-listen`, and that --ca-file is that coordinator's ca.crt",
                )
            }
        }
    }
}

/// What one enrolment gave.
pub struct Enrolled {
    pub identity: Identity,
    authority: String,
    valid_for: Duration,
}

/// An agent enrols on the thread that keeps its leases, which a slow disk must not hold up.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match spawn_blocking(work).await {
        Ok(done) => done,
        Err(panic) => std::panic::resume_unwind(panic.into_panic()),
    }
}

async fn read(path: &Path) -> Result<String, Error> {
    let path = path.to_owned();
    off_thread(move || {
        let source: std::io::Result<Box<dyn Read>> = match path == Path::new("-") {
            true => Ok(Box::new(std::io::stdin())),
            false => File::open(&path).map(|file| Box::new(file) as _),
        };
        let text = source.and_then(|it| std::io::read_to_string(it.take(MAX_FILE_BYTES)));
        text.map_err(|cause| Error::Unreadable(path, cause))
    })
    .await
}

impl Enroller {
    /// Reads both files anew, since the kubelet replaces them.
    pub async fn enrol(&self) -> Result<Enrolled, Error> {
        let authority = read(&self.ca_file).await?;
        let token = read(&self.token_file).await?.trim().to_owned();
        let enrolled =
            refute_proto::enrol(&self.url, authority.clone(), token, self.machine.clone());
        let (identity, valid_for) = enrolled.await?;
        let (saved, out) = (identity.clone(), self.out.clone());
        let saved = off_thread(move || saved.replace(&out)).await;
        saved.map_err(EnrolmentError::from)?;
        Ok(Enrolled {
            identity,
            authority,
            valid_for,
        })
    }

    /// Enrols now, and again halfway through each certificate's life. It never gives up.
    pub async fn keep_enrolled(&self) -> Infallible {
        let (mut pause, mut complaint) = (FIRST_PAUSE, String::new());
        loop {
            match self.enrol().await {
                Ok(enrolled) => {
                    tracing::info!(valid_for = ?enrolled.valid_for, "enrolled");
                    (pause, complaint) = (FIRST_PAUSE, String::new());
                    self.until_due(&enrolled).await;
                }
                Err(error) => {
                    let cause = printable(&error.to_string());
                    if cause != complaint {
                        tracing::warn!(cause, "not enrolled; trying again");
                        complaint = cause;
                    }
                    pause = pause.min(match error {
                        Error::Enrolment(EnrolmentError::Refused(_)) => LONGEST_PAUSE_WHEN_REFUSED,
                        _ => LONGEST_PAUSE,
                    });
                    sleep(pause).await;
                    pause *= 2;
                }
            }
        }
    }

    async fn until_due(&self, enrolled: &Enrolled) {
        let half = (enrolled.valid_for / 2).max(FIRST_PAUSE);
        let (since, since_by_wall) = (Instant::now(), std::time::SystemTime::now());
        // The monotonic clock stands still while a machine is suspended, and the wall clock may be set back.
        let age = || (since.elapsed()).max(since_by_wall.elapsed().unwrap_or_default());
        while let Some(left) = half.checked_sub(age()) {
            sleep(left.min(REREAD_AUTHORITY)).await;
            if (read(&self.ca_file).await).is_ok_and(|now| now != enrolled.authority) {
                return;
            }
        }
    }
}
