//! Finds the parts of a mutation that did not last.

use serde_json::{Number, Value};

use crate::{
    k8s::{containment::item_names, object::Fields, pointer::escape},
    transcript::Lost,
};

/// The changes from `before` to `after` that `last` does not have. `path` leads to all three.
pub fn lost(path: &str, before: &Value, after: &Value, last: &Value) -> Vec<Lost> {
    // Go's types drop zero values, so their absence loses nothing.
    if is_same(before, after) || is_same(after, last) || (is_zero(after) && last.is_null()) {
        return Vec::new();
    }
    let mut found = Vec::new();
    match (after, last) {
        (Value::Null, _) => {}
        (Value::Object(fields), Value::Object(_)) => {
            for (key, field) in fields {
                found.extend(lost(&below(path, key), &before[key], field, &last[key]));
            }
        }
        (Value::Array(items), Value::Array(_)) if item_names(items).is_some() => {
            for item in items {
                let name = item.text("/name");
                let (before, last) = (named(before, name), named(last, name));
                found.extend(lost(&below(path, name), before, item, last));
            }
        }
        (Value::Array(items), Value::Array(kept)) => {
            for (index, item) in items.iter().enumerate() {
                let is_old = before.items("").contains(item);
                if !is_old && !kept.iter().any(|other| has_all_of(other, item)) {
                    let path = below(path, &index.to_string());
                    found.extend(lost(&path, &Value::Null, item, &last[index]));
                }
            }
        }
        _ => found.push(Lost {
            path: path.to_owned(),
            pruned: last.is_null(),
        }),
    }
    found
}

fn below(path: &str, key: &str) -> String {
    format!("{path}/{}", escape(key))
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let item = list.items("").iter().find(|item| item["name"] == name);
    item.unwrap_or(&Value::Null)
}

fn has_all_of(whole: &Value, part: &Value) -> bool {
    lost("", &Value::Null, part, whole).is_empty()
}

/// The API server stores 1.0 as 1.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64().and_then(Number::from_f64) == b.as_f64().and_then(Number::from_f64)
        }
        _ => a == b,
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_set) => !is_set,
        Value::Number(_) => is_same(value, &Value::from(0)),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tells_pruned_from_overwritten_and_from_what_is_only_spelled_otherwise() {
        let after = json!({
            "float": 1.0, "gone": 1, "list": [{"name": "a", "x": 1}, {"name": "b", "x": 2.0}],
            "ratios": [2.0], "zero": 0.0,
        });
        let last = json!({
            "float": 1, "list": [{"name": "b", "x": 2}, {"name": "a", "x": 3}], "ratios": [2],
        });
        let found = lost("", &json!({}), &after, &last);
        let found: Vec<_> = found
            .iter()
            .map(|lost| (lost.path.as_str(), lost.pruned))
            .collect();
        assert_eq!(found, [("/gone", true), ("/list/a/x", false)]);
    }
}
