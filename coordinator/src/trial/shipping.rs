//! Packs the files that remote agents need.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use refute_proto::ShippedFile;

/// They travel in one message, and to an agent of the first release as base64.
const MAX_SHIPPED_BYTES: u64 = 16 << 20;

/// Also ends a walk through links that lead in a circle.
const MAX_SHIPPED_PATHS: usize = 10_000;

#[derive(Debug, thiserror::Error)]
pub enum ShippingError {
    #[error("cannot read {0}: {1}")]
    PlanDir(PathBuf, io::Error),
    #[error("cannot ship `{0}`: {1}")]
    Unreadable(String, io::Error),
    #[error("cannot ship `{0}`: it leaves the plan's directory")]
    Outside(String),
    #[error("`files` holds more than {} MiB; fetch large files in `setup`", MAX_SHIPPED_BYTES >> 20)]
    TooLarge,
    #[error("`files` holds more than {MAX_SHIPPED_PATHS} paths")]
    TooMany,
}

/// Reads the named files, and the folders' files, all of which must lie within `plan_dir`.
pub fn pack(plan_dir: &Path, names: &[String]) -> Result<Vec<ShippedFile>, ShippingError> {
    let root = plan_dir
        .canonicalize()
        .map_err(|cause| ShippingError::PlanDir(plan_dir.to_owned(), cause))?;
    let (mut files, mut waiting, mut bytes) = (Vec::<ShippedFile>::new(), names.to_vec(), 0);
    for _ in 0..MAX_SHIPPED_PATHS {
        let Some(name) = waiting.pop() else {
            files.sort_by(|a, b| Path::new(&a.path).cmp(Path::new(&b.path)));
            files.dedup_by(|a, b| Path::new(&a.path) == Path::new(&b.path));
            return Ok(files);
        };
        let unreadable = |cause| ShippingError::Unreadable(name.clone(), cause);
        let path = root.join(&name).canonicalize().map_err(unreadable)?;
        if !path.starts_with(&root) {
            return Err(ShippingError::Outside(name));
        }
        let about = path.metadata().map_err(unreadable)?;
        bytes += if about.is_file() { about.len() } else { 0 };
        if bytes > MAX_SHIPPED_BYTES {
            return Err(ShippingError::TooLarge);
        } else if about.is_dir() {
            for entry in fs::read_dir(&path).map_err(unreadable)? {
                waiting.push(format!(
                    "{name}/{}",
                    entry.map_err(unreadable)?.file_name().display()
                ));
            }
        } else if about.is_file() {
            let content = fs::read(&path).map_err(unreadable)?;
            files.push(ShippedFile {
                path: name,
                executable: about.permissions().mode() & 0o100 != 0,
                content,
            });
        }
    }
    Err(ShippingError::TooMany)
}
