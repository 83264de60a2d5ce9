//! What a coordinator's services share.

use std::pin::Pin;

use serde_json::Value;
use tokio_stream::Stream;
use tonic::{Request, Status};

use crate::{AuditLog, Peer, Role};

/// The services that a coordinator offers.
pub struct Routes(pub(crate) tonic::service::Routes);

pub(crate) type Outbound<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// The name of the caller, if its certificate has this role.
pub(crate) fn caller<T>(
    request: &Request<T>,
    role: Role,
    asked: &str,
    audit: &AuditLog,
) -> Result<String, Status> {
    let peer = request.extensions().get::<Peer>();
    let peer = peer.ok_or_else(|| Status::unauthenticated("the connection has no certificate"))?;
    if peer.role == role {
        return Ok(peer.name.clone());
    }
    let refusal = format!(
        "this needs the role {}, and the certificate of `{}` has the role {}",
        role.name(),
        peer.name,
        peer.role.name()
    );
    audit.record(&peer.name, asked, Value::Null, Some(refusal.clone()));
    Err(Status::permission_denied(refusal))
}
