//! One module for each command: its arguments and its wiring.

mod agent;
mod agents;
mod cancel;
mod check;
mod convert;
mod diff;
mod discover;
mod doctor;
mod explain;
mod explore;
mod export;
mod fetch;
mod heal;
mod init;
mod lint;
mod list;
mod manual;
mod mcp;
mod merge;
mod pki;
mod points;
mod query;
mod release;
mod report;
mod run;
mod runs;
mod schema;
mod serve;
mod serve_enrolment;
mod shrink;
mod skills;
mod soak;
mod trends;
mod ui;
mod upload;
mod watch;
mod watchdog;

use clap::Subcommand;

use crate::exit::{Exit, Failure};
use crate::output::Output;

#[derive(Subcommand)]
pub enum Command {
    /// Run a plan, and say which of its claims held
    Run(run::Arguments),
    /// Search for bugs that the plan does not aim at, and write a short plan for each
    Explore(explore::Arguments),
    /// Check histories, Refute's own or Jepsen's
    Check(check::Arguments),
    /// Print a history as Refute's JSON lines or as Jepsen's EDN
    Convert(convert::Arguments),
    /// Judge a run again from its records, and write its reports
    Report(report::Arguments),
    /// Show one finding or scenario on a timeline, with its faults and the nodes' log lines
    Explain(explain::Arguments),
    /// Ask a run's operations, faults, logs and snapshots a question in SQL
    Query(query::Arguments),
    /// Inject a plan's faults again and again into one long-lived system
    Soak(soak::Arguments),
    /// Search for the smallest plan that still fails, and write it
    Shrink(shrink::Arguments),
    /// Run a scenario once, and list the calls and log lines that a fault can wait for
    Points(points::Arguments),
    /// Write one trial, as it really ran, as a plan of its own
    Export(export::Arguments),
    /// Serve a live web page for a folder of runs, or for a coordinator
    Ui(ui::Arguments),
    /// Compare two runs
    Diff(diff::Arguments),
    /// Join the shards of one run
    Merge(merge::Arguments),
    /// Write a plan to start from
    Init(init::Arguments),
    /// List a repository's claims, tests, runbooks, Compose files, charts and fault scripts
    Discover(discover::Arguments),
    /// Install the skills that teach an AI coding agent to design and run plans
    Skills(skills::Arguments),
    /// Serve the commands as tools to an AI agent, over the Model Context Protocol
    Mcp(mcp::Arguments),
    /// Print a shell's completions
    Completions(manual::Completions),
    /// Write the manual pages
    Man(manual::Man),
    /// Check a plan without running it
    Lint(lint::Arguments),
    /// Print the JSON Schema of a format
    Schema(schema::Arguments),
    /// List the faults, checkers or drivers that a plan can name
    List(list::Arguments),
    /// Say what works on this machine, why the rest does not, and what to do
    Doctor(doctor::Arguments),
    /// Undo whatever an agent's journal still holds, with no coordinator
    Heal(heal::Arguments),
    #[command(hide = true)]
    Watchdog(watchdog::Arguments),
    /// Serve a coordinator on this host: start nodes, apply faults and run clients
    Agent(agent::Arguments),
    /// Be the long-lived coordinator of a fleet of agents
    Serve(serve::Arguments),
    /// Make a certificate authority and the identities of a fleet
    Pki(pki::Arguments),
    /// List the agents that are connected to a coordinator
    Agents(agents::Arguments),
    /// List a coordinator's runs
    Runs(runs::Arguments),
    /// Show each scenario's verdicts over time on a fleet, and the run in which one changed
    Trends(trends::Arguments),
    /// Follow a run on a fleet to its end, and exit as it did
    Watch(watch::Arguments),
    /// Stop a run on a fleet, or all of them, healing their faults
    Cancel(cancel::Arguments),
    /// Let a fleet's runs start again after `cancel --all`
    Release(release::Arguments),
    /// Copy a run's directory from its coordinator
    Fetch(fetch::Arguments),
    /// Send a shard to a coordinator, which merges it with the others
    Upload(upload::Arguments),
}

impl Command {
    pub fn run(self, output: &Output) -> Result<Exit, Failure> {
        match self {
            Command::Run(arguments) => arguments.run(output),
            Command::Explore(arguments) => arguments.run(output),
            Command::Agent(arguments) => arguments.run(output),
            Command::Serve(arguments) => arguments.run(output),
            Command::Pki(arguments) => arguments.run(output),
            Command::Agents(arguments) => arguments.run(output),
            Command::Runs(arguments) => arguments.run(output),
            Command::Watch(arguments) => arguments.run(output),
            Command::Cancel(arguments) => arguments.run(output),
            Command::Release(arguments) => arguments.run(output),
            Command::Trends(arguments) => arguments.run(output),
            Command::Fetch(arguments) => arguments.run(output),
            Command::Upload(arguments) => arguments.run(output),
            Command::Check(arguments) => arguments.run(output),
            Command::Convert(arguments) => arguments.run(output),
            Command::Report(arguments) => arguments.run(output),
            Command::Explain(arguments) => arguments.run(output),
            Command::Query(arguments) => arguments.run(output),
            Command::Ui(arguments) => arguments.run(output),
            Command::Diff(arguments) => arguments.run(output),
            Command::Soak(arguments) => arguments.run(output),
            Command::Shrink(arguments) => arguments.run(output),
            Command::Points(arguments) => arguments.run(output),
            Command::Export(arguments) => arguments.run(output),
            Command::Merge(arguments) => arguments.run(output),
            Command::Init(arguments) => arguments.run(output),
            Command::Discover(arguments) => arguments.run(output),
            Command::Skills(arguments) => arguments.run(output),
            Command::Mcp(arguments) => arguments.run(),
            Command::Completions(arguments) => arguments.run(output),
            Command::Man(arguments) => arguments.run(output),
            Command::Lint(arguments) => arguments.run(output),
            Command::Schema(arguments) => arguments.run(output),
            Command::List(arguments) => arguments.run(output),
            Command::Doctor(arguments) => arguments.run(output),
            Command::Heal(arguments) => arguments.run(output),
            Command::Watchdog(arguments) => arguments.run(output),
        }
    }
}
