//! The faults that are in force on a node, and which requests they hit.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use globset::GlobMatcher;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_plan::faults::HttpAction;
use refute_plan::{Injection, ServiceCall};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::ServiceFault;
use super::sockets::Route;
use crate::Result;
use crate::error::Context;
use crate::waiting::lock;

/// Paths that never repeat must not fill the memory.
const MAX_KINDS_OF_OTHERS: usize = 100;

/// How long a caller waits for each step of a duplication.
const COPY_TIMEOUT: Duration = Duration::from_secs(5);
const GRACE_AFTER_HEAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Status(u16),
    Delay(Duration),
    DropRequest,
    DropReply,
    Duplicate,
    /// That of the fault `drop-reply`, which ends the whole connection even under HTTP/2.
    ResetBeforeReply,
}

/// The method and the path of an HTTP request.
pub(super) type RequestLine<'a> = (&'a str, &'a str);

pub(super) struct Rule {
    pub action: Action,
    ports: Vec<u16>,
    /// Absent means anyone.
    callers: Option<Vec<IpAddr>>,
    /// The node itself is among the callers, so those on a loopback address are too.
    takes_loopback: bool,
    method: Option<String>,
    path: Option<GlobMatcher>,
    share: f64,
    pub nth: Option<u32>,
    draws: Mutex<ChaCha8Rng>,
    tally: Mutex<Tally>,
    pub lifted: CancellationToken,
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub matched: u64,
    pub hit: u64,
    /// Hits whose request is still under way.
    pub open: u64,
    /// Some hit was carried out before the heal.
    pub has_acted: bool,
    /// Hits whose effect the kernel showed.
    pub confirmed: u64,
    pub longest_hold: Duration,
    /// The requests to its ports that did not match, in words.
    pub others: BTreeMap<String, u64>,
}

impl Rule {
    /// `own` are the node's addresses.
    pub fn of(injection: &Injection, own: &[IpAddr]) -> Result<Rule> {
        let fault = &injection.fault;
        let (action, percent, nth, method, path) = match ServiceFault::of(fault) {
            Some(ServiceFault::Http(keys)) => {
                let action = match keys.action {
                    HttpAction::Status => Action::Status(keys.status()),
                    HttpAction::Delay => Action::Delay(keys.by.unwrap_or_default().0),
                    HttpAction::DropRequest => Action::DropRequest,
                    HttpAction::DropReply => Action::DropReply,
                    HttpAction::Duplicate => Action::Duplicate,
                };
                let path = keys.path_matcher().context("its `path` is wrong")?;
                (action, keys.percent, keys.nth, keys.method.clone(), path)
            }
            Some(ServiceFault::DropReply(keys)) => {
                (Action::ResetBeforeReply, keys.percent, keys.nth, None, None)
            }
            None => return Err(crate::Error::new("it acts on no call")),
        };
        let peers = injection.peers.iter().flat_map(|peer| &peer.addresses);
        let peers = Vec::from_iter(peers.map(IpAddr::to_canonical));
        Ok(Rule {
            action,
            ports: fault.proxied_ports().to_vec(),
            takes_loopback: peers.iter().any(|peer| own.contains(peer)),
            callers: fault.caller().map(|_| peers),
            method,
            path,
            share: percent.map_or(1.0, |it| it.fraction()),
            nth,
            draws: Mutex::new(ChaCha8Rng::seed_from_u64(injection.seed)),
            tally: Mutex::default(),
            lifted: CancellationToken::new(),
        })
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        lock(&self.tally)
    }

    fn matches(&self, caller: IpAddr, request: Option<RequestLine>) -> bool {
        let is_own = self.takes_loopback && caller.is_loopback();
        let fits = |(method, path): RequestLine| {
            (self.method.as_ref()).is_none_or(|own| own.eq_ignore_ascii_case(method))
                && self.path.as_ref().is_none_or(|own| own.is_match(path))
        };
        (self.callers.as_ref()).is_none_or(|all| is_own || all.contains(&caller))
            && (self.action == Action::ResetBeforeReply || request.is_some_and(fits))
    }

    /// Counts the request, and says whether it is hit.
    fn takes(&self, route: Route, request: Option<RequestLine>) -> bool {
        let (caller, mut tally) = (route.caller.ip(), self.tally());
        if !self.matches(caller, request) {
            let what = match request {
                Some((method, path)) => format!("{method} {}", ServiceCall::folded(path)),
                None if self.action == Action::ResetBeforeReply => "a request".to_owned(),
                None => "TLS or another protocol than HTTP".to_owned(),
            };
            let what = match self.callers {
                Some(_) => format!("{what} from {caller}"),
                None => what,
            };
            if tally.others.len() < MAX_KINDS_OF_OTHERS || tally.others.contains_key(&what) {
                *tally.others.entry(what).or_default() += 1;
            }
            return false;
        }
        tally.matched += 1;
        let is_hit = match self.nth {
            Some(nth) => tally.matched == u64::from(nth),
            None => lock(&self.draws).random::<f64>() < self.share,
        };
        tally.hit += u64::from(is_hit);
        tally.open += u64::from(is_hit);
        is_hit
    }
}

/// In the order in which they began.
#[derive(Default)]
pub(super) struct Rules(Mutex<Vec<Arc<Rule>>>);

impl Rules {
    pub fn add(&self, rule: Arc<Rule>) {
        lock(&self.0).push(rule);
    }

    pub fn lift(&self, rule: &Arc<Rule>) {
        lock(&self.0).retain(|other| !Arc::ptr_eq(other, rule));
        rule.lifted.cancel();
    }

    /// The first fault that takes a request hides it from the rest. One that is not HTTP has no line.
    pub fn hit(&self, route: Route, request: Option<RequestLine>) -> Option<Hit> {
        let rules = lock(&self.0);
        let mut on_port = (rules.iter()).filter(|rule| rule.ports.contains(&route.server.port()));
        let rule = on_port.find(|rule| rule.takes(route, request))?;
        Some(Hit(rule.clone()))
    }
}

/// One request that a fault has taken.
pub(super) struct Hit(Arc<Rule>);

impl Hit {
    pub fn action(&self) -> Action {
        self.0.action
    }

    /// An answer that comes after the heal is left alone.
    pub fn is_in_force(&self) -> bool {
        !self.0.lifted.is_cancelled()
    }

    /// Waits that long, or until the heal, and gives the time that it took.
    pub async fn hold(&self, time: Duration) -> Duration {
        let began = Instant::now();
        let _ = timeout(time, self.0.lifted.cancelled()).await;
        let (held, mut tally) = (began.elapsed().min(time), self.0.tally());
        tally.longest_hold = tally.longest_hold.max(held);
        held
    }

    /// Gives up on work for which the caller waits, if it takes long or outlasts the heal.
    pub async fn within_limits<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let healed = async {
            self.0.lifted.cancelled().await;
            sleep(GRACE_AFTER_HEAL).await;
        };
        tokio::select! {
            done = timeout(COPY_TIMEOUT, work) => done.ok(),
            () = healed => None,
        }
    }

    /// Counts it as carried out.
    pub fn confirm_if(&self, kernel_shows_it: bool) {
        let mut tally = self.0.tally();
        tally.has_acted = true;
        tally.confirmed += u64::from(kernel_shows_it);
    }
}

impl Drop for Hit {
    fn drop(&mut self) {
        self.0.tally().open -= 1;
    }
}
