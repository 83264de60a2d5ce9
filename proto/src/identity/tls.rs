//! The TLS settings that an identity gives a client or a server.

use std::sync::Arc;

use rustls::client::{WantsClientCert, WebPkiServerVerifier};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, ServerConfig};

use super::{
    AUTHORITY_FILE, CERTIFICATE_FILE, Identity, IdentityError, KEY_FILE, REVOKED_FILE,
    certificates, revocation_lists,
};

impl Identity {
    pub(crate) fn client_config(&self) -> Result<ClientConfig, IdentityError> {
        let chain = certificates(CERTIFICATE_FILE, &self.certificate)?;
        let mut config = client_trusting(&self.authority, self.revoked.as_deref())?
            .with_client_auth_cert(chain, self.private_key()?)
            .map_err(|cause| IdentityError::new(KEY_FILE, cause))?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }

    pub(crate) fn server_config(&self) -> Result<ServerConfig, IdentityError> {
        self.server_config_for(self.client_verifier()?)
    }

    /// Asks clients for no certificate.
    pub(crate) fn anonymous_server_config(&self) -> Result<ServerConfig, IdentityError> {
        self.server_config_for(WebPkiClientVerifier::no_client_auth())
    }

    fn server_config_for(
        &self,
        clients: Arc<dyn ClientCertVerifier>,
    ) -> Result<ServerConfig, IdentityError> {
        let chain = certificates(CERTIFICATE_FILE, &self.certificate)?;
        let builder = ServerConfig::builder_with_provider(provider());
        let mut config = builder
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(|cause| IdentityError::new("TLS", cause))?
            .with_client_cert_verifier(clients)
            .with_single_cert(chain, self.private_key()?)
            .map_err(|cause| IdentityError::new(KEY_FILE, cause))?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }

    pub(crate) fn client_verifier(&self) -> Result<Arc<dyn ClientCertVerifier>, IdentityError> {
        WebPkiClientVerifier::builder_with_provider(roots(&self.authority)?, provider())
            .with_crls(revocation_lists(self.revoked.as_deref())?)
            .allow_unknown_revocation_status()
            .build()
            .map_err(|cause| IdentityError::new(REVOKED_FILE, cause))
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, IdentityError> {
        PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .map_err(|cause| IdentityError::new(KEY_FILE, cause))
    }
}

fn roots(authority: &str) -> Result<Arc<RootCertStore>, IdentityError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(AUTHORITY_FILE, authority)? {
        roots
            .add(certificate)
            .map_err(|cause| IdentityError::new(AUTHORITY_FILE, cause))?;
    }
    Ok(Arc::new(roots))
}

fn client_trusting(
    authority: &str,
    revoked: Option<&str>,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, IdentityError> {
    let servers = WebPkiServerVerifier::builder_with_provider(roots(authority)?, provider())
        .with_crls(revocation_lists(revoked)?)
        .allow_unknown_revocation_status()
        .build();
    let servers = servers.map_err(|cause| IdentityError::new(REVOKED_FILE, cause))?;
    let builder = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(|cause| IdentityError::new("TLS", cause))?;
    Ok(builder.with_webpki_verifier(servers))
}

/// For a client that has no certificate yet.
pub(crate) fn anonymous_client_config(authority: &str) -> Result<ClientConfig, IdentityError> {
    let mut config = client_trusting(authority, None)?.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

#[allow(
    deprecated,
    reason = "the provider with post-quantum key exchange needs cmake"
)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
