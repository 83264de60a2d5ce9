use refute_history::OpType::{Add, Read};
use refute_history::Operation;
use refute_history::units::Period;

use super::NoLostAck;
use crate::oracle::{Checked, Rejection, Witness, require};

pub(super) fn verify(witness: Witness<'_>, options: &NoLostAck) -> Checked {
    let element = witness.element()?;
    let copies = |read: &Operation| {
        let items = read.output.as_list().unwrap_or_default();
        items.iter().filter(|item| **item == element).count()
    };
    match witness.kind() {
        "lost" => lost(witness, options, |read| copies(read) > 0),
        "stale" => {
            let (add, read) = (witness.ok(0, &[Add])?, witness.ok(1, &[Read])?);
            let allowance = (options.max_staleness)
                .ok_or(Rejection::Unmet("any staleness is allowed"))?
                .nanos();
            require(add.input == element, "the add is of another element")?;
            require(copies(read) == 0, "the read holds the element")?;
            let age = read.earliest().saturating_sub(add.latest());
            require(age > allowance, "the read began soon enough after the add")
        }
        "duplicate" => {
            require(!options.allow_duplicates, "duplicates are allowed")?;
            let read = witness.ok(0, &[Read])?;
            let adds = witness
                .possible(read, Add)
                .filter(|add| add.input == element);
            require(copies(read) > adds.count(), "it was added that often")
        }
        "never-written" => {
            let read = witness.ok(0, &[Read])?;
            require(copies(read) > 0, "the read does not hold the element")?;
            witness.never_written(read, Add)
        }
        _ => witness.foreign(),
    }
}

fn lost(witness: Witness<'_>, options: &NoLostAck, holds: impl Fn(&Operation) -> bool) -> Checked {
    let (proof, read) = (witness.ok(0, &[Add, Read])?, witness.ok(1, &[Read])?);
    let is_seen = proof.op_type == Read;
    match is_seen {
        true => require(holds(proof), "the earlier read does not hold the element")?,
        false => require(
            proof.input == witness.element()?,
            "the add is of another element",
        )?,
    }
    if options.allow_dirty_reads {
        let (element, mut adds) = (witness.element()?, witness.possible(proof, Add));
        let is_acknowledged = adds.any(|add| add.is_ok() && add.input == element);
        require(is_acknowledged, "the add may have been rolled back")?;
    }
    let finals = witness.finals(proof, Read);
    let mut excuses = finals.iter().filter(|it| holds(it) || !proof.precedes(it));
    if !finals.is_empty() && !excuses.any(|it| Witness::is_last_word(it, &finals)) {
        return Ok(());
    }
    require(
        witness.subject.observations.nodes.is_empty(),
        "a final read holds the element, or began too early",
    )?;
    require(!holds(read), "the read holds the element")?;
    let age = read.earliest().saturating_sub(proof.latest());
    let allowance = options.max_staleness.map_or(0, Period::nanos);
    require(age > allowance, "the read began too early")?;
    let is_last = match witness.subject.ops.iter().any(|op| op.is_final) {
        true => read.is_final && Witness::is_observers_last(read, &finals),
        false => {
            let mut reads = witness.possible(read, Read).filter(|op| op.is_ok());
            let saw_it = is_seen && proof.node_seen == read.node_seen;
            let is_very_last = reads.all(|other| other.invoke_ts <= read.invoke_ts);
            let is_nodes_last = read.node_seen.is_some()
                && finals.iter().any(|it| it.op_id == read.op_id)
                && Witness::is_observers_last(read, &finals);
            is_nodes_last || (is_very_last && (saw_it || !finals.is_empty()))
        }
    };
    require(is_last, "the read may only have lagged")
}
