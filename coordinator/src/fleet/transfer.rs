//! A run directory on its way from the coordinator to an operator.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use refute_proto::{OperatorError, Piece, stays_inside};
use tokio::sync::mpsc;

use crate::error::CampaignError;
use crate::run_directory::{RunDirectory, first_taken, viewing};

const PIECE_BYTES: u64 = 256 << 10;

type Pieces = mpsc::Sender<Result<Piece, OperatorError>>;

/// Sends one path of a run directory, or all. What a run that goes on removes meanwhile is left out.
pub(super) fn upload(
    dir: PathBuf,
    only: Option<String>,
) -> Result<mpsc::Receiver<Result<Piece, OperatorError>>, OperatorError> {
    let paths = match only {
        // The record comes first, so the copy has at least the trials that it counts.
        None => RunDirectory::own_names().map(str::to_owned).collect(),
        Some(path) if stays_inside(&path) && dir.join(&path).is_file() => vec![path],
        Some(path) => {
            return Err(OperatorError::NotFound(format!(
                "the run has no file `{path}`"
            )));
        }
    };
    let (pieces, queue) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let sent = paths.iter().try_for_each(|path| send(&dir, path, &pieces));
        let pruned = || io::Error::other("it was pruned while it was being fetched");
        if let Err(cause) = sent.and_then(|()| dir.exists().then_some(()).ok_or_else(pruned)) {
            let failure = format!("cannot read the run: {cause}");
            let _ = pieces.blocking_send(Err(OperatorError::Failed(failure)));
        }
    });
    Ok(queue)
}

/// A whole run directory, for a coordinator to take.
pub fn pieces_of(
    dir: &Path,
) -> Result<mpsc::Receiver<Result<Piece, OperatorError>>, CampaignError> {
    RunDirectory::open(dir)?.require_ours()?;
    upload(dir.to_owned(), None).map_err(|cause| CampaignError::damaged(dir, cause))
}

fn send(dir: &Path, path: &str, pieces: &Pieces) -> io::Result<()> {
    let full = dir.join(path);
    let sent = full.symlink_metadata().and_then(|found| match found {
        found if found.is_file() => send_file(File::open(&full)?, path, pieces),
        found if found.is_dir() => {
            let names = fs::read_dir(&full)?.map(|entry| Ok(entry?.file_name()));
            let mut names = names.collect::<io::Result<Vec<_>>>()?;
            // A trial's record is written last, so if it is read first its history is whole.
            names.sort_by_key(|name| (name != "trial.json", name.clone()));
            names.retain(|name| !name.as_encoded_bytes().ends_with(b".draft"));
            let mut paths = names
                .iter()
                .map(|name| format!("{path}/{}", name.display()));
            paths.try_for_each(|path| send(dir, &path, pieces))
        }
        _ => Ok(()),
    });
    match sent {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        sent => sent,
    }
}

fn send_file(file: File, path: &str, pieces: &Pieces) -> io::Result<()> {
    loop {
        let mut content = Vec::new();
        let read = (&file).take(PIECE_BYTES).read_to_end(&mut content)?;
        let (path, content) = (path.to_owned(), content.into());
        let sent = pieces.blocking_send(Ok(Piece { path, content }));
        sent.map_err(|_| io::ErrorKind::BrokenPipe)?;
        if (read as u64) < PIECE_BYTES {
            return Ok(());
        }
    }
}

/// Gathers pieces beside their place, and moves them there when all have come.
pub struct Download {
    out: PathBuf,
    id: String,
    staging: tempfile::TempDir,
    current: Option<(String, File)>,
}

impl Download {
    /// Refuses a folder in which anything would be replaced, but for an earlier copy of this run.
    pub fn check_place(out: &Path, id: &str) -> Result<(), CampaignError> {
        let record = fs::read(out.join("run.json")).unwrap_or_default();
        let record: serde_json::Value = serde_json::from_slice(&record).unwrap_or_default();
        match RunDirectory::occupant(out) {
            None => Ok(()),
            Some(_) if record["id"] == id => RunDirectory::open(out)?.require_ours(),
            Some(holds) => Err(CampaignError::Occupied {
                dir: out.to_owned(),
                holds,
            }),
        }
    }

    pub fn begin(out: &Path, id: &str) -> Result<Download, CampaignError> {
        Download::check_place(out, id)?;
        let staging = fs::create_dir_all(out).and_then(|()| {
            tempfile::Builder::new()
                .prefix(".fetching-")
                .tempdir_in(out)
        });
        Ok(Download {
            staging: staging.map_err(|source| CampaignError::CannotCreate {
                dir: out.to_owned(),
                source,
            })?,
            out: out.to_owned(),
            id: id.to_owned(),
            current: None,
        })
    }

    /// The staging folder is new and gets only plain files, so no link can lead out of it.
    pub fn add(&mut self, piece: Piece) -> Result<(), CampaignError> {
        if !viewing::is_run_file(&piece.path) {
            let cause = format!(
                "the coordinator sent `{}`, which is no part of a run",
                piece.path
            );
            let hint = "nothing was written; use the same version of Refute as the coordinator";
            return Err(CampaignError::unfit("foreign-file", cause, hint));
        }
        let path = self.staging.path().join(&piece.path);
        let file = match self.current.take() {
            Some((open, file)) if open == piece.path => Ok(file),
            _ => fs::create_dir_all(path.parent().unwrap_or(&path))
                .and_then(|()| File::create_new(&path)),
        };
        let written = file.and_then(|mut file| file.write_all(&piece.content).map(|()| file));
        self.current = Some((piece.path, written.map_err(CampaignError::writing(&path))?));
        Ok(())
    }

    pub fn finish(self) -> Result<(), CampaignError> {
        Download::check_place(&self.out, &self.id)?;
        // Only now is it known whether the run is a search, which has further files.
        let is_new = !RunDirectory::holds_a_run(&self.out);
        let arrived =
            RunDirectory::own_names().filter(|name| self.staging.path().join(name).exists());
        if let Some(holds) = first_taken(&self.out, arrived).filter(|_| is_new) {
            return Err(CampaignError::Occupied {
                dir: self.out,
                holds,
            });
        }
        for name in RunDirectory::own_names() {
            let (new, place) = (self.staging.path().join(name), self.out.join(name));
            if new.is_dir() {
                // An earlier copy's folder goes with the staging folder.
                let _ = fs::rename(&place, new.with_extension("old"));
            }
            if new.exists() {
                fs::rename(new, &place).map_err(CampaignError::writing(&place))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_takes_nothing_but_a_runs_own_files() {
        let root = tempfile::tempdir().unwrap();
        let mut download = Download::begin(&root.path().join("out"), "id").unwrap();
        let mut add = |path: &str| {
            let (path, content) = (path.to_owned(), "x".into());
            download.add(Piece { path, content })
        };
        let outside = root.path().join("outside");
        for path in [
            "../../outside",
            "logs/../../../outside",
            outside.to_str().unwrap(),
            ".profile",
            "",
        ] {
            assert_eq!(add(path).unwrap_err().code(), "foreign-file", "{path}");
        }
        add("logs/1/n1.log")
            .and_then(|()| add("logs/1/n1.log"))
            .unwrap();
        download.finish().unwrap();
        assert!(!outside.exists());
        assert_eq!(
            fs::read(root.path().join("out/logs/1/n1.log")).unwrap(),
            b"xx"
        );
        assert_eq!(fs::read_dir(root.path().join("out")).unwrap().count(), 1);
    }
}
