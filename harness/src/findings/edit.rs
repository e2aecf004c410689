//! Walks, edits and compares users' objects by JSON Pointer.

use serde_json::{Map, Value, json};

use crate::k8s::{
    object::Fields,
    pointer::{escape, keys, unescape},
};

/// Every value in `value` with its pointer, parents first.
pub(crate) fn nodes(value: &Value) -> Vec<(String, &Value)> {
    let mut found = vec![(String::new(), value)];
    let mut next = 0;
    while let Some((pointer, node)) = found.get(next).cloned() {
        match node {
            Value::Object(fields) => {
                for (key, field) in fields {
                    found.push((format!("{pointer}/{}", escape(key)), field));
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    found.push((format!("{pointer}/{index}"), item));
                }
            }
            _ => {}
        }
        next += 1;
    }
    found
}

/// The pointer of the map or list that holds `pointer`, and the last segment, still escaped.
pub(crate) fn split_last(pointer: &str) -> (&str, &str) {
    pointer.rsplit_once('/').unwrap_or_default()
}

/// Whether `pointer` is `ancestor`, or leads through it.
pub(crate) fn is_within(pointer: &str, ancestor: &str) -> bool {
    pointer
        .strip_prefix(ancestor)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The pointer with `*` for each index, which is the same for all items of a list.
pub(crate) fn generalised(pointer: &str) -> String {
    let segments = pointer
        .split('/')
        .map(|segment| match segment.parse::<usize>() {
            Ok(_) => "*",
            Err(_) => segment,
        });
    segments.collect::<Vec<_>>().join("/")
}

/// Whether `value` has every list item that the pointer leads through or to.
pub(crate) fn is_reachable(value: &Value, pointer: &str) -> bool {
    let (parent, last) = split_last(pointer);
    value.pointer(pointer).is_some()
        || (last.parse::<usize>().is_err() && is_reachable(value, parent))
}

/// A copy with `new` at `pointer`. Missing maps on the way are made, and the index just past a
/// list's end appends. None if the way leads through a scalar or a missing item.
pub(crate) fn with(value: &Value, pointer: &str, new: Value) -> Option<Value> {
    let mut copy = value.clone();
    let mut node = &mut copy;
    for key in keys(pointer) {
        if node.is_null() && key.parse::<usize>().is_err() {
            *node = json!({});
        }
        node = match node {
            Value::Object(fields) => fields.entry(key).or_insert(Value::Null),
            Value::Array(items) => {
                let index: usize = key.parse().ok()?;
                if index == items.len() {
                    items.push(Value::Null);
                }
                items.get_mut(index)?
            }
            _ => return None,
        };
    }
    *node = new;
    Some(copy)
}

/// A copy with one more item in the list at `pointer`, which is made if it is missing.
pub(crate) fn with_item(value: &Value, pointer: &str, item: Value) -> Option<Value> {
    let mut items = value.items(pointer).to_vec();
    items.push(item);
    with(value, pointer, items.into())
}

/// A copy without what is at `pointer`. None if nothing is there.
pub(crate) fn without(value: &Value, pointer: &str) -> Option<Value> {
    let (parent, segment) = split_last(pointer);
    value.pointer(pointer)?;
    let mut copy = value.clone();
    match copy.pointer_mut(parent)? {
        Value::Object(fields) => fields.remove(&unescape(segment))?,
        Value::Array(items) => items.remove(segment.parse().ok()?),
        _ => return None,
    };
    Some(copy)
}

/// A copy with a JSON Merge Patch applied.
pub(crate) fn merged(value: &Value, patch: &Value) -> Value {
    let mut copy = value.clone();
    json_patch::merge(&mut copy, patch);
    copy
}

/// The JSON Merge Patch that turns `from` into `to`.
pub(crate) fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else {
        return to.clone();
    };
    let mut patch = Map::new();
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        patch.insert(key.clone(), Value::Null);
    }
    for (key, value) in new.iter().filter(|(key, value)| from[*key] != **value) {
        patch.insert(key.clone(), merge_patch(&from[key], value));
    }
    patch.into()
}

/// The pointers at which two values differ.
pub(crate) fn differences(before: &Value, after: &Value) -> Vec<String> {
    let patch = json_patch::diff(before, after);
    patch.iter().map(|edit| edit.path().to_string()).collect()
}

/// The least `expect.object` that holds what `value` has at `pointer`, or null for its absence.
pub(crate) fn excerpt(value: &Value, pointer: &str) -> Value {
    excerpt_at(value, &keys(pointer))
}

fn excerpt_at(value: &Value, keys: &[String]) -> Value {
    let Some((key, rest)) = keys.split_first() else {
        return value.clone();
    };
    if value.is_object() {
        return json!({key: excerpt_at(&value[key], rest)});
    }
    // An expectation can pick one item of a list only by its name. Other lists are given whole.
    let item = key.parse::<usize>().ok().and_then(|index| value.get(index));
    match item {
        Some(item) if item["name"].is_string() && !rest.is_empty() => {
            let mut part = excerpt_at(item, rest);
            part["name"] = item["name"].clone();
            json!([part])
        }
        _ => value.clone(),
    }
}

/// The CEL expression for the field of `object` at `pointer`.
pub(crate) fn cel_path(object: &Value, pointer: &str) -> String {
    let mut parts = vec!["object".to_owned()];
    let mut node = object;
    for key in keys(pointer) {
        if let (Some(items), Ok(index)) = (node.as_array(), key.parse::<usize>()) {
            parts.push(format!("[{index}]"));
            node = items.get(index).unwrap_or(&Value::Null);
        } else {
            node = &node[&key];
            // JSON's quoting is also CEL's, and brackets allow keys that are reserved words.
            parts.push(format!("[{}]", Value::from(key)));
        }
    }
    parts.concat()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Values without null, which a merge patch cannot set.
    fn values() -> impl Strategy<Value = Value> {
        let keys = prop::sample::select(vec!["a", "b/c", "~", "name"]).prop_map(String::from);
        any::<u8>()
            .prop_map(Value::from)
            .prop_recursive(3, 16, 3, move |inner| {
                prop_oneof![
                    prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                    prop::collection::btree_map(keys.clone(), inner, 0..3)
                        .prop_map(|fields| json!(fields)),
                ]
            })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_merge_patch_leads_from_one_value_to_the_other(from in values(), to in values()) {
            prop_assert_eq!(merged(&from, &merge_patch(&from, &to)), to);
        }

        #[test]
        fn each_node_can_be_replaced_and_removed(value in values()) {
            let count = nodes(&value).len();
            for (pointer, node) in nodes(&value).into_iter().skip(1) {
                let replaced = with(&value, &pointer, json!("new")).unwrap();
                prop_assert_eq!(replaced.text(&pointer), "new");
                let rest = without(&value, &pointer).unwrap();
                prop_assert_eq!(nodes(&rest).len(), count - nodes(node).len());
            }
        }
    }

    #[test]
    fn makes_missing_maps_but_no_missing_items() {
        let made = with(&json!({}), "/a/b~1c", json!(1));
        assert_eq!(made, Some(json!({"a": {"b/c": 1}})));
        assert_eq!(with(&json!({}), "/a/0/b", json!(1)), None);
        assert_eq!(with(&json!({"a": 1}), "/a/b", json!(1)), None);
    }

    #[test]
    fn an_excerpt_picks_named_items_and_keeps_other_lists_whole() {
        let object = json!({"items": [{"name": "a"}, {"name": "b", "args": [1, 2], "x": 1}]});
        let expected = json!({"items": [{"name": "b", "args": [1, 2]}]});
        assert_eq!(excerpt(&object, "/items/1/args/0"), expected);
        assert_eq!(excerpt(&object, "/absent"), json!({"absent": null}));
    }

    #[test]
    fn a_cel_path_tells_indexes_from_keys_and_quotes_them() {
        let object = json!({"0": [{"a/\"": 1}]});
        assert_eq!(cel_path(&object, "/0/0/a~1\""), r#"object["0"][0]["a/\""]"#);
    }
}
