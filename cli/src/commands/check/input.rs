//! Opens and reads a history that the user named.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use refute_checker::Budget;
use refute_history::formats::{self, History, ReadError, ReadOptions};
use refute_history::text::harmless;
use refute_history::{Model, Workload};

use crate::exit::{Exit, Failure};

const STANDARD_INPUT: &str = "-";

pub fn options(model: Option<Model>, independent: bool) -> ReadOptions {
    ReadOptions {
        model,
        independent,
        threads: std::thread::available_parallelism().map_or(1, usize::from),
        is_for_checking: false,
    }
}

pub fn name(path: &Path) -> String {
    match path == STANDARD_INPUT {
        true => "standard input".to_owned(),
        false => harmless(&path.to_string_lossy()),
    }
}

pub fn is_folder(path: &Path) -> bool {
    path != STANDARD_INPUT && path.is_dir()
}

/// `formats::read`, or `formats::read_packed`.
pub type Reader = for<'a> fn(Box<dyn Read + 'a>, &ReadOptions) -> Result<History, ReadError>;

pub const WHOLE: Reader = |source, options| formats::read(source, options);
pub const PACKED: Reader = |source, options| formats::read_packed(source, options);

/// Reads a history, with the operations of `workload` turned into those of its model.
pub fn read_as(
    workload: Option<Workload>,
    path: &Path,
    reader: Reader,
    options: &ReadOptions,
    budget: &Budget,
) -> Result<History, Failure> {
    let Some(workload) = workload else {
        return read(path, reader, options, budget);
    };
    let mut history = read(path, reader, &workload.read_options(*options), budget)?;
    let translated = workload.translate(&mut history);
    translated.map_err(|error| broken(path, error.line, &error.cause))?;
    Ok(history)
}

/// Stops early, with an error, once the budget has expired.
fn read(
    path: &Path,
    reader: Reader,
    options: &ReadOptions,
    budget: &Budget,
) -> Result<History, Failure> {
    let unreadable = |error: io::Error| {
        Failure::bad_input(
            "unreadable-file",
            format!("cannot read {}: {error}", name(path)),
        )
    };
    let source: Box<dyn Read> = match path == STANDARD_INPUT {
        true => Box::new(io::stdin().lock()),
        false if path.is_dir() => return Err(unreadable(io::ErrorKind::IsADirectory.into())),
        false => Box::new(File::open(path).map_err(unreadable)?),
    };
    reader(Box::new(Budgeted { source, budget }), options).map_err(|error| Failure {
        // In a file, so long a record is a bracket left open. A pipe may simply never end.
        exit: match error.is_limit() && !path.is_file() {
            true => Exit::Inconclusive,
            false => Exit::BadInput,
        },
        ..broken(path, error.line, &error.cause)
    })
}

pub fn broken(path: &Path, line: u64, cause: &str) -> Failure {
    Failure::bad_input(
        "invalid-history",
        format!("{}, line {line}: {}", name(path), harmless(cause)),
    )
}

struct Budgeted<'a> {
    source: Box<dyn Read>,
    budget: &'a Budget,
}

impl Read for Budgeted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.budget.is_expired() {
            true => Err(io::Error::other("a limit was reached")),
            false => self.source.read(buffer),
        }
    }
}
