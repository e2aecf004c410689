//! The values that a mutating hook wants, and the smallest JSON Patch that puts them there.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::json;

/// Wanted values, as a tree of field names.
#[derive(Debug, Default, Serialize)]
pub struct Defaults(BTreeMap<&'static str, Wanted>);

/// What one field should hold. It serialises as the value that an absent field gets.
#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Wanted {
    Fields(Defaults),
    Value(Box<RawValue>),
    LastItem([Box<RawValue>; 1]),
}

/// The only operation that defaults need, since `add` also replaces.
#[derive(Serialize)]
#[serde(tag = "op", rename = "add")]
struct Add<'a> {
    path: String,
    value: Added<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Added<'a> {
    Field(&'a Wanted),
    Item(&'a RawValue),
}

impl Defaults {
    /// Wants `value` at `path`, whose parents are made as needed.
    pub fn set(&mut self, path: &[&'static str], value: impl Serialize) {
        self.want(path, Wanted::Value(encode(value)));
    }

    /// Wants `item` at the end of the list at `path`.
    pub fn append(&mut self, path: &[&'static str], item: impl Serialize) {
        self.want(path, Wanted::LastItem([encode(item)]));
    }

    fn want(&mut self, path: &[&'static str], wanted: Wanted) {
        let Some((field, rest)) = path.split_first() else {
            return;
        };
        if rest.is_empty() {
            self.0.insert(field, wanted);
            return;
        }
        let parent = self
            .0
            .entry(field)
            .or_insert(Wanted::Fields(Self::default()));
        if let Wanted::Fields(fields) = parent {
            fields.want(rest, wanted);
        }
    }

    /// The patch for `object`, or none if it already has every wanted value.
    pub fn patch(&self, object: &RawValue) -> Option<Vec<u8>> {
        let mut operations = Vec::new();
        self.add_missing(object, "", &mut operations);
        if operations.is_empty() {
            return None;
        }
        Some(serde_json::to_vec(&operations).expect("a patch has only string keys"))
    }

    fn add_missing<'a>(&'a self, object: &RawValue, pointer: &str, operations: &mut Vec<Add<'a>>) {
        for (field, wanted) in &self.0 {
            let path = format!("{pointer}/{}", field.replace('~', "~0").replace('/', "~1"));
            match (wanted, json::field(object, field)) {
                (Wanted::Fields(fields), Some(held)) if held.get().starts_with('{') => {
                    fields.add_missing(held, &path, operations);
                }
                (Wanted::LastItem([item]), Some(held)) if held.get().starts_with('[') => {
                    operations.push(Add {
                        path: path + "/-",
                        value: Added::Item(item),
                    });
                }
                (Wanted::Value(value), Some(held)) if json::is_same(value, held) => {}
                _ => operations.push(Add {
                    path,
                    value: Added::Field(wanted),
                }),
            }
        }
    }
}

fn encode(value: impl Serialize) -> Box<RawValue> {
    to_raw_value(&value).expect("a default has only string keys")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn patch(object: &Value) -> Value {
        let mut defaults = Defaults::default();
        defaults.set(&["spec", "a/b"], 1);
        defaults.append(&["spec", "list"], "x");
        serde_json::from_slice(&defaults.patch(&encode(object)).unwrap()).unwrap()
    }

    #[test]
    fn makes_a_missing_parent_in_one_operation() {
        let add = json!({"op": "add", "path": "/spec", "value": {"a/b": 1, "list": ["x"]}});
        assert_eq!(patch(&json!({"spec": null})), json!([add]));
    }

    #[test]
    fn escapes_keys_appends_to_lists_and_leaves_what_is_there() {
        let set = json!({"op": "add", "path": "/spec/a~1b", "value": 1});
        let append = json!({"op": "add", "path": "/spec/list/-", "value": "x"});
        assert_eq!(patch(&json!({"spec": {"list": []}})), json!([set, append]));
        assert_eq!(
            patch(&json!({"spec": {"a/b": 1, "list": []}})),
            json!([append])
        );
    }
}
