//! Which agents a `select` may use.

use std::collections::BTreeMap;

use refute_plan::Selector;

/// Whether an agent with these labels has all of `select.agent_labels`.
pub(crate) fn satisfy(labels: &BTreeMap<String, String>, selector: &Selector) -> bool {
    let mut wanted = selector.agent_labels.iter();
    wanted.all(|(key, value)| labels.get(key) == Some(value))
}
