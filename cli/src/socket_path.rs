//! Reaches a Unix socket whose path is longer than a socket's address can be.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// `sun_path` has 108 bytes, of which the last is a zero.
const MAX_BYTES: usize = 107;

/// A path to the same socket, which works in this process for as long as this value lives.
pub struct ShortPath {
    pub path: PathBuf,
    _folder: Option<File>,
}

impl ShortPath {
    pub fn to(socket: &Path) -> io::Result<ShortPath> {
        let is_long = socket.as_os_str().len() > MAX_BYTES;
        let Some((folder, name)) = socket.parent().zip(socket.file_name()).filter(|_| is_long)
        else {
            return Ok(ShortPath {
                path: socket.to_owned(),
                _folder: None,
            });
        };
        let folder = File::open(folder)?;
        Ok(ShortPath {
            path: Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name),
            _folder: Some(folder),
        })
    }

    /// For a socket that is dialled until the process ends. One whose folder cannot be opened
    /// keeps its path, so that dialling it reports the error.
    pub fn for_good(socket: &Path) -> PathBuf {
        match ShortPath::to(socket) {
            Ok(short) => std::mem::ManuallyDrop::new(short).path.clone(),
            Err(_) => socket.to_owned(),
        }
    }
}
