//! What a report says, in the order in which a reviewer needs it.

mod coverage;
mod exploration;
mod faults;
mod findings;
mod grid;
mod heading;
mod narrow;
mod provenance;
mod soak;
mod trials;
mod verdicts;
mod witness;

use refute_verdict::RunResult;

pub(crate) use exploration::{last_new_point, summary as search_summary};
pub(crate) use faults::{evidence, fault_name, node_event, proof_in_brief, trigger_matches};
pub(crate) use findings::{classification, place};
pub(crate) use grid::{Grid, plain_grid};
pub use heading::warnings;
pub(crate) use heading::{caveats, heading, own_trouble};
pub(crate) use narrow::in_brief as narrow_passes;
pub(crate) use provenance::facts as provenance;
pub(crate) use soak::summary as soak_summary;
pub(crate) use verdicts::{
    beyond_findings, findings_of, held_in, outcome_in_words, scenario_tone, surprises, unattacked,
};
pub(crate) use witness::Witness;

use crate::document::{Block, Document, bullets, paragraph, remark};
use crate::{Digests, Excerpts};

/// It has figures only if it is given digests.
pub(crate) fn report(
    result: &RunResult,
    digests: Option<&Digests>,
    excerpts: &Excerpts,
) -> Document {
    let draws = digests.is_some();
    let mut blocks = grid::section(result);
    blocks.extend(verdicts::section(result));
    blocks.extend(
        result
            .soak
            .iter()
            .flat_map(|s| soak::section(result, s, draws)),
    );
    blocks.extend(findings::section(result, draws, excerpts));
    let search = result.exploration.iter();
    blocks.extend(search.flat_map(|it| exploration::section(result, it, draws)));
    blocks.extend(coverage::section(result));
    blocks.extend(trials::section(result, digests));

    blocks.push(Block::Section("Residual uncertainty"));
    let none = || remark("The plan names none, and this run adds none.");
    blocks.push(bullets(&result.uncertainty).unwrap_or_else(none));

    let confidence = &result.confidence;
    blocks.push(Block::Section("Confidence"));
    blocks.push(paragraph(&confidence.explanation));
    let statement = confidence.statement.iter();
    blocks.extend(statement.map(|text| remark(format!("The plan says: {text}"))));

    blocks.push(Block::Section("Provenance"));
    blocks.push(provenance(result));
    Document {
        facts: provenance::head(result),
        blocks,
        ..heading(result)
    }
}
