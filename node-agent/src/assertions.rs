//! The files to which a node's programs write through an Antithesis SDK.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use refute_history::{Snapshot, SnapshotError};

pub const VARIABLE: &str = "ANTITHESIS_SDK_LOCAL_OUTPUT";

/// Beside the node's own folder, where no disk fault reaches it.
pub const FOLDER: &str = "refute-assertions";

/// The SDKs also write events and guidance, as often as they are called.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// Some SDKs empty their file when they start, so each start of a program gets its own.
pub fn new_file(folder: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let path = folder.join(format!("{:06}.jsonl", fs::read_dir(folder)?.count()));
    // The program may change to another user before it writes.
    File::create_new(&path)?.set_permissions(Permissions::from_mode(0o666))?;
    Ok(path)
}

/// The distinct lines of all the files that are assertions, or no JSON at all.
pub fn read(folder: &Path) -> Result<Vec<u8>, SnapshotError> {
    let failed = |cause: io::Error| SnapshotError::Failed(cause.to_string());
    let (mut all, mut line, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    fs::create_dir_all(folder).map_err(failed)?;
    let entries = fs::read_dir(folder).map_err(failed)?;
    let mut paths: Vec<_> = (entries.map(|entry| Ok(entry?.path())))
        .collect::<io::Result<_>>()
        .map_err(failed)?;
    paths.sort();
    for path in paths {
        let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
        let file = File::options()
            .read(true)
            .custom_flags(flags)
            .open(path)
            .map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();
        if length > MAX_FILE_BYTES {
            return Err(SnapshotError::TooLarge("1 GiB".to_owned()));
        }
        let mut reader = BufReader::new(file.take(length));
        // A last line with no end is still being written, or its writer was killed.
        while reader.read_until(b'\n', &mut line).map_err(failed)? > 0 && line.ends_with(b"\n") {
            let read = serde_json::from_slice::<serde_json::Value>(&line);
            if !read.is_ok_and(|it| it.get("antithesis_assert").is_none())
                && seen.insert(line.clone())
            {
                all.extend(&line);
            }
            if all.len() > Snapshot::MAX_BYTES {
                return Err(SnapshotError::over_max_bytes());
            }
            line.clear();
        }
        line.clear();
    }
    Ok(all)
}
