//! A set keeps every element whose addition it acknowledged, and invents none.

mod vanished;
mod verify;

use refute_history::units::Period;
use refute_history::{Category, CheckerName, Model, Nanos, OpType, Operation};
use schemars::JsonSchema;
use serde::Deserialize;

use self::vanished::Elements;
use crate::oracle::{
    Coverage, Findings, Object, Request, Witness, Writes, about, acknowledged, anomaly, build,
    check_objects, items, lacks_clock, lasting, named, objects, replacing, without,
};
use crate::wording::times;
use crate::{Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Subject, Verification};

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::NoLostAck.name(),
    models: &[Model::Set],
    categories: &[
        Category::Durability,
        Category::Safety,
        Category::Idempotency,
    ],
    catches: "elements that were acknowledged or seen and that a final read lacks, elements that \
              appear twice or that nobody added, and, with `max_staleness`, reads that lag too far",
    blind_spots: "an element that vanishes and comes back before the final reads, which looks like \
                  lag unless `max_staleness` is set",
    anomalies: &["lost", "never-written", "duplicate", "stale"],
    needs: &[],
    is_threshold: false,
    checks_data: true,
    options_schema: || schemars::schema_for!(NoLostAck),
    build: build::<NoLostAck>,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoLostAck {
    /// How long after its acknowledgement a read may still lack an element. Without it, stale
    /// reads are only counted.
    max_staleness: Option<Period>,
    /// Whether a read may hold an element more often than it was added.
    #[serde(default)]
    allow_duplicates: bool,
    /// Whether a read may hold an element whose add has an unknown outcome, and is then rolled back.
    #[serde(default)]
    allow_dirty_reads: bool,
}

impl Checker for NoLostAck {
    fn measures_time(&self, _: Model) -> bool {
        self.max_staleness.is_some_and(|limit| limit.nanos() > 0)
    }

    fn check(&self, subject: Subject<'_>, budget: &Budget) -> Result<Check, Malformed> {
        if let Some(unknown) = lacks_clock(subject).filter(|_| self.measures_time(subject.model)) {
            return Ok(unknown);
        }
        let judge = |set: &Object<'_>, findings: &mut Findings| self.judge(subject, set, findings);
        let mut findings = check_objects(subject, budget, ENTRY.anomalies, judge)?;
        findings.total_losses(true);
        Ok(findings.finish("no add was acknowledged before the final reads"))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        Witness::confirm(subject, anomaly, |witness| verify::verify(witness, self))
    }

    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        objects(subject.ops).iter().find_map(|set| {
            let reads = Object::closing(set.final_reads(OpType::Read));
            reads.iter().find(|read| read.invoke_ts > after_ts)?;
            let began = reads.iter().map(|read| read.earliest()).min()?;
            let add = set
                .ok(OpType::Add)
                .filter(|add| add.latest() < began)
                .last()?;
            let reads = reads
                .iter()
                .map(|read| without(read, |item| *item == add.input));
            let description = format!("dropped {} from the final reads{}", add.input, set.of_key());
            replacing(subject, description, reads)
        })
    }
}

impl NoLostAck {
    fn allowance(&self) -> Nanos {
        self.max_staleness.map_or(0, Period::nanos)
    }

    fn judge(
        &self,
        subject: Subject<'_>,
        set: &Object<'_>,
        findings: &mut Findings,
    ) -> Result<Coverage, Malformed> {
        let adds = Writes::of(set, OpType::Add);
        let closing = Object::closing(set.final_reads(OpType::Read));
        let (coverage, lost) = judge_final_reads(set, &adds, &closing, findings)?;
        let mut elements = Elements {
            set,
            adds: &adds,
            first_seen: self.judge_each_read(set, &adds, &lost, findings)?,
            lost,
            allow_dirty_reads: self.allow_dirty_reads,
        };
        elements.judge_seen(&closing, findings)?;
        // Only a run says which nodes there are.
        if subject.observations.nodes.is_empty() {
            elements.judge_each_node(self.allowance(), findings)?;
        }
        Ok(coverage)
    }

    /// Gives, for each add, the first read to end that held its element.
    fn judge_each_read<'a>(
        &self,
        set: &Object<'a>,
        adds: &Writes<'_>,
        lost: &[bool],
        findings: &mut Findings,
    ) -> Result<Vec<Option<&'a Operation>>, Malformed> {
        let allowance = self.allowance();
        let due_from = |place: usize| match adds.all[place].is_acknowledged() && !lost[place] {
            true => adds.all[place].op.latest().saturating_add(allowance),
            false => Nanos::MAX,
        };
        let due_from: Vec<Nanos> = (0..adds.all.len()).map(due_from).collect();
        let mut due_times = due_from.clone();
        due_times.sort();
        // For each element, the last read that held it, and how many times.
        let mut seen = vec![(usize::MAX, 0); adds.all.len()];
        let mut first_seen = vec![None; adds.all.len()];
        let mut reads = Vec::from_iter(set.ok(OpType::Read));
        reads.sort_by_key(|read| read.latest());
        for (turn, read) in reads.into_iter().enumerate() {
            let mut due_and_present = 0;
            for element in items(read)? {
                let Some(place) = adds.source(element, read, findings) else {
                    continue;
                };
                if seen[place].0 != turn {
                    if seen[place].0 == usize::MAX {
                        first_seen[place] = Some(read);
                    }
                    seen[place] = (turn, 0);
                    due_and_present += usize::from(due_from[place] < read.earliest());
                }
                seen[place].1 += 1;
                if seen[place].1 == adds.all[place].attempts + 1 && !self.allow_duplicates {
                    findings.report("duplicate", |kind| duplicate(kind, &adds.all[place], read));
                }
            }
            if due_and_present == due_times.partition_point(|&due| due < read.earliest()) {
                continue;
            }
            findings.count("stale reads", 1);
            if self.max_staleness.is_some() {
                findings.report("stale", |kind| {
                    let missing = (0..adds.all.len()).filter(|&place| seen[place].0 != turn);
                    let oldest = missing.min_by_key(|&place| due_from[place]);
                    stale(kind, adds.all[oldest.unwrap_or_default()].op, read)
                });
            }
        }
        Ok(first_seen)
    }
}

fn duplicate(kind: &str, add: &Request<'_>, read: &Operation) -> Anomaly {
    let (element, held) = (&add.op.input, read.output.as_list().unwrap_or_default());
    let copies = times(held.iter().filter(|item| *item == element).count());
    let (read_name, added) = (named(read), times(add.attempts as usize));
    let text = format!("{element} appears {copies} in {read_name}, but was added {added}");
    about(element, anomaly(kind, &[read, add.op], text))
}

fn stale(kind: &str, add: &Operation, read: &Operation) -> Anomaly {
    let age = lasting(read.earliest().saturating_sub(add.latest()));
    let (element, add_name, read_name) = (&add.input, named(add), named(read));
    let text = format!("{read_name} lacks {element}, {age} after {add_name} was acknowledged");
    about(element, anomaly(kind, &[add, read], text))
}

/// Reports what every node lacks in the end, and says for each add whether it was lost.
fn judge_final_reads(
    set: &Object<'_>,
    adds: &Writes<'_>,
    closing: &[&Operation],
    findings: &mut Findings,
) -> Result<(Coverage, Vec<bool>), Malformed> {
    let mut lost = vec![false; adds.all.len()];
    let Some(first) = closing.iter().min_by_key(|read| read.earliest()) else {
        let coverage = match adds.acknowledged().next() {
            Some(_) => set.lacks_final(OpType::Read),
            None => Coverage::Idle,
        };
        return Ok((coverage, lost));
    };
    let precedes: Vec<bool> = adds
        .all
        .iter()
        .map(|add| add.is_acknowledged() && add.op.precedes(first))
        .collect();
    let is_due = |place: usize| precedes[place];
    let mut last_holder = vec![None; adds.all.len()];
    let mut most_held = 0;
    for (turn, read) in closing.iter().enumerate() {
        let places = items(read)?.iter().filter_map(|item| adds.place(item));
        let held =
            places.filter(|&place| is_due(place) && last_holder[place].replace(turn) != Some(turn));
        most_held = most_held.max(held.count());
    }
    let mut due = 0;
    for place in (0..adds.all.len()).filter(|&place| is_due(place)) {
        due += 1;
        if last_holder[place].is_none() {
            lost[place] = true;
            findings.report("lost", |kind| {
                let add = adds.all[place].op;
                let (element, of_key) = (&add.input, set.of_key());
                let added = acknowledged(add, "adding");
                let text = format!("{added}, but no final read{of_key} holds it");
                about(element, anomaly(kind, &[add, first], text))
            });
        }
    }
    findings.count("acknowledged adds", due);
    // Lag leaves one node with everything. Two halves that each hold a part may yet lose one.
    let coverage = match most_held < due && !lost.contains(&true) {
        true => Coverage::Undecided(format!(
            "the nodes had not converged: each final read{} lacks an acknowledged element that \
             another holds; make `settle` wait for them",
            set.of_key()
        )),
        false => Coverage::decided_if(due > 0),
    };
    Ok((coverage, lost))
}
