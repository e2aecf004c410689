//! Typed views of objects. A view names only the fields that rules read, and is never written back.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    json,
    lazy::{self, Labels, List},
    refusal::Refusal,
};

/// The longest name that the API server stores.
pub const LONGEST_NAME: usize = 253;

/// An object with a view of its spec.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object<Spec: Default> {
    /// The metadata that rules read.
    pub metadata: Metadata,
    /// The part of the spec that rules read.
    pub spec: Spec,
}

/// The metadata that rules read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    /// A mutating hook sees no name if the client gave only `generateName`.
    pub name: String,
    generate_name: String,
    /// A mutating hook sees no uid in a create.
    pub uid: String,
    /// The stored version, which a create lacks.
    pub resource_version: String,
    /// The labels.
    pub labels: Labels,
    /// The finalizers.
    pub finalizers: List<String>,
    /// An object has this from its delete until its last finalizer goes.
    pub deletion_timestamp: Option<String>,
}

impl Metadata {
    /// A label's value. An empty one counts as absent.
    pub fn label(&self, key: &str) -> Option<Cow<'_, str>> {
        self.labels.get(key).filter(|value| !value.is_empty())
    }

    /// A name for an object that has only `generateName`, made as the API server makes it.
    pub fn generated_name(&self) -> Option<String> {
        const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        const SUFFIX_LENGTH: usize = 5;
        const LONGEST_PREFIX: usize = 63 - SUFFIX_LENGTH;

        if !self.name.is_empty() || self.generate_name.is_empty() {
            return None;
        }
        let mut name: String = self.generate_name.chars().take(LONGEST_PREFIX).collect();
        for _ in 0..SUFFIX_LENGTH {
            name.push(LETTERS[fastrand::usize(..LETTERS.len())].into());
        }
        Some(name)
    }
}

/// Reads the request's `field`, which is `object` or `oldObject`, as a view.
pub fn view<T: DeserializeOwned>(field: &str, object: Option<&RawValue>) -> Result<T, Refusal> {
    let Some(object) = object else {
        return Err(Refusal::bad_request(format_args!(
            "the request has no {field}"
        )));
    };
    // serde would also take a list for a struct.
    if !object.get().starts_with('{') {
        return Err(unreadable(field, "it is not a JSON object"));
    }
    if let Ok(view) = serde_json::from_str(object.get()) {
        return Ok(view);
    }

    // Only this slower pass treats null as absent, as Go does, and can name the field at fault.
    let text = json::without_null_fields(object);
    let mut deserializer = serde_json::Deserializer::from_str(&text);
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        let cause = lazy::cause(error.inner());
        unreadable(field, format_args!("{}: {cause}", error.path()))
    })
}

fn unreadable(field: &str, cause: impl fmt::Display) -> Refusal {
    Refusal::bad_request(format_args!("cannot read the {field}: {cause}"))
}

/// A string field as Go reads it, for which an absent string is an empty one.
pub fn or_empty(value: Option<&String>) -> &str {
    value.map_or("", String::as_str)
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    fn metadata(text: &str) -> Result<Metadata, String> {
        let object = RawValue::from_string(format!(r#"{{"metadata": {text}}}"#)).unwrap();
        match view::<Object<IgnoredAny>>("object", Some(&object)) {
            Ok(object) => Ok(object.metadata),
            Err(refusal) => Err(refusal.message),
        }
    }

    #[test]
    fn reads_null_as_absent_and_names_a_field_of_the_wrong_type() {
        let read = metadata(r#"{"name": null, "labels": {"a": null, "b": "c"}}"#).unwrap();
        assert_eq!((read.label("a"), read.label("b")), (None, Some("c".into())));
        assert_eq!(
            metadata(r#"{"finalizers": 1}"#).unwrap_err(),
            "cannot read the object: metadata.finalizers: \
             invalid type: integer `1`, expected a sequence"
        );
    }

    #[test]
    fn generates_a_name_that_fits_a_label_and_only_where_there_is_none() {
        let long = metadata(&format!(r#"{{"generateName": "{}"}}"#, "a".repeat(99))).unwrap();
        assert_eq!(long.generated_name().unwrap().len(), 63);
        let named = metadata(r#"{"generateName": "a", "name": "b"}"#).unwrap();
        assert_eq!(named.generated_name(), None);
    }
}
