//! Which pod a node is, as one takes the place of another.

use std::collections::BTreeSet;
use std::sync::Mutex;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use refute_nemesis::PodRef;
use refute_plan::PodSelector;

use super::cluster::Cluster;
use super::error::KubernetesError;
use super::naming;
use crate::lock;

/// The replacements that this agent's nodes have taken, by pod and container, so that when two
/// pods of a Deployment go, each node gets its own. A node that comes from another machine takes
/// its pod here too, so one list decides for each pod.
static TAKEN: Mutex<BTreeSet<(String, String)>> = Mutex::new(BTreeSet::new());

pub struct Succession {
    selector: PodSelector,
    machine: String,
    pub container: String,
    family: Option<String>,
    /// The pods that were there at the start, none of which is a replacement.
    known: BTreeSet<String>,
    /// The node came here from another machine.
    pub has_arrived: bool,
    /// Its latest pod on this machine.
    current: Mutex<PodRef>,
}

pub enum Successor {
    /// It is the node's for certain: on this machine, or anywhere under the same name.
    Certain(Box<Pod>),
    /// New pods of its family that are not on this machine, the oldest first. Other nodes may have
    /// taken any of them.
    Possible(Vec<Pod>),
}

fn reference(pod: &Pod) -> PodRef {
    PodRef {
        namespace: pod.namespace().unwrap_or_default(),
        name: pod.name_any(),
        uid: pod.uid().unwrap_or_default(),
        machine: naming::machine_of(pod).unwrap_or_default().to_owned(),
        controller: naming::controller_of(pod).map(|owner| owner.kind.clone()),
    }
}

impl Succession {
    pub fn new(
        selector: &PodSelector,
        machine: String,
        pod: &Pod,
        known: BTreeSet<String>,
        has_arrived: bool,
    ) -> Result<Succession, KubernetesError> {
        let (container, current) = (naming::container_of(pod, selector)?, reference(pod));
        if has_arrived && !lock(&TAKEN).insert((current.uid.clone(), container.clone())) {
            return Err(KubernetesError::Taken(current.name));
        }
        Ok(Succession {
            selector: selector.clone(),
            machine,
            container,
            family: naming::family_of(pod).map(str::to_owned),
            known,
            has_arrived,
            current: Mutex::new(current),
        })
    }

    pub fn current(&self) -> PodRef {
        lock(&self.current).clone()
    }

    pub fn is_here(&self, pod: &Pod) -> bool {
        naming::machine_of(pod) == Some(&self.machine)
    }

    fn claim(&self, uid: String) -> (String, String) {
        (uid, self.container.clone())
    }

    /// The pod, or what may have replaced it. Only one on this machine is taken.
    pub fn find(&self, cluster: &Cluster) -> Result<Successor, KubernetesError> {
        let is_allowed = |pod: &Pod| {
            naming::is_living(pod)
                && naming::matches(pod, &self.selector)
                && !naming::is_refutes(pod)
        };
        if let Some(pod) = cluster.get(&self.current().name)?.filter(is_allowed) {
            if self.is_here(&pod) {
                self.take(&pod, &mut lock(&TAKEN));
            }
            return Ok(Successor::Certain(Box::new(pod)));
        }
        if self.family.is_none() {
            return Ok(Successor::Possible(Vec::new()));
        }
        let mut newcomers = cluster.living(&self.selector)?;
        newcomers.sort_by_cached_key(|pod| (pod.creation_timestamp(), pod.name_any()));
        let mut taken = lock(&TAKEN);
        newcomers.retain(|pod| {
            let uid = pod.uid().unwrap_or_default();
            is_allowed(pod)
                && naming::family_of(pod) == self.family.as_deref()
                && !self.known.contains(&uid)
                && !taken.contains(&self.claim(uid))
        });
        let Some(at) = newcomers.iter().position(|pod| self.is_here(pod)) else {
            return Ok(Successor::Possible(newcomers));
        };
        self.take(&newcomers[at], &mut taken);
        Ok(Successor::Certain(Box::new(newcomers.swap_remove(at))))
    }

    fn take(&self, pod: &Pod, taken: &mut BTreeSet<(String, String)>) {
        let successor = reference(pod);
        let former = std::mem::replace(&mut *lock(&self.current), successor.clone());
        if former.uid != successor.uid {
            taken.remove(&self.claim(former.uid));
            taken.insert(self.claim(successor.uid));
        }
    }
}

impl Drop for Succession {
    fn drop(&mut self) {
        let claim = self.claim(self.current().uid);
        lock(&TAKEN).remove(&claim);
    }
}
