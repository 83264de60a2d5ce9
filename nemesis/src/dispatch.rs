//! Which mechanism carries out each kind of fault.

use std::any::Any;

use refute_plan::{FaultKind, Injection, faults};

use crate::clock::Clock;
use crate::disk::{Disk, DiskFault};
use crate::family::Family;
use crate::hold::Holds;
use crate::network::{Lookups, Network, NetworkFault, ServiceFault, Services};
use crate::pods::{PodFault, Pods};
use crate::resources::{ResourceFault, Resources};
use crate::scripts::{Actions, ScriptFault, Scripts};
use crate::signals::{SignalFault, Signals};

/// Nodes are prepared in this order, and released in the reverse.
pub(crate) const FAMILIES: &[&dyn Family] = &[
    &Network, &Services, &Lookups, &Disk, &Resources, &Clock, &Signals, &Holds, &Pods, &Scripts,
    &Actions,
];

/// A fault's keys, in the type of the family that carries it out.
pub(crate) enum Mechanism<'a> {
    Network(NetworkFault<'a>),
    Service(ServiceFault<'a>),
    Dns(&'a faults::Dns),
    Disk(DiskFault<'a>),
    Resources(ResourceFault<'a>),
    Clock(&'a faults::Clock),
    Signals(SignalFault<'a>),
    Hold(&'a faults::Hold),
    Pods(PodFault<'a>),
    Scripts(ScriptFault<'a>),
    Action(&'a faults::Action),
}

impl Mechanism<'_> {
    pub fn of(fault: &FaultKind) -> Mechanism<'_> {
        use Mechanism::*;
        match fault {
            FaultKind::Partition(keys) => Network(NetworkFault::Partition(keys)),
            FaultKind::Delay(keys) => Network(NetworkFault::Delay(keys)),
            FaultKind::Loss(keys) => Network(NetworkFault::Loss(keys)),
            FaultKind::Duplicate(keys) => Network(NetworkFault::Duplicate(keys)),
            FaultKind::Reorder(keys) => Network(NetworkFault::Reorder(keys)),
            FaultKind::Corrupt(keys) => Network(NetworkFault::Corrupt(keys)),
            FaultKind::Bandwidth(keys) => Network(NetworkFault::Bandwidth(keys)),
            FaultKind::Reset(keys) => Network(NetworkFault::Reset(keys)),
            FaultKind::Http(keys) => Service(ServiceFault::Http(keys)),
            FaultKind::DropReply(keys) => Service(ServiceFault::DropReply(keys)),
            FaultKind::Dns(keys) => Dns(keys),
            FaultKind::Kill(keys) => Signals(SignalFault::Kill(keys)),
            FaultKind::Pause(keys) => Signals(SignalFault::Pause(keys)),
            FaultKind::Restart(keys) => Signals(SignalFault::Restart(keys)),
            FaultKind::Clock(keys) => Clock(keys),
            FaultKind::PowerLoss(keys) => Disk(DiskFault::PowerLoss(keys)),
            FaultKind::DiskFull(keys) => Disk(DiskFault::DiskFull(keys)),
            FaultKind::DiskStall(keys) => Disk(DiskFault::DiskStall(keys)),
            FaultKind::IoError(keys) => Disk(DiskFault::IoError(keys)),
            FaultKind::IoDelay(keys) => Disk(DiskFault::IoDelay(keys)),
            FaultKind::Bitflip(keys) => Disk(DiskFault::Bitflip(keys)),
            FaultKind::Truncate(keys) => Disk(DiskFault::Truncate(keys)),
            FaultKind::Hold(keys) => Hold(keys),
            FaultKind::Cpu(keys) => Resources(ResourceFault::Cpu(keys)),
            FaultKind::Memory(keys) => Resources(ResourceFault::Memory(keys)),
            FaultKind::PodDelete(keys) => Pods(PodFault::Delete(keys)),
            FaultKind::Drain(keys) => Pods(PodFault::Drain(keys)),
            FaultKind::Membership(keys) => Scripts(ScriptFault::Membership(keys)),
            FaultKind::Command(keys) => Scripts(ScriptFault::Command(keys)),
            FaultKind::Action(keys) => Action(keys),
        }
    }
}

pub(crate) fn family_of(fault: &FaultKind) -> &'static dyn Family {
    match Mechanism::of(fault) {
        Mechanism::Network(_) => &Network,
        Mechanism::Service(_) => &Services,
        Mechanism::Dns(_) => &Lookups,
        Mechanism::Disk(_) => &Disk,
        Mechanism::Resources(_) => &Resources,
        Mechanism::Clock(_) => &Clock,
        Mechanism::Signals(_) => &Signals,
        Mechanism::Hold(_) => &Holds,
        Mechanism::Pods(_) => &Pods,
        Mechanism::Scripts(_) => &Scripts,
        Mechanism::Action(_) => &Actions,
    }
}

impl dyn Family {
    pub fn handles(&self, fault: &FaultKind) -> bool {
        let type_of = |family: &dyn Any| family.type_id();
        type_of(self) == type_of(family_of(fault))
    }
}

/// The exact changes that an injection makes on its node, one a line. It touches nothing.
/// `faults` are all of the trial's, which can decide the mechanism.
pub fn describe(injection: &Injection, faults: &[FaultKind]) -> Vec<String> {
    family_of(&injection.fault).describe(injection, faults)
}
