//! Which identity a reviewed token is good for.

use k8s_openapi::api::authentication::v1::TokenReviewStatus;
use refute_proto::{IdentityError, Peer, Role};

use super::api_server::{ApiError, ObjectName};

const POD_KEY: &str = "authentication.kubernetes.io/pod-name";
const MACHINE_KEY: &str = "authentication.kubernetes.io/node-name";

/// None repeats the caller's own words, which might be its token.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Key(IdentityError),
    #[error("the token is empty")]
    NoToken,
    #[error("the API server does not accept the token: {0}")]
    Invalid(String),
    #[error("the token is not for the audience `{0}`")]
    Audience(String),
    #[error("the account `{user}` may not enrol as an {}", role.name())]
    Account { user: String, role: Role },
    #[error("the token is bound to no pod")]
    NoPod,
    #[error("the token names no machine; its pod must be scheduled, on Kubernetes 1.30 or later")]
    NoMachine,
    #[error("the token is for another machine, `{0}`")]
    OtherMachine(String),
    #[error("this holder has had too many certificates lately")]
    TooManyCertificates,
    #[error("the token could not be reviewed: {0}")]
    Unreviewed(#[from] ApiError),
    #[error("the coordinator's CA failed: {0}")]
    Authority(IdentityError),
}

impl Refusal {
    /// Whether the same request may succeed later.
    pub fn is_our_failure(&self) -> bool {
        matches!(self, Refusal::Unreviewed(_) | Refusal::Authority(_))
    }
}

/// What the API server vouches for.
pub struct Reviewed {
    pub user: String,
    pub pod: Option<String>,
    machine: Option<String>,
}

impl Reviewed {
    pub fn of(status: TokenReviewStatus, token: &str, audience: &str) -> Result<Reviewed, Refusal> {
        if status.authenticated != Some(true) {
            let why = status.error.unwrap_or("it gives no reason".to_owned());
            return Err(Refusal::Invalid(why.replace(token, "[token]")));
        }
        // An authenticator that knows nothing of audiences answers with the API server's own.
        if !status.audiences.iter().flatten().any(|it| it == audience) {
            return Err(Refusal::Audience(audience.to_owned()));
        }
        let user = status.user.unwrap_or_default();
        let extra = |key| user.extra.as_ref()?.get(key)?.first().cloned();
        Ok(Reviewed {
            pod: extra(POD_KEY),
            machine: extra(MACHINE_KEY),
            user: user.username.unwrap_or_default(),
        })
    }
}

/// The service accounts that may enrol.
pub struct Accounts {
    pub agents: Vec<ObjectName>,
    pub operators: Vec<ObjectName>,
}

impl Accounts {
    /// A caller that names a machine asks to be its agent, and any other to be an operator.
    pub(super) fn holder(&self, token: &Reviewed, machine: Option<&str>) -> Result<Peer, Refusal> {
        let (role, accounts) = match machine {
            Some(_) => (Role::Agent, &self.agents),
            None => (Role::Operator, &self.operators),
        };
        let user_of =
            |it: &ObjectName| format!("system:serviceaccount:{}:{}", it.namespace, it.name);
        let Some(account) = accounts.iter().find(|it| user_of(it) == token.user) else {
            let user = token.user.clone();
            return Err(Refusal::Account { user, role });
        };
        let name = match (machine, &token.pod, &token.machine) {
            (None, ..) => format!("{}@{}", account.name, account.namespace),
            (Some(_), None, _) => return Err(Refusal::NoPod),
            (Some(_), Some(_), None) => return Err(Refusal::NoMachine),
            (Some(asked), Some(_), Some(own)) if asked == own => own.clone(),
            (Some(_), Some(_), Some(own)) => return Err(Refusal::OtherMachine(own.clone())),
        };
        Ok(Peer { role, name })
    }
}
