//! A graph without cycles, with an order of its nodes that is kept as edges come and go.
//!
//! An edge against the order moves one side of it past the other, whichever is smaller. Taking an
//! edge away moves nothing, so the search loses no progress when it backtracks.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::sat::Literal;

const NO_EDGE: u32 = u32::MAX;
const FORWARD: usize = 0;
const BACKWARD: usize = 1;

/// Room between neighbours, so that a node which moves there seldom pushes others along.
const SPACING: i64 = 1 << 16;

struct Edge {
    /// By direction: the node that it leads to, and the next edge of the node that it leaves.
    ends: [u32; 2],
    next: [u32; 2],
    /// The literal that put it there, unless it is there for good.
    cause: Option<Literal>,
}

/// How an edge can be made to agree with the order.
#[derive(Clone, Copy)]
pub struct Shift {
    direction: usize,
    /// How many nodes move.
    pub size: usize,
}

pub struct Dag {
    edges: Vec<Edge>,
    /// By node and direction, its newest edge.
    heads: Vec<[u32; 2]>,
    /// Nodes are in the order of their labels, and then of their numbers.
    labels: Vec<i64>,
    /// By node, the last walk that reached it.
    marks: Vec<u64>,
    walks: u64,
    /// For the owner to take.
    pub moved: Vec<u32>,
}

impl Dag {
    /// The edges must lead forward in `order`, which has every node.
    pub fn new(order: &[u32], edges: &[(u32, u32)]) -> Dag {
        let mut dag = Dag {
            edges: Vec::with_capacity(edges.len()),
            heads: vec![[NO_EDGE; 2]; order.len()],
            labels: vec![0; order.len()],
            marks: vec![0; order.len()],
            walks: 0,
            moved: Vec::new(),
        };
        (0..)
            .zip(order)
            .for_each(|(place, node)| dag.labels[*node as usize] = place * SPACING);
        edges
            .iter()
            .for_each(|(from, to)| dag.push(*from, *to, None));
        dag
    }

    pub fn position(&self, node: u32) -> (i64, u32) {
        (self.labels[node as usize], node)
    }

    pub fn is_before(&self, first: u32, second: u32) -> bool {
        self.position(first) < self.position(second)
    }

    pub fn edge_count(&self) -> usize {
        self.edges.len()
    }

    /// Takes away the newest edges.
    pub fn truncate(&mut self, count: usize) {
        for edge in self.edges.drain(count..).rev() {
            self.heads[edge.ends[BACKWARD] as usize][FORWARD] = edge.next[FORWARD];
            self.heads[edge.ends[FORWARD] as usize][BACKWARD] = edge.next[BACKWARD];
        }
    }

    /// Adds an edge, or gives the causes of the path that it would close into a cycle.
    pub fn add(&mut self, from: u32, to: u32, cause: Option<Literal>) -> Result<(), Vec<Literal>> {
        if !self.is_before(from, to) {
            match self.try_edge(from, to)?.direction {
                FORWARD => self.shift(to, from, FORWARD),
                _ => self.shift(from, to, BACKWARD),
            }
        }
        self.push(from, to, cause);
        Ok(())
    }

    fn push(&mut self, from: u32, to: u32, cause: Option<Literal>) {
        let id = self.edges.len() as u32;
        let next = [(from, FORWARD), (to, BACKWARD)].map(|(node, direction)| {
            std::mem::replace(&mut self.heads[node as usize][direction], id)
        });
        let ends = [to, from];
        self.edges.push(Edge { ends, next, cause });
    }

    /// What an edge against the order would take. The two sides are explored in turn, and only
    /// between its ends, so the cost is that of the smaller.
    pub fn try_edge(&mut self, from: u32, to: u32) -> Result<Shift, Vec<Literal>> {
        let span = self.position(to)..=self.position(from);
        let walks = [self.walks + 1, self.walks + 2];
        self.walks += 2;
        (self.marks[to as usize], self.marks[from as usize]) = walks.into();
        let mut stacks = [vec![to], vec![from]];
        for step in 0.. {
            let direction = step % 2;
            let Some(node) = stacks[direction].pop() else {
                let size = step / 2;
                return Ok(Shift { direction, size });
            };
            let mut id = self.heads[node as usize][direction];
            while let Some(edge) = self.edges.get(id as usize) {
                let next = edge.ends[direction];
                id = edge.next[direction];
                if self.marks[next as usize] == walks[1 - direction] {
                    return Err(self.causes_of_path(to, from));
                }
                if self.marks[next as usize] != walks[direction]
                    && span.contains(&self.position(next))
                {
                    self.marks[next as usize] = walks[direction];
                    stacks[direction].push(next);
                }
            }
        }
        unreachable!("the steps never run out")
    }

    /// Of the path with the fewest causes, which makes the strongest clause.
    fn causes_of_path(&mut self, from: u32, to: u32) -> Vec<Literal> {
        self.walks += 1;
        // Each cause on the way to a queued node, with the place of the cause before it.
        let mut causes: Vec<(Literal, Option<usize>)> = Vec::new();
        let mut queue = VecDeque::from([(from, None)]);
        while let Some((node, last)) = queue.pop_front() {
            if node == to {
                let path = std::iter::successors(last, |place: &usize| causes[*place].1);
                return path.map(|place| causes[place].0).collect();
            }
            if std::mem::replace(&mut self.marks[node as usize], self.walks) == self.walks {
                continue;
            }
            let mut id = self.heads[node as usize][FORWARD];
            while let Some(edge) = self.edges.get(id as usize) {
                let next = edge.ends[FORWARD];
                id = edge.next[FORWARD];
                match edge.cause {
                    _ if self.marks[next as usize] == self.walks || self.is_before(to, next) => {}
                    None => queue.push_front((next, last)),
                    Some(cause) => {
                        queue.push_back((next, Some(causes.len())));
                        causes.push((cause, last));
                    }
                }
            }
        }
        unreachable!("the two sides met, so there is a path")
    }

    /// Moves a node just past another, with all that must follow it, in the order that they had.
    fn shift(&mut self, node: u32, past: u32, direction: usize) {
        let sign = if direction == FORWARD { 1 } else { -1 };
        let rank =
            |labels: &[i64], node: u32| (sign * labels[node as usize], sign * i64::from(node));
        self.walks += 1;
        let mut label = sign * self.labels[past as usize];
        let mut queue = BinaryHeap::from([Reverse((rank(&self.labels, node), node))]);
        while let Some(Reverse((_, node))) = queue.pop() {
            label += 1;
            self.labels[node as usize] = sign * label;
            self.moved.push(node);
            let mut id = self.heads[node as usize][direction];
            while let Some(edge) = self.edges.get(id as usize) {
                let (next, rank) = (
                    edge.ends[direction],
                    rank(&self.labels, edge.ends[direction]),
                );
                id = edge.next[direction];
                if rank.0 <= label && self.marks[next as usize] != self.walks {
                    self.marks[next as usize] = self.walks;
                    queue.push(Reverse((rank, next)));
                }
            }
        }
    }
}
