//! The folder in which Jepsen or Maelstrom stored a run.

mod description;
mod outline;

use std::fs;
use std::path::{Path, PathBuf};

use refute_history::Workload;

use super::input;
use crate::exit::Failure;
pub use description::Description;

/// The fullest first: only EDN has every key, and a log has no line for a client's crash.
const HISTORIES: [&str; 5] = [
    "history.edn",
    "history.jsonl",
    "history.json",
    "history.txt",
    "jepsen.log",
];
const BINARY_STORES: [&str; 2] = ["test.jepsen", "test.fressian"];

/// A run lies in `store/NAME/TIME`, and `store` perhaps in the folder that was named.
const MAX_DEPTH: usize = 3;

/// No path is longer.
const MAX_LINK_BYTES: u64 = 4096;

pub struct Store {
    pub folder: PathBuf,
    history: PathBuf,
}

impl Store {
    /// Maelstrom's `history.edn` lacks the answers of Kafka's final polls, which its text has.
    pub fn history_of(self, workload: Option<Workload>) -> PathBuf {
        let text = file(&self.folder, "history.txt").filter(|path| has_content(path));
        text.filter(|_| workload == Some(Workload::Kafka))
            .unwrap_or(self.history)
    }

    /// The run in this folder, or else its `latest`, or else the only one below it.
    pub fn find(given: &Path) -> Result<Store, Failure> {
        let folder = match is_run(given) {
            true => given.to_owned(),
            false => latest(given).map_or_else(|| only_run(given), Ok)?,
        };
        let histories = Vec::from_iter(HISTORIES.iter().filter_map(|name| file(&folder, name)));
        match histories
            .iter()
            .find(|path| has_content(path))
            .or(histories.first())
        {
            Some(history) => Ok(Store {
                history: history.clone(),
                folder,
            }),
            None => Err(
                no_history(&folder, "holds only Jepsen's binary store").hint(
                    "Refute reads history.edn, history.txt or jepsen.log; the test's own `analyze` \
                 command, or `jepsen.store/write-history!`, writes them again",
                ),
            ),
        }
    }
}

/// The file of this name, compressed or not.
fn file(folder: &Path, name: &str) -> Option<PathBuf> {
    let paths = [folder.join(name), folder.join(format!("{name}.gz"))];
    paths.into_iter().find(|path| path.is_file())
}

fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() > 0)
}

fn is_run(folder: &Path) -> bool {
    let mut names = HISTORIES.iter().chain(&BINARY_STORES);
    names.any(|name| file(folder, name).is_some())
}

/// A store that was copied may hold the link as a text file, or with another machine's path.
fn latest(folder: &Path) -> Option<PathBuf> {
    let link = folder.join("latest");
    if is_run(&link) {
        return Some(link);
    }
    let target = fs::read_link(&link).ok().or_else(|| {
        let is_short = |file: &fs::Metadata| file.is_file() && file.len() < MAX_LINK_BYTES;
        link.metadata().ok().filter(is_short)?;
        Some(fs::read_to_string(&link).ok()?.trim().into())
    })?;
    let time = target.file_name()?;
    let name = target.parent().and_then(Path::file_name);
    let places = [folder.join(name.unwrap_or_default()), folder.to_owned()];
    let mut runs = places.into_iter().map(|place| place.join(time));
    runs.find(|run| is_run(run))
}

fn only_run(folder: &Path) -> Result<PathBuf, Failure> {
    let mut runs = Vec::new();
    collect_runs(folder, MAX_DEPTH, &mut runs);
    runs.sort();
    match &runs[..] {
        [] => Err(no_history(folder, "holds no history").hint(
            "name a history's file, or a folder with a history.edn, history.txt or jepsen.log",
        )),
        [only] => Ok(only.clone()),
        [.., last] => {
            let depth = last.components().count() - folder.components().count();
            let all = folder.join(vec!["*"; depth].join("/"));
            let (last, all) = (input::name(last), input::name(&all));
            Err(no_history(folder, &format!("holds {} runs", runs.len()))
                .hint(format!("name one, such as {last}, or all: {all}/")))
        }
    }
}

/// Links are not followed: `latest` and `current` only name a run again.
fn collect_runs(folder: &Path, depth: usize, runs: &mut Vec<PathBuf>) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        let path = entry.path();
        if is_run(&path) {
            runs.push(path);
        } else if depth > 1 {
            collect_runs(&path, depth - 1, runs);
        }
    }
}

fn no_history(folder: &Path, cause: &str) -> Failure {
    let message = format!("the directory {} {cause}", input::name(folder));
    Failure::bad_input("unreadable-file", message)
}
