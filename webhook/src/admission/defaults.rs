//! The values that a mutating hook wants, and the smallest JSON Patch that puts them there.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// Wanted values, as a tree of field names.
#[derive(Debug, Default, Serialize)]
pub struct Defaults(BTreeMap<&'static str, Wanted>);

/// Serialises as the value that the field gets when it is absent.
#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Wanted {
    Fields(Defaults),
    Value(Value),
    LastItem([Value; 1]),
}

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
    Item(&'a Value),
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl Defaults {
    /// Wants `value` at `path`, whose parents are made as needed.
    pub fn set(&mut self, path: &[&'static str], value: impl Into<Value>) {
        self.want(path, Wanted::Value(value.into()));
    }

    /// Wants `item` at the end of the list at `path`.
    pub fn append(&mut self, path: &[&'static str], item: impl Into<Value>) {
        self.want(path, Wanted::LastItem([item.into()]));
    }

    fn want(&mut self, path: &[&'static str], wanted: Wanted) {
        match path {
            [] => {}
            [field] => drop(self.0.insert(field, wanted)),
            [parent, rest @ ..] => {
                if let Wanted::Fields(fields) = self
                    .0
                    .entry(parent)
                    .or_insert(Wanted::Fields(Self::default()))
                {
                    fields.want(rest, wanted);
                }
            }
        }
    }

    /// The patch for `object`, or none if it already has every wanted value.
    pub fn patch(&self, object: &RawValue) -> Option<Vec<u8>> {
        if self.0.is_empty() {
            return None;
        }
        let mut operations = Vec::new();
        self.compare(object, "", &mut operations);
        (!operations.is_empty())
            .then(|| serde_json::to_vec(&operations).expect("a patch has only string keys"))
    }

    fn compare<'a>(&'a self, object: &RawValue, pointer: &str, operations: &mut Vec<Add<'a>>) {
        let present: BTreeMap<Key, &RawValue> =
            serde_json::from_str(object.get()).unwrap_or_default();
        for (&field, wanted) in &self.0 {
            let path = format!("{pointer}/{}", field.replace('~', "~0").replace('/', "~1"));
            match (wanted, present.get(&Key(field.into()))) {
                (Wanted::Fields(fields), Some(raw)) if raw.get().starts_with('{') => {
                    fields.compare(raw, &path, operations);
                }
                (Wanted::LastItem([item]), Some(raw)) if raw.get().starts_with('[') => {
                    operations.push(Add {
                        path: path + "/-",
                        value: Added::Item(item),
                    });
                }
                (Wanted::Value(value), Some(raw))
                    if serde_json::from_str(raw.get()).is_ok_and(|held: Value| held == *value) => {}
                _ => operations.push(Add {
                    path,
                    value: Added::Field(wanted),
                }),
            }
        }
    }
}
