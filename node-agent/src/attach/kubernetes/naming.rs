//! What a pod's node is called, and which pods are Refute's own.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use refute_plan::PodSelector;

use super::error::KubernetesError;

const APPLICATION: &str = "app.kubernetes.io/name";
const TEMPLATE_HASH: &str = "pod-template-hash";
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

pub fn machine_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

pub fn phase_of(pod: &Pod) -> &str {
    let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
    phase.unwrap_or("Pending")
}

/// What the scheduler says of a pod for which it finds no machine.
pub fn why_unscheduled(pod: &Pod) -> Option<&str> {
    let mut conditions = pod.status.as_ref()?.conditions.as_ref()?.iter();
    let unmet = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False");
    unmet?.message.as_deref()
}

pub fn is_living(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && !matches!(phase_of(pod), "Succeeded" | "Failed")
}

fn containers(pod: &Pod) -> Vec<&str> {
    let all = pod.spec.iter().flat_map(|spec| &spec.containers);
    all.map(|container| container.name.as_str()).collect()
}

pub fn matches(pod: &Pod, selector: &PodSelector) -> bool {
    let named = selector.container.as_deref();
    named.is_none_or(|name| containers(pod).contains(&name))
        && (selector.labels.iter()).all(|(key, value)| pod.labels().get(key) == Some(value))
}

/// The container that is the node.
pub fn container_of(pod: &Pod, selector: &PodSelector) -> Result<String, KubernetesError> {
    let named = selector.container.as_ref();
    let named = named.or(pod.annotations().get(DEFAULT_CONTAINER));
    match (named, &containers(pod)[..]) {
        (Some(name), all) if all.contains(&name.as_str()) => Ok(name.clone()),
        (_, [only]) => Ok((*only).to_owned()),
        (_, all) => Err(KubernetesError::SeveralContainers {
            pod: pod.name_any(),
            containers: all.iter().map(|name| (*name).to_owned()).collect(),
        }),
    }
}

pub fn controller_of(pod: &Pod) -> Option<&OwnerReference> {
    let mut owners = pod.owner_references().iter();
    owners.find(|owner| owner.controller == Some(true))
}

/// The Deployment or the like, whose pods get new names when they are replaced.
pub fn family_of(pod: &Pod) -> Option<&str> {
    let owner = controller_of(pod);
    let owner = owner.filter(|it| !matches!(it.kind.as_str(), "StatefulSet" | "Node"))?;
    let hash = pod.labels().get(TEMPLATE_HASH);
    let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    Some(deployment.unwrap_or(&owner.name))
}

/// A family's pods are numbered from 1 by age, so every agent gives them the same names.
pub fn named(mut pods: Vec<Pod>) -> Vec<(String, Pod)> {
    pods.sort_by_cached_key(|pod| (pod.creation_timestamp(), pod.name_any()));
    let name = |(at, pod): (usize, &Pod)| match family_of(pod) {
        None => pod.name_any(),
        Some(family) => {
            let elders = pods[..at].iter().filter(|it| family_of(it) == Some(family));
            format!("{family}-{}", elders.count() + 1)
        }
    };
    let names: Vec<String> = pods.iter().enumerate().map(name).collect();
    names.into_iter().zip(pods).collect()
}

pub fn is_refutes(pod: &Pod) -> bool {
    let own = |name| std::env::var(name).ok();
    let is_this_agent = own("POD_NAME") == Some(pod.name_any())
        && own("POD_NAMESPACE").is_none_or(|own| Some(own) == pod.namespace());
    is_this_agent
        || pod
            .labels()
            .get(APPLICATION)
            .is_some_and(|it| it == "refute")
}

pub fn describe(pod: &Pod) -> String {
    let is_generated = |key: &str| key.ends_with("-hash") || key.contains("kubernetes.io/pod-");
    let labels = pod.labels().iter().filter(|(key, _)| !is_generated(key));
    let mut facts: Vec<String> = labels.map(|(key, it)| format!("{key}={it}")).collect();
    facts.push(format!("containers: {}", containers(pod).join(" ")));
    facts.push(phase_of(pod).to_owned());
    format!("{} ({})", pod.name_any(), facts.join(", "))
}
