//! A node's log: written down within a bound, each line with its time, and searched for signs of a crash.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use refute_history::{Logs, Nanos};
use refute_verdict::{LogRecord, ProblemKind, TrialObservations};

use crate::TrialPlace;
use crate::run_directory::LOG_CUT;

/// For one node in one round. What follows is still searched, and its last lines are kept.
const MAX_LOG_BYTES: usize = 16 << 20;

const LAST_LINES: usize = 10;
const ALARMING_LINES: usize = 5;
const QUOTED_CHARACTERS: usize = 400;

/// How Go, Rust, Python, C, Java, PostgreSQL, Redis and Valkey say that they broke.
const ALARMS: [&str; 14] = [
    "panic: ",
    "fatal error: ",
    "\"level\":\"panic\"",
    "panicked at",
    "Traceback (most recent call last)",
    "Segmentation fault",
    "AddressSanitizer",
    "ThreadSanitizer",
    "WARNING: DATA RACE",
    "Exception in thread",
    "PANIC: ",
    "TRAP: ",
    "REDIS BUG REPORT",
    "VALKEY BUG REPORT",
];

pub struct NodeLog {
    record: LogRecord,
    last_lines: VecDeque<String>,
    file: File,
    written: usize,
    clock: Clock,
}

enum Clock {
    /// The trial's clock starts with the load. Earlier lines are written as they come, in case it
    /// never starts, and kept to be written again with their times.
    NotStarted(Vec<(Option<Nanos>, String)>),
    /// When it started, on the agent's clock.
    Started(Nanos),
}

impl NodeLog {
    pub fn create(place: &TrialPlace, node: &str) -> io::Result<NodeLog> {
        // The name may come from an agent, and must not lead out of the folder.
        let name = node.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c),
            "_",
        );
        let path = format!("{}/{name}.log", place.logs);
        fs::create_dir_all(place.run_dir.join(&place.logs))?;
        Ok(NodeLog {
            file: File::create(place.run_dir.join(Path::new(&path)))?,
            record: LogRecord {
                node: node.to_owned(),
                path,
                ..LogRecord::default()
            },
            last_lines: VecDeque::new(),
            written: 0,
            clock: Clock::NotStarted(Vec::new()),
        })
    }

    pub fn set_clock(&mut self, origin_ns: Nanos) -> io::Result<()> {
        let before = std::mem::replace(&mut self.clock, Clock::Started(origin_ns));
        let Clock::NotStarted(early) = before else {
            return Ok(());
        };
        self.file.rewind()?;
        self.file.set_len(0)?;
        self.written = 0;
        (early.iter()).try_for_each(|(at_ns, text)| self.write(*at_ns, text))
    }

    /// The next lines come from this agent, which may be another than that of the last ones.
    pub fn change_clock(&mut self, origin_ns: Nanos) {
        if let Clock::Started(known) = &mut self.clock {
            *known = origin_ns;
        }
    }

    pub fn append(&mut self, at_ns: Option<Nanos>, text: &str) -> io::Result<()> {
        let quote = |line: &str| line.chars().take(QUOTED_CHARACTERS).collect::<String>();
        let alarming = |text: &&str| ALARMS.iter().any(|alarm| text.contains(alarm));
        // Clients complain loudest when a node dies, and would crowd out its last words.
        let own = || text.lines().filter(|line| Logs::is_the_nodes_own(line));
        if alarming(&text) {
            let room = ALARMING_LINES - self.record.alarming_lines.len();
            self.record
                .alarming_lines
                .extend(own().filter(alarming).take(room).map(quote));
        }
        let newest: Vec<&str> = own()
            .rev()
            .filter(|line| !line.trim().is_empty())
            .take(LAST_LINES)
            .collect();
        self.last_lines.extend(newest.into_iter().rev().map(quote));
        self.last_lines
            .drain(..self.last_lines.len().saturating_sub(LAST_LINES));
        self.write(at_ns, text)
    }

    fn write(&mut self, at_ns: Option<Nanos>, text: &str) -> io::Result<()> {
        if self.written <= MAX_LOG_BYTES {
            let stamp = match &mut self.clock {
                Clock::Started(origin_ns) => at_ns.map(|at_ns| {
                    format!("[{:.6}] ", at_ns.saturating_sub(*origin_ns) as f64 / 1e9)
                }),
                Clock::NotStarted(early) => {
                    early.push((at_ns, text.to_owned()));
                    None
                }
            };
            let stamp = stamp.unwrap_or_default();
            let lines = text.split_inclusive('\n');
            let text: String = lines.flat_map(|line| [&stamp, line]).collect();
            self.written += text.len();
            self.file.write_all(text.as_bytes())?;
            if self.written > MAX_LOG_BYTES {
                writeln!(self.file, "{LOG_CUT}, at {} MiB]", MAX_LOG_BYTES >> 20)?;
            }
        }
        Ok(())
    }

    pub fn record(&self) -> LogRecord {
        LogRecord {
            last_lines: self.last_lines.clone().into(),
            ..self.record.clone()
        }
    }
}

/// A node that never became ready has usually said why.
pub fn quote_in_problems(seen: &mut TrialObservations) {
    const QUOTED_LINES: usize = 3;
    let never_ready = seen
        .problems
        .iter_mut()
        .filter(|problem| problem.kind == ProblemKind::NeverReady);
    for problem in never_ready {
        let log = seen
            .logs
            .iter()
            .find(|log| Some(&log.node) == problem.node.as_ref());
        if let Some(lines) = log
            .map(|log| &log.last_lines)
            .filter(|lines| !lines.is_empty())
        {
            let last = lines[lines.len().saturating_sub(QUOTED_LINES)..].join(" | ");
            problem.message += &format!(". Its last output: {last}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crash_banners_of_redis_and_valkey_are_alarming() {
        let folder = tempfile::tempdir().unwrap();
        let place = TrialPlace {
            id: "t1".to_owned(),
            run_dir: folder.path().to_owned(),
            history: "history.jsonl".to_owned(),
            logs: "logs".to_owned(),
        };
        for name in ["REDIS", "VALKEY"] {
            let banner = format!("=== {name} BUG REPORT START: Cut & paste starting from here ===");
            let mut log = NodeLog::create(&place, "n1").unwrap();
            log.append(
                None,
                &format!("1:M * Ready to accept connections\n\n{banner}\n"),
            )
            .unwrap();
            assert_eq!(log.record().alarming_lines, [banner]);
        }
    }
}
