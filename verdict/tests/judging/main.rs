//! The rules, over made-up records and the real checkers. The black-box tests bring the same
//! verdicts about with real processes.

mod as_run;
mod bench;
mod catching_up;
mod evidence_removed;
mod exits;
mod narrow;
mod proofs;
mod runs;
mod shrinking;
mod soaks;
mod table;
