//! The `refute` binary: arguments, wiring, progress and exit codes. It holds no rules.

mod arguments;
mod catalogue;
mod commands;
mod discover;
mod dry_run;
mod enrolment;
mod exit;
mod identity;
mod interruption;
mod local;
mod log_queue;
mod logging;
mod mcp;
mod outlook;
mod output;
mod own_binary;
mod plan_file;
mod progress;
mod remote;
mod run_ending;
mod run_status;
mod search_progress;
mod socket_path;
mod spinner;
mod stages;
mod starter;
mod stderr;
mod summary;
mod telemetry;
mod trial_progress;
mod ui;

use std::process::ExitCode;

use arguments::Arguments;
use output::Output;
use refute_nemesis::allocator::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    if let Some(code) = stages::run_if_asked() {
        return code;
    }
    let arguments = match Arguments::read() {
        Ok(arguments) => arguments,
        Err(failure) => {
            stderr::configure(arguments::is_given("--events"), false);
            return Output::new(arguments::is_given("--json"))
                .fail(&failure)
                .into();
        }
    };
    stderr::configure(arguments.events, arguments.summary);
    let output = Output {
        summary: arguments.summary,
        ..Output::new(arguments.json)
    };
    let configured = telemetry::configure(arguments.otlp_endpoint, &output);
    let ended = configured.and_then(|()| arguments.command.run(&output));
    telemetry::flush();
    ended.unwrap_or_else(|failure| output.fail(&failure)).into()
}
