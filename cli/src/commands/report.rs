//! `refute report`: judges a run again from its records, and renders it.

use std::path::PathBuf;

use refute_coordinator::campaign;

use crate::exit::{Exit, Failure};
use crate::output::Output;
use crate::run_ending::{conclude, here};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  refute report results")]
pub struct Arguments {
    /// The run directory
    dir: PathBuf,
}

impl Arguments {
    pub fn run(self, output: &Output) -> Result<Exit, Failure> {
        let (result, unwritten) = campaign::report(&self.dir)?;
        if let Some(cause) = unwritten {
            output.note(format_args!(
                "warning: the reports were not written: {cause}"
            ));
        }
        Ok(conclude(output, &result, &here(&self.dir), false))
    }
}
