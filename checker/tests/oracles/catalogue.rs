//! The catalogue, its options and the page that documents it.

use refute_checker::{CHECKERS, find};
use refute_history::{Model, OptionError};
use serde_json::{Value as Json, json};

const PAGE: &str = include_str!("../../../docs/checkers.md");

fn refusal(name: &str, options: Json) -> OptionError {
    (find(name).unwrap().build)(options.as_object().unwrap())
        .err()
        .expect(name)
}

#[test]
fn the_table_of_checkers_is_the_catalogue() {
    let quoted = |names: Vec<&str>| format!("`{}`", names.join("`, `"));
    let rows = CHECKERS.iter().map(|entry| {
        let list = |names: Vec<&str>, all: usize| {
            if names.len() == all {
                "any".to_owned()
            } else {
                quoted(names)
            }
        };
        let models = list(
            entry.models.iter().map(|model| model.name()).collect(),
            Model::ALL.len(),
        );
        let categories = list(
            entry
                .categories
                .iter()
                .map(|category| category.name())
                .collect(),
            refute_history::Category::ALL.len(),
        );
        let schema = (entry.options_schema)();
        let options = schema
            .get("properties")
            .and_then(Json::as_object)
            .filter(|options| !options.is_empty());
        let options = options.map_or("none".to_owned(), |options| {
            quoted(options.keys().map(String::as_str).collect())
        });
        format!(
            "| `{}` | {models} | {categories} | {options} |\n",
            entry.name
        )
    });
    let table = format!("| --- | --- | --- | --- |\n{}\n", rows.collect::<String>());
    assert!(
        PAGE.contains(&table),
        "docs/checkers.md must have this table:\n{table}"
    );
}

#[test]
fn the_page_explains_every_anomaly_that_has_no_page_of_its_own() {
    let here = CHECKERS
        .iter()
        .filter(|entry| !["linearizability", "isolation"].contains(&entry.name));
    for entry in here {
        let mut sections = PAGE.split("\n### ").skip(1);
        let heads = |section: &&str| {
            section
                .lines()
                .next()
                .unwrap()
                .contains(&format!("`{}`", entry.name))
        };
        let section = sections.find(heads).expect(entry.name);
        for anomaly in entry.anomalies {
            assert!(
                section.contains(&format!("`{anomaly}`")),
                "{}: {anomaly}",
                entry.name
            );
        }
    }
}

#[test]
fn every_model_has_its_default_checker() {
    for &model in Model::BUILT_IN {
        let entry = find(model.default_checker()).unwrap();
        assert!(entry.models.contains(&model) && (entry.build)(&Default::default()).is_ok());
        assert!(entry.checks_data, "{}", entry.name);
    }
}

#[test]
fn a_threshold_without_a_source_is_refused() {
    let thresholds = [
        ("fairness", json!({"min": 50})),
        ("recovery", json!({"within": "1s"})),
        ("latency", json!({"percentile": 99, "max": "1s"})),
        ("availability", json!({"min": 99})),
    ];
    assert_eq!(
        CHECKERS.iter().filter(|entry| entry.is_threshold).count(),
        thresholds.len()
    );
    for (name, options) in thresholds {
        for source in [None, Some(json!(" ")), Some(Json::Null)] {
            let mut options = options.clone();
            options
                .as_object_mut()
                .unwrap()
                .extend(source.map(|source| ("source".to_owned(), source)));
            let error = refusal(name, options);
            assert_eq!(error.key.unwrap(), "source");
            assert!(error.hint.unwrap().contains("SLO"));
        }
    }
}

#[test]
fn wrong_options_are_refused_by_key() {
    let cases = [
        ("recovery", json!({"within": "1s", "sorce": "x"}), "sorce"),
        ("recovery", json!({"within": "0s", "source": "x"}), "within"),
        ("availability", json!({"min": 101, "source": "x"}), "min"),
        ("availability", json!({"min": 0, "source": "x"}), "min"),
        ("latency", json!({"percentile": 99, "source": "x"}), "max"),
        ("exclusion", json!({"stale_after": "grnt"}), "stale_after"),
        ("command", json!({"run": "./check"}), "canary"),
        ("command", json!({"run": " ", "canary": "./plant"}), "run"),
        ("fifo", json!({"strict": true}), "strict"),
    ];
    for (name, options, key) in cases {
        assert_eq!(refusal(name, options).key.unwrap(), key, "{name}");
    }
}
