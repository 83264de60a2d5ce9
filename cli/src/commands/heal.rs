//! `refute heal`: undoes whatever a journal still holds, with no coordinator.

use std::path::PathBuf;

use refute_nemesis::Healed;
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::local::journals;
use crate::output::Output;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  refute heal --state /var/lib/refute")]
pub struct Arguments {
    /// The agent's state directory, as given to `refute agent --state`
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
}

impl Arguments {
    pub fn run(self, output: &Output) -> Result<Exit, Failure> {
        let place = self.state.display();
        if let Err(cause) = std::fs::read_dir(&self.state) {
            let message = format!("cannot read the state directory {place}: {cause}");
            return Err(Failure::bad_input("no-state", message)
                .hint("give the directory that the agent had as `--state`, as the agent's user"));
        }
        let entries = journals::heal(&self.state).map_err(|error| {
            Failure::bad_input("unusable-state", error).hint(
                "run this as the agent's user, once the agent has ended; SIGTERM makes it heal",
            )
        })?;
        let (healed, residue): (Vec<&Healed>, Vec<&Healed>) =
            entries.iter().partition(|entry| entry.error.is_none());
        output.result(&json!({"healed": healed, "residue": residue}), || {
            let lines: Vec<String> = entries.iter().map(Healed::to_string).collect();
            match lines.is_empty() {
                true => format!("Nothing to heal: the journal in {place} is empty."),
                false => lines.join("\n"),
            }
        });
        Ok(match residue.is_empty() {
            true => Exit::Pass,
            false => Exit::RefuteFailed,
        })
    }
}
