//! Faults on the packets that reach a node from its peers.

mod baseline;
mod cluster_ip;
mod connections;
mod dns;
mod effect;
mod external;
mod fault;
mod firewall;
mod namespace;
mod needs;
mod netlink;
mod packet;
mod probe;
mod queue;
mod service;
mod victim;
mod worker;

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use refute_plan::{FaultKind, Injection, Peer};

pub use self::cluster_ip::ClusterIp;
pub(crate) use self::dns::Lookups;
pub(crate) use self::effect::NetworkFault;
use self::effect::{Effect, Selection, Shape, joined};
use self::firewall::{Action, Backend, Place, Ruleset};
pub(crate) use self::firewall::{RemoveRules, rules_in_place};
use self::namespace::NamespaceId;
use self::queue::Queue;
pub use self::service::ServiceSurvey;
pub(crate) use self::service::{ServiceFault, Services};
use crate::family::{Family, Fault, FaultContext, Preparation};
use crate::waiting::lock;
use crate::{Error, Node, Result, UnmetNeed};

pub(crate) struct Network;

impl Family for Network {
    fn unmet_needs(
        &self,
        fault: &FaultKind,
        attached: bool,
        node: Option<&dyn Node>,
    ) -> Vec<UnmetNeed> {
        let unmet =
            Effect::of(fault).and_then(|(effect, _)| needs::unmet(effect.into(), attached, node));
        unmet.into_iter().collect()
    }

    fn describe(&self, injection: &Injection, faults: &[FaultKind]) -> Vec<String> {
        let Some((effect, ports)) = Effect::of(&injection.fault) else {
            return Vec::new();
        };
        let selection = external::written(injection, Selection::new(&injection.peers, ports, &[]));
        let named = |peer: &Peer| match peer.addresses.is_empty() {
            true => peer.name.clone(),
            false => format!("{} ({})", peer.name, joined(&peer.addresses, ", ")),
        };
        let peers = joined(injection.peers.iter().map(named), ", ");
        let mut lines = vec![match joined(&selection.ports, ", ") {
            ports if ports.is_empty() => format!("{effect} packets from {peers}"),
            ports => format!("{effect} packets from {peers} with port {ports} at either end"),
        }];
        lines.extend(
            (selection.outbound).then(|| "do the same to TCP that it sends them".to_owned()),
        );
        let unresolved =
            |name| format!("look up {name} as the node would, and add its addresses to the rules");
        lines.extend(external::names(injection).map(unresolved));
        let action = match effect {
            Effect::Filter(filter) => Action::Filter(filter),
            Effect::Shape(_) => Action::Queue {
                number: 0,
                echoes: effect.needs_echo(),
            },
        };
        let ruleset = Ruleset {
            label: "refute_ID",
            selection: &selection,
            action,
        };
        let backend = needs::choose(effect.into(), !shapes(faults).is_empty(), Place::Scratch).ok();
        lines.extend(
            backend
                .iter()
                .flat_map(|it| Backend::listing(*it, &ruleset)),
        );
        lines
    }

    fn prepare(
        &self,
        _: &FaultContext,
        faults: &[FaultKind],
    ) -> Result<Option<Arc<dyn Preparation>>> {
        let shapes = shapes(faults);
        Ok(Some(Arc::new(Link {
            has_queue: !shapes.is_empty()
                || faults.iter().any(|it| matches!(it, FaultKind::Dns(_))),
            whole_packets: shapes.into_iter().any(needs_whole_packets),
            ..Link::default()
        })))
    }

    fn arm(
        &self,
        site: &FaultContext,
        injection: &Injection,
        lease: Duration,
    ) -> Result<Box<dyn Fault>> {
        fault::arm(site, injection, lease)
    }
}

/// What the network faults of one node share during a trial.
#[derive(Default)]
struct Link {
    has_queue: bool,
    whole_packets: bool,
    /// Faults hold it, so it is bound only while one is armed.
    queue: Mutex<Option<(NamespaceId, Weak<Queue>)>>,
    memory: Mutex<baseline::Memory>,
}

impl Preparation for Link {}

impl Link {
    /// The node's queue. This thread must be in `namespace`, which is new if its pod was replaced.
    fn queue(&self, namespace: NamespaceId, shape: Shape) -> Result<Arc<Queue>> {
        let mut known = lock(&self.queue);
        let whole_packets = self.whole_packets || needs_whole_packets(shape);
        let current = known.as_ref().filter(|(id, _)| *id == namespace);
        match current.and_then(|(_, queue)| queue.upgrade()) {
            Some(queue) if queue.whole_packets || !whole_packets => Ok(queue),
            Some(_) => Err(Error::new("the node was not prepared for this fault")),
            None => {
                let queue = Arc::new(Queue::open(whole_packets)?);
                *known = Some((namespace, Arc::downgrade(&queue)));
                Ok(queue)
            }
        }
    }
}

/// What those of the faults that need a queue do to its packets.
fn shapes(faults: &[FaultKind]) -> Vec<Shape> {
    let shapes = faults.iter().filter_map(|fault| match Effect::of(fault)? {
        (Effect::Shape(shape), _) => Some(shape),
        (Effect::Filter(_), _) => None,
    });
    shapes.collect()
}

fn needs_whole_packets(shape: Shape) -> bool {
    !matches!(shape, Shape::Delay { .. } | Shape::Throttle(_))
}
