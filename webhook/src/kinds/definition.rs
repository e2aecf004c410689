//! CRDs from the typed views. They check the types of the fields that rules read, and keep everything else.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::kinds::Resource;

const KEEP_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

#[derive(Debug)]
pub struct Definition {
    pub resource: Resource,
    pub short_names: &'static [&'static str],
    pub spec: fn(&mut SchemaGenerator) -> Schema,
    pub scales: bool,
    /// Versions that are also served, with the same fields.
    pub older_versions: &'static [&'static str],
}

impl Definition {
    pub const fn of<Spec: JsonSchema>(
        resource: Resource,
        short_names: &'static [&'static str],
    ) -> Self {
        Self {
            resource,
            short_names,
            spec: Spec::json_schema,
            scales: false,
            older_versions: &[],
        }
    }

    /// For a kind whose spec no rule reads.
    pub const fn unread(resource: Resource) -> Self {
        Self::of::<Map<String, Value>>(resource, &[])
    }

    pub fn crd(&self) -> Value {
        let Resource {
            group,
            version,
            kind,
            plural,
        } = self.resource;
        let mut generator = SchemaSettings::draft2020_12()
            .with(|s| s.inline_subschemas = true)
            .into_generator();
        let spec = structural((self.spec)(&mut generator).as_value());
        let schema = json!({"type": "object", "properties": {"spec": spec, "status": {"type": "object", KEEP_UNKNOWN: true}}});
        let mut subresources = json!({"status": {}});
        if self.scales {
            subresources["scale"] = json!({
                "specReplicasPath": ".spec.replicas",
                "statusReplicasPath": ".status.replicas",
                "labelSelectorPath": ".status.selector",
            });
        }
        let versions = self.older_versions.iter().chain([&version]).map(|name| {
            let schema = json!({"openAPIV3Schema": schema});
            json!({"name": name, "served": true, "storage": *name == version, "schema": schema, "subresources": subresources})
        });
        let mut names = json!({"kind": kind, "plural": plural, "singular": kind.to_lowercase()});
        if !self.short_names.is_empty() {
            names["shortNames"] = json!(self.short_names);
        }
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "names": names, "scope": "Namespaced", "versions": versions.collect::<Vec<_>>()},
        })
    }
}

/// The part of a JSON Schema that a CRD may hold.
fn structural(schema: &Value) -> Value {
    // An optional field's type is a list that ends in "null".
    let r#type = schema["type"].get(0).unwrap_or(&schema["type"]);
    let mut result = match (r#type.as_str(), &schema["additionalProperties"]) {
        // The only fields that rules read untyped are quantities and percentages.
        (None, _) => json!({"x-kubernetes-int-or-string": true}),
        (Some("array"), _) => json!({"type": "array", "items": structural(&schema["items"])}),
        (Some("object"), values @ Value::Object(_)) => {
            json!({"type": "object", "additionalProperties": structural(values)})
        }
        (Some("object"), _) => json!({"type": "object", KEEP_UNKNOWN: true}),
        (Some(scalar), _) => json!({"type": scalar}),
    };
    if let Some(properties) = schema["properties"].as_object() {
        result["properties"] = properties
            .iter()
            .map(|(name, field)| (name.clone(), structural(field)))
            .collect();
    }
    // schemars writes serde's zero values as `default`, so the real defaults go by another name.
    for (from, to) in [("x-default", "default"), ("enum", "enum")] {
        if let Some(value) = schema.get(from) {
            result[to] = value.clone();
        }
    }
    result
}
