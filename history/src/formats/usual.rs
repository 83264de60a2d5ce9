//! A fast path for the events that make up nearly all of a long file: on one line, of a numbered
//! process, with no keys but the usual six. Whatever it does not take, `record` reads.

use super::ReadOptions;
use super::event::{Event, Phase, belongs, regularise_steps};
use super::scan::Scanner;
use crate::{Model, NEVER, OpType, Outcome, Value};

/// Takes a word in the way that the format writes names, and gives what it stands for.
macro_rules! one_of {
    ($line:expr, $($name:literal => $meaning:expr),+ $(,)?) => {
        $(if $line.take(if JSON { concat!("\"", $name, "\"") } else { concat!(":", $name) }) {
            Some($meaning)
        } else)+ {
            None
        }
    };
}

#[derive(Clone, Copy)]
enum Key {
    Process,
    Type,
    F,
    Value,
    Time,
    Index,
}

/// The rest of the block.
struct Line<'a>(&'a [u8]);

impl Line<'_> {
    #[inline(always)]
    fn take(&mut self, text: &str) -> bool {
        let rest = self.0.strip_prefix(text.as_bytes());
        rest.map(|rest| self.0 = rest).is_some()
    }

    /// What comes between two items, or between a key and its value.
    #[inline(always)]
    fn take_gap<const JSON: bool>(&mut self, mark: &str) -> Option<()> {
        let (has_mark, has_space) = (self.take(mark), self.take(" "));
        (has_mark || (has_space && !JSON)).then_some(())
    }

    /// The caller must see that it ends there, and is no `1.5` or `1N`.
    #[inline(always)]
    fn integer(&mut self) -> Option<i64> {
        let (mut number, mut digits) = (0, 0);
        while let Some(digit @ b'0'..=b'9') = self.0.get(digits).filter(|_| digits < 18) {
            (number, digits) = (number * 10 + i64::from(digit - b'0'), digits + 1);
        }
        self.0 = &self.0[digits..];
        (digits > 0).then_some(number)
    }

    #[inline(always)]
    fn value<const JSON: bool>(&mut self, scanner: &mut Scanner<'_>) -> Option<Value> {
        let start = self.0;
        let simple = match self.take(if JSON { "null" } else { "nil" }) {
            true => Some(None),
            false => self.integer().map(Some),
        };
        if let (Some(simple), [b',' | b']' | b'}' | b' ', ..]) = (simple, self.0) {
            return Some(simple.into());
        }
        scanner.at = scanner.bytes.len() - start.len();
        let value = if JSON {
            scanner.json_value(1)
        } else {
            scanner.edn_value(1)
        };
        self.0 = scanner
            .bytes
            .get(scanner.at..)
            .map(|rest| &start[start.len() - rest.len()..])?;
        value.ok()
    }
}

/// Reads an event from just after its `{`. If that fails, the scanner is left anywhere.
#[inline]
pub fn event<const JSON: bool>(
    scanner: &mut Scanner<'_>,
    line: u32,
    options: &ReadOptions,
) -> Option<Event> {
    let mut text = Line(scanner.rest());
    let (mut process, mut phase, mut function, mut time) = (None, None, None, NEVER);
    let (mut key, mut value, mut seen) = (Value::Null, None, 0);
    loop {
        let name = one_of!(text,
            "process" => Key::Process, "type" => Key::Type, "f" => Key::F,
            "value" => Key::Value, "time" => Key::Time, "index" => Key::Index,
        )?;
        text.take_gap::<JSON>(if JSON { ":" } else { "," })?;
        seen = Some(seen | 1 << name as u8).filter(|more| *more != seen)?;
        match name {
            Key::Process => process = Some(text.integer()? as u64),
            Key::Time => time = text.integer()?,
            Key::Index => drop(text.integer()?),
            Key::Type => {
                phase = one_of!(text,
                    "invoke" => Phase::Invoke, "ok" => Phase::Complete(Outcome::Ok),
                    "fail" => Phase::Complete(Outcome::Fail), "info" => Phase::Complete(Outcome::Unknown),
                );
            }
            Key::F => {
                function = one_of!(text,
                    "read" => OpType::Read, "write" => OpType::Write, "cas" => OpType::Cas,
                    "txn" => OpType::Txn, "add" => OpType::Add,
                );
            }
            Key::Value if options.independent => {
                text.take("[").then_some(())?;
                key = text.value::<JSON>(scanner)?;
                text.take_gap::<JSON>(",")?;
                value = Some(text.value::<JSON>(scanner)?);
                text.take("]").then_some(())?;
            }
            Key::Value => value = Some(text.value::<JSON>(scanner)?),
        }
        if text.take("}") {
            break;
        }
        text.take_gap::<JSON>(",")?;
    }
    let is_built_in = options.model != Some(Model::Custom);
    let op_type = function.filter(|it| is_built_in && belongs(*it, options.model))?;
    let mut value = value?;
    if op_type == OpType::Txn {
        regularise_steps(&mut value);
    }
    scanner.at = scanner.bytes.len() - text.0.len();
    Some(Event {
        line,
        phase: phase?,
        op_type: Some(op_type),
        process: process?,
        time,
        key,
        value,
        details: None,
    })
}

#[cfg(test)]
mod tests {
    use rand::seq::{IndexedRandom, SliceRandom};
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::super::read;
    use super::*;

    /// An event whose last key may be swapped for one that the fast path does not know.
    fn random_event(phase: &str, json: bool, rng: &mut ChaCha8Rng) -> String {
        let values = [
            "3",
            "nil",
            "[1, 2]",
            "[1,nil]",
            "[1, [2, 3]]",
            "[nil, 2]",
            "1.5",
            "-4",
            "3N",
            "[1]",
            "nile",
            "99999999999999999999",
            "[\"k\", 2.0]",
        ];
        let name = |name: &str| {
            if json {
                format!("\"{name}\"")
            } else {
                format!(":{name}")
            }
        };
        let mut fields = vec![
            (
                "process",
                ["0", "0", "0", "0.0", "nil"]
                    .choose(rng)
                    .unwrap()
                    .to_string(),
            ),
            ("type", name(phase)),
            (
                "f",
                name(
                    ["write", "write", "write", "read", "writer"]
                        .choose(rng)
                        .unwrap(),
                ),
            ),
            ("value", values.choose(rng).unwrap().to_string()),
            ("time", "7".to_owned()),
        ];
        fields.extend(rng.random_bool(0.1).then(|| fields[0].clone()));
        fields.shuffle(rng);
        let fields = fields
            .iter()
            .map(|(key, value)| (*key, value.as_str()))
            .chain([("index", "0")]);
        let colon = if json {
            [":", ": "][rng.random_range(0..2)]
        } else {
            " "
        };
        let fields =
            Vec::from_iter(fields.map(|(key, value)| format!("{}{colon}{value}", name(key))));
        let text = format!(
            "{{{}}}\n",
            fields.join([",", ", ", " "][rng.random_range(0..3)])
        );
        if json {
            text.replace("nil", "null")
        } else {
            text
        }
    }

    #[test]
    fn it_reads_what_the_general_reader_does() {
        let mut whole = 0;
        for seed in 0..5_000 {
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            let json = rng.random();
            let text = random_event("invoke", json, rng) + &random_event("ok", json, rng);
            let options = ReadOptions {
                independent: rng.random(),
                ..ReadOptions::of(Model::Register)
            };
            let ops = |text: &str| {
                read(text.as_bytes(), &options)
                    .map(|it| it.ops)
                    .map_err(|it| it.line)
            };
            assert_eq!(ops(&text), ops(&text.replace("index", "other")), "{text}");
            whole += u32::from(ops(&text).is_ok());
        }
        assert!(whole > 200, "{whole}");
    }
}
