//! Clause learning over the order of a graph's nodes.
//!
//! A variable says that one node comes before another, or is a free choice. The problem's clauses
//! are far too many to write down. Instead a [`Theory`] looks at the current order and gives one
//! that it breaks, and the order is mended. When there is none, the order is the solution.

use std::ops::Not;

use rustc_hash::FxHashMap;

use super::dag::Dag;
use crate::Budget;

/// Learnt clauses are thinned at so many, and then at a tenth more each time.
const FIRST_CLAUSE_LIMIT: usize = 4_000;
/// Clauses so short are always kept.
const SHORT_CLAUSE: usize = 4;
/// With its share of the tables that grow, and of a clause.
const BYTES_PER_VARIABLE: usize = 400;

/// Twice the variable, plus one if it is negated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Literal(u32);

impl Not for Literal {
    type Output = Literal;

    fn not(self) -> Literal {
        Literal(self.0 ^ 1)
    }
}

impl Literal {
    fn variable(self) -> usize {
        self.0 as usize / 2
    }
}

pub trait Theory {
    /// A clause that has no true literal, and none that the order bears out. Its free choices come
    /// with the most promising first.
    fn broken_clause(&mut self, sat: &mut Sat) -> Option<Vec<Literal>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Satisfied,
    Unsatisfiable,
    GaveUp,
    OutOfMemory,
}

#[derive(Default)]
struct Variable {
    /// Its edge if it is true. The reverse is its edge if it is false.
    edge: Option<(u32, u32)>,
    assigned: Option<Literal>,
    level: usize,
    /// The other literals of the clause that implied it, all false.
    reason: Option<Vec<Literal>>,
    is_seen: bool,
}

pub struct Sat {
    pub dag: Dag,
    variables: Vec<Variable>,
    atoms: FxHashMap<(u32, u32), Literal>,
    trail: Vec<Literal>,
    propagated: usize,
    /// For each decision, how long the trail was and how many edges there were before it.
    levels: Vec<(usize, usize)>,
    /// The first two literals of each are watched.
    clauses: Vec<Vec<Literal>>,
    /// By literal, the clauses to visit when it becomes false.
    watches: Vec<Vec<u32>>,
    pub conflicts: u64,
}

impl Sat {
    pub fn new(dag: Dag) -> Sat {
        Sat {
            dag,
            variables: Vec::new(),
            atoms: FxHashMap::default(),
            trail: Vec::new(),
            propagated: 0,
            levels: Vec::new(),
            clauses: Vec::new(),
            watches: Vec::new(),
            conflicts: 0,
        }
    }

    pub fn choice(&mut self) -> Literal {
        self.variables.push(Variable::default());
        self.watches.extend([Vec::new(), Vec::new()]);
        Literal(2 * (self.variables.len() as u32 - 1))
    }

    /// The literal that one node comes before another.
    pub fn before(&mut self, first: u32, second: u32) -> Literal {
        if first > second {
            return !self.before(second, first);
        }
        if let Some(literal) = self.atoms.get(&(first, second)) {
            return *literal;
        }
        let literal = self.choice();
        self.variables[literal.variable()].edge = Some((first, second));
        self.atoms.insert((first, second), literal);
        literal
    }

    pub fn is_true(&self, literal: Literal) -> bool {
        self.variables[literal.variable()].assigned == Some(literal)
    }

    fn edge(&self, literal: Literal) -> Option<(u32, u32)> {
        let (from, to) = self.variables[literal.variable()].edge?;
        Some(if literal.0 & 1 == 0 {
            (from, to)
        } else {
            (to, from)
        })
    }

    fn level(&self, literal: Literal) -> usize {
        self.variables[literal.variable()].level
    }

    pub fn solve(
        &mut self,
        theory: &mut impl Theory,
        max_conflicts: u64,
        budget: &Budget,
    ) -> Answer {
        let mut clause_limit = FIRST_CLAUSE_LIMIT;
        loop {
            if self.variables.len() * BYTES_PER_VARIABLE > budget.max_memory_bytes {
                budget.mark_out_of_memory();
                return Answer::OutOfMemory;
            }
            if self.conflicts > max_conflicts || budget.is_expired() {
                return Answer::GaveUp;
            }
            let step = self.propagate().and_then(|()| {
                let clause = theory.broken_clause(self);
                clause.map(|clause| self.mend(clause)).transpose()
            });
            match step {
                Ok(None) => return Answer::Satisfied,
                Ok(Some(())) => {}
                Err(conflict) if conflict.iter().all(|it| self.level(*it) == 0) => {
                    return Answer::Unsatisfiable;
                }
                Err(_) if self.clauses.len() > clause_limit => {
                    self.thin_clauses();
                    clause_limit += clause_limit / 10;
                }
                Err(conflict) => self.learn(conflict),
            }
        }
    }

    fn assign(&mut self, literal: Literal, reason: Option<Vec<Literal>>) {
        let variable = &mut self.variables[literal.variable()];
        (variable.assigned, variable.level, variable.reason) =
            (Some(literal), self.levels.len(), reason);
        self.trail.push(literal);
    }

    /// Takes one step towards satisfying a clause. Any error is a clause whose literals are all false.
    fn mend(&mut self, mut clause: Vec<Literal>) -> Result<(), Vec<Literal>> {
        let open = Vec::from_iter(clause.iter().copied().filter(|it| !self.is_true(!*it)));
        match open[..] {
            [] => return Err(clause),
            [last] => {
                clause.retain(|literal| *literal != last);
                self.assign(last, Some(clause));
                return Ok(());
            }
            _ => {}
        }
        let mut best = (usize::MAX, open[0]);
        for literal in open {
            match self
                .edge(literal)
                .map(|(from, to)| self.dag.try_edge(from, to))
            {
                Some(Ok(shift)) if shift.size < best.0 => best = (shift.size, literal),
                Some(Err(path)) => {
                    self.assign(!literal, Some(path.into_iter().map(Not::not).collect()));
                    return Ok(());
                }
                _ => {}
            }
        }
        self.levels.push((self.trail.len(), self.dag.edge_count()));
        self.assign(best.1, None);
        Ok(())
    }

    fn propagate(&mut self) -> Result<(), Vec<Literal>> {
        while let Some(&literal) = self.trail.get(self.propagated) {
            self.propagated += 1;
            if let Some((from, to)) = self.edge(literal) {
                let cause = (!self.levels.is_empty()).then_some(literal);
                let cycle =
                    |path: Vec<_>| path.into_iter().chain([literal]).map(Not::not).collect();
                self.dag.add(from, to, cause).map_err::<Vec<_>, _>(cycle)?;
            }
            let mut watchers = std::mem::take(&mut self.watches[(!literal).0 as usize]);
            let mut conflict = None;
            watchers.retain(|id| conflict.is_some() || self.visit(*id, !literal, &mut conflict));
            self.watches[(!literal).0 as usize] = watchers;
            conflict.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// Whether the clause goes on watching a literal that has become false.
    fn visit(&mut self, id: u32, falsified: Literal, conflict: &mut Option<Vec<Literal>>) -> bool {
        let clause = &mut self.clauses[id as usize];
        let is_true =
            |literal: Literal| self.variables[literal.variable()].assigned == Some(literal);
        if clause[0] == falsified {
            clause.swap(0, 1);
        }
        let other = clause[0];
        if is_true(other) {
            return true;
        }
        if let Some(place) = clause[2..].iter().position(|literal| !is_true(!*literal)) {
            clause.swap(1, place + 2);
            self.watches[clause[1].0 as usize].push(id);
            return false;
        }
        if is_true(!other) {
            *conflict = Some(clause.clone());
        } else {
            let reason = clause[1..].to_vec();
            self.assign(other, Some(reason));
        }
        true
    }

    /// Resolves the conflict back to its first unique implication point, and jumps back.
    fn learn(&mut self, conflict: Vec<Literal>) {
        self.conflicts += 1;
        let level = conflict.iter().map(|it| self.level(*it)).max().unwrap_or(0);
        let (mut learnt, mut unresolved) = (Vec::new(), 0);
        let (mut reason, mut place) = (conflict, self.trail.len());
        let point = loop {
            for literal in reason {
                let variable = &mut self.variables[literal.variable()];
                if variable.level > 0 && !std::mem::replace(&mut variable.is_seen, true) {
                    match variable.level == level {
                        true => unresolved += 1,
                        false => learnt.push(literal),
                    }
                }
            }
            let is_seen = |literal: &Literal| self.variables[literal.variable()].is_seen;
            place = self.trail[..place].iter().rposition(is_seen).unwrap_or(0);
            let variable = &mut self.variables[self.trail[place].variable()];
            (variable.is_seen, unresolved) = (false, unresolved - 1);
            if unresolved == 0 {
                break !self.trail[place];
            }
            reason = variable.reason.take().unwrap_or_default();
        };
        let follows = |it: &Literal| self.variables[it.variable()].is_seen || self.level(*it) == 0;
        let is_needed = |literal: &Literal| {
            let reason = self.variables[literal.variable()].reason.as_ref();
            !reason.is_some_and(|reason| reason.iter().all(follows))
        };
        let mut rest = Vec::from_iter(learnt.iter().copied().filter(is_needed));
        (learnt.iter()).for_each(|literal| self.variables[literal.variable()].is_seen = false);
        rest.sort_unstable_by_key(|literal| std::cmp::Reverse(self.level(*literal)));
        self.backtrack(rest.first().map_or(0, |literal| self.level(*literal)));
        if !rest.is_empty() {
            self.watch([&[point], &rest[..]].concat());
        }
        self.assign(point, Some(rest));
    }

    fn watch(&mut self, clause: Vec<Literal>) {
        for literal in &clause[..2] {
            self.watches[literal.0 as usize].push(self.clauses.len() as u32);
        }
        self.clauses.push(clause);
    }

    fn backtrack(&mut self, level: usize) {
        let Some(&(assigned, edges)) = self.levels.get(level) else {
            return;
        };
        for literal in self.trail.drain(assigned..) {
            self.variables[literal.variable()].assigned = None;
        }
        self.dag.truncate(edges);
        self.levels.truncate(level);
        self.propagated = assigned;
    }

    /// Starts again with the short clauses and the newer half of the others.
    fn thin_clauses(&mut self) {
        self.backtrack(0);
        self.watches.iter_mut().for_each(Vec::clear);
        let clauses = std::mem::take(&mut self.clauses);
        let newer = clauses.len() / 2;
        for (age, clause) in clauses.into_iter().enumerate() {
            if age >= newer || clause.len() <= SHORT_CLAUSE {
                self.watch(clause);
            }
        }
    }
}
