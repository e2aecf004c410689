//! Typed views of objects. A view names only the fields that rules read, and is never written back.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use crate::admission::refusal::Refusal;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object<Spec: Default> {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub generate_name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    pub finalizers: Vec<String>,
    pub deletion_timestamp: Option<String>,
}

impl Metadata {
    /// A label's value; an empty one counts as absent.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels
            .get(key)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    /// A name for an object that has only `generateName`, made as the API server's `SimpleNameGenerator` does.
    pub fn generated_name(&self) -> Option<String> {
        const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        const SUFFIX: usize = 5;
        const LONGEST: usize = 63;
        (self.name.is_empty() && !self.generate_name.is_empty()).then(|| {
            let suffix = (0..SUFFIX).map(|_| char::from(LETTERS[fastrand::usize(..LETTERS.len())]));
            self.generate_name
                .chars()
                .take(LONGEST - SUFFIX)
                .chain(suffix)
                .collect()
        })
    }
}

/// Reads the request's `field` (`object` or `oldObject`) as a view.
pub fn view<T: DeserializeOwned>(field: &str, raw: Option<&RawValue>) -> Result<T, Refusal> {
    let raw = raw.ok_or_else(|| Refusal::bad_request(format!("the request has no {field}")))?;
    let unreadable = |cause: &dyn std::fmt::Display| {
        Refusal::bad_request(format!("cannot read the {field}: {cause}"))
    };
    // serde would also take a list for a struct.
    if !raw.get().starts_with('{') {
        return Err(unreadable(&"it is not a JSON object"));
    }
    serde_json::from_str(raw.get()).or_else(|_| {
        // Only this slower pass treats null as absent, as Go does, and can name the field at fault.
        let mut value = serde_json::from_str(raw.get()).map_err(|error| unreadable(&error))?;
        drop_nulls(&mut value);
        serde_path_to_error::deserialize(value).map_err(|error| unreadable(&error))
    })
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Go cannot tell an absent string from an empty one, and the rules follow it.
pub fn text(value: Option<&String>) -> &str {
    value.map_or("", String::as_str)
}
