//! Faults on single calls to a node, through a proxy that is in place for the whole trial.

mod fault;
mod framing;
mod http1;
mod http2;
mod proxy;
mod relay;
mod rules;
mod sockets;
mod steering;
mod survey;
mod turns;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use refute_plan::{FaultKind, Injection, faults};

use self::fault::CallFault;
use self::proxy::{Ports, Protocol, Proxy};
use self::rules::{Rule, Rules};
pub use self::survey::ServiceSurvey;
use super::effect::joined;
use super::firewall::RemoveRules;
use super::namespace::{Namespace, NamespaceId};
use crate::dispatch::Mechanism;
use crate::error::Context;
use crate::family::{Family, Fault, FaultContext, Preparation};
use crate::journal::UndoLog;
use crate::undo::Undo;
use crate::waiting::lock;
use crate::{Error, Node, Result, UnmetNeed};

pub(crate) struct Services;

#[derive(Clone, Copy)]
pub(crate) enum ServiceFault<'a> {
    Http(&'a faults::Http),
    DropReply(&'a faults::DropReply),
}

impl ServiceFault<'_> {
    fn of(fault: &FaultKind) -> Option<ServiceFault<'_>> {
        match Mechanism::of(fault) {
            Mechanism::Service(fault) => Some(fault),
            _ => None,
        }
    }
}

fn ports_of(faults: &[FaultKind]) -> Ports {
    let mut ports = BTreeMap::new();
    for fault in faults {
        let protocol = match ServiceFault::of(fault) {
            Some(ServiceFault::Http(_)) => Protocol::Http,
            Some(ServiceFault::DropReply(_)) | None => Protocol::Any,
        };
        for &port in fault.proxied_ports() {
            let known = ports.entry(port).or_insert(protocol);
            *known = protocol.max(*known);
        }
    }
    ports
}

impl Family for Services {
    fn unmet_needs(
        &self,
        _: &FaultKind,
        attached: bool,
        node: Option<&dyn Node>,
    ) -> Vec<UnmetNeed> {
        Vec::from_iter(steering::unmet_need(attached, node))
    }

    fn describe(&self, injection: &Injection, faults: &[FaultKind]) -> Vec<String> {
        let own = Vec::from_iter(faults.iter().chain([&injection.fault]).cloned());
        let ports = Vec::from_iter(ports_of(&own).into_keys());
        let mut lines = vec![format!(
            "for the whole trial, pass connections to port {} through the agent",
            joined(&ports, ", ")
        )];
        lines.extend(steering::listing(&ports));
        lines
    }

    fn prepare(
        &self,
        site: &FaultContext,
        faults: &[FaultKind],
    ) -> Result<Option<Arc<dyn Preparation>>> {
        let ports = ports_of(faults);
        let is_here = |end: &&std::net::SocketAddr| {
            super::effect::is_this_host(end.ip()) || site.node.addresses().contains(&end.ip())
        };
        let mut protected = site.protected.iter().filter(is_here);
        if let Some(end) = protected.find(|end| ports.contains_key(&end.port()))
            && matches!(site.node.net_namespace(), Ok(None))
        {
            let port = end.port();
            return Err(Error::new(format!("port {port} is the coordinator's")));
        }
        let interception = Interception {
            node: site.node.clone(),
            undo: site.undo.clone(),
            ports,
            rules: Arc::default(),
            running: Mutex::default(),
        };
        interception.put_in_place()?;
        Ok(Some(Arc::new(interception)))
    }

    fn arm(
        &self,
        site: &FaultContext,
        injection: &Injection,
        _: Duration,
    ) -> Result<Box<dyn Fault>> {
        let mut ports = injection.fault.proxied_ports().iter();
        let interception = (site.prepared::<Interception>())
            .filter(|it| ports.all(|port| it.ports.contains_key(port)))
            .context("the node was not prepared for this fault")?;
        interception.put_in_place()?;
        let rule = Rule::of(injection, &site.node.addresses())?;
        Ok(Box::new(CallFault::new(rule, interception.rules.clone())))
    }
}

/// A node's proxy with the table that steers connections to it, and the faults that are in force.
struct Interception {
    node: Arc<dyn Node>,
    undo: UndoLog,
    ports: Ports,
    rules: Arc<Rules>,
    running: Mutex<Option<(NamespaceId, Proxy)>>,
}

impl Interception {
    /// Does nothing if it is already in the network namespace that the node has now.
    fn put_in_place(&self) -> Result<()> {
        let mut running = lock(&self.running);
        let namespace = Namespace::of(self.node.as_ref())?;
        if running.as_ref().is_some_and(|(id, _)| *id == namespace.id) {
            return Ok(());
        }
        let label = self.undo.label();
        // Recording may start the watchdog, which must not keep the node's namespace alive.
        let undo = RemoveRules::of_table(namespace.id, label);
        self.undo.record(Undo::RemoveRules(undo))?;
        let proxy = namespace.visit(|| {
            let listeners = sockets::Listeners::open().context("cannot open the proxy's socket")?;
            let ports = Vec::from_iter(self.ports.keys().copied());
            steering::install(label, &ports, listeners.ports())?;
            if self.node.is_attached() {
                let aborted = super::connections::abort_accepted(&ports);
                aborted.context("cannot reset the connections that are older than the proxy")?;
            }
            Proxy::start(listeners, self.ports.clone(), self.rules.clone())
        })?;
        *running = Some((namespace.id, proxy));
        Ok(())
    }
}

impl Preparation for Interception {
    fn after_move(&self) -> Result<()> {
        self.put_in_place()
    }

    /// The servers hear that their connections have ended only while the table is still there.
    fn release(&self) -> Result<()> {
        lock(&self.running).take();
        Ok(())
    }
}
