//! The pods on this agent's machine as nodes.

mod cluster;
mod endings;
mod error;
mod naming;
mod pod;
mod services;
mod succession;

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use refute_plan::PodSelector;
use refute_proto::{Discovery, Opening};

pub use error::KubernetesError;

use crate::Policy;
use cluster::Cluster;
use naming::machine_of;
use pod::PodNode;
use succession::Succession;

/// How long a pod that `up` has just made may wait for the scheduler.
const SCHEDULING_LIMIT: Duration = Duration::from_secs(10);

/// Kind to an API server that many agents ask at once.
const PACE: Duration = Duration::from_millis(250);

/// A kubelet names its machine after the host, unless it is told otherwise.
fn own_machine() -> String {
    let host = || nix::unistd::gethostname().unwrap_or_default();
    std::env::var("NODE_NAME").unwrap_or_else(|_| host().to_string_lossy().to_lowercase())
}

/// The pods that a selector means, each with its node's name.
fn nodes(cluster: &Cluster, selector: &PodSelector) -> Result<Vec<(String, Pod)>, KubernetesError> {
    let began = Instant::now();
    loop {
        let pods = cluster.living(selector)?;
        if let Some(own) = pods.iter().find(|pod| naming::is_refutes(pod)) {
            return Err(KubernetesError::OwnPod(own.name_any()));
        }
        match pods.iter().find(|pod| machine_of(pod).is_none()) {
            None => return Ok(naming::named(pods)),
            Some(_) if began.elapsed() < SCHEDULING_LIMIT => std::thread::sleep(PACE),
            Some(pod) => return Err(KubernetesError::NotScheduled(pod.name_any())),
        }
    }
}

pub fn discover(selector: &PodSelector) -> Result<Discovery, KubernetesError> {
    let (cluster, here) = (Cluster::connect(&selector.namespace)?, own_machine());
    let mut found = Discovery::default();
    for (name, pod) in nodes(&cluster, selector)? {
        match machine_of(&pod).unwrap_or_default() {
            machine if machine == here => found.nodes.push(name),
            machine => found.elsewhere.push((name, machine.to_owned())),
        }
    }
    if found.nodes.is_empty() && found.elsewhere.is_empty() {
        found.others = cluster.sample()?.iter().map(naming::describe).collect();
        if found.others.is_empty() {
            found.others = vec![format!("no pod in the namespace {}", selector.namespace)];
        }
    }
    Ok(found)
}

pub fn find(
    selector: &PodSelector,
    opening: &Opening,
    policy: &Policy,
) -> Result<PodNode, KubernetesError> {
    let (cluster, here) = (Cluster::connect(&selector.namespace)?, own_machine());
    // In the middle of a trial other pods may wait for the scheduler, and ages no longer give names.
    let nodes = match opening.replacement {
        Some(_) => naming::named(cluster.living(selector)?),
        None => nodes(&cluster, selector)?,
    };
    let is_it = |(name, pod): &&(String, Pod)| {
        let is_meant = match &opening.replacement {
            Some(wanted) => pod.uid().as_ref() == Some(&wanted.uid) && !naming::is_refutes(pod),
            None => *name == opening.node,
        };
        is_meant && machine_of(pod) == Some(&here)
    };
    let (_, pod) = (nodes.iter().find(is_it)).ok_or(KubernetesError::Moved)?;
    let known = nodes.iter().filter_map(|(_, pod)| pod.uid()).collect();
    let succession = Succession::new(selector, here, pod, known, opening.replacement.is_some())?;
    let namespaces = policy.namespaces().chain([&selector.namespace]).cloned();
    let (namespaces, arrival) = (namespaces.collect(), opening.replacement.as_ref());
    Ok(PodNode::new(cluster, succession, namespaces, arrival))
}
