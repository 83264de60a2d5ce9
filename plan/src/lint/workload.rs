//! Whether the driver can run the workload.

use refute_history::{Model, OpType, OptionError};
use serde_json::{Value, json};

use super::operations::Inputs;
use super::scenario::Scene;
use super::{At, Extra, Linter};
use crate::diagnostics::either;
use crate::targets::Pick;
use crate::{Member, TemplateError, Templates, Workload, limits};

impl Linter<'_> {
    pub(super) fn workload(&mut self, scene: &Scene) {
        let Some(workload) = &scene.scenario.workload else {
            return;
        };
        let (at, catalogue) = (scene.at.key("workload"), self.catalogue);
        self.known(
            at.key("driver"),
            "driver",
            &workload.driver,
            catalogue.drivers().iter().map(|driver| driver.name),
        );
        self.sizes(scene, workload, at);
        self.destination(scene, workload, at.key("to"));
        let Some(model) = scene.scenario.model else {
            let models = scene.driver.map_or(Model::ALL, |driver| driver.models);
            let hint = format!(
                "add `model` to the scenario: {}",
                either(models.iter().map(|model| model.name()))
            );
            return self.error(
                at,
                "a workload needs a `model`, which says what its clients do",
                hint,
            );
        };
        self.mix(workload, model, at.key("ops"));
        self.keys_without_effect(workload, model, at);
        let has_operations = self.operations(scene, workload, model, at);
        let Some(driver) = scene.driver else { return };
        if !driver.models.contains(&model) {
            let message = format!(
                "the driver `{}` cannot serve the model `{model}`",
                driver.name
            );
            let hint = format!(
                "it serves {}",
                either(driver.models.iter().map(|model| model.name()))
            );
            return self.error(scene.at.key("model"), message, hint);
        }
        if workload.replay.is_some() && !driver.replays && model != Model::Custom {
            let able = catalogue
                .drivers()
                .iter()
                .filter(|driver| driver.replays)
                .map(|driver| driver.name);
            let message = format!(
                "`replay` needs idempotency keys, which the driver `{}` does not send",
                driver.name
            );
            self.error(
                at.key("replay"),
                message,
                format!("use the driver {}", either(able)),
            );
        }
        match catalogue.validate_driver(driver.name, &workload.options, model) {
            // A mistake among the operations would be reported again for each template.
            Ok(())
                if model == Model::Custom
                    && !(has_operations && self.served_operations(workload, at)) => {}
            Ok(()) => self.driver_templates(scene, workload, model, at.key("options")),
            Err(error) => self.option_error(
                at.key("options"),
                error,
                "`refute list drivers` shows each driver's options",
            ),
        }
    }

    fn keys_without_effect(&mut self, workload: &Workload, model: Model, at: At) {
        if model == Model::Lock && !workload.ops.is_empty() {
            let message = "a lock's clients acquire and release in turn, whatever `ops` says";
            self.error(at.key("ops"), message, "remove `ops`");
        }
        if matches!(model, Model::Lock | Model::Lease) && workload.replay.is_some() {
            let message = format!("no operation of the model `{model}` is ever repeated");
            self.error(at.key("replay"), message, "remove `replay`");
        }
    }

    pub(super) fn option_error(&mut self, options: At, error: OptionError, usual_hint: &str) {
        let at = error
            .key
            .iter()
            .flat_map(|path| path.split('.'))
            .fold(options, At::key);
        self.error(
            at.name(),
            error.message,
            error.hint.unwrap_or_else(|| usual_hint.to_owned()),
        );
    }

    fn sizes(&mut self, scene: &Scene, workload: &Workload, at: At) {
        let clients = workload.clients(scene.stage.templates.nodes.len()) as usize;
        self.within(
            at.key("clients"),
            "`clients`",
            clients,
            limits::CLIENTS as usize,
        );
        self.within(
            at.key("keys"),
            "`keys`",
            workload.keys.unwrap_or(1) as usize,
            limits::KEYS as usize,
        );
        self.not_zero(at.key("timeout"), "timeout", workload.timeout);
        self.distinct("tenant", at.key("tenants").names(&workload.tenants));
        let tenants = workload.tenants.len();
        if (1..tenants).contains(&clients) {
            let hint =
                format!("each client belongs to one tenant; write `clients: {tenants}` or more");
            self.error(
                at.key("tenants"),
                format!("{clients} clients cannot serve {tenants} tenants"),
                hint,
            );
        }
    }

    fn destination(&mut self, scene: &Scene, workload: &Workload, at: At) {
        let (stage, leader) = (scene.stage, Pick::Leader.name());
        match workload.to.as_deref() {
            Some(to) if to == leader => self.needs_leader(scene, at, "`to`"),
            Some(url) if url.contains("://") => self.url(at, url, &stage.views(|_| true)),
            Some(other) if other.contains([':', '{']) => {
                self.error(
                    at,
                    "a URL in `to` must spell out its scheme",
                    "write it like `http://{{ vars.host }}:8080`",
                );
            }
            Some(name) if stage.knows_its_nodes() => {
                self.known(
                    at,
                    "group or node",
                    name,
                    stage
                        .group_names()
                        .chain(stage.node_names())
                        .chain([leader]),
                );
            }
            _ => {}
        }
    }

    fn mix(&mut self, workload: &Workload, model: Model, at: At) {
        for op_type in workload
            .ops
            .keys()
            .filter(|op_type| !model.op_types().contains(op_type))
        {
            if model == Model::Custom {
                let (name, known) = (op_type.name(), workload.operations.keys());
                let at = at.holding(name).map_or(at.key(name).name(), Into::into);
                self.known(at, "operation", name, known.map(String::as_str));
                continue;
            }
            let hint = format!(
                "write {}",
                either(model.op_types().iter().map(|op_type| op_type.name()))
            );
            self.error(
                at.key(op_type.name()).name(),
                format!("the model `{model}` has no operation `{op_type}`"),
                hint,
            );
        }
        if !workload.ops.is_empty() && workload.ops.values().all(|weight| *weight == 0.0) {
            self.error(
                at,
                "every operation has the weight zero",
                "give one a weight above zero",
            );
        }
    }

    fn driver_templates(&mut self, scene: &Scene, workload: &Workload, model: Model, options: At) {
        let has_clients = |node: &Member| match &workload.to {
            Some(to) if scene.stage.group_names().any(|group| group == to) => {
                node.group.as_ref() == Some(to)
            }
            _ => true,
        };
        let Some(view) = scene.stage.views(has_clients).into_iter().next() else {
            return;
        };
        for (key, template) in self
            .catalogue
            .driver_templates(&workload.driver, &workload.options)
        {
            let mut extra = Extra::from_iter([
                ("client".to_owned(), json!({"index": 0})),
                ("url".to_owned(), json!("http://192.0.2.1")),
            ]);
            // A client's own command is rendered before it has any operation.
            let rendered = if key == "command" {
                view.command(&template, &extra)
            } else if model == Model::Custom && !key.starts_with("setup.") {
                own_text(&view, workload, &key, &template, extra)
            } else {
                extra.insert("op".to_owned(), made_up_operation(&key, model));
                view.text(&template, &extra)
            };
            self.rendered(key.split('.').fold(options, At::key), rendered);
        }
    }
}

/// Renders a template for the own operation that its key names, or else for each.
fn own_text(
    view: &Templates,
    workload: &Workload,
    key: &str,
    template: &str,
    mut extra: Extra,
) -> Result<String, TemplateError> {
    let inputs = Inputs::of(workload);
    let named = key
        .strip_prefix("requests.")
        .and_then(|rest| rest.split('.').next());
    let names = workload.operations.keys();
    for name in names.filter(|name| named.is_none_or(|named| named == *name)) {
        let input = inputs.example(name);
        let op = json!({"op_id": 1, "op_type": name, "key": null, "input": input, "idempotency_key": "i", "tenant": "t1"});
        extra.insert("op".to_owned(), op);
        let Err(error) = view.text(template, &extra) else {
            continue;
        };
        // The example has a number where the real input may have anything.
        let blamed = error.excerpt.as_deref().unwrap_or(template);
        let goes_on =
            |rest: &str| rest.starts_with(|next: char| next.is_alphanumeric() || next == '_');
        let is_blamed = |part: &String| {
            blamed
                .split(part.as_str())
                .skip(1)
                .any(|rest| !goes_on(rest))
        };
        if !inputs.unknown_parts(name).iter().any(is_blamed) {
            return Err(error);
        }
    }
    Ok(String::new())
}

/// An operation of the type that the option's key names, as `requests.cas.url` does.
fn made_up_operation(key: &str, model: Model) -> Value {
    let op_type = key.split('.').find_map(OpType::named);
    let input = match op_type {
        Some(OpType::Cas) => json!([1, 2]),
        Some(OpType::Transfer) => json!({"from": "a1", "to": "a2", "amount": 1}),
        Some(OpType::Txn) => json!([["r", "k", null]]),
        Some(OpType::Join | OpType::Leave) => json!("m1"),
        _ if model == Model::Kv => json!("v1"),
        None if model == Model::Ledger => json!({"a1": 1, "a2": 1}),
        _ => json!(1),
    };
    let op_type = op_type.unwrap_or(OpType::Write);
    json!({"op_id": 1, "op_type": op_type, "key": "k", "input": input, "idempotency_key": "i", "tenant": "t1"})
}
