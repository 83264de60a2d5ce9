//! Tries every order of some requests, remembering where it has been (Wing and Gong).

use refute_history::{Nanos, Value};
use rustc_hash::FxHashSet;

use super::requests::{Effect, Request};
use crate::Budget;

/// Requests looked at, in all: about a fifth of a second and 50 MB at most.
const MAX_STEPS: usize = 30_000_000;

/// Remembering a place costs as much as looking at this many requests, beyond its own length.
const STEPS_PER_PLACE: usize = 100;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Content {
    Exactly(Value),
    /// Any text with this end.
    EndingWith(String),
    /// Something that no request looks for.
    Other,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    /// The requests that took effect, or whose chance has passed.
    gone: Vec<bool>,
    content: Content,
    token: Option<i64>,
    /// The last request was optional, so is only worth having if the next one looks at it.
    must_look: bool,
}

struct Wanted<'a> {
    values: FxHashSet<&'a Value>,
    is_text: bool,
}

impl Wanted<'_> {
    fn reduce(&self, content: Content) -> Content {
        let mut texts = self.values.iter().filter_map(|value| value.as_text());
        let is_wanted = match &content {
            Content::Exactly(Value::Text(start)) if self.is_text => {
                texts.any(|text| text.starts_with(start.as_str()))
            }
            Content::Exactly(value) => self.values.contains(value),
            Content::EndingWith(end) => texts.any(|text| text.contains(end.as_str())),
            Content::Other => false,
        };
        if is_wanted { content } else { Content::Other }
    }

    fn after(&self, content: &Content, effect: Effect<'_>) -> Option<Content> {
        let is = |value: &Value| match content {
            Content::Exactly(held) => held == value,
            Content::EndingWith(end) => value.as_text().is_some_and(|text| text.ends_with(end)),
            Content::Other => false,
        };
        Some(self.reduce(match (effect, content) {
            (Effect::Is(value) | Effect::Replace(value, _), _) if !is(value) => return None,
            (Effect::IsNot(value), _) if is(value) => return None,
            (Effect::Is(value) | Effect::Set(value) | Effect::Replace(_, value), _) => {
                Content::Exactly(value.clone())
            }
            (Effect::Append(more), Content::Exactly(held)) => {
                Content::Exactly((held.to_plain() + more).into())
            }
            (Effect::Append(more), Content::EndingWith(end)) => {
                Content::EndingWith(format!("{end}{more}"))
            }
            _ => content.clone(),
        }))
    }
}

/// Drops the optional requests that lead to nothing that a required one looks for.
fn prune<'a>(requests: &mut Vec<Request<'a>>, is_text: bool) -> Wanted<'a> {
    let mut wanted = Wanted {
        values: FxHashSet::default(),
        is_text,
    };
    let wants_any_change = requests
        .iter()
        .any(|request| matches!(request.effect, Effect::IsNot(_)));
    let helps = |request: &Request<'_>, wanted: &Wanted<'_>| {
        let result = match request.effect {
            _ if request.is_required || wants_any_change => return true,
            Effect::Set(value) | Effect::Replace(_, value) => Content::Exactly(value.clone()),
            Effect::Append(more) => Content::EndingWith(more.to_owned()),
            _ => Content::Other,
        };
        wanted.reduce(result) != Content::Other
    };
    let mut known = None;
    while known.replace(wanted.values.len()) != Some(wanted.values.len()) {
        for request in requests.iter().rev() {
            if let Effect::Is(value) | Effect::IsNot(value) | Effect::Replace(value, _) =
                request.effect
                && helps(request, &wanted)
            {
                wanted.values.insert(value);
            }
        }
    }
    requests.retain(|request| helps(request, &wanted));
    wanted
}

/// Whether the required requests, with any of the others, have an order. Nothing, if that takes
/// too long to say. With `reuses_optional`, each of the others may take effect many times.
pub fn has_order(
    mut requests: Vec<Request<'_>>,
    starts: Vec<Content>,
    is_text: bool,
    reuses_optional: bool,
    budget: &Budget,
) -> Option<bool> {
    requests.sort_by_key(|request| request.to);
    let wanted = prune(&mut requests, is_text);
    let starts: FxHashSet<_> = starts
        .into_iter()
        .map(|content| wanted.reduce(content))
        .collect();
    let start = |content| Place {
        gone: vec![false; requests.len()],
        content,
        token: None,
        must_look: false,
    };
    let mut steps = starts.len() * requests.len();
    let mut waiting: Vec<Place> = starts
        .into_iter()
        .take_while(|_| steps < MAX_STEPS)
        .map(start)
        .collect();
    let mut visited = FxHashSet::default();
    while let Some(place) = waiting.pop() {
        let left = || {
            requests
                .iter()
                .enumerate()
                .filter(|(position, _)| !place.gone[*position])
        };
        let Some(deadline) = left()
            .find(|(_, request)| request.is_required)
            .map(|(_, request)| request.to)
        else {
            return Some(true);
        };
        // Optional requests that do the same and are equally free differ only in when they end.
        let mut tried: Vec<(Content, Effect<'_>, Nanos)> = Vec::new();
        for (position, request) in left().filter(|(_, request)| request.from <= deadline) {
            let is_pointless = place.must_look && matches!(request.effect, Effect::Set(_));
            let is_out_of_order = request.token.is_some() && request.token <= place.token;
            let content = wanted.after(&place.content, request.effect);
            let Some(content) = content.filter(|_| !is_pointless && !is_out_of_order) else {
                continue;
            };
            if !request.is_required {
                let is_twin = |(other, effect, from): &(Content, Effect<'_>, Nanos)| {
                    let is_alike = match (*effect, request.effect) {
                        (one, two) if is_text => one == two,
                        (Effect::Replace(one, _), Effect::Replace(two, _)) => one == two,
                        (Effect::Replace(..), _) | (_, Effect::Replace(..)) => false,
                        _ => true,
                    };
                    is_alike && *other == content && *from <= request.from
                };
                if content == place.content || tried.iter().any(is_twin) {
                    continue;
                }
                tried.push((content.clone(), request.effect, request.from));
            }
            let passed = requests.iter().map(|other| other.to < request.from);
            let mut next = Place {
                gone: passed
                    .zip(&place.gone)
                    .map(|(passed, &gone)| passed || gone)
                    .collect(),
                content,
                token: request.token.or(place.token),
                must_look: !request.is_required,
            };
            next.gone[position] = request.is_required || !reuses_optional;
            steps += 2 * requests.len() + STEPS_PER_PLACE;
            if steps > MAX_STEPS || budget.is_expired() {
                return None;
            }
            if visited.insert(next.clone()) {
                waiting.push(next);
            }
        }
    }
    (steps < MAX_STEPS).then_some(false)
}
