//! The masked fields: which they are, what they hold, and hiding them.

use regex::Regex;
use serde_json::{Value, json};

use crate::{
    k8s::{object::Fields, pointer},
    project::config::Mask,
};

pub const MASKED: &str = "{masked}";
const CHANGED: &str = "{masked, changed}";
/// In a mask's path, this matches any key or index.
const ANY: &str = "*";

/// The fields that are masked in every project.
const BUILT_IN: [(&str, &str); 6] = [
    ("Secret", "/data/*"),
    ("Secret", "/stringData/*"),
    (
        "Secret",
        "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
    ),
    ("Service", "/spec/clusterIP"),
    ("Service", "/spec/clusterIPs/*"),
    ("TokenRequest", "/status/token"),
];

/// The config's masks, and after them the built-in ones.
#[derive(Debug)]
pub struct Masks {
    all: Vec<Mask>,
    configured: usize,
}

impl Default for Masks {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl Masks {
    pub fn new(configured: &[Mask]) -> Self {
        let built_in = BUILT_IN.map(|(kind, path)| Mask::field(Some(kind), path));
        Self {
            all: [configured, &built_in].concat(),
            configured: configured.len(),
        }
    }

    /// The position and path of each mask that hides a field of a kind, or of any kind.
    pub fn fields<'a>(
        &'a self,
        kind: Option<&'a str>,
    ) -> impl Iterator<Item = (usize, &'a [String])> {
        let masks = self.all.iter().enumerate();
        masks.filter_map(move |(position, mask)| Some((position, mask.path_in(kind)?)))
    }

    /// The positions of the config's masks that hide a field.
    pub fn configured_fields(&self) -> impl Iterator<Item = usize> {
        let positions = self.fields(None).map(|(position, _)| position);
        positions.filter(|&position| position < self.configured)
    }

    pub fn regexes(&self) -> impl Iterator<Item = &Regex> {
        self.all.iter().filter_map(|mask| match mask {
            Mask::Text(regex) => Some(regex),
            Mask::Field { .. } => None,
        })
    }

    /// Hides an object's masked fields. Where one differs from `before`, the mask says so.
    pub fn hide(&self, object: &mut Value, kind: Option<&str>, before: &Value) {
        for (_, path) in self.fields(kind) {
            hide_at(object, before, path);
        }
    }

    /// The part of an object at `pointer`, masked. The pointer may have names in place of indexes.
    pub fn part(&self, kind: &str, pointer: &str, value: &Value, before: &Value) -> Value {
        let mut part = value.clone();
        if part.is_null() {
            return part;
        }
        let keys = pointer::keys(pointer);
        let (kind, keys) = match (kind.strip_suffix("List"), keys.as_slice()) {
            (Some(kind), [items, _, rest @ ..]) if items == "items" => (kind, rest),
            (Some(_), [items]) if items == "items" => return MASKED.into(),
            (_, keys) => (kind, keys),
        };
        for (_, path) in self.fields(Some(kind)) {
            // A name may stand for any index, so a mask's index matches whatever is in its place.
            let leads_here = path
                .iter()
                .zip(keys)
                .all(|(wanted, key)| is_match(wanted, key) || wanted.parse::<usize>().is_ok());
            if leads_here {
                hide_at(
                    &mut part,
                    before,
                    path.get(keys.len()..).unwrap_or_default(),
                );
            }
        }
        part
    }
}

fn is_match(wanted: &str, key: &str) -> bool {
    wanted == ANY || wanted == key
}

/// An object that has only the value of one JSON Patch operation, at the operation's path.
pub fn as_merge_patch(operation: &Value) -> Value {
    let keys = pointer::keys(operation.text("/path"));
    let value = operation["value"].clone();
    keys.into_iter()
        .rfold(value, |inner, key| json!({key: inner}))
}

/// Every scalar at or below `path`, as text, with the keys that lead to it.
pub fn values_at(object: &Value, path: &[String]) -> Vec<(Vec<String>, String)> {
    let mut found = Vec::new();
    collect(object, path, &mut Vec::new(), &mut found);
    found
}

fn collect(
    value: &Value,
    path: &[String],
    keys: &mut Vec<String>,
    found: &mut Vec<(Vec<String>, String)>,
) {
    let (wanted, rest) = match path.split_first() {
        Some((first, rest)) => (first.as_str(), rest),
        None => (ANY, path),
    };
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => {
            let chosen = fields.iter().filter(|(key, _)| is_match(wanted, key));
            chosen.map(|(key, field)| (key.clone(), field)).collect()
        }
        Value::Array(items) => {
            let indexed = (0_usize..).map(|index| index.to_string()).zip(items);
            indexed.filter(|(key, _)| is_match(wanted, key)).collect()
        }
        Value::Null => return,
        _ if !path.is_empty() => return,
        Value::String(text) => return found.push((keys.clone(), text.clone())),
        scalar => return found.push((keys.clone(), scalar.to_string())),
    };
    for (key, child) in children {
        keys.push(key);
        collect(child, rest, keys, found);
        keys.pop();
    }
}

fn hide_at(value: &mut Value, before: &Value, path: &[String]) {
    let Some((wanted, rest)) = path.split_first() else {
        let is_changed = !before.is_null() && before != value;
        *value = if is_changed { CHANGED } else { MASKED }.into();
        return;
    };
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                if is_match(wanted, key) {
                    hide_at(field, &before[key], rest);
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                if is_match(wanted, &index.to_string()) {
                    hide_at(item, counterpart(before, index, item), rest);
                }
            }
        }
        _ => {}
    }
}

/// What an item was in an earlier list: its namesake, or else the item in its place.
fn counterpart<'a>(list: &'a Value, index: usize, item: &Value) -> &'a Value {
    let Some(name) = item.get("name") else {
        return &list[index];
    };
    let namesake = list.items("").iter().find(|old| old["name"] == *name);
    namesake.unwrap_or(&Value::Null)
}
