//! Which firewall back end can do a fault here, if any.

use std::sync::Mutex;

use refute_history::units::Percent;

use super::effect::{Effect, Filter, Selection};
use super::firewall::{Action, Backend, Place, Ruleset};
use super::namespace::Namespace;
use super::probe;
use crate::error::Obstacle;
use crate::waiting::lock;
use crate::{Error, Node, UnmetNeed};

const CHOICE: &str = "REFUTE_FIREWALL";

/// A kernel that took some rules once takes them again, and asking costs a program's start.
static KNOWN_GOOD: Mutex<Vec<(Backend, Action)>> = Mutex::new(Vec::new());

/// The back ends that may be used, the better first.
///
/// Removing an nftables table makes the kernel drop every packet that is waiting in a queue, so
/// iptables comes first `beside_queue`.
fn candidates(action: Action, beside_queue: bool) -> Result<Vec<Backend>, UnmetNeed> {
    let chosen = std::env::var_os(CHOICE).unwrap_or_default();
    let backends = match chosen.to_string_lossy().trim() {
        "nftables" | "nft" => vec![Backend::Nftables],
        "iptables" => vec![Backend::Iptables],
        "" | "auto" if beside_queue => vec![Backend::Iptables, Backend::Nftables],
        "" | "auto" => vec![Backend::Nftables, Backend::Iptables],
        other => {
            let what = format!("a firewall back end, and {CHOICE} is `{other}`");
            return Err(UnmetNeed::new(
                what,
                "set it to `nftables` or `iptables`, or unset it",
            ));
        }
    };
    Ok(match action {
        Action::Filter(_) => backends,
        Action::Queue { .. } | Action::Lookups { .. } => vec![Backend::Iptables],
    })
}

pub(super) fn choose(
    action: Action,
    beside_queue: bool,
    place: Place,
) -> Result<Backend, UnmetNeed> {
    let mut errors = Vec::new();
    let candidates = candidates(action, beside_queue)?;
    for &backend in &candidates {
        match check(backend, action, place) {
            Ok(()) => return Ok(backend),
            Err(error) => errors.push(error),
        }
    }
    let causes: Vec<String> = errors.iter().map(Error::to_string).collect();
    let names = super::effect::joined(&candidates, " or ");
    let what = match action {
        Action::Filter(_) => format!("a working {names} ({})", causes.join("; ")),
        Action::Queue { .. } => format!("iptables with its NFQUEUE target ({})", causes.join("; ")),
        Action::Lookups { .. } => format!(
            "iptables with its NFQUEUE and CT targets ({})",
            causes.join("; ")
        ),
    };
    let obstacles = || errors.iter().map(Error::obstacle);
    let remedy = if obstacles().all(|it| it == Some(Obstacle::NotInstalled)) {
        format!("install the package {names}")
    } else if obstacles().any(|it| it == Some(Obstacle::NoNamespace)) {
        "allow user namespaces (`refute doctor` says how), or run as root".to_owned()
    } else if obstacles().any(|it| it == Some(Obstacle::PermissionDenied)) {
        "run the agent as root, with CAP_NET_ADMIN".to_owned()
    } else {
        let modules = match action {
            Action::Filter(_) => "nf_tables",
            Action::Queue { .. } => "nfnetlink_queue xt_NFQUEUE",
            Action::Lookups { .. } => "nfnetlink_queue xt_NFQUEUE xt_CT xt_mark",
        };
        format!("load the kernel's modules with `sudo modprobe -a {modules}`")
    };
    Err(UnmetNeed::new(what, remedy))
}

/// An action that needs of the kernel all that the effect's own does.
impl From<Effect> for Action {
    fn from(effect: Effect) -> Action {
        match effect {
            Effect::Filter(Filter::Lose(_)) => Action::Filter(Filter::Lose(Percent(50.0))),
            Effect::Filter(filter) => Action::Filter(filter),
            Effect::Shape(_) => Action::Queue {
                number: 0,
                echoes: true,
            },
        }
    }
}

fn check(backend: Backend, action: Action, place: Place) -> Result<(), Error> {
    if lock(&KNOWN_GOOD).contains(&(backend, action)) {
        return Ok(());
    }
    let selection = Selection {
        sources: vec![
            [192, 0, 2, 1].into(),
            [0x2001, 0xdb8, 0, 0, 0, 0, 0, 1].into(),
        ],
        ports: vec![1],
        ..Selection::default()
    };
    let ruleset = Ruleset {
        label: "refute_check",
        selection: &selection,
        action,
    };
    backend.check(&ruleset, place)?;
    lock(&KNOWN_GOOD).push((backend, action));
    Ok(())
}

pub(super) fn unmet(action: Action, attached: bool, node: Option<&dyn Node>) -> Option<UnmetNeed> {
    let Some(node) = node else {
        if attached && !nix::unistd::geteuid().is_root() {
            let what = "root, to enter the network of a node that Refute did not start";
            return Some(UnmetNeed::new(what, "run it with sudo"));
        }
        return choose(action, false, Place::Scratch).err();
    };
    let inside = || probe::can_open().map(|()| choose(action, false, Place::Here).err());
    let looked = Namespace::of(node).and_then(|namespace| namespace.visit(inside));
    looked.unwrap_or_else(|cause| {
        Some(UnmetNeed::new(
            format!("control of the network of {} ({cause})", node.name()),
            "run the agent as root, with CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_NET_RAW",
        ))
    })
}
