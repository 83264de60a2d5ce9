//! Gives agents and operators certificates for their Kubernetes service-account tokens.

mod api_server;
mod claim;
mod own_authority;
mod rate_limit;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use refute_proto::{
    AuditLog, EnrolmentError, EnrolmentGate, EnrolmentRequest, Identity, LinkError, Role, Signed,
    SigningRequest,
};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use api_server::ApiServer;
pub use api_server::{ApiError, ObjectName, ObjectNameError};
pub use claim::Accounts;
use claim::{Refusal, Reviewed};
pub use own_authority::OwnAuthority;
use rate_limit::RateLimit;

const MINUTE: Duration = Duration::from_secs(60);

/// From one address in a minute. Beyond that, the API server is not asked.
const MAX_REFUSALS: u32 = 30;

/// In ten minutes. Anyone can be refused, and must not push the rest of the audit log out.
const MAX_AUDITED_REFUSALS: u32 = 100;

/// For one holder in one pod, within a certificate's lifetime. Renewal needs two.
const MAX_CERTIFICATES: u32 = 100;

/// How soon a ConfigMap that could not be written is tried again. One that was is checked every minute.
const PUBLISH_AGAIN: Duration = Duration::from_secs(2);

pub struct Config {
    pub authority: OwnAuthority,
    pub accounts: Accounts,
    /// What a token must have been made for.
    pub audience: String,
    pub agent_lifetime: Duration,
    pub operator_lifetime: Duration,
    /// The ConfigMap from which agents learn the CA.
    pub config_map: Option<ObjectName>,
}

pub struct Enrolment {
    config: Config,
    server: ApiServer,
    audit: Arc<AuditLog>,
    refusals: RateLimit<Option<IpAddr>>,
    audited_refusals: RateLimit<()>,
    certificates: RateLimit<(String, Option<String>)>,
}

impl Enrolment {
    /// Finds the API server, and asks it nothing yet.
    pub async fn new(config: Config, audit: Arc<AuditLog>) -> Result<Arc<Enrolment>, ApiError> {
        let shorter_lifetime = config.agent_lifetime.min(config.operator_lifetime);
        Ok(Arc::new(Enrolment {
            server: ApiServer::find().await?,
            config,
            audit,
            refusals: RateLimit::new(MAX_REFUSALS, MINUTE),
            audited_refusals: RateLimit::new(MAX_AUDITED_REFUSALS, 10 * MINUTE),
            certificates: RateLimit::new(MAX_CERTIFICATES, shorter_lifetime),
        }))
    }

    /// Serves until the future is dropped, and meanwhile looks after the CA.
    pub async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        identity: impl Fn() -> Identity,
    ) -> Result<(), LinkError> {
        // It waits for the disk, which the caller's other work must not.
        let own = self.clone();
        let maintain = tokio::spawn(async move { own.config.authority.maintain().await });
        let _maintaining = AbortOnDropHandle::new(maintain);
        tokio::select! {
            ended = refute_proto::serve_enrolment(listener, identity, self.clone()) => ended,
            Some(never) = async { Some(self.publish(self.config.config_map.as_ref()?).await) } => match never {},
        }
    }

    /// Again and again, since an upgrade or a person may replace the ConfigMap.
    async fn publish(&self, config_map: &ObjectName) -> std::convert::Infallible {
        let (certificate, mut complaint) = (self.config.authority.certificate(), String::new());
        loop {
            let published = self.server.publish(config_map, certificate).await;
            let pause = published.as_ref().map_or(PUBLISH_AGAIN, |()| MINUTE);
            let cause = published.err().map(|it| it.to_string()).unwrap_or_default();
            if !cause.is_empty() && cause != complaint {
                tracing::error!(%config_map, cause, "cannot publish the CA; trying again");
            }
            complaint = cause;
            tokio::time::sleep(pause).await;
        }
    }

    /// `reviewed` gets whose token it is, as soon as that is known.
    async fn decide(
        &self,
        request: &EnrolmentRequest,
        reviewed: &mut Option<Reviewed>,
    ) -> Result<Signed, Refusal> {
        let key = SigningRequest::from_pem(&request.signing_request).map_err(Refusal::Key)?;
        let (config, token) = (&self.config, request.token.as_str());
        if token.is_empty() {
            return Err(Refusal::NoToken);
        }
        let status = self.server.review(token, &config.audience).await?;
        let reviewed = reviewed.insert(Reviewed::of(status, token, &config.audience)?);
        let holder = (config.accounts).holder(reviewed, request.machine.as_deref())?;
        if !(self.certificates).count((holder.name.clone(), reviewed.pod.clone())) {
            return Err(Refusal::TooManyCertificates);
        }
        let lifetime = match holder.role {
            Role::Operator => config.operator_lifetime,
            Role::Agent | Role::Coordinator => config.agent_lifetime,
        };
        let signed = config.authority.sign(&holder, &key, lifetime);
        signed.map_err(Refusal::Authority)
    }
}

#[async_trait]
impl EnrolmentGate for Enrolment {
    async fn enrol(
        &self,
        from: Option<IpAddr>,
        request: EnrolmentRequest,
    ) -> Result<Signed, EnrolmentError> {
        if self.refusals.is_reached(&from) {
            let why = format!("{MAX_REFUSALS} requests from this address were refused in a minute");
            return Err(EnrolmentError::Refused(why));
        }
        let mut reviewed = None;
        let decided = self.decide(&request, &mut reviewed).await;
        let (who, pod) = reviewed.map_or((String::new(), None), |it| (it.user, it.pod));
        let mut about = json!({"from": from, "pod": pod});
        let refusal = match decided {
            Ok(signed) => {
                let (issued, name) = (&signed.issued, &signed.issued.holder.name);
                about["name"] = json!(name);
                about["role"] = json!(issued.holder.role.name());
                about["serial"] = json!(issued.serial());
                about["expires"] = json!(issued.expires);
                self.audit.record(&who, "enrol", about, None);
                tracing::info!(name, role = issued.holder.role.name(), "enrolled");
                return Ok(signed);
            }
            Err(refusal) => refusal,
        };
        let why = refusal.to_string();
        if self.audited_refusals.count(()) {
            about["last_for_now"] = json!(self.audited_refusals.is_reached(&()));
            tracing::warn!(who, ?from, why, "refused to enrol");
            self.audit.record(&who, "enrol", about, Some(why.clone()));
        }
        if refusal.is_our_failure() {
            return Err(EnrolmentError::Unavailable(why));
        }
        self.refusals.count(from);
        Err(EnrolmentError::Refused(why))
    }
}
