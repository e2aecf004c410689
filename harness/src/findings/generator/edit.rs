//! One small change to an object.

use serde_json::{Value, json};

use crate::k8s::pointer;

/// A change at one place.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Edit {
    /// A JSON Pointer to the place.
    pub pointer: String,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    /// Sets a field, whether it is there or not.
    Add(Value),
    /// Takes the place of a field or a list's item.
    Replace(Value),
    /// Adds an item to the end of the list.
    Append(Value),
    Remove,
}

impl Edit {
    /// Sets the field `key` of the object at `parent`.
    pub fn add(parent: &str, key: &str, value: Value) -> Self {
        Self {
            pointer: format!("{parent}/{}", pointer::escape(key)),
            change: Change::Add(value),
        }
    }

    /// The value that it brings, unless it only removes.
    pub fn value(&self) -> Option<&Value> {
        match &self.change {
            Change::Add(value) | Change::Replace(value) | Change::Append(value) => Some(value),
            Change::Remove => None,
        }
    }

    /// The same change as an operation of a JSON Patch.
    pub fn operation(&self) -> Value {
        let path = &self.pointer;
        match &self.change {
            Change::Add(value) => json!({"op": "add", "path": path, "value": value}),
            Change::Replace(value) => json!({"op": "replace", "path": path, "value": value}),
            Change::Append(item) => {
                json!({"op": "add", "path": format!("{path}/-"), "value": item})
            }
            Change::Remove => json!({"op": "remove", "path": path}),
        }
    }

    /// Makes the change, and says whether `object` had the place.
    pub fn apply(&self, object: &mut Value) -> bool {
        let operation = serde_json::from_value(self.operation());
        operation.is_ok_and(|operation| json_patch::patch(object, &[operation]).is_ok())
    }
}
