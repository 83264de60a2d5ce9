//! Whether snapshots can be taken as described, and the checkers that read them can find them.

use std::time::Duration;

use refute_history::{CheckerName, Options};

use super::scenario::Scene;
use super::stage::Stage;
use super::{At, Linter};
use crate::diagnostics::quoted;
use crate::{Observer, Step};

const MAX_SNAPSHOTS: usize = 100;
const MIN_EVERY: Duration = Duration::from_millis(10);

const BUILT_IN_TABLES: [&str; 3] = ["ops", "faults", "logs"];
const DERIVED_TABLES: [&str; 2] = ["_before", "_history"];

impl<'a> Linter<'a> {
    /// `own` and `base` are the scenario's `observe` and the plan's.
    pub(super) fn observers(&mut self, stage: &Stage, own: At<'a>, base: At<'a>) {
        let all = &stage.system.observe;
        if all.len() > MAX_SNAPSHOTS {
            return self.within(own.or(base), "snapshots", all.len(), MAX_SNAPSHOTS);
        }
        for (place, (name, observer)) in all.iter().enumerate() {
            let at = own.key(name).or(base.key(name));
            let derived =
                (all.keys()).flat_map(|other| DERIVED_TABLES.map(|end| format!("{other}{end}")));
            let taken = (BUILT_IN_TABLES.map(str::to_owned).into_iter())
                .chain(all.keys().take(place).cloned());
            let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
                && !name.to_ascii_lowercase().starts_with("sqlite_");
            if !is_plain {
                let hint = "it becomes a table, so use a letter and then letters, digits and `_`";
                self.error(
                    at.name(),
                    format!("{} cannot be the name of a snapshot", quoted(name)),
                    hint,
                );
            } else if taken
                .chain(derived)
                .any(|other| other.eq_ignore_ascii_case(name))
            {
                let message = format!("invariants already have a table {}", quoted(name));
                self.error(at.name(), message, "give the snapshot another name");
            }
            self.observer(stage, observer, at);
        }
    }

    fn observer(&mut self, stage: &Stage, observer: &Observer, at: At) {
        let ways = [&observer.http, &observer.sql, &observer.command];
        if ways.into_iter().flatten().count() != 1 {
            let message = "a snapshot takes exactly one of `http`, `sql` and `command`";
            return self.error(at.name(), message, "give each its own snapshot");
        }
        if let Some(node) = observer.node.as_deref().filter(|_| stage.knows_its_nodes()) {
            let known = stage
                .node_names()
                .chain(stage.group_names())
                .chain(Observer::EACH);
            self.known(at.key("node"), "node or group", node, known);
        }
        let mut views = stage.views(|node| observer.is_taken_on(node));
        if views.is_empty() {
            views = stage.views(|node| node.index == 0);
        }
        if let Some(url) = &observer.http {
            self.url(at.key("http"), url, &views);
        }
        if let Some(command) = &observer.command {
            self.step(at.key("command"), &Step::Plain(command.clone()), &views);
        }
        if let Some(sql) = &observer.sql {
            if sql.trim().is_empty() {
                self.error(at.key("sql"), "this query is empty", "write a SELECT");
            }
            for key in ["format", "select"]
                .into_iter()
                .filter(|key| at.key(key).is_written)
            {
                self.error(
                    at.key(key).name(),
                    format!("`{key}` is not for `sql`"),
                    "remove it",
                );
            }
        }
        if let Err(error) = self.catalogue.validate_observer(observer) {
            self.option_error(at.key("options"), error, "a `command` takes no options");
        }
        let variables = observer
            .options
            .iter()
            .filter(|(key, _)| key.ends_with("_env"));
        for (key, value) in variables {
            let names = value
                .as_object()
                .into_iter()
                .flat_map(|map| map.values())
                .chain([value]);
            for name in names.filter_map(|name| name.as_str()) {
                if !stage.system.env.iter().any(|listed| listed == name) {
                    let message = format!("the variable {} is not passed on", quoted(name));
                    self.error(
                        at.key("options").key(key),
                        message,
                        "list it in `system.env`",
                    );
                }
            }
        }
        if observer
            .select
            .as_ref()
            .is_some_and(|it| !it.starts_with('/'))
        {
            self.error(
                at.key("select"),
                "this is not a JSON pointer",
                "write it like `/data/items`",
            );
        }
        if observer.every.is_some_and(|every| every.0 < MIN_EVERY) {
            self.error(
                at.key("every"),
                "snapshots cannot be taken so often",
                "write 10ms or more",
            );
        }
        self.not_zero(at.key("timeout"), "timeout", observer.timeout);
    }

    /// The tables that one use of a checker names.
    pub(super) fn tables(&mut self, scene: &Scene, name: &str, options: &Options, at: At) {
        let system = &scene.stage.system;
        let observed = Vec::from_iter(system.observe.keys().cloned());
        if let Err(error) = self.catalogue.validate_tables(name, options, &observed) {
            self.option_error(at, error, "");
        }
        let is_too_rare = |it: &&Observer| it.every >= Some(scene.scenario.load_duration());
        if let Some(every) = system
            .observe
            .values()
            .find(is_too_rare)
            .and_then(|it| it.every)
        {
            let message =
                format!("the load ends before a snapshot with `every: {every}` has a sample");
            self.warn(
                scene.at.key("duration").name(),
                message,
                "shorten `every`, or lengthen `duration`",
            );
        }
        if name != CheckerName::Antithesis.name() {
            return;
        }
        match options.get("from").and_then(|from| from.as_str()) {
            Some(from) => {
                self.known(
                    at.key("from"),
                    "snapshot",
                    from,
                    observed.iter().map(String::as_str),
                );
            }
            None if system.groups.iter().all(|group| group.start.is_none()) => self.error(
                at.name(),
                "Refute starts none of these nodes, so it cannot tell their SDK where to write",
                "add a snapshot that prints the SDK's file, and name it as `from`",
            ),
            None => {}
        }
    }
}
