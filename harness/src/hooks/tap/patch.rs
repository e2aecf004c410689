//! Applies a JSON Patch as the API server does.
//!
//! Its library, evanphx/json-patch v4, is more lenient than RFC 6902, and hooks rely on that:
//!
//! - A missing `value` is null.
//! - A key that a map lacks can be replaced, copied and tested, as if it were null.
//! - A negative index counts from the end.
//! - Whatever comes before a path's first slash is ignored.

use serde_json::{Map, Value};

use crate::k8s::pointer;

/// One operation. Its fields are read only when it is applied, so any map is one.
pub type Operation = Map<String, Value>;

const NO_SUCH_PATH: &str = "path is invalid";

/// The patched object, or the path at which the patch failed, with the reason.
pub fn apply(object: &Value, patch: &[Operation]) -> Result<Value, String> {
    if object.is_null() && !patch.is_empty() {
        return Err("this operation has no object".into());
    }
    let mut patched = object.clone();
    for operation in patch {
        let path = text(operation, "path")?;
        perform(&mut patched, operation, path).map_err(|reason| format!("{path}: {reason}"))?;
    }
    Ok(patched)
}

fn text<'a>(operation: &'a Operation, key: &str) -> Result<&'a str, String> {
    let text = operation.get(key).and_then(Value::as_str);
    text.ok_or_else(|| format!("an operation has no `{key}`"))
}

fn perform(root: &mut Value, operation: &Operation, path: &str) -> Result<(), String> {
    let mut value = operation.get("value").cloned().unwrap_or_default();
    write_numbers_as_go(&mut value);
    let done = match text(operation, "op")? {
        "add" => add(root, path, value),
        "remove" => remove(root, path).map(drop),
        "replace" => replace(root, path, value),
        "move" => remove(root, text(operation, "from")?).and_then(|old| add(root, path, old)),
        "copy" => get(root, text(operation, "from")?).and_then(|old| add(root, path, old)),
        "test" if path.is_empty() => return expect(root, &value),
        "test" => return expect(&get(root, path).ok_or(NO_SUCH_PATH)?, &value),
        other => return Err(format!("`{other}` is not an operation")),
    };
    Ok(done.ok_or(NO_SUCH_PATH)?)
}

fn expect(found: &Value, expected: &Value) -> Result<(), String> {
    if found == expected {
        Ok(())
    } else {
        Err("value did not match".into())
    }
}

/// Go writes a whole float without a fraction, so that is how the next hook and the client see it.
fn write_numbers_as_go(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(write_numbers_as_go),
        Value::Object(fields) => fields.values_mut().for_each(write_numbers_as_go),
        Value::Number(number) if number.is_f64() => {
            // Rust, too, displays a whole float without a fraction.
            let shown = number.as_f64().unwrap_or_default().to_string();
            if let Ok(whole) = shown.parse::<i64>() {
                *value = whole.into();
            }
        }
        _ => {}
    }
}

/// The value that holds what `path` names, and its key there.
fn parent<'a>(root: &'a mut Value, path: &str) -> Option<(&'a mut Value, String)> {
    let mut keys: Vec<_> = path.split('/').skip(1).map(pointer::unescape).collect();
    let last = keys.pop()?;
    let mut parent = root;
    for key in keys {
        parent = match parent {
            Value::Object(fields) => fields.get_mut(&key)?,
            Value::Array(items) => {
                let index = index(&key, items.len())?;
                &mut items[index]
            }
            _ => return None,
        };
    }
    Some((parent, last))
}

/// The position that a key names, among `count` positions.
fn index(key: &str, count: usize) -> Option<usize> {
    let index: isize = key.parse().ok()?;
    let from_start = if index < 0 {
        count.checked_add_signed(index)?
    } else {
        index.unsigned_abs()
    };
    (from_start < count).then_some(from_start)
}

fn get(root: &mut Value, path: &str) -> Option<Value> {
    match parent(root, path)? {
        (Value::Object(fields), key) => Some(fields.get(&key).cloned().unwrap_or_default()),
        (Value::Array(items), key) => Some(items[index(&key, items.len())?].clone()),
        _ => None,
    }
}

fn add(root: &mut Value, path: &str, value: Value) -> Option<()> {
    match parent(root, path)? {
        (Value::Object(fields), key) => drop(fields.insert(key, value)),
        (Value::Array(items), key) if key == "-" => items.push(value),
        (Value::Array(items), key) => items.insert(index(&key, items.len() + 1)?, value),
        _ => return None,
    }
    Some(())
}

fn remove(root: &mut Value, path: &str) -> Option<Value> {
    match parent(root, path)? {
        (Value::Object(fields), key) => fields.remove(&key),
        (Value::Array(items), key) => Some(items.remove(index(&key, items.len())?)),
        _ => None,
    }
}

fn replace(root: &mut Value, path: &str, value: Value) -> Option<()> {
    if path.is_empty() && (value.is_object() || value.is_array()) {
        *root = value;
        return Some(());
    }
    match parent(root, path)? {
        (Value::Object(fields), key) => drop(fields.insert(key, value)),
        (Value::Array(items), key) => {
            let index = index(&key, items.len())?;
            items[index] = value;
        }
        _ => return None,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn patched(object: &Value, patch: Value) -> Result<Value, String> {
        apply(object, &serde_json::from_value::<Vec<_>>(patch).unwrap())
    }

    #[test]
    fn accepts_what_only_the_api_server_accepts() {
        let object = json!({"list": [1, 2]});
        for (operation, result) in [
            (
                json!({"op": "add", "path": "/a"}),
                json!({"list": [1, 2], "a": null}),
            ),
            (
                json!({"op": "replace", "path": "x/a", "value": 1.0}),
                json!({"list": [1, 2], "a": 1}),
            ),
            (
                json!({"op": "remove", "path": "/list/-1"}),
                json!({"list": [1]}),
            ),
            (
                json!({"op": "add", "path": "/list/-1", "value": 3}),
                json!({"list": [1, 2, 3]}),
            ),
            (
                json!({"op": "remove", "path": "/list/01"}),
                json!({"list": [1]}),
            ),
            (
                json!({"op": "test", "path": "/a", "value": null}),
                object.clone(),
            ),
        ] {
            assert_eq!(
                patched(&object, json!([operation])),
                Ok(result),
                "{operation}"
            );
        }
    }

    #[test]
    fn rejects_what_the_api_server_rejects() {
        let object = json!({"list": [1], "none": null});
        for operation in [
            json!({"op": "add", "path": "/a/b", "value": 1}),
            json!({"op": "add", "path": "/none/b", "value": 1}),
            json!({"op": "add", "path": "", "value": {}}),
            json!({"op": "add", "path": "/list/2", "value": 1}),
            json!({"op": "remove", "path": "/a"}),
            json!({"op": "remove", "path": "/list/-2"}),
            json!({"op": "replace", "path": "/list/-", "value": 1}),
            json!({"op": "test", "path": "/list/0", "value": 2}),
            json!({"op": "move", "path": "/a", "from": "/b"}),
            json!({"op": "Add", "path": "/a"}),
            json!({"op": "add"}),
        ] {
            assert!(patched(&object, json!([operation])).is_err(), "{operation}");
        }
    }

    fn objects() -> impl Strategy<Value = Value> {
        let leaves = prop_oneof![Just(Value::Null), (0..3).prop_map(Value::from)];
        let values = leaves.prop_recursive(3, 16, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map("[a/~01]{0,2}", inner, 0..4).prop_map(|map| json!(map)),
            ]
        });
        values.prop_map(|value| json!({"spec": value}))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_standard_diff_leads_to_its_target(from in objects(), to in objects()) {
            prop_assert_eq!(patched(&from, json!(json_patch::diff(&from, &to))), Ok(to));
        }
    }
}
