//! The dependency graph, and the view of it in which every cycle is one that a level forbids.
//!
//! The first nodes are the transactions. The rest are hubs, which stand for the edges from all
//! that enter them to all that they lead to, and keep the graph linear in the history.

use super::groups::Groups;
use super::level::{Base, Level, Order};
use super::sessions::link_in_real_time;
use super::transactions::{StepId, Transactions};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Ww,
    Wr,
    Rw,
    Process,
    Realtime,
    /// Out of a hub: the rest of the edge that entered it.
    Onward,
}

#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub kind: Kind,
    /// The weakest order under which it holds.
    pub order: Order,
    pub from: u32,
    pub to: u32,
    /// Only for `ww`, `wr` and `rw`.
    pub from_step: StepId,
    pub to_step: StepId,
}

impl Link {
    pub fn new(kind: Kind, order: Order, from: u32, to: u32) -> Link {
        Link {
            kind,
            order,
            from,
            to,
            from_step: 0,
            to_step: 0,
        }
    }
}

/// A graph that is being built.
#[derive(Default)]
pub struct Links {
    txns: u32,
    nodes: u32,
    links: Vec<Link>,
    /// Those that were appended. Copying them over would double the memory that they take.
    appended: Vec<Vec<Link>>,
}

impl Links {
    pub fn new(txns: u32) -> Links {
        Links {
            txns,
            nodes: txns,
            links: Vec::new(),
            appended: Vec::new(),
        }
    }

    pub fn push(&mut self, link: Link) {
        self.links.push(link);
    }

    pub fn hub(&mut self) -> u32 {
        self.nodes += 1;
        self.nodes - 1
    }

    pub fn append(&mut self, other: Links) {
        let (txns, hubs) = (self.txns, self.nodes - self.txns);
        let node = |node| if node < txns { node } else { node + hubs };
        self.appended.push(std::mem::take(&mut self.links));
        for mut links in other.appended.into_iter().chain([other.links]) {
            (links.iter_mut())
                .for_each(|link| (link.from, link.to) = (node(link.from), node(link.to)));
            self.appended.push(links);
        }
        self.nodes += other.nodes - txns;
    }

    /// Adds the order of processes and of real time as far as `order` has them, among the transactions that committed.
    pub fn add_orders(&mut self, txns: &Transactions<'_>, committed: &[bool], order: Order) {
        for session in txns.sessions.all.iter().filter(|_| order >= Order::Process) {
            let session = session.iter().filter(|txn| committed[**txn as usize]);
            for (from, to) in session.clone().zip(session.skip(1)) {
                self.push(Link::new(Kind::Process, Order::Process, *from, *to));
            }
        }
        if order < Order::Realtime {
            return;
        }
        let ops = (0..)
            .zip(txns.ops)
            .filter(|(txn, _)| committed[*txn as usize]);
        self.nodes = link_in_real_time(ops, self.nodes, |from, to| {
            let kind = if from < self.txns {
                Kind::Realtime
            } else {
                Kind::Onward
            };
            self.links.push(Link::new(kind, Order::Realtime, from, to));
        });
    }

    pub fn into_graph(self) -> Graph {
        let links = self.appended.iter().flatten().chain(&self.links).copied();
        Graph {
            txns: self.txns,
            out: Groups::of_each(self.nodes as usize, links, |link| link.from),
        }
    }
}

pub struct Graph {
    pub txns: u32,
    out: Groups<Link>,
}

impl Graph {
    pub fn view(&self, level: Level) -> View<'_> {
        View {
            graph: self,
            level,
            shift: u32::from(level.base == Base::Snapshot),
        }
    }

    /// A graph with the same nodes and the same cycles, if there are any.
    pub fn cyclic_part(self) -> Option<Graph> {
        let components = self.view(Base::Serial.with(Order::Realtime)).components();
        let on_cycles = components.iter().filter(|c| **c != ACYCLIC).count();
        let on_cycle = |link: &Link| {
            let component = components[link.from as usize];
            component != ACYCLIC && component == components[link.to as usize]
        };
        match on_cycles {
            0 => None,
            // A copy would cost more than it saves.
            _ if on_cycles > components.len() / 2 => Some(self),
            _ => Some(Graph {
                txns: self.txns,
                out: self.out.filtered(on_cycle),
            }),
        }
    }
}

/// The component of a state that is on no cycle.
pub const ACYCLIC: u32 = 0;

/// The links that a level heeds, between states.
///
/// A state is a node, except under snapshot isolation. There a transaction has two: its start,
/// which leads to its commit. An `rw` edge goes from a start to a commit and every other edge from
/// a commit to a start, so the cycles are exactly those without two adjacent `rw` edges.
#[derive(Clone, Copy)]
pub struct View<'a> {
    graph: &'a Graph,
    level: Level,
    shift: u32,
}

impl<'a> View<'a> {
    pub fn states(self) -> u32 {
        self.graph.out.count() << self.shift
    }

    /// The transaction, unless the state is a hub's.
    pub fn txn(self, state: u32) -> Option<u32> {
        Some(state >> self.shift).filter(|node| *node < self.graph.txns)
    }

    pub fn is_start(self, state: u32) -> bool {
        state & self.shift == 0
    }

    pub fn is_commit(self, state: u32) -> bool {
        state & self.shift == self.shift
    }

    /// Each with the link that leads there. From a start to its commit there is none.
    pub fn successors(self, state: u32) -> impl Iterator<Item = (u32, Option<&'a Link>)> {
        let awaits_commit = !self.is_commit(state) && self.txn(state).is_some();
        let links = self.graph.out.of(state >> self.shift).iter();
        let heeded = links.filter_map(move |link| Some((self.follow(state, link)?, Some(link))));
        awaits_commit
            .then_some((state + 1, None))
            .into_iter()
            .chain(heeded)
    }

    fn follow(self, state: u32, link: &Link) -> Option<u32> {
        let start = link.to << self.shift;
        match link.kind {
            _ if link.order > self.level.order => None,
            Kind::Onward => Some(start | (state & self.shift)),
            Kind::Rw if self.level.base < Base::Snapshot => None,
            Kind::Rw => self.is_start(state).then_some(start | self.shift),
            Kind::Wr if self.level.base < Base::Committed => None,
            _ => self.is_commit(state).then_some(start),
        }
    }

    /// The strongly connected component of each state, by Tarjan's algorithm without recursion.
    pub fn components(self) -> Vec<u32> {
        const FINISHED: u32 = u32::MAX;
        let mut components = vec![ACYCLIC; self.states() as usize];
        let mut lowest = vec![0u32; self.states() as usize];
        let (mut path, mut open, mut visited) = (Vec::new(), Vec::new(), 0);
        // Most links lead forward, so from the end the path stays short.
        for root in (0..self.states()).rev() {
            let is_new =
                lowest[root as usize] == 0 && !self.graph.out.of(root >> self.shift).is_empty();
            let mut entering = is_new.then_some(root);
            loop {
                if let Some(state) = entering.take() {
                    visited += 1;
                    lowest[state as usize] = visited;
                    path.push((state, visited, open.len(), self.successors(state)));
                    open.push(state);
                }
                let Some((state, number, first_open, successors)) = path.last_mut() else {
                    break;
                };
                let (state, number, first_open) = (*state as usize, *number, *first_open);
                match successors.next() {
                    Some((next, _)) if lowest[next as usize] == 0 => entering = Some(next),
                    Some((next, _)) => lowest[state] = lowest[state].min(lowest[next as usize]),
                    None => {
                        path.pop();
                        if lowest[state] == number {
                            let is_cycle = open.len() - first_open > 1;
                            for member in open.drain(first_open..) {
                                lowest[member as usize] = FINISHED;
                                if is_cycle {
                                    components[member as usize] = number;
                                }
                            }
                        } else if let Some((parent, ..)) = path.last() {
                            lowest[*parent as usize] = lowest[*parent as usize].min(lowest[state]);
                        }
                    }
                }
            }
        }
        components
    }
}
