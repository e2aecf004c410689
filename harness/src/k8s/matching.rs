//! Holds a stored object against `expect.object`.
//!
//! This is looser than `containment`, which decides whether a cluster already has a manifest
//! and must not take one list item for another.

use serde_json::Value;

use super::{containment::item_names, object::Fields, pointer::escape};

/// Where a stored object first lacks what is wanted.
#[derive(Debug, PartialEq)]
pub struct Mismatch<'a> {
    /// A JSON Pointer, with a keyed item's key in place of its index.
    pub pointer: String,
    pub wanted: &'a Value,
    pub actual: &'a Value,
}

/// Finds the first mismatch. A wanted null means absent. `schema` is the object's OpenAPI schema,
/// with the `components` that it refers to, or null.
pub fn first_mismatch<'a>(
    wanted: &'a Value,
    actual: &'a Value,
    schema: &Value,
) -> Option<Mismatch<'a>> {
    let (root, node) = (schema, schema);
    compare(wanted, actual, Schema { root, node }.resolved(), "")
}

/// Whether the wanted value has a list whose items a schema could give keys to.
pub fn has_list_of_maps(wanted: &Value) -> bool {
    match wanted {
        Value::Array(items) => items.iter().any(Value::is_object),
        Value::Object(fields) => fields.values().any(has_list_of_maps),
        _ => false,
    }
}

/// `field` is the key under which the values stand.
fn compare<'a>(
    wanted: &'a Value,
    actual: &'a Value,
    schema: Schema,
    field: &str,
) -> Option<Mismatch<'a>> {
    match (wanted, actual) {
        (Value::Object(fields), Value::Object(_) | Value::Null)
            if actual.is_object() || !fields.is_empty() =>
        {
            fields.iter().find_map(|(key, wanted)| {
                let mismatch = compare(wanted, &actual[key], schema.field(key), key)?;
                Some(mismatch.below(key))
            })
        }
        (Value::Array(wanted_items), Value::Array(items)) => {
            let keys = list_keys(wanted_items, schema, field);
            if !keys.is_empty() {
                return wanted_items
                    .iter()
                    .find_map(|wanted| find_item(wanted, items, &keys, schema.item()));
            }
            if wanted_items.len() != items.len() {
                return Some(Mismatch::here(wanted, actual));
            }
            wanted_items
                .iter()
                .zip(items)
                .enumerate()
                .find_map(|(index, (wanted, actual))| {
                    Some(compare(wanted, actual, schema.item(), "")?.below(&index.to_string()))
                })
        }
        _ if wanted == actual => None,
        _ => Some(Mismatch::here(wanted, actual)),
    }
}

/// The fields by which the wanted items are found, or none if they go by position.
fn list_keys<'s>(wanted: &[Value], schema: Schema<'s>, field: &str) -> Vec<&'s str> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let mut keys = schema.list_keys();
    // Many CRDs do not describe their status, but conditions are the same everywhere.
    if keys.is_empty() && field == "conditions" {
        keys.push("type");
    }
    // An item may leave out a key that has a default, such as a port's protocol.
    if wanted
        .iter()
        .all(|item| keys.iter().any(|key| !item[key].is_null()))
    {
        keys
    } else if item_names(wanted).is_some() {
        vec!["name"]
    } else {
        Vec::new()
    }
}

/// Any of the items that have the wanted one's keys may be the one that matches.
fn find_item<'a>(
    wanted: &'a Value,
    items: &'a [Value],
    keys: &[&str],
    schema: Schema,
) -> Option<Mismatch<'a>> {
    let given: Vec<_> = keys.iter().filter(|key| !wanted[key].is_null()).collect();
    let mut first = None;
    for item in items
        .iter()
        .filter(|item| given.iter().all(|key| item[key] == wanted[key]))
    {
        let mismatch = compare(wanted, item, schema, "")?;
        first.get_or_insert(mismatch);
    }
    let label: Vec<_> = given.iter().map(|key| plain(&wanted[key])).collect();
    let mismatch = first.or_else(|| compare(wanted, &Value::Null, schema, ""))?;
    Some(mismatch.below(&label.join(",")))
}

fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

impl<'a> Mismatch<'a> {
    fn here(wanted: &'a Value, actual: &'a Value) -> Self {
        let pointer = String::new();
        Self {
            pointer,
            wanted,
            actual,
        }
    }

    fn below(mut self, key: &str) -> Self {
        self.pointer = format!("/{}{}", escape(key), self.pointer);
        self
    }
}

/// The part of an OpenAPI document that describes one value. It is null where nothing does.
#[derive(Clone, Copy)]
struct Schema<'a> {
    root: &'a Value,
    node: &'a Value,
}

impl<'a> Schema<'a> {
    fn field(self, key: &str) -> Self {
        let node = self.node["properties"].get(key);
        let node = node.unwrap_or(&self.node["additionalProperties"]);
        Self { node, ..self }.resolved()
    }

    fn item(self) -> Self {
        let node = &self.node["items"];
        Self { node, ..self }.resolved()
    }

    /// Built-in kinds refer to their parts, directly or as the only item of an `allOf`.
    fn resolved(self) -> Self {
        let reference = self.node.get("$ref").or(self.node.pointer("/allOf/0/$ref"));
        let pointer = reference
            .and_then(Value::as_str)
            .and_then(|text| text.strip_prefix('#'));
        let node = pointer
            .and_then(|pointer| self.root.pointer(pointer))
            .unwrap_or(self.node);
        Self { node, ..self }
    }

    fn list_keys(self) -> Vec<&'a str> {
        let keys: Vec<_> = self.node.texts("/x-kubernetes-list-map-keys").collect();
        if !keys.is_empty() {
            return keys;
        }
        Vec::from_iter(self.node["x-kubernetes-patch-merge-key"].as_str())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pointer(wanted: &Value, actual: &Value, schema: &Value) -> Option<String> {
        first_mismatch(wanted, actual, schema).map(|mismatch| mismatch.pointer)
    }

    #[test]
    fn items_are_found_by_the_schemas_keys() {
        let ports = json!({"x-kubernetes-list-map-keys": ["port", "protocol"]});
        let schema = json!({
            "properties": {"spec": {"allOf": [{"$ref": "#/components/Spec"}]}},
            "components": {"Spec": {"properties": {"ports": ports}}},
        });
        let actual = json!({"spec": {"ports": [
            {"port": 53, "protocol": "TCP", "target": 1},
            {"port": 53, "protocol": "UDP", "target": 2},
        ]}});
        let wanted = json!({"spec": {"ports": [{"port": 53, "target": 2}]}});
        assert_eq!(pointer(&wanted, &actual, &schema), None);
        assert_eq!(
            pointer(&wanted, &actual, &Value::Null).unwrap(),
            "/spec/ports"
        );
        let wanted = json!({"spec": {"ports": [{"port": 53, "protocol": "TCP", "target": 2}]}});
        assert_eq!(
            pointer(&wanted, &actual, &schema).unwrap(),
            "/spec/ports/53,TCP/target"
        );
    }

    #[test]
    fn conditions_go_by_type_and_other_items_by_name() {
        let conditions = json!([{"type": "A"}, {"type": "B", "ok": true}]);
        let actual = json!({"conditions": conditions, "env": [{"name": "a"}]});
        let wanted = json!({"conditions": [{"type": "B", "ok": true}], "gone": null});
        assert_eq!(pointer(&wanted, &actual, &Value::Null), None);
        let wanted = json!({"env": [{"name": "b"}]});
        assert_eq!(
            pointer(&wanted, &actual, &Value::Null).unwrap(),
            "/env/b/name"
        );
    }

    #[test]
    fn a_list_without_keys_must_be_whole() {
        let actual = json!({"finalizers": ["a", "b"], "env": [{"name": "a"}]});
        for wanted in [
            json!({"finalizers": ["b"]}),
            json!({"finalizers": ["b", "a"]}),
            json!({"env": []}),
        ] {
            assert!(
                pointer(&wanted, &actual, &Value::Null).is_some(),
                "{wanted}"
            );
        }
    }
}
