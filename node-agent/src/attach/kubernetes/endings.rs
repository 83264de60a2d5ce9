//! The runs of a pod's containers that have ended, as far back as its status goes.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

/// An init container may well exit until what it waits for is there. A kubelet makes this many
/// retries within about two minutes.
const MAX_INIT_RETRIES: i32 = 4;

#[derive(Clone)]
pub struct Ending {
    pub id: String,
    pub code: i32,
    pub container: String,
    pub is_init: bool,
    /// The container has started again since, so this run's log is its previous one.
    pub is_previous: bool,
}

/// A container's id comes after its runtime's name, as in `containerd://ID`.
pub fn bare(id: &Option<String>) -> Option<&str> {
    id.as_deref()?.rsplit("://").next()
}

pub fn status_of<'a>(pod: &'a Pod, container: &str) -> Option<&'a ContainerStatus> {
    let all = pod.status.as_ref()?.container_statuses.as_ref()?;
    all.iter().find(|status| status.name == container)
}

fn of_container(status: &ContainerStatus, is_init: bool) -> impl Iterator<Item = Ending> {
    let has_restarted = (status.state.as_ref()).is_some_and(|it| it.waiting.is_none());
    let states = [(&status.last_state, has_restarted), (&status.state, false)];
    states.into_iter().filter_map(move |(state, is_previous)| {
        let ended = state.as_ref()?.terminated.as_ref()?;
        Some(Ending {
            id: bare(&ended.container_id)?.to_owned(),
            code: ended.exit_code,
            container: status.name.clone(),
            is_init,
            is_previous,
        })
    })
}

fn is_sidecar(pod: &Pod, name: &str) -> bool {
    let specs = pod.spec.iter();
    let mut all = specs.flat_map(|it| it.init_containers.iter().flatten());
    all.any(|it| it.name == name && it.restart_policy.as_deref() == Some("Always"))
}

/// The lasting failures of init containers, and then the exits of the node's container. The oldest is first.
pub fn of_pod(pod: &Pod, container: &str) -> Vec<Ending> {
    let own = status_of(pod, container);
    // A sidecar is no part of the node, but it can keep the node from its first start.
    let has_started = own.is_some_and(|it| it.container_id.is_some());
    let failures = (pod.status.iter())
        .flat_map(|it| it.init_container_statuses.iter().flatten())
        .filter(|it| !(has_started && is_sidecar(pod, &it.name)))
        .filter(|it| it.restart_count >= MAX_INIT_RETRIES)
        .flat_map(|it| of_container(it, true))
        .filter(|it| it.code != 0);
    let exits = own.into_iter().flat_map(|it| of_container(it, false));
    failures.chain(exits).collect()
}
