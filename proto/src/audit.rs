//! The record, on both sides, of who asked for what: one JSON object a line.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

const FORMAT: u32 = 1;

/// A full log becomes `audit.jsonl.1`, so two of this size are the most that the disk holds.
const MAX_LOG_BYTES: u64 = 64 << 20;

/// Parts of a line are a peer's own words, which must not push the rest of the log out at once.
const MAX_TEXT_BYTES: usize = 4096;

const MAX_ABOUT_BYTES: usize = 16 * MAX_TEXT_BYTES;

/// How long one line stands for the repeats of a call that changes nothing.
const REPEATS_WITHIN: Duration = Duration::from_secs(60);

/// The default keeps nothing.
#[derive(Default)]
pub struct AuditLog {
    path: Option<PathBuf>,
    writing: Mutex<()>,
    /// By who asked, and for what.
    recent: Mutex<HashMap<(String, String), Instant>>,
}

fn append_to(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.append(true).create(true).mode(0o600).open(path)
}

fn shorten(value: &mut Value) {
    match value {
        Value::String(text) => text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES)),
        Value::Array(items) => items.iter_mut().for_each(shorten),
        Value::Object(entries) => entries.values_mut().for_each(shorten),
        _ => {}
    }
}

impl AuditLog {
    pub fn open(dir: &Path) -> io::Result<AuditLog> {
        let path = dir.join("audit.jsonl");
        append_to(&path)?;
        Ok(AuditLog {
            path: Some(path),
            ..AuditLog::default()
        })
    }

    /// False for a call that repeats a recent one.
    pub(crate) fn is_news(&self, who: &str, asked: &str) -> bool {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|_, at| at.elapsed() < REPEATS_WITHIN);
        let call = (who.to_owned(), asked.to_owned());
        !recent.contains_key(&call) && recent.insert(call, Instant::now()).is_none()
    }

    pub fn record(&self, who: &str, asked: &str, about: Value, refused: Option<String>) {
        let Some(path) = &self.path else {
            return;
        };
        let at = format!("{:.3}", jiff::Timestamp::now());
        let mut line = json!({
            "format": FORMAT, "at": at, "who": who, "asked": asked, "about": about, "refused": refused,
        });
        shorten(&mut line);
        let about = line["about"].to_string();
        if about.len() > MAX_ABOUT_BYTES {
            let run = line["about"].get("run").cloned();
            line["about"] = json!({"run": run, "bytes": about.len(), "beginning": about});
            shorten(&mut line);
        }
        let _one_at_a_time = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        // Opened for each line, so that the host's own rotation may move the file.
        let written = append_to(path).and_then(|mut file| {
            file.write_all(format!("{line}\n").as_bytes())?;
            match file.metadata()?.len() > MAX_LOG_BYTES {
                true => fs::rename(path, path.with_extension("jsonl.1")),
                false => Ok(()),
            }
        });
        if let Err(cause) = written {
            tracing::error!(%cause, %line, "cannot write the audit log");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_request_makes_a_long_line() {
        let dir = tempfile::tempdir().unwrap();
        let labels: serde_json::Map<_, _> =
            (0..100_000).map(|n| (n.to_string(), json!(""))).collect();
        let log = AuditLog::open(dir.path()).unwrap();
        log.record(
            "alice",
            "discover",
            json!({"run": "r", "labels": labels}),
            None,
        );
        let line = fs::read_to_string(dir.path().join("audit.jsonl")).unwrap();
        assert!(line.len() < MAX_ABOUT_BYTES, "{}", line.len());
        assert_eq!(
            serde_json::from_str::<Value>(&line).unwrap()["about"]["run"],
            "r"
        );
    }
}
