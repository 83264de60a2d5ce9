//! A CA that the coordinator makes and keeps itself.
//!
//! It shares the folder of the coordinator's identity, so `refute pki revoke` there takes effect at once.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use refute_proto::{Identity, IdentityError, Peer, Role, Signed, SigningRequest, StoredAuthority};
use tokio::task::block_in_place;

const HOUR: Duration = Duration::from_secs(3600);
const AUTHORITY_LIFETIME: Duration = Duration::from_secs(3650 * 86_400);

/// Of the coordinator's own certificate, which it makes anew at each start and every day.
const OWN_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

pub struct OwnAuthority {
    dir: PathBuf,
    hosts: Vec<String>,
    certificate: String,
}

impl OwnAuthority {
    /// Makes the CA unless `dir` holds any file of one, and then the coordinator's identity for `hosts`.
    pub fn open(dir: &Path, hosts: Vec<String>) -> Result<OwnAuthority, IdentityError> {
        let stored = match Identity::file_in(dir) {
            Some(_) => StoredAuthority::open(dir),
            None => StoredAuthority::create(dir, AUTHORITY_LIFETIME),
        }?;
        let own = OwnAuthority {
            dir: dir.to_owned(),
            hosts,
            certificate: stored.certificate().to_owned(),
        };
        own.renew(&stored)?;
        Ok(own)
    }

    pub(super) fn certificate(&self) -> &str {
        &self.certificate
    }

    fn renew(&self, stored: &StoredAuthority) -> Result<(), IdentityError> {
        let identity = stored.issue(Role::Coordinator, "coordinator", &self.hosts, OWN_LIFETIME)?;
        identity.replace_own_files(&self.dir)
    }

    /// The folder is opened for each use, since that locks `refute pki` out of it.
    fn with<T>(
        &self,
        work: impl FnOnce(&StoredAuthority) -> Result<T, IdentityError>,
    ) -> Result<T, IdentityError> {
        block_in_place(|| work(&StoredAuthority::open(&self.dir)?))
    }

    pub(super) fn sign(
        &self,
        holder: &Peer,
        key: &SigningRequest,
        lifetime: Duration,
    ) -> Result<Signed, IdentityError> {
        self.with(|stored| stored.sign(holder, key, lifetime))
    }

    pub(super) async fn maintain(&self) -> Infallible {
        let mut hour_of_day = 0;
        loop {
            let pruned = self.with(StoredAuthority::forget_expired);
            let renewed = (hour_of_day == 23).then(|| self.with(|stored| self.renew(stored)));
            for cause in [pruned].into_iter().chain(renewed).filter_map(Result::err) {
                tracing::error!(%cause, "cannot look after the CA");
            }
            tokio::time::sleep(HOUR).await;
            hour_of_day = (hour_of_day + 1) % 24;
        }
    }
}
