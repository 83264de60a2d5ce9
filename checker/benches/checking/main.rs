//! The tools behind `scripts/bench-check`: history generators, and the peer as a program.
//!
//! ```text
//! checking generate MODEL [--ops N] [--clients N] [--seed N] [...]   print a history
//! checking peer [--independent] FILE...                             check with porcupine-rs
//! checking own-model [--independent] FILE...                        check with a user's register
//! checking stages MODEL [--independent] [--level L] FILE...         time Refute's stages
//! ```

mod objects;
mod own_model;
mod peer;
mod register_transactions;
mod registers;
mod transactions;

use std::fs::File;
use std::io::Write;
use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use refute_checker::{Budget, examine_history, find};
use refute_history::formats::{self, History, ReadOptions};
use refute_history::{Model, Options};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

static THREADS: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

struct Words(Vec<String>);

impl Words {
    fn flag(&mut self, name: &str) -> bool {
        self.0.extract_if(.., |word| word == name).count() > 0
    }

    fn text(&mut self, name: &str) -> Option<String> {
        let place = self.0.iter().position(|word| word == name)?;
        self.0.drain(place..self.0.len().min(place + 2)).nth(1)
    }

    fn number(&mut self, name: &str, default: usize) -> Outcome<usize> {
        Ok(self.text(name).map_or(Ok(default), |text| text.parse())?)
    }

    fn next(&mut self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.remove(0))
    }

    fn model(&mut self) -> Outcome<Model> {
        Ok(self
            .next()
            .and_then(|name| Model::named(&name))
            .ok_or("expected a model")?)
    }
}

fn main() -> Outcome<ExitCode> {
    let mut words = Words(std::env::args().skip(1).collect());
    words.flag("--bench");
    match words.next().as_deref() {
        Some("generate") => generate(words)?,
        Some("peer") => return check_with_peer(words),
        Some("own-model") => return check_with_own_model(words),
        Some("stages") => time_stages(words)?,
        _ => eprintln!("scripts/bench-check runs the checking benchmark"),
    }
    Ok(ExitCode::SUCCESS)
}

fn generate(mut words: Words) -> Outcome<()> {
    let model = words.model()?;
    let (ops, clients) = (words.number("--ops", 1000)?, words.number("--clients", 5)?);
    let seed = words.number("--seed", 1)? as u64;
    let text = match model {
        Model::Register => registers::Registers {
            ops,
            clients,
            keys: words.number("--keys", 1)?,
            timeouts: words.number("--timeouts", 0)?,
            late: words.number("--late", 0)?,
            unique: words.flag("--unique"),
            stale: words.flag("--stale"),
            flip: words.flag("--flip"),
            seed,
        }
        .generate()
        .into_bytes(),
        Model::ListAppend => {
            let level = words.text("--isolation").unwrap_or_default();
            let store = transactions::Store::named(&level).ok_or("expected --isolation LEVEL")?;
            let mut text = transactions::generate(store, ops, clients, seed);
            text.extend(words.flag("--stale").then_some(transactions::STALE_READ));
            text.into_bytes()
        }
        Model::RwRegister if words.0.iter().any(|word| word == "--keys") => {
            register_transactions::RegisterTransactions {
                transactions: ops,
                clients,
                keys: words.number("--keys", 1)?,
                steps: words.number("--steps", 4)?,
                values: words.number("--values", 0)?,
                lag: words.number("--lag", 0)?,
                validates: words.flag("--validates"),
                plume: words.flag("--plume"),
                seed,
            }
            .generate()
            .into_bytes()
        }
        _ => objects::generate(model, ops, clients, seed)?,
    };
    match words.next() {
        Some(word) => Err(format!("unexpected `{word}`").into()),
        None => Ok(std::io::stdout().write_all(&text)?),
    }
}

fn read(path: &str, model: Model, independent: bool) -> Outcome<History> {
    let options = ReadOptions {
        model: Some(model),
        independent,
        threads: *THREADS,
        is_for_checking: true,
    };
    Ok(formats::read_packed(File::open(path)?, &options)?)
}

/// Exits as `refute check` does, and prints the seconds spent after parsing.
fn check_with_peer(mut words: Words) -> Outcome<ExitCode> {
    let independent = words.flag("--independent");
    let (mut is_valid, mut checking) = (true, Duration::ZERO);
    for path in &words.0 {
        let history = read(path, Model::Register, independent)?;
        let began = Instant::now();
        is_valid &= peer::is_linearizable(&history.ops);
        checking += began.elapsed();
    }
    println!("{}", checking.as_secs_f64());
    Ok(u8::from(!is_valid).into())
}

/// Exits as `refute check` does.
fn check_with_own_model(mut words: Words) -> Outcome<ExitCode> {
    let (independent, mut code) = (words.flag("--independent"), 0);
    for path in &words.0 {
        let ops = read(path, Model::Register, independent)?.ops;
        let history =
            refute_checker::History::from(ops).with_budget(Budget::new(4 << 30, *THREADS));
        let report = history.check_model(&own_model::Register)?;
        println!("{path}: {report}");
        code = code.max(match report.is_invalid() {
            true => 1,
            false => 3 * u8::from(!report.is_valid()),
        });
    }
    Ok(code.into())
}

fn time_stages(mut words: Words) -> Outcome<()> {
    let (model, independent) = (words.model()?, words.flag("--independent"));
    let level = words
        .text("--level")
        .map(|level| ("level".to_owned(), level.into()));
    let entry = find(model.default_checker()).ok_or("the model has no checker")?;
    let checker = (entry.build)(&Options::from_iter(level))?;
    for path in &words.0 {
        let began = Instant::now();
        let mut history = read(path, model, independent)?;
        let reading = began.elapsed();
        let budget = Budget::new(4 << 30, *THREADS);
        let check = examine_history(&*checker, model, &mut history, &budget)
            .map_err(|malformed| malformed.cause)?;
        let (result, checking) = (check.result, began.elapsed() - reading);
        println!("{path}: {result}, read in {reading:.1?}, checked in {checking:.1?}");
        for anomaly in check.anomalies {
            let (kind, size, verification) =
                (anomaly.kind, anomaly.witness.len(), anomaly.verification);
            println!(
                "  {kind}, {size} operations, {verification:?}: {}",
                anomaly.explanation
            );
        }
        if words.0.len() == 1 {
            // As `refute check` does.
            std::mem::forget(history);
        }
    }
    Ok(())
}
