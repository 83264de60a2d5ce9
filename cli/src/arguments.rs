//! The command line that every command shares.

use clap::Parser;

use crate::commands::Command;
use crate::exit::Failure;

/// Tries to falsify what a distributed system claims about itself.
#[derive(Parser)]
#[command(name = "refute", version)]
#[command(after_help = "\
Example:
  refute init && refute run plan.yaml

Exit codes:
  0 pass or valid, 1 a violation, 2 bad usage or input, 3 inconclusive, partial or unknown,
  4 Refute itself failed or left residue, 130 interrupted")]
pub struct Arguments {
    /// Print machine-readable output, and nothing else, on standard output
    #[arg(long, global = true)]
    pub json: bool,

    /// Print a result in at most 4 kB, with what to do next, and next to no progress
    #[arg(long, global = true)]
    pub summary: bool,

    /// Print progress and notes as JSON lines on standard error
    #[arg(long, global = true)]
    pub events: bool,

    /// Export traces to this OTLP collector [env: OTEL_EXPORTER_OTLP_ENDPOINT]
    #[arg(long, global = true, value_name = "URL")]
    pub otlp_endpoint: Option<String>,

    #[command(subcommand)]
    pub command: Command,
}

impl Arguments {
    /// Fails only for a program that asked for JSON. For a person, clap explains and exits.
    pub fn read() -> Result<Arguments, Failure> {
        Arguments::try_parse().map_err(|error| {
            if !error.use_stderr() || !(is_given("--json") || is_given("--events")) {
                error.exit();
            }
            let text = error.to_string();
            let paragraphs = text.trim_start_matches("error: ").split("\n\n");
            let mut paragraphs =
                paragraphs.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
            let failure = Failure::bad_input("usage", paragraphs.next().unwrap_or_default());
            failure.hint(
                paragraphs
                    .next()
                    .unwrap_or_else(|| "see `refute --help`".to_owned()),
            )
        })
    }
}

/// Whether the command line has this flag, even if it cannot be parsed.
pub fn is_given(flag: &str) -> bool {
    std::env::args_os().any(|word| word == flag)
}
