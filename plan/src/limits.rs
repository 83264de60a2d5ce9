//! What a plan may ask for. Past any of these it is refused before anything starts.

/// A plan is written by hand, so a larger file is some other file.
pub const PLAN_BYTES: usize = 1 << 20;

/// Counted with aliases expanded, so that aliases that multiply are stopped early.
pub const YAML_VALUES: usize = 100_000;

/// Far beyond any real plan, and far within the stack of the code that walks it.
pub const YAML_DEPTH: usize = 32;

/// Each node costs an agent, and a partition costs a rule for each pair.
pub const NODES: usize = 500;

/// Each client holds a connection, or a process for the `exec` driver.
pub const CLIENTS: u32 = 10_000;

/// Every key is read from every node at the end of a trial.
pub const KEYS: u32 = 100_000;

/// Operations of one's own. A client weighs them all before each request.
pub const OPERATIONS: usize = 200;

/// Each tenant needs a client of its own, and its own final reads.
pub const TENANTS: usize = 1_000;

/// Each seed is a whole trial, with its history and logs kept in the run directory.
pub const SEEDS: usize = 1_000;

/// In one trial. Each is kept with its evidence, and drawn in the report.
pub const INJECTIONS: usize = 10_000;

/// Names become file names, host names and labels, which Kubernetes ends at 63.
pub const NAME_LENGTH: usize = 63;

/// The fastest that a skewed clock may run, so that its time cannot overflow within a fault.
pub const CLOCK_RATE: f64 = 1000.0;

/// Each bit of a `bitflip` costs a read and a write while the node stands frozen.
pub const FLIPPED_BITS: u32 = 100_000;

/// In one fault's `peers` or `names`. Each costs a rule, a lookup or a match for every query.
pub const NAMED_HOSTS: usize = 64;

/// Trials at once. Each has a lab, with an agent and a server for each node.
pub const JOBS: u32 = 256;

/// Of a matrix. Each is linted by itself, and runs every scenario.
pub const CELLS: usize = 256;
