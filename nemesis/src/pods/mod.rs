//! Faults that have Kubernetes remove a node's pod: `pod-delete` and `drain`.

mod api;
mod cordon;
mod removal;

use std::time::Duration;

use refute_plan::{FaultKind, Injection, faults};

use self::api::{ApiError, ApiServer, Right};
pub(crate) use self::cordon::Uncordon;
use self::removal::Removal;
use crate::dispatch::Mechanism;
use crate::family::{Family, Fault, FaultContext};
use crate::{Error, Node, Result, UnmetNeed};

/// One pod, which no later one of its name can be taken for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub machine: String,
    /// The kind of its controller, such as `StatefulSet`.
    pub controller: Option<String>,
}

pub(crate) struct Pods;

#[derive(Clone, Copy)]
pub(crate) enum PodFault<'a> {
    Delete(&'a faults::PodDelete),
    Drain(&'a faults::Drain),
}

impl<'a> PodFault<'a> {
    fn of(fault: &'a FaultKind) -> Result<Self> {
        let Mechanism::Pods(own) = Mechanism::of(fault) else {
            return Err(Error::new(format!("`{}` removes no pod", fault.name())));
        };
        Ok(own)
    }

    fn grace_seconds(self) -> Option<u32> {
        let (PodFault::Delete(faults::PodDelete { grace })
        | PodFault::Drain(faults::Drain { grace })) = self;
        grace.map(|grace| grace.0.as_secs_f64().ceil() as u32)
    }

    /// What keeps this pod from being removed, whatever the agent may do.
    fn objection(self, pod: &PodRef) -> Option<UnmetNeed> {
        let name = &pod.name;
        let lost = |why| UnmetNeed::new("a pod that something would make again", why);
        match (pod.controller.as_deref(), self) {
            (None, _) => Some(lost(format!("{name} has no controller"))),
            (Some("Node"), _) => Some(lost(format!(
                "{name} is a static pod, which its kubelet would keep running"
            ))),
            (Some("DaemonSet"), PodFault::Drain(_)) => Some(UnmetNeed::new(
                "a pod that a drain would move",
                format!("{name} belongs to a DaemonSet; use `pod-delete`"),
            )),
            (Some(_), _) => None,
        }
    }

    fn lacking_rights(self, pod: &PodRef) -> Result<Vec<String>, ApiError> {
        let rights = match self {
            PodFault::Delete(_) => vec![Right::on_pod("delete", None, pod)],
            PodFault::Drain(_) => vec![
                Right::on_pod("create", Some("eviction"), pod),
                Right::on_machine("get", &pod.machine),
                Right::on_machine("patch", &pod.machine),
            ],
        };
        let (api, mut lacking) = (ApiServer::connect()?, Vec::new());
        for right in rights {
            if !api.allows(&right)? {
                lacking.push(right.to_string());
            }
        }
        Ok(lacking)
    }

    fn unmet_need(self, pod: &PodRef) -> Option<UnmetNeed> {
        self.objection(pod)
            .or_else(|| match self.lacking_rights(pod) {
                Ok(lacking) if lacking.is_empty() => None,
                Ok(lacking) => Some(UnmetNeed::new(
                    lacking.join(", "),
                    "grant that to the agent's account, as the chart does for its policy's faults",
                )),
                Err(cause) => Some(UnmetNeed::new("its cluster", cause.to_string())),
            })
    }
}

impl Family for Pods {
    fn unmet_needs(
        &self,
        fault: &FaultKind,
        attached: bool,
        node: Option<&dyn Node>,
    ) -> Vec<UnmetNeed> {
        Vec::from_iter(match (node.map(Node::pod), PodFault::of(fault)) {
            (Some(Some(pod)), Ok(fault)) => fault.unmet_need(&pod),
            (None, _) if attached => None,
            _ => Some(UnmetNeed::new(
                "a pod",
                "attach to one, with `runs_on: kubernetes`",
            )),
        })
    }

    fn describe(&self, injection: &Injection, _: &[FaultKind]) -> Vec<String> {
        let fault = match PodFault::of(&injection.fault) {
            Ok(fault) => fault,
            Err(error) => return vec![error.to_string()],
        };
        let grace = match fault.grace_seconds() {
            Some(seconds) => format!("a grace period of {seconds}s"),
            None => "its own grace period".to_owned(),
        };
        match fault {
            PodFault::Delete(_) => vec![format!("delete the node's pod, with {grace}")],
            PodFault::Drain(_) => vec![
                "cordon the pod's machine, unless someone else has".to_owned(),
                format!("evict the node's pod and no other, with {grace}"),
                "at the end, take back the cordon".to_owned(),
            ],
        }
    }

    fn arm(
        &self,
        site: &FaultContext,
        injection: &Injection,
        _: Duration,
    ) -> Result<Box<dyn Fault>> {
        let fault = PodFault::of(&injection.fault)?;
        Ok(Box::new(Removal::arm(site, fault)?))
    }
}
