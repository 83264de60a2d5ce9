//! A certificate authority in a folder: `ca.crt`, `ca.key`, what it issued, and what it revoked.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rcgen::{CertificateRevocationListParams, KeyIdMethod, RevokedCertParams, SerialNumber};

use crate::identity::{
    AUTHORITY_FILE, Existing, REVOKED_FILE, certificates, expiry_of, make_private_dir, read,
    read_if_there, revocation_lists, time_until, write,
};
use crate::{Authority, Identity, IdentityError, Issued, Peer, Role, Signed, SigningRequest};

const KEY_FILE: &str = "ca.key";
const ISSUED_DIR: &str = "issued";

/// A list is replaced when something is revoked, and never because of its age.
const LIST_LIFETIME: Duration = Duration::from_secs(100 * 365 * 86_400);

pub struct StoredAuthority {
    dir: PathBuf,
    authority: Authority,
    /// Two revocations at once would each drop the other's.
    _lock: File,
}

impl StoredAuthority {
    pub fn create(dir: &Path, lifetime: Duration) -> Result<StoredAuthority, IdentityError> {
        let taken = [KEY_FILE, AUTHORITY_FILE].map(|name| dir.join(name));
        if let Some(path) = taken.iter().find(|path| path.symlink_metadata().is_ok()) {
            let cause = "it exists already, and a CA is never replaced";
            return Err(IdentityError::new(path.display(), cause));
        }
        let authority = Authority::generate(lifetime)?;
        make_private_dir(dir)?;
        let key = authority.issuer.key().serialize_pem();
        write(&dir.join(KEY_FILE), &key, 0o600, Existing::Keep)?;
        let certificate = &authority.certificate;
        write(
            &dir.join(AUTHORITY_FILE),
            certificate,
            0o644,
            Existing::Keep,
        )?;
        // A coordinator may have made it, and nobody is there to mend it after a power cut.
        for path in taken.iter().map(PathBuf::as_path).chain([dir]) {
            let _ = File::open(path).and_then(|file| file.sync_all());
        }
        StoredAuthority::open(dir)
    }

    pub fn open(dir: &Path) -> Result<StoredAuthority, IdentityError> {
        let (certificate, key) = (read(dir, AUTHORITY_FILE)?, read(dir, KEY_FILE)?);
        let lock = File::open(dir).map_err(|cause| IdentityError::new(dir.display(), cause))?;
        // Some network file systems have no locks.
        let _ = lock.lock();
        let authority = Authority::from_pem(certificate, &key);
        Ok(StoredAuthority {
            authority: authority.map_err(|cause| IdentityError::new(dir.display(), cause))?,
            dir: dir.to_owned(),
            _lock: lock,
        })
    }

    pub fn expires(&self) -> Result<jiff::Timestamp, IdentityError> {
        let own = certificates(AUTHORITY_FILE, &self.authority.certificate)?;
        expiry_of(&own[0])
    }

    /// The certificate is on record before anyone has it, so that each can be revoked.
    pub fn issue(
        &self,
        role: Role,
        name: &str,
        hosts: &[String],
        lifetime: Duration,
    ) -> Result<Identity, IdentityError> {
        let lifetime = self.within_own(lifetime)?;
        let mut identity = self.authority.issue(role, name, hosts, lifetime)?;
        identity.revoked = read_if_there(&self.dir, REVOKED_FILE)?;
        let usable = identity.server_config();
        usable.map_err(|cause| IdentityError::new(self.dir.display(), cause))?;
        self.record(&identity.issued()?, &identity.certificate)?;
        Ok(identity)
    }

    /// As `issue`, for a key that its holder keeps.
    #[doc(hidden)]
    pub fn sign(
        &self,
        holder: &Peer,
        request: &SigningRequest,
        lifetime: Duration,
    ) -> Result<Signed, IdentityError> {
        let lifetime = self.within_own(lifetime)?;
        let signed = self.authority.sign(holder, request, lifetime)?;
        self.record(&signed.issued, &signed.certificate)?;
        Ok(signed)
    }

    fn within_own(&self, lifetime: Duration) -> Result<Duration, IdentityError> {
        match time_until(self.expires()?) {
            Duration::ZERO => Err(IdentityError::new(self.dir.display(), "the CA has expired")),
            left => Ok(lifetime.min(left)),
        }
    }

    fn record_of(&self, issued: &Issued) -> PathBuf {
        (self.dir.join(ISSUED_DIR)).join(format!("{}.crt", issued.serial()))
    }

    fn record(&self, issued: &Issued, certificate: &str) -> Result<(), IdentityError> {
        make_private_dir(&self.dir.join(ISSUED_DIR))?;
        write(
            &self.record_of(issued),
            certificate,
            0o644,
            Existing::Replace,
        )
    }

    /// Removes the records of expired certificates, of which enrolment makes many.
    #[doc(hidden)]
    pub fn forget_expired(&self) -> Result<(), IdentityError> {
        let all = self.issued()?.into_iter().map(|(issued, _)| issued);
        all.filter(Issued::has_expired).try_for_each(|issued| {
            let path = self.record_of(&issued);
            fs::remove_file(&path).map_err(|cause| IdentityError::new(path.display(), cause))
        })
    }

    /// The content of `ca.crt`.
    #[doc(hidden)]
    pub fn certificate(&self) -> &str {
        &self.authority.certificate
    }

    /// By expiry, each with whether it is revoked.
    pub fn issued(&self) -> Result<Vec<(Issued, bool)>, IdentityError> {
        let (dir, revoked) = (self.dir.join(ISSUED_DIR), self.revoked_serials()?);
        let mut all = Vec::new();
        for entry in fs::read_dir(&dir).into_iter().flatten() {
            let entry = entry.map_err(|cause| IdentityError::new(dir.display(), cause))?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.ends_with(".crt") {
                let issued = Issued::of(&certificates(&name, &read(&dir, &name)?)?[0])?;
                let is_revoked = revoked.contains(&issued.serial);
                all.push((issued, is_revoked));
            }
        }
        all.sort_by_key(|(issued, _)| (issued.expires, issued.serial.clone()));
        Ok(all)
    }

    fn revoked_serials(&self) -> Result<Vec<Vec<u8>>, IdentityError> {
        let mut serials = Vec::new();
        for list in revocation_lists(read_if_there(&self.dir, REVOKED_FILE)?.as_deref())? {
            let parsed = x509_parser::parse_x509_crl(&list);
            let (_, parsed) = parsed.map_err(|cause| IdentityError::new(REVOKED_FILE, cause))?;
            let listed = parsed.iter_revoked_certificates();
            serials.extend(listed.map(|revoked| revoked.raw_serial().to_vec()));
        }
        Ok(serials)
    }

    /// Adds to the revocation list, and returns its file.
    pub fn revoke(&self, certificates: &[Issued]) -> Result<PathBuf, IdentityError> {
        let mut serials = self.revoked_serials()?;
        serials.extend(certificates.iter().map(|issued| issued.serial.clone()));
        serials.sort();
        serials.dedup();
        let now = SystemTime::now();
        let revoked = serials.iter().map(|serial| RevokedCertParams {
            serial_number: SerialNumber::from_slice(serial),
            revocation_time: now.into(),
            reason_code: None,
            invalidity_date: None,
        });
        let list = CertificateRevocationListParams {
            this_update: now.into(),
            next_update: (now + LIST_LIFETIME).into(),
            crl_number: (serials.len() as u64).into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        let pem = list
            .signed_by(&self.authority.issuer)
            .and_then(|list| list.pem());
        let pem = pem.map_err(|cause| IdentityError::new(REVOKED_FILE, cause))?;
        let path = self.dir.join(REVOKED_FILE);
        write(&path, &pem, 0o644, Existing::Replace)?;
        Ok(path)
    }

    /// Copies the revocation list into the folder of an identity that this CA issued.
    pub fn publish_revocations(&self, identity: &Path) -> Result<(), IdentityError> {
        let ours = certificates(AUTHORITY_FILE, &self.authority.certificate)?;
        if !certificates(AUTHORITY_FILE, &read(identity, AUTHORITY_FILE)?)?.contains(&ours[0]) {
            return Err(IdentityError::new(
                identity.display(),
                "it trusts another CA",
            ));
        }
        let list = read(&self.dir, REVOKED_FILE)?;
        write(
            &identity.join(REVOKED_FILE),
            &list,
            0o644,
            Existing::Replace,
        )
    }
}
