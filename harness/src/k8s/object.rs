//! Kubernetes objects as JSON: their identity, and the parts that the server writes.

use serde_json::Value;

use super::{crd, resource::group_of};

pub const MUTATING: &str = "MutatingWebhookConfiguration";
pub const VALIDATING: &str = "ValidatingWebhookConfiguration";
pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The fields of `metadata` that the API server fills in.
const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "generation",
    "managedFields",
    "selfLink",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

/// Reads fields of any object. A field that is absent counts as empty.
pub trait Fields {
    fn text(&self, pointer: &str) -> &str;
    fn items(&self, pointer: &str) -> &[Value];

    fn kind(&self) -> &str {
        self.text("/kind")
    }

    fn api_version(&self) -> &str {
        self.text("/apiVersion")
    }

    fn group(&self) -> &str {
        group_of(self.api_version())
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    fn texts(&self, pointer: &str) -> impl Iterator<Item = &str> + Clone {
        self.items(pointer).iter().filter_map(Value::as_str)
    }

    /// `Kind/name`.
    fn title(&self) -> String {
        format!("{}/{}", self.kind(), self.name())
    }

    fn is_registration(&self) -> bool {
        self.group() == ADMISSION_GROUP && matches!(self.kind(), MUTATING | VALIDATING)
    }

    fn is_policy(&self) -> bool {
        self.group() == ADMISSION_GROUP && self.kind().ends_with("AdmissionPolicy")
    }

    fn is_policy_binding(&self) -> bool {
        self.group() == ADMISSION_GROUP && self.kind().ends_with("AdmissionPolicyBinding")
    }

    fn is_crd(&self) -> bool {
        self.kind() == crd::KIND && self.group() == crd::GROUP
    }

    fn is_namespace(&self) -> bool {
        self.kind() == "Namespace" && self.group().is_empty()
    }

    /// Whether it has been deleted, and only finalizers keep it.
    fn is_being_deleted(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    /// Whether it is a CRD with a conversion hook.
    fn converts(&self) -> bool {
        self.is_crd() && self.text("/spec/conversion/strategy") == "Webhook"
    }
}

impl Fields for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }
}

/// Makes a stored object fit to be created again.
pub fn strip_server_metadata(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !SERVER_METADATA.contains(&key.as_str()));
    }
}

/// Where in an object a text stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Key,
    Value,
}

/// Rewrites every string and key. `change` gives None to leave a text alone.
pub fn rewrite_texts(value: &mut Value, change: &impl Fn(&str, Position) -> Option<String>) {
    match value {
        Value::String(text) => {
            if let Some(changed) = change(text, Position::Value) {
                *text = changed;
            }
        }
        Value::Array(items) => {
            for item in items {
                rewrite_texts(item, change);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                rewrite_texts(field, change);
            }
            // Keys seldom change, and building the map again is the dear part.
            if fields
                .keys()
                .any(|key| change(key, Position::Key).is_some())
            {
                *fields = std::mem::take(fields)
                    .into_iter()
                    .map(|(key, field)| (change(&key, Position::Key).unwrap_or(key), field))
                    .collect();
            }
        }
        _ => {}
    }
}

/// The items of a list that the API server gave. Each states its type, which the server leaves out
/// for the items of a built-in kind.
pub fn list_items(mut list: Value) -> Vec<Value> {
    let Value::Array(mut items) = list["items"].take() else {
        return Vec::new();
    };
    let kind = list.kind().strip_suffix("List").unwrap_or_default();
    for item in items.iter_mut().filter(|item| item.kind().is_empty()) {
        item["apiVersion"] = list.api_version().into();
        item["kind"] = kind.into();
    }
    items
}
