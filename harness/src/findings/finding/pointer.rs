//! Walks and edits JSON by pointer.

use serde_json::Value;

use crate::object::{Fields, escape, unescape};

/// Every value in `value` with its pointer, parents first.
pub fn nodes(value: &Value) -> Vec<(String, &Value)> {
    let mut found = vec![(String::new(), value)];
    let mut next = 0;
    while let Some((pointer, node)) = found.get(next).cloned() {
        match node {
            Value::Object(fields) => {
                found.extend(
                    fields
                        .iter()
                        .map(|(key, field)| (format!("{pointer}/{}", escape(key)), field)),
                );
            }
            Value::Array(items) => {
                found.extend(
                    items
                        .iter()
                        .enumerate()
                        .map(|(index, item)| (format!("{pointer}/{index}"), item)),
                );
            }
            _ => {}
        }
        next += 1;
    }
    found
}

/// `value` with `new` at `pointer`, or without what is there. None if the parent is missing.
pub fn edited(value: &Value, pointer: &str, new: Option<Value>) -> Option<Value> {
    let operation = match new {
        Some(new) if value.pointer(pointer).is_some() => {
            serde_json::json!([{"op": "replace", "path": pointer, "value": new}])
        }
        Some(new) => serde_json::json!([{"op": "add", "path": pointer, "value": new}]),
        None => serde_json::json!([{"op": "remove", "path": pointer}]),
    };
    let mut value = value.clone();
    json_patch::patch(
        &mut value,
        &serde_json::from_value::<json_patch::Patch>(operation).ok()?,
    )
    .ok()?;
    Some(value)
}

/// The least that holds what `value` has at `pointer`, or null for its absence, for an `expect.object`.
pub fn excerpt(value: &Value, pointer: &str) -> Value {
    let Some((key, rest)) = pointer
        .strip_prefix('/')
        .map(|path| path.split_at(path.find('/').unwrap_or(path.len())))
    else {
        return value.clone();
    };
    let key = unescape(key);
    match (
        value,
        key.parse::<usize>().ok().and_then(|index| value.get(index)),
    ) {
        (Value::Array(_), Some(item)) if !item.text("/name").is_empty() && !rest.is_empty() => {
            let mut part = excerpt(item, rest);
            part["name"] = item["name"].clone();
            vec![part].into()
        }
        (Value::Object(_), _) => serde_json::json!({&key: excerpt(&value[&key], rest)}),
        _ => value.clone(),
    }
}
