//! A patch's effect: the difference between two objects, with lists matched by name.

use serde_json::Value;
use similar::{Algorithm, ChangeTag};

use super::Lost;
use crate::{
    object::{escape, item_names},
    yaml,
};

/// A line of YAML behind `+`, `-`, or a space for context.
pub type Line = (char, String);

pub fn lines(before: &Value, after: &Value) -> Vec<Line> {
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => {
            let mut keys: Vec<_> = old
                .keys()
                .chain(new.keys().filter(|key| !old.contains_key(*key)))
                .collect();
            keys.sort_by_key(|key| yaml::order(key));
            keys.into_iter()
                .flat_map(|key| field(key, old.get(key), new.get(key)))
                .collect()
        }
        (Value::Array(old), Value::Array(new)) => list(old, new),
        _ => signed('-', yaml::lines(before))
            .chain(signed('+', yaml::lines(after)))
            .collect(),
    }
}

fn signed(sign: char, lines: Vec<String>) -> impl Iterator<Item = Line> {
    lines.into_iter().map(move |line| (sign, line))
}

fn under(head: String, body: Vec<Line>) -> Vec<Line> {
    std::iter::once((' ', head))
        .chain(
            body.into_iter()
                .map(|(sign, line)| (sign, yaml::indent(line))),
        )
        .collect()
}

fn field(key: &str, old: Option<&Value>, new: Option<&Value>) -> Vec<Line> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Some(old @ Value::Object(_)), Some(new @ Value::Object(_)))
        | (Some(old @ Value::Array(_)), Some(new @ Value::Array(_))) => {
            under(format!("{}:", yaml::scalar(key)), lines(old, new))
        }
        _ => {
            let side = |sign, value: Option<&Value>| {
                signed(
                    sign,
                    value
                        .map(|value| yaml::field(key, value))
                        .unwrap_or_default(),
                )
            };
            side('-', old).chain(side('+', new)).collect()
        }
    }
}

fn list(old: &[Value], new: &[Value]) -> Vec<Line> {
    let is_named = item_names(old).is_some() && item_names(new).is_some();
    if !is_named && old.len() == new.len() && old.iter().chain(new).all(Value::is_object) {
        let changed = old
            .iter()
            .zip(new)
            .enumerate()
            .filter(|(_, (old, new))| old != new);
        return changed
            .flat_map(|(index, (old, new))| under(format!("- # item {index}"), lines(old, new)))
            .collect();
    }
    let keys = |items: &[Value]| -> Vec<String> {
        items
            .iter()
            .map(|item| yaml::lines(if is_named { &item["name"] } else { item }).join("\n"))
            .collect()
    };
    let (old_keys, new_keys) = (keys(old), keys(new));
    let operations = similar::capture_diff_slices(Algorithm::Myers, &old_keys, &new_keys);
    let changes: Vec<_> = operations
        .iter()
        .flat_map(|operation| operation.iter_changes(&old_keys, &new_keys))
        .collect();
    let mut result = Vec::new();
    for (position, change) in changes.iter().enumerate() {
        match (
            change.old_index().map(|index| &old[index]),
            change.new_index().map(|index| &new[index]),
        ) {
            (Some(old), Some(new)) if old != new => {
                result.extend(under(
                    format!("- name: {}", change.value()),
                    lines(old, new),
                ));
            }
            (Some(kept), Some(_)) => {
                // A neighbour shows where an item went in or out.
                let mut around = changes
                    .iter()
                    .skip(position.saturating_sub(1))
                    .take(if position == 0 { 2 } else { 3 });
                if around.any(|change| change.tag() != ChangeTag::Equal)
                    && (is_named || !kept.is_object())
                {
                    result.push((
                        ' ',
                        format!(
                            "- {}{}",
                            if is_named { "name: " } else { "" },
                            change.value()
                        ),
                    ));
                }
            }
            (Some(old), None) => result.extend(signed('-', yaml::item(old))),
            (None, new) => result.extend(signed('+', new.map(yaml::item).unwrap_or_default())),
        }
    }
    result
}

/// The changes from `before` to `after` that `last` does not have.
pub fn lost(path: &str, before: &Value, after: &Value, last: &Value) -> Vec<Lost> {
    // Go's types drop zero values, so their absence loses nothing.
    let is_zero = after.is_null()
        || matches!(
            after.to_string().as_str(),
            "false" | "0" | "\"\"" | "{}" | "[]"
        );
    let below = |key: &str, before, after, last| {
        lost(&format!("{path}/{}", escape(key)), before, after, last)
    };
    match (after, last) {
        _ if before == after || after == last || (is_zero && last.is_null()) => Vec::new(),
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .flat_map(|(key, field)| below(key, &before[key], field, &last[key]))
            .collect(),
        (Value::Array(items), Value::Array(_)) if item_names(items).is_some() => {
            fn namesake<'a>(list: &'a Value, name: &Value) -> &'a Value {
                list.as_array()
                    .and_then(|items| items.iter().find(|item| item["name"] == *name))
                    .unwrap_or(&Value::Null)
            }
            let changes = |item| -> Vec<Lost> {
                let name: &Value = Value::get(item, "name").unwrap_or(&Value::Null);
                below(
                    name.as_str().unwrap_or_default(),
                    namesake(before, name),
                    item,
                    namesake(last, name),
                )
            };
            items.iter().flat_map(changes).collect()
        }
        (Value::Array(items), Value::Array(kept)) => {
            let is_old = |item| before.as_array().is_some_and(|old| old.contains(item));
            let is_kept = |item| {
                kept.iter()
                    .any(|other| lost("", &Value::Null, item, other).is_empty())
            };
            let gone = items
                .iter()
                .enumerate()
                .filter(|(_, item)| !is_old(item) && !is_kept(item));
            gone.flat_map(|(index, item)| {
                below(&index.to_string(), &Value::Null, item, &last[index])
            })
            .collect()
        }
        (Value::Null, _) => Vec::new(),
        _ => vec![Lost {
            path: path.to_owned(),
            pruned: last.is_null(),
        }],
    }
}
