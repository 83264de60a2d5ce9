//! The values that the schema leaves open: options, variables and prose.

use serde_json::Value;

use super::tree::{Content, YamlNode};

pub fn free_form(node: &YamlNode) -> Value {
    convert(node, YamlNode::scalar)
}

/// A number that would print differently, such as the version 3.10, stays as it was written.
pub fn variable(node: &YamlNode) -> Value {
    convert(node, |node| match (node.scalar(), node.text()) {
        (Value::Number(number), Some(text)) if number.to_string() != text => text.into(),
        (scalar, _) => scalar,
    })
}

/// The values that a matrix gives a variable. One stands for a list of one.
pub fn alternatives(node: &YamlNode) -> Value {
    match variable(node) {
        Value::Array(values) => values.into(),
        Value::Null => Value::Array(Vec::new()),
        only => Value::Array(vec![only]),
    }
}

fn convert(node: &YamlNode, scalar: fn(&YamlNode) -> Value) -> Value {
    match &node.content {
        Content::Scalar { .. } => scalar(node),
        Content::List(items) => items.iter().map(|item| convert(item, scalar)).collect(),
        Content::Map(entries) => entries
            .iter()
            .map(|(name, entry)| (name.clone(), convert(&entry.value, scalar)))
            .collect(),
    }
}

/// Any shape is prose: YAML makes a map of a point such as `Clock skew: not tested`.
pub fn prose(node: &YamlNode) -> Value {
    fn points(node: &YamlNode) -> Vec<String> {
        match &node.content {
            Content::Scalar { text, .. } => vec![text.clone()],
            Content::List(items) => items.iter().map(|item| points(item).join("; ")).collect(),
            Content::Map(entries) => entries
                .iter()
                .map(|(name, entry)| format!("{name}: {}", points(&entry.value).join(", ")))
                .collect(),
        }
    }
    node.text().map_or_else(|| points(node).into(), Value::from)
}
