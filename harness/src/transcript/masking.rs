//! Finds and hides the values at a mask's path.

use serde_json::Value;

use crate::object::Fields;

pub const MASKED: &str = "{masked}";
const CHANGED: &str = "{masked, changed}";

/// Every scalar at or below `path`, as text.
pub fn collect(value: &Value, path: &[String], found: &mut Vec<String>) {
    let (wanted, rest) = path
        .split_first()
        .map_or(("*", path), |(first, rest)| (first.as_str(), rest));
    match value {
        Value::String(text) if path.is_empty() => found.push(text.clone()),
        Value::Number(_) | Value::Bool(_) if path.is_empty() => found.push(value.to_string()),
        Value::Object(fields) => {
            fields
                .iter()
                .filter(|(key, _)| wanted == "*" || wanted == *key)
                .for_each(|(_, v)| collect(v, rest, found));
        }
        Value::Array(items) => {
            let chosen = items
                .iter()
                .enumerate()
                .filter(|(index, _)| wanted == "*" || wanted == index.to_string());
            chosen.for_each(|(_, item)| collect(item, rest, found));
        }
        _ => {}
    }
}

/// Where a value differs from its counterpart in `before`, the mask says so.
pub fn mask(value: &mut Value, before: &Value, path: &[String]) {
    let Some((wanted, rest)) = path.split_first() else {
        *value = if before.is_null() || before == value {
            MASKED
        } else {
            CHANGED
        }
        .into();
        return;
    };
    match value {
        Value::Object(fields) => {
            let chosen = fields
                .iter_mut()
                .filter(|(key, _)| wanted == "*" || wanted == *key);
            chosen.for_each(|(key, field)| mask(field, &before[key], rest));
        }
        Value::Array(items) => {
            for (index, item) in items
                .iter_mut()
                .enumerate()
                .filter(|(i, _)| wanted == "*" || *wanted == i.to_string())
            {
                let namesake = item
                    .get("name")
                    .map(|name| before.items("").iter().find(|old| old["name"] == *name));
                mask(
                    item,
                    namesake.map_or(&before[index], |old| old.unwrap_or(&Value::Null)),
                    rest,
                );
            }
        }
        _ => {}
    }
}
