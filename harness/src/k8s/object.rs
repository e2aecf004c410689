//! Kubernetes objects as JSON: their identity, and the parts that the server writes.

use serde_json::Value;

pub const CRD: &str = "CustomResourceDefinition";
pub const MUTATING: &str = "MutatingWebhookConfiguration";
pub const VALIDATING: &str = "ValidatingWebhookConfiguration";
pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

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

/// Reads fields that may be absent, which then count as empty.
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
        self.api_version()
            .split_once('/')
            .map_or("", |(group, _)| group)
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
        self.kind() == CRD && self.group() == "apiextensions.k8s.io"
    }

    fn is_namespace(&self) -> bool {
        self.kind() == "Namespace" && self.group().is_empty()
    }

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

pub fn strip_server_metadata(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !SERVER_METADATA.contains(&key.as_str()));
    }
}

/// Rewrites every string and key. `change` is told whether it has a key, and gives None to leave the text alone.
pub fn rewrite(value: &mut Value, change: &impl Fn(&str, bool) -> Option<String>) {
    match value {
        Value::String(text) => {
            if let Some(changed) = change(text, false) {
                *text = changed;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, change)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| rewrite(field, change));
            if fields.keys().any(|key| change(key, true).is_some()) {
                *fields = std::mem::take(fields)
                    .into_iter()
                    .map(|(key, v)| (change(&key, true).unwrap_or(key), v))
                    .collect();
            }
        }
        _ => {}
    }
}

/// A key as one segment of a JSON Pointer.
pub fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The key that a segment of a JSON Pointer stands for.
pub fn unescape(segment: &str) -> String {
    segment.replace("~1", "/").replace("~0", "~")
}

/// The items' names, if every item has one of its own. Such lists are matched by name and not by position.
pub fn item_names(items: &[Value]) -> Option<Vec<&str>> {
    let mut seen = std::collections::HashSet::new();
    items
        .iter()
        .map(|item| item.get("name")?.as_str().filter(|name| seen.insert(*name)))
        .collect()
}

/// Where `actual` first fails to contain `wanted`: the pointer, what was wanted and what is there.
/// A wanted null means absent, and named list items may come in any order.
pub fn first_difference<'a>(
    wanted: &'a Value,
    actual: &'a Value,
) -> Option<(String, &'a Value, &'a Value)> {
    let below = |key: &str, wanted, actual| {
        first_difference(wanted, actual)
            .map(|(path, wanted, actual)| (format!("/{}{path}", escape(key)), wanted, actual))
    };
    match (wanted, actual) {
        (Value::Object(fields), Value::Object(_) | Value::Null)
            if actual.is_object() || !fields.is_empty() =>
        {
            fields
                .iter()
                .find_map(|(key, field)| below(key, field, &actual[key]))
        }
        (Value::Array(wanted), Value::Array(actual))
            if !wanted.is_empty() && item_names(wanted).is_some() =>
        {
            let namesake = |item: &Value| {
                actual
                    .iter()
                    .find(|other| other["name"] == item["name"])
                    .unwrap_or(&Value::Null)
            };
            wanted
                .iter()
                .find_map(|item| below(item.text("/name"), item, namesake(item)))
        }
        (Value::Array(wanted), Value::Array(actual)) if wanted.len() == actual.len() => wanted
            .iter()
            .zip(actual)
            .enumerate()
            .find_map(|(index, (a, b))| below(&index.to_string(), a, b)),
        _ => (wanted != actual).then(|| (String::new(), wanted, actual)),
    }
}
