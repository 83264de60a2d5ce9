//! A certificate authority, which issues identities.

use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName,
    DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKey,
};

use crate::identity::{AUTHORITY_FILE, certificates};
use crate::{Identity, IdentityError, Issued, Peer, Role};

/// Certificates start in the past, so that a host whose clock lags accepts them at once.
const BACKDATING: Duration = Duration::from_secs(3600);

/// A century, which keeps every date within what a certificate can hold.
const LONGEST_LIFETIME: Duration = Duration::from_secs(100 * 365 * 86_400);

pub struct Authority {
    pub(crate) certificate: String,
    pub(crate) issuer: Issuer<'static, KeyPair>,
}

/// A public key whose holder has signed a request with it. Whatever else it asked for is dropped.
pub struct SigningRequest(PublicKey);

impl SigningRequest {
    pub fn from_pem(pem: &str) -> Result<SigningRequest, IdentityError> {
        let request = CertificateSigningRequestParams::from_pem(pem);
        let request = request.map_err(|cause| IdentityError::new("the signing request", cause))?;
        Ok(SigningRequest(request.public_key))
    }
}

/// A certificate in PEM, with what it says.
pub struct Signed {
    pub certificate: String,
    pub issued: Issued,
}

fn failed(cause: rcgen::Error) -> IdentityError {
    IdentityError::new("making a certificate", cause)
}

fn parameters(
    name: &str,
    hosts: &[String],
    lifetime: Duration,
) -> Result<CertificateParams, IdentityError> {
    let mut parameters = CertificateParams::new(hosts).map_err(failed)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = (SystemTime::now() - BACKDATING).into();
    parameters.not_after = (SystemTime::now() + lifetime.min(LONGEST_LIFETIME)).into();
    Ok(parameters)
}

fn parameters_for(
    role: Role,
    name: &str,
    hosts: &[String],
    lifetime: Duration,
) -> Result<CertificateParams, IdentityError> {
    let mut parameters = parameters(name, hosts, lifetime)?;
    parameters
        .distinguished_name
        .push(DnType::OrganizationalUnitName, role.name());
    parameters.use_authority_key_identifier_extension = true;
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    parameters.extended_key_usages = vec![match role {
        Role::Coordinator => ExtendedKeyUsagePurpose::ServerAuth,
        Role::Agent | Role::Operator => ExtendedKeyUsagePurpose::ClientAuth,
    }];
    Ok(parameters)
}

impl Authority {
    pub fn generate(lifetime: Duration) -> Result<Authority, IdentityError> {
        let mut parameters = parameters("Refute CA", &[], lifetime)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate().map_err(failed)?;
        Ok(Authority {
            certificate: parameters.self_signed(&key).map_err(failed)?.pem(),
            issuer: Issuer::new(parameters, key),
        })
    }

    pub(crate) fn from_pem(certificate: String, key: &str) -> Result<Authority, IdentityError> {
        let key = KeyPair::from_pem(key).map_err(|cause| IdentityError::new("ca.key", cause))?;
        let own = certificates(AUTHORITY_FILE, &certificate)?.swap_remove(0);
        let is_its_key = x509_parser::parse_x509_certificate(&own).is_ok_and(|(_, parsed)| {
            *parsed.public_key().subject_public_key.data == *key.public_key_raw()
        });
        if !is_its_key {
            return Err(IdentityError::new("ca.key", "it is not the key of ca.crt"));
        }
        let issuer = Issuer::from_ca_cert_der(&own, key);
        Ok(Authority {
            issuer: issuer.map_err(|cause| IdentityError::new(AUTHORITY_FILE, cause))?,
            certificate,
        })
    }

    pub(crate) fn sign(
        &self,
        holder: &Peer,
        request: &SigningRequest,
        lifetime: Duration,
    ) -> Result<Signed, IdentityError> {
        let mut parameters = parameters_for(holder.role, &holder.name, &[], lifetime)?;
        // The usual serial number is a hash of the key, which a caller may send twice.
        parameters.serial_number = Some(uuid::Uuid::now_v7().as_bytes().to_vec().into());
        let certificate = parameters.signed_by(&request.0, &self.issuer);
        let certificate = certificate.map_err(failed)?;
        Ok(Signed {
            issued: Issued::of(certificate.der())?,
            certificate: certificate.pem(),
        })
    }

    /// `hosts` are the names and addresses under which a coordinator is dialled.
    pub fn issue(
        &self,
        role: Role,
        name: &str,
        hosts: &[String],
        lifetime: Duration,
    ) -> Result<Identity, IdentityError> {
        let parameters = parameters_for(role, name, hosts, lifetime)?;
        let key = KeyPair::generate().map_err(failed)?;
        Ok(Identity {
            authority: self.certificate.clone(),
            certificate: parameters
                .signed_by(&key, &self.issuer)
                .map_err(failed)?
                .pem(),
            key: key.serialize_pem(),
            revoked: None,
        })
    }
}
