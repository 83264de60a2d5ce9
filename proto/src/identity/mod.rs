//! Who a process is: a certificate that names it and its role, with its key and its CA.

mod tls;

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

pub(crate) use tls::anonymous_client_config;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Coordinator,
    Agent,
    Operator,
}

impl Role {
    pub const ALL: [Role; 3] = [Role::Coordinator, Role::Agent, Role::Operator];

    pub fn name(self) -> &'static str {
        match self {
            Role::Coordinator => "coordinator",
            Role::Agent => "agent",
            Role::Operator => "operator",
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct IdentityError(String);

impl IdentityError {
    pub(crate) fn new(place: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        IdentityError(format!("{place}: {cause}"))
    }
}

/// What a certificate says: the role is its organisational unit, the name its common name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub role: Role,
    pub name: String,
}

fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, IdentityError> {
    match x509_parser::parse_x509_certificate(certificate) {
        Ok((_, parsed)) => Ok(parsed),
        Err(cause) => Err(IdentityError::new("the certificate", cause)),
    }
}

pub(crate) fn expiry_of(certificate: &CertificateDer<'_>) -> Result<Timestamp, IdentityError> {
    let seconds = parse(certificate)?.validity().not_after.timestamp();
    Ok(Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX))
}

/// Zero if it has passed.
pub(crate) fn time_until(moment: Timestamp) -> Duration {
    Duration::try_from(Timestamp::now().duration_until(moment)).unwrap_or_default()
}

/// One certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issued {
    pub holder: Peer,
    pub expires: Timestamp,
    pub(crate) serial: Vec<u8>,
}

impl Issued {
    pub(crate) fn of(certificate: &CertificateDer<'_>) -> Result<Issued, IdentityError> {
        Ok(Issued {
            holder: Peer::of(certificate)?,
            expires: expiry_of(certificate)?,
            serial: parse(certificate)?.raw_serial().to_vec(),
        })
    }

    pub fn serial(&self) -> String {
        self.serial
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }

    pub fn has_expired(&self) -> bool {
        self.expires < Timestamp::now()
    }
}

impl Peer {
    pub(crate) fn of(certificate: &CertificateDer<'_>) -> Result<Peer, IdentityError> {
        let error = |cause: &str| IdentityError::new("the certificate", cause);
        let parsed = parse(certificate)?;
        let subject = parsed.subject();
        let unit = subject.iter_organizational_unit().next();
        let unit = unit.and_then(|unit| unit.as_str().ok());
        let role = Role::ALL.into_iter().find(|role| Some(role.name()) == unit);
        let name = subject.iter_common_name().next();
        let name = name.and_then(|name| name.as_str().ok());
        Ok(Peer {
            role: role.ok_or_else(|| error("its organisational unit names no role"))?,
            name: name
                .ok_or_else(|| error("it has no common name"))?
                .to_owned(),
        })
    }
}

/// Three PEM files, named as in a Kubernetes TLS secret, and perhaps a revocation list.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub(crate) authority: String,
    pub(crate) certificate: String,
    pub(crate) key: String,
    pub(crate) revoked: Option<String>,
}

pub(crate) const AUTHORITY_FILE: &str = "ca.crt";
pub(crate) const REVOKED_FILE: &str = "ca.crl";
const CERTIFICATE_FILE: &str = "tls.crt";
const KEY_FILE: &str = "tls.key";

pub(crate) fn read(dir: &Path, name: &str) -> Result<String, IdentityError> {
    let path = dir.join(name);
    let text = fs::read_to_string(&path);
    let text = text.map_err(|cause| IdentityError::new(path.display(), cause))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(crate) fn read_if_there(dir: &Path, name: &str) -> Result<Option<String>, IdentityError> {
    let is_there = !matches!(dir.join(name).try_exists(), Ok(false));
    is_there.then(|| read(dir, name)).transpose()
}

pub(crate) fn make_private_dir(dir: &Path) -> Result<(), IdentityError> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    made.map_err(|cause| IdentityError::new(dir.display(), cause))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Existing {
    Keep,
    /// In one step, since a running process may read the file at any time.
    Replace,
}

pub(crate) fn write(
    path: &Path,
    content: &str,
    mode: u32,
    existing: Existing,
) -> Result<(), IdentityError> {
    let first = match existing {
        Existing::Keep => path.to_owned(),
        Existing::Replace => path.with_added_extension(format!("{}.draft", std::process::id())),
    };
    if existing == Existing::Replace {
        // In a container every process has the same id, so one that was killed may have left this.
        let _ = fs::remove_file(&first);
    }
    let mut options = OpenOptions::new();
    let file = options.write(true).create_new(true).mode(mode).open(&first);
    let written = file.and_then(|mut file| {
        file.write_all(content.as_bytes())?;
        // Whoever could read the old file must be able to read the new one.
        if let (Existing::Replace, Ok(old)) = (existing, path.metadata()) {
            let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
        }
        fs::rename(&first, path)
    });
    written.map_err(|cause| IdentityError::new(path.display(), cause))
}

impl Identity {
    pub fn load(dir: &Path) -> Result<Identity, IdentityError> {
        Ok(Identity {
            authority: read(dir, AUTHORITY_FILE)?,
            certificate: read(dir, CERTIFICATE_FILE)?,
            key: read(dir, KEY_FILE)?,
            revoked: read_if_there(dir, REVOKED_FILE)?,
        })
    }

    /// Loads an identity, and makes sure that it is whole, current and for this role.
    pub fn load_for(role: Role, dir: &Path) -> Result<Identity, IdentityError> {
        let unfit = |cause: String| IdentityError::new(dir.display(), cause);
        let identity = Identity::load(dir)?;
        let issued = identity.client_config().and_then(|_| identity.issued());
        let issued = issued.map_err(|cause| unfit(cause.0))?;
        if issued.holder.role != role {
            let (has, needs) = (issued.holder.role.name(), role.name());
            Err(unfit(format!(
                "the identity has the role {has}, not {needs}"
            )))
        } else if issued.has_expired() {
            Err(unfit(format!(
                "the certificate expired at {}",
                issued.expires
            )))
        } else {
            Ok(identity)
        }
    }

    /// Gives a coordinator's identity as it is on disk, or the last good one while that is damaged.
    pub fn follow(dir: &Path) -> Result<impl Fn() -> Identity + use<>, IdentityError> {
        let dir = dir.to_owned();
        let known = Mutex::new((Identity::load_for(Role::Coordinator, &dir)?, String::new()));
        Ok(move || {
            let (good, complaint) = &mut *known.lock().unwrap_or_else(PoisonError::into_inner);
            if Identity::load(&dir).is_ok_and(|now| now == *good) {
                return good.clone();
            }
            match Identity::load_for(Role::Coordinator, &dir) {
                Ok(renewed) => {
                    tracing::info!("the identity or its revocation list has changed");
                    (*good, *complaint) = (renewed, String::new());
                }
                Err(cause) if cause.0 == *complaint => {}
                Err(cause) => {
                    tracing::error!(%cause, "keeping the identity that was read before");
                    *complaint = cause.0;
                }
            }
            good.clone()
        })
    }

    /// The first of an identity's files that `dir` holds.
    pub fn file_in(dir: &Path) -> Option<PathBuf> {
        let files = [KEY_FILE, CERTIFICATE_FILE, AUTHORITY_FILE].map(|name| dir.join(name));
        files
            .into_iter()
            .find(|path| path.symlink_metadata().is_ok())
    }

    /// Writes new files, of which the key is readable by its owner alone.
    pub fn save(&self, dir: &Path) -> Result<(), IdentityError> {
        self.write_to(dir, Existing::Keep)
    }

    pub fn replace(&self, dir: &Path) -> Result<(), IdentityError> {
        self.write_to(dir, Existing::Replace)
    }

    /// Replaces the certificate and the key alone, in the folder of the CA that issued them.
    #[doc(hidden)]
    pub fn replace_own_files(&self, dir: &Path) -> Result<(), IdentityError> {
        self.write_own_files(dir, Existing::Replace)
    }

    fn write_own_files(&self, dir: &Path, existing: Existing) -> Result<(), IdentityError> {
        write(
            &dir.join(CERTIFICATE_FILE),
            &self.certificate,
            0o644,
            existing,
        )?;
        write(&dir.join(KEY_FILE), &self.key, 0o600, existing)
    }

    fn write_to(&self, dir: &Path, existing: Existing) -> Result<(), IdentityError> {
        make_private_dir(dir)?;
        write(&dir.join(AUTHORITY_FILE), &self.authority, 0o644, existing)?;
        self.write_own_files(dir, existing)?;
        let mut lists = self.revoked.iter();
        lists.try_for_each(|list| write(&dir.join(REVOKED_FILE), list, 0o644, existing))
    }

    /// The names and addresses under which it is dialled.
    pub fn hosts(&self) -> Result<Vec<String>, IdentityError> {
        let chain = certificates(CERTIFICATE_FILE, &self.certificate)?;
        let parsed = parse(&chain[0])?;
        let listed = parsed.subject_alternative_name().into_iter().flatten();
        let names = listed.flat_map(|listed| &listed.value.general_names);
        let hosts = names.filter_map(|name| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                let address = v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
                Some(address.ok()?.to_string())
            }
            _ => None,
        });
        Ok(hosts.collect())
    }

    pub fn issued(&self) -> Result<Issued, IdentityError> {
        Issued::of(&certificates(CERTIFICATE_FILE, &self.certificate)?[0])
    }
}

/// At least one certificate.
pub(crate) fn certificates(
    file: &str,
    pem: &str,
) -> Result<Vec<CertificateDer<'static>>, IdentityError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    match all.map_err(|cause| IdentityError::new(file, cause))? {
        all if all.is_empty() => Err(IdentityError::new(file, "it holds no certificate")),
        all => Ok(all),
    }
}

/// A file that is there must hold a list, or emptying it by accident would let everyone back in.
pub(crate) fn revocation_lists(
    pem: Option<&str>,
) -> Result<Vec<CertificateRevocationListDer<'static>>, IdentityError> {
    let bytes = pem.unwrap_or_default().as_bytes();
    let all: Result<Vec<_>, _> = CertificateRevocationListDer::pem_slice_iter(bytes).collect();
    match all.map_err(|cause| IdentityError::new(REVOKED_FILE, cause))? {
        all if all.is_empty() && pem.is_some() => Err(IdentityError::new(
            REVOKED_FILE,
            "it holds no revocation list",
        )),
        all => Ok(all),
    }
}
