//! `dns`: a node's lookups of some names fail, hang, or give another address.
//!
//! Rules hand the agent each packet that the node sends to port 53. The agent lets most go on as
//! they are, and holds or answers the rest. So the node's resolver settings never change, and
//! queries pass untouched if the agent dies.

mod forgery;
mod interceptor;
mod message;
mod probe;
mod resolver;
mod rule;

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use refute_history::{Bound, Side};
use refute_plan::{FaultKind, Injection};

use self::interceptor::Interceptor;
use self::probe::Prober;
pub(super) use self::resolver::Resolver;
use self::rule::{Names, Rule, Tally, Treatment};
use super::effect::{Selection, joined};
use super::fault::Home;
use super::firewall::{Action, Backend, RemoveRules, Ruleset};
use super::namespace::{Namespace, NamespaceId};
use super::needs;
use crate::dispatch::Mechanism;
use crate::error::Context;
use crate::family::{Family, Fault, FaultContext, Findings, Preparation};
use crate::undo::Undo;
use crate::waiting::lock;
use crate::{Error, Node, Result, UnmetNeed};

pub(super) const DNS_PORT: u16 = 53;
/// The marks of the agent's answers, and of its other packets. Both keep clear of the bits that
/// Kubernetes and its network plugins use.
pub(super) const FORGED_MARK: u32 = 0x52;
pub(super) const SPARED_MARK: u32 = 0x53;

const ANY_QUEUE: Action = Action::Lookups { number: 0 };

pub(crate) struct Lookups;

impl Family for Lookups {
    fn unmet_needs(
        &self,
        _: &FaultKind,
        attached: bool,
        node: Option<&dyn Node>,
    ) -> Vec<UnmetNeed> {
        Vec::from_iter(needs::unmet(ANY_QUEUE, attached, node))
    }

    fn describe(&self, injection: &Injection, _: &[FaultKind]) -> Vec<String> {
        let Mechanism::Dns(keys) = Mechanism::of(&injection.fault) else {
            return Vec::new();
        };
        let share = keys
            .percent
            .map_or("all".to_owned(), |it| format!("{it} of"));
        let queries = format!("{share} queries for {}", keys.patterns().join(", "));
        let mut lines = vec![match Treatment::of(keys, injection) {
            Ok(Treatment::Hang) => format!("hold {queries}"),
            Ok(Treatment::Fail(code)) => format!("answer {queries} with the error code {code}"),
            Ok(Treatment::Answer(all)) => format!("answer {queries} with {}", joined(all, ", ")),
            Err(_) => format!(
                "answer {queries} with the addresses of {}",
                joined(&keys.address, "")
            ),
        }];
        lines.extend(Backend::Iptables.listing(&Ruleset {
            label: "refute_ID",
            selection: &Selection::default(),
            action: ANY_QUEUE,
        }));
        lines
    }

    fn prepare(&self, _: &FaultContext, _: &[FaultKind]) -> Result<Option<Arc<dyn Preparation>>> {
        Ok(Some(Arc::new(NodeLookups::default())))
    }

    fn arm(
        &self,
        site: &FaultContext,
        injection: &Injection,
        lease: Duration,
    ) -> Result<Box<dyn Fault>> {
        let Mechanism::Dns(keys) = Mechanism::of(&injection.fault) else {
            return Err(Error::new("it hits no lookup"));
        };
        let resolver = Resolver::of(site.node.as_ref())?;
        let patterns = keys.patterns().into_iter().map(str::parse);
        let rule = Rule {
            patterns: patterns
                .collect::<Result<_, _>>()
                .context("its `names` are wrong")?,
            search: resolver.search.clone(),
            protected_name: site.protected_name.clone(),
            treatment: Treatment::of(keys, injection)?,
            share: keys.percent.map_or(1.0, |share| share.fraction()),
            seed: injection.seed,
            tally: Tally::default(),
        };
        let mut in_hosts_file = Names::default();
        let listed = resolver
            .hosts()
            .filter(|(_, address)| !address.is_loopback() && !address.is_multicast());
        let listed = listed.filter(|(name, _)| !name.starts_with("ip6-") && rule.matches(name));
        listed.for_each(|(name, _)| in_hosts_file.add(name));

        let namespace = Namespace::of(site.node.as_ref())?;
        let shared = site.prepared::<NodeLookups>().unwrap_or_default();
        let interceptor = namespace.visit(|| shared.interceptor(namespace.id))?;
        let ruleset = Ruleset {
            label: &site.label,
            selection: &Selection::default(),
            action: Action::Lookups {
                number: interceptor.number(),
            },
        };
        // Recording may start the watchdog, which must not keep the node's namespace alive.
        let undo = RemoveRules::new(namespace.id, Backend::Iptables, &ruleset);
        site.undo.record(Undo::RemoveRules(undo))?;
        namespace.enter()?;
        let prober = Prober::open(&resolver, &rule, injection.length.0)?;
        // Queries pass through the queue untouched until it has a rule.
        Backend::Iptables.install(&ruleset, lease)?.engage()?;
        Ok(Box::new(DnsFault {
            home: Home {
                node: site.node.clone(),
                namespace: namespace.id,
            },
            interceptor,
            rule,
            prober,
            in_hosts_file,
        }))
    }
}

/// What the `dns` faults of one node share. They hold the interceptor, so it lives only while one
/// is armed.
#[derive(Default)]
struct NodeLookups(Mutex<Option<(NamespaceId, Weak<Interceptor>)>>);

impl Preparation for NodeLookups {}

impl NodeLookups {
    /// This thread must be in `namespace`, which is new if the node's container started again.
    fn interceptor(&self, namespace: NamespaceId) -> Result<Arc<Interceptor>> {
        let mut known = lock(&self.0);
        let current = known.as_ref().filter(|(id, _)| *id == namespace);
        if let Some(interceptor) = current.and_then(|(_, it)| it.upgrade()) {
            return Ok(interceptor);
        }
        let interceptor = Arc::new(Interceptor::open()?);
        *known = Some((namespace, Arc::downgrade(&interceptor)));
        Ok(interceptor)
    }
}

struct DnsFault {
    home: Home,
    interceptor: Arc<Interceptor>,
    rule: Rule,
    prober: Prober,
    /// Matching names for which programs send no query.
    in_hosts_file: Names,
}

impl DnsFault {
    fn account(&self, tally: &Tally) -> String {
        let mut account = match (tally.hit_names.listed(), tally.other_names.listed()) {
            (Some(hit), _) => format!("it hit lookups of {hit}"),
            _ if tally.let_by > 0 => format!("`percent` let all {} matching queries by", tally.let_by),
            (None, Some(others)) => format!("no lookup matched, and the node looked up only {others}"),
            (None, None) => "the node sent no query, as when its programs keep their connections or cache addresses".to_owned(),
        };
        if let Some(names) = self.in_hosts_file.listed() {
            account += &format!("; its /etc/hosts has {names}, for which no query is sent");
        }
        account
    }
}

impl Fault for DnsFault {
    fn apply(&mut self) -> Result<()> {
        self.interceptor.add(self.prober.address, self.rule.clone());
        Ok(())
    }

    fn sample(&mut self) -> Result<Option<Duration>> {
        Ok(self.prober.sample())
    }

    fn observe(&mut self, findings: &mut Findings) -> Result<()> {
        let probed = self.prober.report(findings);
        let tally = self.interceptor.tally(self.prober.address);
        let hits = tally.hits as f64;
        findings.needs(
            Side::Injector,
            refute_history::Evidence::QUERIES_HIT,
            hits,
            Bound::SumAtLeast(1.0),
        );
        findings.notes.push(self.account(&tally));
        self.home.report(findings);
        probed
    }

    fn lift(&mut self) -> Result<()> {
        self.interceptor.remove(self.prober.address);
        Ok(())
    }
}

impl Drop for DnsFault {
    fn drop(&mut self) {
        self.interceptor.forget(self.prober.address);
    }
}
