//! What checkers read beside a history: `snapshots.jsonl`, and the nodes' logs.

use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use refute_history::{LogLine, Logs, Nanos, Snapshot};
use refute_verdict::{LogRecord, StoredFile};
use serde::{Deserialize, Serialize};

use super::files::{self, Durability};
use super::{ARTIFACTS, RunDirectory};
use crate::error::CampaignError;

const SNAPSHOTS_FORMAT: u32 = 1;

/// How a node's log says that it has reached its limit.
pub(crate) const LOG_CUT: &str = "[the log is cut here";

/// The first line. Each other is a snapshot.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
}

impl RunDirectory {
    pub fn write_snapshots(
        &self,
        trial: &str,
        snapshots: &[Snapshot],
    ) -> Result<Option<StoredFile>, CampaignError> {
        if snapshots.is_empty() {
            return Ok(None);
        }
        let relative = format!("{ARTIFACTS}/{trial}/snapshots.jsonl");
        let path = files::inside(&self.root, &relative)?;
        let header = serde_json::to_string(&Header {
            format: SNAPSHOTS_FORMAT,
        });
        let lines = [header]
            .into_iter()
            .chain(snapshots.iter().map(serde_json::to_string));
        let text: Result<String, _> = lines.map(|line| line.map(|line| line + "\n")).collect();
        let text = text
            .map_err(io::Error::from)
            .map_err(CampaignError::writing(&path))?;
        files::write(&path, text.as_bytes(), Durability::Cached)?;
        self.seal_history(&relative)
    }

    pub fn snapshots(&self, file: &StoredFile) -> Result<Vec<Snapshot>, CampaignError> {
        let path = files::inside(&self.root, &file.path)?;
        let damaged = |error| CampaignError::damaged(&path, error);
        let mut lines = serde_json::Deserializer::from_reader(BufReader::new(files::open(&path)?));
        match Header::deserialize(&mut lines).map_err(damaged)?.format {
            SNAPSHOTS_FORMAT => lines.into_iter().collect::<Result<_, _>>().map_err(damaged),
            later => Err(CampaignError::damaged(
                &path,
                format!("its format, {later}, needs a later release"),
            )),
        }
    }

    pub fn logs(&self, records: &[LogRecord], until_ts: Nanos) -> Logs {
        read_logs(&self.root, records, until_ts)
    }

    /// With the lines of `setup` and of the clients, to the last.
    pub fn whole_logs(&self, records: &[LogRecord]) -> Logs {
        read_lines(&self.root, records, |_, _| true)
    }
}

/// Leaves out the clients' lines, and what nodes print as they are stopped.
pub(crate) fn read_logs(root: &Path, records: &[LogRecord], until_ts: Nanos) -> Logs {
    read_lines(root, records, |ts, text| {
        ts.is_none_or(|ts| ts <= until_ts) && Logs::is_the_nodes_own(text)
    })
}

fn read_lines(
    root: &Path,
    records: &[LogRecord],
    is_wanted: impl Fn(Option<Nanos>, &str) -> bool,
) -> Logs {
    let mut logs = Logs::default();
    for record in records {
        let (node, mut text) = (Arc::<str>::from(record.node.as_str()), String::new());
        let file = files::inside(root, &record.path).and_then(|path| files::open(&path));
        if !file.is_ok_and(|mut file| file.read_to_string(&mut text).is_ok()) {
            logs.gap = Some(format!("the log of {node} cannot be read"));
        }
        for line in text.lines() {
            let stamped = line
                .strip_prefix('[')
                .and_then(|rest| rest.split_once("] "));
            let stamped =
                stamped.and_then(|(seconds, text)| Some((seconds.parse::<f64>().ok()?, text)));
            let (ts, text) = stamped.map_or((None, line), |(seconds, text)| {
                (Some((seconds * 1e9) as Nanos), text)
            });
            if !is_wanted(ts, text) {
                continue;
            } else if text == Logs::DROPPED || ts.is_none() && text.contains(LOG_CUT) {
                logs.gap = Some(format!("the log of {node} is not whole: {text}"));
            } else {
                let (node, text) = (node.clone(), text.to_owned());
                logs.lines.push(LogLine { node, ts, text });
            }
        }
    }
    logs
}
