//! The changes that a scenario makes to an object from a file: `merge`, `set` and `json`.

use jsonptr::PointerBuf;
use serde::Deserialize;
use serde_json::Value;

use super::written::Fields;
use crate::project::source::{Place, Problem};

/// Changes to an object, which are made in the order of these fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edits {
    /// A JSON Merge Patch.
    pub merge: Option<Fields>,
    /// Values by JSON Pointer. Parents are made, and null removes.
    pub set: Option<Fields>,
    /// A JSON Patch.
    pub json: Option<Vec<Value>>,
}

impl Edits {
    /// Changes the object. `place` is that of the map whose keys the edits are.
    pub fn apply(&self, object: &mut Value, place: &Place) -> Result<(), Problem> {
        if let Some(patch) = &self.merge {
            json_patch::merge(object, &patch.clone().into());
        }
        if let Some(values) = &self.set {
            set(object, values, &place.at("set"))?;
        }
        for (index, operation) in self.json.iter().flatten().enumerate() {
            patch(object, operation, &place.at("json").at(index))?;
        }
        Ok(())
    }
}

fn set(object: &mut Value, values: &Fields, place: &Place) -> Result<(), Problem> {
    let mut changes = Vec::new();
    for (key, value) in values {
        changes.push((pointer(key, &place.at(key))?, value));
    }
    // Parents come before their fields, and item 2 before item 10.
    changes.sort_by_cached_key(|(pointer, _)| sort_key(pointer));
    for (pointer, value) in changes.iter().filter(|(_, value)| !value.is_null()) {
        if let Err(error) = pointer.assign(object, (*value).clone()) {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            let message = format!("cannot set `{pointer}`: {cause}");
            return Err(place.at(pointer).problem(message));
        }
    }
    // Removals come last and from the end, so that every index means the item that the file has.
    for (pointer, _) in changes.iter().rev().filter(|(_, value)| value.is_null()) {
        pointer.delete(object);
    }
    Ok(())
}

fn pointer(text: &str, place: &Place) -> Result<PointerBuf, Problem> {
    match PointerBuf::parse(text) {
        Ok(pointer) if !pointer.is_root() => Ok(pointer),
        _ => {
            let problem = place.problem(format_args!("`{text}` is no JSON Pointer to a field"));
            if text.starts_with('/') {
                return Err(problem.help("in a key, write ~0 for ~ and ~1 for /"));
            }
            let keys: Vec<_> = text
                .split(['.', '[', ']'])
                .filter(|key| !key.is_empty())
                .collect();
            Err(problem.help(format_args!("write it like /{}", keys.join("/"))))
        }
    }
}

/// Orders indexes by their value, and before any other key, such as the `-` that appends.
fn sort_key(pointer: &PointerBuf) -> Vec<(usize, String)> {
    let keys = pointer.tokens().map(|token| token.decoded().into_owned());
    keys.map(|key| (key.parse().unwrap_or(usize::MAX), key))
        .collect()
}

fn patch(object: &mut Value, operation: &Value, place: &Place) -> Result<(), Problem> {
    let operation = json_patch::PatchOperation::deserialize(operation)
        .map_err(|error| place.problem(format_args!("this is no JSON Patch operation: {error}")))?;
    json_patch::patch(object, &[operation]).map_err(|error| {
        place.problem(format_args!(
            "this does not apply at {}: {}",
            error.path, error.kind
        ))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_set(mut object: Value, values: &Value) -> Result<Value, String> {
        let edits = Edits {
            set: values.as_object().cloned(),
            ..Edits::default()
        };
        let result = edits.apply(&mut object, &Place::default());
        result
            .map(|()| object)
            .map_err(|problem| problem.to_string())
    }

    #[test]
    fn set_makes_parents_and_appends() {
        let values = json!({"/a/b~1c/d": 1, "/list/-": 3, "/list/0": 0, "/new/0/name": "x"});
        let expected = json!({"a": {"b/c": {"d": 1}}, "list": [0, 2, 3], "new": [{"name": "x"}]});
        assert_eq!(with_set(json!({"list": [1, 2]}), &values), Ok(expected));
    }

    #[test]
    fn every_index_means_the_item_that_the_file_has() {
        let object = json!({"list": (0..12).collect::<Vec<_>>()});
        let values =
            json!({"/list/2": null, "/list/10": null, "/list/11": "last", "/no/such": null});
        let expected = json!({"list": [0, 1, 3, 4, 5, 6, 7, 8, 9, "last"]});
        assert_eq!(with_set(object, &values), Ok(expected));
    }

    #[test]
    fn a_wrong_pointer_is_refused() {
        let error = with_set(json!({}), &json!({"spec.parts[0].size": 1})).unwrap_err();
        assert!(
            error.ends_with("write it like /spec/parts/0/size"),
            "{error}"
        );
        let error = with_set(json!({"list": []}), &json!({"/list/4": 1})).unwrap_err();
        assert!(error.contains("cannot set `/list/4`"), "{error}");
    }
}
