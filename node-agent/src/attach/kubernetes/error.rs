//! What can go wrong in finding a pod.

use std::error::Error;

use crate::attach::error::NoAnswer;

pub const SERVER: &str = "the Kubernetes API server";

#[derive(Debug, thiserror::Error)]
pub enum KubernetesError {
    #[error("`{0}` is not the name of a namespace")]
    NamespaceName(String),
    #[error("the agent is in no cluster, and KUBECONFIG leads to none: {0}")]
    NoCluster(Box<kube::config::InferConfigError>),
    #[error("{}", explain(.0, "`get` and `list` on pods, and `get` on pods/log"))]
    Api(Box<kube::Error>),
    #[error(transparent)]
    NoAnswer(#[from] NoAnswer),
    #[error("`select` matches the pod {0}, and Refute never targets itself")]
    OwnPod(String),
    #[error("the pod {0} is not scheduled")]
    NotScheduled(String),
    #[error("its pod has just left this machine")]
    Moved,
    #[error("the pod {0} is another node already")]
    Taken(String),
    #[error("{}", explain(.0, "`list` on services and on endpointslices"))]
    Services(Box<kube::Error>),
    #[error("the pod {pod} has the containers {}; name one as `container` in `select`", containers.join(", "))]
    SeveralContainers {
        pod: String,
        containers: Vec<String>,
    },
}

impl From<kube::Error> for KubernetesError {
    fn from(error: kube::Error) -> KubernetesError {
        KubernetesError::Api(Box::new(error))
    }
}

/// `rights` are those that the call needs.
fn explain(error: &kube::Error, rights: &str) -> String {
    if let kube::Error::Api(status) = error {
        let remedy = match status.code {
            403 => format!("; the agent's account needs {rights}"),
            _ => String::new(),
        };
        return format!(
            "{SERVER} answers {}: {}{remedy}",
            status.code, status.message
        );
    }
    let causes = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
    let root = causes.last().unwrap_or(error);
    format!("cannot reach {SERVER}: {root}")
}
