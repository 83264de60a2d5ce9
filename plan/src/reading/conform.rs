//! Holds the YAML tree to the schema, so that every mistake is reported at its own place, and
//! turns it into the JSON that serde reads.

use std::rc::Rc;

use indexmap::IndexMap;
use refute_history::units::{Percent, Period};
use refute_history::{Model, OpType};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::tree::{Content, Entry, YamlNode};
use super::untyped::{alternatives, free_form, prose, variable};
use crate::diagnostics::{Span, either, quoted, suggest};
use crate::ranges::{Range, Scale};
use crate::schema::{CANONICAL, EXTENSION_PREFIX, Form, forms};
use crate::shorthand::{CpuShare, Errno, Mix, Replay, Shorthand, Signal, Tenants, Weight};
use crate::{Bytes, Diagnostics, Offset, Rate, Throughput};

pub fn to_canonical(root: &YamlNode, diagnostics: &mut Diagnostics) -> Value {
    let mut reader = Conformer {
        diagnostics,
        failures: 0,
        in_fault: false,
        names_operations: false,
    };
    reader.value(
        root,
        &CANONICAL,
        Key {
            name: TOP,
            spot: root.spot,
        },
    )
}

/// What stands for a key at the top of the file.
const TOP: &str = "the plan";

/// The key that a value was found under.
#[derive(Clone, Copy)]
struct Key<'a> {
    name: &'a str,
    spot: Span,
}

impl Key<'_> {
    fn shown(self) -> String {
        if self.name == TOP {
            TOP.to_owned()
        } else {
            quoted(self.name)
        }
    }
}

struct Conformer<'a> {
    diagnostics: &'a mut Diagnostics,
    failures: usize,
    /// Only the keys of a fault may be ranges.
    in_fault: bool,
    /// The scenario has the model `custom`, so lint must say whether an operation exists.
    names_operations: bool,
}

impl Conformer<'_> {
    fn fail(&mut self, at: Span, message: String, hint: impl Into<String>) -> Value {
        self.failures += 1;
        self.diagnostics.error(at, message, hint);
        Value::Null
    }

    fn value(&mut self, node: &YamlNode, schema: &'static Value, key: Key) -> Value {
        if self.diagnostics.is_full() {
            return Value::Null;
        }
        let forms = forms(schema, "");
        let Some(first) = forms.first() else {
            return free_form(node);
        };
        if first.definition == "Prose" {
            return prose(node);
        }
        let as_range = |text| Some((text, Range::parse(text, Scale::of(schema)?)?));
        match node.text().and_then(as_range) {
            Some((text, Ok(_))) if self.in_fault => return text.into(),
            Some((_, Err(error))) if self.in_fault => return self.refuse(node, &error.to_string()),
            Some((_, Ok(_))) => {
                let message = format!("{} cannot be a range", key.shown());
                let hint = "write one value; only a fault's times and sizes can be ranges";
                return self.fail(node.spot, message, hint);
            }
            Some((_, Err(_))) | None => {}
        }
        if first.definition == "Scenario" {
            let model = node.get("model").and_then(YamlNode::text);
            self.names_operations =
                model.is_some_and(|it| it.eq_ignore_ascii_case(Model::Custom.name()));
        }
        let before = self.failures;
        let value = self.one_of(node, &forms, key);
        if self.failures > before {
            return value;
        }
        if first.definition == "Mix"
            && !self.names_operations
            && let Ok(Err(error)) = Mix::deserialize(&value).map(|mix| mix.require_built_in())
        {
            return self.refuse(node, &error.to_string());
        }
        match check_meaning(first.definition, &value) {
            Ok(()) => value,
            Err(complaint) => self.refuse(node, &complaint.to_string()),
        }
    }

    /// A `complaint` is a message and a hint, joined by a semicolon.
    fn refuse(&mut self, node: &YamlNode, complaint: &str) -> Value {
        let split = complaint.rsplit_once("; ");
        let (message, hint) = split.unwrap_or((complaint, "see `refute schema plan`"));
        self.fail(node.spot, message.to_owned(), hint)
    }

    fn one_of(&mut self, node: &YamlNode, forms: &[Form], key: Key) -> Value {
        let form = |kind: &str| forms.iter().find(|form| form.kind == kind).copied();
        let takes_a_scalar = forms
            .iter()
            .any(|form| !matches!(form.kind, "array" | "object"));
        match (&node.content, form("array"), form("object")) {
            (Content::Map(entries), _, Some(map)) if map.definition == "Fault" => {
                self.in_fault = true;
                let fault = self.fault(node, entries, forms);
                self.in_fault = false;
                fault
            }
            (Content::Map(entries), _, Some(map)) => self.map(entries, map, key),
            (Content::List(items), Some(list), _) => {
                let item = |item: &Rc<YamlNode>| {
                    self.value(
                        item,
                        &list.schema["items"],
                        Key {
                            spot: item.spot,
                            ..key
                        },
                    )
                };
                items.iter().map(item).collect()
            }
            (Content::List(items), None, _) if items.len() == 1 && takes_a_scalar => {
                self.one_of(&items[0], forms, key)
            }
            (_, Some(_), _) if node.is_null() => Value::Array(Vec::new()),
            (_, _, Some(map)) if node.is_null() && !takes_a_scalar && map.definition != "Fault" => {
                self.map(&IndexMap::new(), map, key)
            }
            (_, Some(list), _) if !takes_a_scalar => {
                Value::Array(vec![self.value(node, &list.schema["items"], key)])
            }
            _ => self
                .scalar(node, forms, key)
                .unwrap_or_else(|| self.mismatch(node, forms, key)),
        }
    }

    fn scalar(&mut self, node: &YamlNode, forms: &[Form], key: Key) -> Option<Value> {
        let text = node.text()?;
        let form = |kind: &str| forms.iter().find(|form| form.kind == kind);
        let switch = match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        };
        if let (Some(_), Some(switch)) = (form("boolean"), switch) {
            return Some(switch.into());
        }
        if let (Some(form), Ok(number)) = (form("integer"), text.parse::<i128>()) {
            let widest = if form.schema["format"] == "uint32" {
                u32::MAX.into()
            } else {
                u64::MAX
            };
            let most = form.schema["maximum"].as_u64().unwrap_or(widest);
            return Some(match u64::try_from(number) {
                Ok(number) if number <= most => number.into(),
                _ => {
                    let hint = if number < 0 {
                        "it cannot be negative".to_owned()
                    } else {
                        format!("it cannot exceed {most}")
                    };
                    self.fail(
                        node.spot,
                        format!("{number} is out of range for {}", key.shown()),
                        hint,
                    )
                }
            });
        }
        if form("string").is_none() {
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
            return form("number").and(number).map(Value::from);
        }
        let is_operation = forms.iter().any(|form| form.definition == "OpType");
        let words = match is_operation && !self.names_operations {
            true => OpType::ALL.iter().map(|known| known.name()).collect(),
            false => words(forms),
        };
        if words.is_empty() || words.contains(&text) {
            return Some(text.into());
        }
        Some(
            match words.iter().find(|word| word.eq_ignore_ascii_case(text)) {
                Some(word) => (*word).into(),
                None => self.fail(
                    node.spot,
                    format!("{} cannot be {}", key.shown(), quoted(text)),
                    suggest(text, words),
                ),
            },
        )
    }

    fn mismatch(&mut self, node: &YamlNode, forms: &[Form], key: Key) -> Value {
        let mut wanted: Vec<&str> = forms
            .iter()
            .map(|form| match form.kind {
                "array" => "a list",
                "object" => "a map",
                "integer" => "a whole number",
                "number" => "a number",
                "boolean" => "true or false",
                _ => "text",
            })
            .collect();
        wanted.dedup();
        let found = match (&node.content, node.text()) {
            (_, Some(text)) => quoted(text),
            (Content::List(_), _) => "a list".to_owned(),
            (Content::Map(_), _) => "a map".to_owned(),
            _ => "nothing".to_owned(),
        };
        let keys = forms
            .iter()
            .find_map(|form| form.schema["properties"].as_object());
        let hint = match (&node.content, keys) {
            (_, Some(keys)) => format!("the keys of the map are {}", either(keys.keys())),
            (Content::Map(_), _) if wanted.contains(&"text") => {
                "put text that holds `: ` in quotes".to_owned()
            }
            _ if found.contains("{{") => "templates work in commands and URLs, not here".to_owned(),
            _ => format!("write {}", wanted.join(" or ")),
        };
        let at = if node.is_null() { key.spot } else { node.spot };
        self.fail(
            at,
            format!("{} takes {}, not {found}", key.shown(), wanted.join(" or ")),
            hint,
        )
    }

    fn fault(
        &mut self,
        node: &YamlNode,
        entries: &IndexMap<String, Entry>,
        forms: &[Form],
    ) -> Value {
        let name_of = |form: &Form| {
            form.schema["properties"]["type"]["const"]
                .as_str()
                .unwrap_or_default()
        };
        let Some((at, name)) = node
            .get("type")
            .and_then(|name| Some((name.spot, name.text()?)))
        else {
            let hint = "add one, such as `type: partition`; `refute list faults` shows them all";
            return self.fail(node.spot, "this fault has no `type`".to_owned(), hint);
        };
        match forms.iter().find(|form| name_of(form) == name) {
            Some(form) => self.map(
                entries,
                *form,
                Key {
                    name,
                    spot: node.spot,
                },
            ),
            None => {
                let hint = format!(
                    "{} (`refute list faults` shows them all)",
                    suggest(name, forms.iter().map(name_of))
                );
                self.fail(at, format!("unknown fault type {}", quoted(name)), hint)
            }
        }
    }

    fn map(&mut self, entries: &IndexMap<String, Entry>, form: Form, owner: Key) -> Value {
        let mut map = Map::new();
        let Some(known) = form.schema["properties"].as_object() else {
            for (name, Entry { key, value }) in entries {
                let value = match owner.name {
                    "vars" | "expect_in" => variable(value),
                    "matrix" => alternatives(value),
                    _ => self.value(
                        value,
                        &form.schema["additionalProperties"],
                        Key { name, spot: *key },
                    ),
                };
                map.insert(name.clone(), value);
            }
            return map.into();
        };
        let mut hints = Vec::new();
        for (name, Entry { key, value }) in entries {
            match known.get(name) {
                Some(_) if value.is_null() => {}
                Some(schema) => {
                    map.insert(
                        name.clone(),
                        self.value(value, schema, Key { name, spot: *key }),
                    );
                }
                None if owner.name == TOP && name.starts_with(EXTENSION_PREFIX) => {}
                None if self.diagnostics.is_full() => break,
                None => {
                    let hint = match value.is_null() && name.contains(' ') {
                        true => {
                            "inside `{ }` a comma ends the text before it; put that text in quotes"
                                .to_owned()
                        }
                        false => suggest(name, known.keys().map(String::as_str)),
                    };
                    self.fail(
                        *key,
                        format!("unknown key {} in {}", quoted(name), owner.shown()),
                        &hint,
                    );
                    hints.push(hint);
                }
            }
        }
        for name in form.schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            let misspelt = hints
                .iter()
                .any(|hint| hint.starts_with(&format!("did you mean `{name}`")));
            if !map.contains_key(name) && !misspelt {
                let at = entries.get(name).map_or(owner.spot, |empty| empty.key);
                let about = known[name]["description"].as_str().unwrap_or_default();
                self.fail(
                    at,
                    format!("`{name}` is missing from {}", owner.shown()),
                    format!("add `{name}`. {about}"),
                );
            }
        }
        map.into()
    }
}

/// The only words that a schema allows, or none if it allows any text.
fn words(forms: &[Form]) -> Vec<&'static str> {
    let listed = |form: &Form| {
        form.schema["enum"]
            .as_array()
            .map_or(std::slice::from_ref(&form.schema["const"]), Vec::as_slice)
    };
    forms
        .iter()
        .flat_map(listed)
        .filter_map(Value::as_str)
        .collect()
}

/// Tries a definition's own parser, since a schema cannot say what a time or a signal is.
fn check_meaning(definition: &str, value: &Value) -> Result<(), serde_json::Error> {
    fn parses<T: DeserializeOwned>(value: &Value) -> Result<(), serde_json::Error> {
        T::deserialize(value).map(drop)
    }
    match definition {
        // A strobe in full is a map, whose own keys have been checked.
        "Offset" if value.is_object() => Ok(()),
        "Offset" => parses::<Offset>(value),
        "OpType" if value.is_string() => parses::<OpType>(value),
        "Period" => parses::<Period>(value),
        "Percent" => parses::<Percent>(value),
        "Rate" => parses::<Rate>(value),
        "Bytes" => parses::<Bytes>(value),
        "Throughput" => parses::<Throughput>(value),
        "Signal" => Signal::read(value).map(drop),
        "Errno" => Errno::read(value).map(drop),
        "CpuShare" => CpuShare::read(value).map(drop),
        "Replay" => Replay::read(value).map(drop),
        "Tenants" => Tenants::read(value).map(drop),
        "Weight" => Weight::read(value).map(drop),
        "Mix" => Mix::read(value).map(drop),
        _ => Ok(()),
    }
}
