//! What a store says about how its history is to be checked.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use refute_history::formats::decode;
use refute_history::{Model, Workload};

use super::{Store, file, outline};

/// A log has described its test by then, and results have shown their kind.
const HEAD_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Description {
    pub workload: Option<Workload>,
    pub model: Option<Model>,
    /// The workload's name, if the store gives one, even if it is none that Refute knows.
    pub name: Option<String>,
    pub is_independent: bool,
    /// Of a test of transactions, by Elle's names. Empty if it left them to the default.
    pub consistency_models: Option<Vec<String>>,
    pub initial: Option<String>,
    pub options: Vec<(&'static str, String)>,
}

/// The start of `jepsen.log`.
struct Test<'a> {
    command: Vec<&'a str>,
    map: BTreeMap<&'a str, Vec<&'a str>>,
}

impl Test<'_> {
    fn of(log: &str) -> Test<'_> {
        let after = |text| log.split_once(text).map_or("", |(_, rest)| rest);
        let command = after("Command line:").trim_start().lines().next();
        let words = command.unwrap_or_default().split([' ', '=']);
        Test {
            command: words.map(|word| word.trim_matches(['"', '\''])).collect(),
            map: outline::of(after("Running test")),
        }
    }

    /// The words of an option, from the test's map or else from its command line.
    fn option(&self, name: &str) -> Vec<&str> {
        let given = self.map.get(name).filter(|words| **words != ["nil"]);
        given
            .cloned()
            .unwrap_or_else(|| self.flag(&format!("--{name}")))
    }

    fn flag(&self, flag: &str) -> Vec<&str> {
        let mut pairs = self.command.array_windows();
        let last = pairs.rfind(|[name, _]| *name == flag);
        last.map_or(Vec::new(), |[_, value]| value.split(',').collect())
    }
}

impl Description {
    pub fn of(store: &Store) -> Description {
        let folder = &store.folder;
        let [log, results] = ["jepsen.log", "results.edn"].map(|name| head(file(folder, name)));
        let test = Test::of(&log);
        let stated = [test.option("workload"), test.flag("-w")];
        let stated = stated.iter().find_map(|words| match words[..] {
            [name] => Some(name),
            _ => None,
        });
        let mut description = Description {
            name: stated.map(str::to_owned),
            ..Description::default()
        };
        // A test's name, such as `etcd append`, is only a hint. Jepsen gives it to the folder above the run's.
        let real = folder.canonicalize().unwrap_or_default();
        let folders = real.iter().rev().take(2).filter_map(|name| name.to_str());
        let hints = test.option("name").into_iter().chain(folders);
        let words = Vec::from_iter(hints.flat_map(|name| name.split(' ')));
        let hinted = || words.iter().copied().find_map(workload_named);
        description.workload = stated.map_or_else(hinted, workload_named);
        if description.workload.is_none() {
            description.read_results(&results, store);
        }
        if description.workload.is_none() && description.model.is_none() {
            description.model = match stated {
                Some(name) => model_named(name),
                None => words.into_iter().find_map(model_named),
            };
        }
        description.is_independent =
            folder.join("independent").is_dir() || has_keys(&results, &[":results", ":failures"]);
        description.read_options(&test);
        description
    }

    pub fn model(&self) -> Option<Model> {
        self.workload.map(Workload::model).or(self.model)
    }

    /// Each of Jepsen's checkers has keys of its own in its result.
    fn read_results(&mut self, results: &str, store: &Store) {
        let has = |keys: &[&str]| has_keys(results, keys);
        let is_from_knossos = has(&[":configs"]) || has(&[":final-paths"]);
        if has(&[":worst-stale"]) {
            // Maelstrom gives its broadcasts to the same checker.
            let history = head(Some(store.history.clone()));
            self.workload = Some(match history.contains(":broadcast") {
                true => Workload::Broadcast,
                false => Workload::SetFull,
            });
        } else if has(&[":duplicated-count", ":range"]) {
            self.workload = Some(Workload::UniqueIds);
        } else if has(&[":read-count", ":error-count", ":first-error"]) {
            self.workload = Some(Workload::Bank);
        } else if has(&[":final-reads", ":acceptable"]) {
            self.workload = Some(Workload::PnCounter);
        } else if has(&[":recovered-count", ":duplicated-count"]) {
            self.model = Some(Model::Queue);
        } else if has(&[":recovered-count", ":unexpected-count"]) {
            self.model = Some(Model::Set);
        } else if is_from_knossos && results.contains(":locked?") {
            self.model = Some(Model::Lock);
        } else if is_from_knossos && results.contains("{:value ") {
            self.model = Some(Model::Register);
        }
    }

    fn read_options(&mut self, test: &Test<'_>) {
        match self.model() {
            Some(Model::ListAppend | Model::RwRegister) => {
                let keys = ["consistency-models", "expected-consistency-model"];
                let mut lists = keys.iter().map(|key| test.option(key));
                let models = lists.find(|it| !it.is_empty()).unwrap_or_default();
                self.consistency_models = Some(models.into_iter().map(str::to_owned).collect());
            }
            // The default is spelt out, so that the note shows what was assumed.
            Some(Model::Register) if self.workload.is_none() => {
                self.initial = Some(match test.option("model")[..] {
                    [.., "value", initial] => initial.to_owned(),
                    _ => "nil".to_owned(),
                });
            }
            Some(Model::Ledger) => {
                let numbers = |key| {
                    let words = test.option(key).into_iter();
                    words.map(str::parse).collect::<Result<Vec<i64>, _>>()
                };
                if let Ok([total]) = numbers("total-amount").as_deref() {
                    self.options.push(("total", total.to_string()));
                }
                if let Ok(accounts @ [_, ..]) = numbers("accounts").as_deref() {
                    self.options.push(("accounts", format!("{accounts:?}")));
                }
                if test.option("negative-balances?") == ["true"] {
                    self.options.push(("negative_balances", "true".to_owned()));
                }
            }
            _ => {}
        }
    }
}

/// Jepsen's tests have names of their own for Elle's two workloads.
fn workload_named(name: &str) -> Option<Workload> {
    match name {
        "append" | "list-append" => Some(Workload::TxnListAppend),
        "wr" | "rw-register" | "wr-register" => Some(Workload::TxnRwRegister),
        _ => Workload::named(name),
    }
}

fn model_named(name: &str) -> Option<Model> {
    match name {
        "register" | "cas-register" => Some(Model::Register),
        "set" => Some(Model::Set),
        "counter" => Some(Model::Counter),
        _ => None,
    }
}

fn has_keys(results: &str, keys: &[&str]) -> bool {
    let words = || results.split([' ', '\r', '\n', '{']);
    keys.iter().all(|key| words().any(|word| word == *key))
}

/// Empty if there is no such text: the flags can still say everything.
fn head(path: Option<PathBuf>) -> String {
    let mut bytes = Vec::new();
    if let Some(path) = path
        && let Ok(text) = File::open(path).and_then(decode)
    {
        let _ = text.take(HEAD_BYTES).read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
