//! The files of each trial: `artifacts/NAME/`, `logs/NAME/` and `metrics/NAME.json`.

use std::fs;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use refute_history::Operation;
use refute_history::formats::{self, ReadOptions};
use refute_plan::{Purpose, TrialSpec, limits};
use refute_verdict::{RunRecord, StoredFile, TRIAL_FORMAT, TrialRecord};

use super::files::{self, Durability};
use super::{ARTIFACTS, LOGS, METRICS, RunDirectory, metrics, slug};
use crate::TrialPlace;
use crate::error::CampaignError;

const RECORD: &str = "trial.json";
const HISTORY: &str = "history.jsonl";

#[derive(Clone)]
pub(crate) struct StoredTrial {
    /// Of its folders.
    pub name: String,
    pub record: TrialRecord,
}

impl StoredTrial {
    pub fn name_for(number: u64, scenario: &str, seed: u64, purpose: Purpose) -> String {
        let name = format!("{number:03}-{}-seed-{seed}", slug(scenario));
        match purpose {
            Purpose::Planned => name,
            _ => format!("{name}-{purpose}"),
        }
    }
}

impl RunDirectory {
    /// Makes a trial's folders, and gives their name with the place.
    pub fn place(
        &self,
        number: u64,
        spec: &TrialSpec,
    ) -> Result<(String, TrialPlace), CampaignError> {
        let name = StoredTrial::name_for(number, &spec.scenario.label(), spec.seed, spec.purpose);
        self.make_folders(&name)?;
        let run_dir =
            std::path::absolute(&self.root).map_err(CampaignError::writing(&self.root))?;
        let place = TrialPlace {
            id: TrialPlace::new_id(number),
            run_dir,
            history: format!("{ARTIFACTS}/{name}/{HISTORY}"),
            logs: format!("{LOGS}/{name}"),
        };
        Ok((name, place))
    }

    /// What a killed run left under the same name has no record, and goes.
    fn make_folders(&self, name: &str) -> Result<(), CampaignError> {
        self.remove_trial(name)?;
        for folder in [ARTIFACTS, LOGS] {
            let path = files::inside(&self.root, &format!("{folder}/{name}"))?;
            fs::create_dir_all(&path).map_err(CampaignError::writing(&path))?;
        }
        Ok(())
    }

    pub fn record_path(&self, name: &str) -> PathBuf {
        self.root.join(ARTIFACTS).join(name).join(RECORD)
    }

    /// Brings the history to disk and notes its hash, if the executor wrote one.
    pub fn seal_history(&self, path: &str) -> Result<Option<StoredFile>, CampaignError> {
        let full = files::inside(&self.root, path)?;
        if !full.exists() {
            return Ok(None);
        }
        let file = files::open(&full)?;
        let sha256 = file.sync_data().and_then(|()| files::sha256_of(&file));
        Ok(Some(StoredFile {
            path: path.to_owned(),
            sha256: sha256.map_err(CampaignError::writing(&full))?,
        }))
    }

    pub fn write_trial(&self, trial: &StoredTrial) -> Result<(), CampaignError> {
        files::write_json(&self.record_path(&trial.name), &trial.record)
    }

    pub fn write_metrics(&self, name: &str, ops: &[Operation]) -> Result<(), CampaignError> {
        let path = files::inside(&self.root, &format!("{METRICS}/{name}.json"))?;
        let json = serde_json::to_vec(&metrics::measure(ops)).map_err(io::Error::from);
        let json = json.and_then(|json| fs::create_dir_all(self.root.join(METRICS)).map(|()| json));
        files::write(
            &path,
            &json.map_err(CampaignError::writing(&path))?,
            Durability::Cached,
        )
    }

    /// Refuses a history that is not the one that was recorded.
    pub fn verify(&self, trials: &[StoredTrial]) -> Result<(), CampaignError> {
        let mut files = trials
            .iter()
            .flat_map(|trial| trial.record.histories().chain(&trial.record.seen.snapshots));
        files.try_for_each(|history| self.verify_one(history))
    }

    pub fn verify_one(&self, history: &StoredFile) -> Result<(), CampaignError> {
        let path = files::inside(&self.root, &history.path)?;
        match files::sha256_of(files::open(&path)?) {
            Ok(found) if found == history.sha256 => Ok(()),
            Ok(_) => Err(CampaignError::damaged(
                &path,
                "it has changed since it was recorded",
            )),
            Err(error) => Err(CampaignError::damaged(&path, error)),
        }
    }

    /// Reads the history at a path that a record or a result gives.
    pub fn history(&self, path: &str) -> Result<Vec<Operation>, CampaignError> {
        let path = files::inside(&self.root, path)?;
        let options = ReadOptions {
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            ..ReadOptions::default()
        };
        let history = formats::read(BufReader::new(files::open(&path)?), &options);
        Ok(history
            .map_err(|error| CampaignError::damaged(&path, error))?
            .ops)
    }

    /// The record goes first, so that a kill leaves no record whose history is missing.
    pub fn remove_trial(&self, name: &str) -> Result<(), CampaignError> {
        let remove = |relative: String, how: fn(&Path) -> io::Result<()>| {
            let path = files::inside(&self.root, &relative)?;
            match how(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => removed.map_err(CampaignError::writing(&path)),
            }
        };
        remove(format!("{ARTIFACTS}/{name}/{RECORD}"), |p| {
            fs::remove_file(p)
        })?;
        remove(format!("{ARTIFACTS}/{name}"), |p| fs::remove_dir_all(p))?;
        remove(format!("{LOGS}/{name}"), |p| fs::remove_dir_all(p))?;
        remove(format!("{METRICS}/{name}.json"), |p| fs::remove_file(p))
    }

    /// A folder with no record is of a trial that was still going on.
    pub fn recorded_trials(&self) -> Result<Vec<StoredTrial>, CampaignError> {
        let artifacts = files::inside(&self.root, ARTIFACTS)?;
        let mut trials = Vec::new();
        // Git and some archivers drop empty folders.
        for entry in fs::read_dir(&artifacts).into_iter().flatten() {
            let entry = entry.map_err(|error| CampaignError::damaged(&artifacts, error))?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let path = files::inside(&self.root, &format!("{ARTIFACTS}/{name}/{RECORD}"))?;
            if !path.exists() {
                continue;
            }
            let record: TrialRecord = files::read_json(&path, TRIAL_FORMAT)?;
            let history = record.histories().map(|history| &history.path);
            for stored in history.chain(record.seen.logs.iter().map(|log| &log.path)) {
                let outside = format!("its path {stored} leads out of the run directory");
                files::inside(&self.root, stored)
                    .map_err(|_| CampaignError::damaged(&path, outside))?;
            }
            trials.push(StoredTrial { name, record });
        }
        trials.sort_by_key(|trial| trial.record.number);
        let twice = trials
            .windows(2)
            .find(|pair| pair[0].record.number == pair[1].record.number);
        if let Some([first, second]) = twice {
            let cause = format!("it has the same number as {}", first.name);
            return Err(CampaignError::damaged(
                &self.record_path(&second.name),
                cause,
            ));
        }
        Ok(trials)
    }

    /// All of a run's trials, with none missing that the run has counted.
    pub(super) fn load_trials(&self, run: &RunRecord) -> Result<Vec<StoredTrial>, CampaignError> {
        let trials = self.recorded_trials()?;
        let has = |number: &u64| {
            let found = trials.binary_search_by_key(number, |trial| trial.record.number);
            found.is_ok() || run.unrecorded.contains(number)
        };
        // Beyond the count, only trials that were under way together leave gaps.
        let last = trials.last().map_or(0, |trial| trial.record.number);
        let uncounted = (run.trials.saturating_add(1)..last).filter(|number| !has(number));
        let counted = (1..=run.trials).filter(|number| !has(number));
        match counted.chain(uncounted.skip(limits::JOBS as usize)).next() {
            None => Ok(trials),
            Some(number) => Err(self.missing_record(number)),
        }
    }

    pub(super) fn missing_record(&self, number: u64) -> CampaignError {
        let prefix = format!("{number:03}-");
        let folders = fs::read_dir(self.root.join(ARTIFACTS))
            .into_iter()
            .flatten()
            .flatten();
        let mut names = folders.map(|folder| folder.file_name().to_string_lossy().into_owned());
        let name = names.find(|name| name.starts_with(&prefix));
        let path = self.record_path(&name.unwrap_or(format!("{prefix}*")));
        CampaignError::damaged(&path, "it is missing")
    }

    /// Copies another run's trial here, as this run's trial of that number.
    pub fn adopt(
        &self,
        from: &RunDirectory,
        trial: &StoredTrial,
        number: u64,
    ) -> Result<StoredTrial, CampaignError> {
        let mut record = trial.record.clone();
        let scenario = refute_plan::label(&record.scenario, &record.cell);
        let name = StoredTrial::name_for(number, &scenario, record.seed, record.purpose);
        self.make_folders(&name)?;
        let places = |name: &str| {
            [
                format!("{ARTIFACTS}/{name}"),
                format!("{LOGS}/{name}"),
                format!("{METRICS}/{name}.json"),
            ]
        };
        let moves: Vec<_> = places(&trial.name).into_iter().zip(places(&name)).collect();
        for (old, new) in &moves {
            let target = self.root.join(new);
            copy(&files::inside(&from.root, old)?, &target)
                .map_err(CampaignError::writing(&target))?;
        }
        let history = (record.history.iter_mut().chain(&mut record.seen.snapshots))
            .map(|history| &mut history.path);
        for path in history.chain(record.seen.logs.iter_mut().map(|log| &mut log.path)) {
            let mut moved = moves
                .iter()
                .filter_map(|(old, new)| Some((new, path.strip_prefix(old)?)));
            if let Some((new, rest)) = moved.next() {
                *path = format!("{new}{rest}");
            }
        }
        record.number = number;
        let adopted = StoredTrial { name, record };
        self.write_trial(&adopted)?;
        Ok(adopted)
    }
}

/// Copies plain files and folders, and passes over links and whatever is missing.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    match fs::symlink_metadata(from) {
        Ok(found) if found.is_file() => fs::copy(from, to).map(drop),
        Ok(found) if found.is_dir() => {
            fs::create_dir_all(to)?;
            fs::read_dir(from)?.try_for_each(|entry| {
                let name = entry?.file_name();
                copy(&from.join(&name), &to.join(&name))
            })
        }
        _ => Ok(()),
    }
}
