//! Stand-in CRDs from the typed views. They check the fields that rules read, and keep all others.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::admission::{lazy::Opaque, resource::Resource};

const KEEP_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// What a CRD is made from.
#[derive(Debug)]
pub struct Definition {
    pub resource: Resource,
    pub short_names: &'static [&'static str],
    pub spec_schema: fn(&mut SchemaGenerator) -> Schema,
    pub has_scale: bool,
    /// Versions that are also served, with the same fields.
    pub older_versions: &'static [&'static str],
}

impl Definition {
    /// For a kind whose spec rules read through the view `Spec`.
    pub const fn of<Spec: JsonSchema>(
        resource: Resource,
        short_names: &'static [&'static str],
    ) -> Self {
        Self {
            resource,
            short_names,
            spec_schema: Spec::json_schema,
            has_scale: false,
            older_versions: &[],
        }
    }

    /// For a kind whose spec no rule reads.
    pub const fn unread(resource: Resource) -> Self {
        Self::of::<Opaque>(resource, &[])
    }

    pub fn crd(&self) -> Value {
        let Resource {
            group,
            version,
            kind,
            plural,
        } = self.resource;
        let mut names = json!({"kind": kind, "plural": plural, "singular": kind.to_lowercase()});
        if !self.short_names.is_empty() {
            names["shortNames"] = json!(self.short_names);
        }
        let versions = self.older_versions.iter().chain([&version]);
        let versions: Vec<_> = versions.map(|name| self.version(name)).collect();
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "names": names, "scope": "Namespaced", "versions": versions},
        })
    }

    fn version(&self, name: &str) -> Value {
        let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        let spec = (self.spec_schema)(&mut settings.into_generator());
        let properties = json!({
            "spec": structural(spec.as_value()),
            "status": {"type": "object", KEEP_UNKNOWN: true},
        });
        let mut subresources = json!({"status": {}});
        if self.has_scale {
            subresources["scale"] = json!({
                "specReplicasPath": ".spec.replicas",
                "statusReplicasPath": ".status.replicas",
                "labelSelectorPath": ".status.selector",
            });
        }
        json!({
            "name": name,
            "served": true,
            "storage": name == self.resource.version,
            "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
            "subresources": subresources,
        })
    }
}

/// The part of a JSON Schema that a CRD may hold.
fn structural(schema: &Value) -> Value {
    // An optional field's type is a list that ends in "null".
    let type_name = schema["type"].get(0).unwrap_or(&schema["type"]).as_str();
    let mut result = match (type_name, &schema["additionalProperties"]) {
        // The only fields that rules read untyped are quantities and percentages.
        (None, _) => json!({"x-kubernetes-int-or-string": true}),
        (Some("array"), _) => json!({"type": "array", "items": structural(&schema["items"])}),
        (Some("object"), values @ Value::Object(_)) => {
            json!({"type": "object", "additionalProperties": structural(values)})
        }
        (Some("object"), _) => json!({"type": "object", KEEP_UNKNOWN: true}),
        (Some(scalar), _) => json!({"type": scalar}),
    };
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        result["properties"][name] = structural(field);
    }
    // schemars writes serde's zero values as `default`, so the real defaults go by another name.
    if let Some(default) = schema.get("x-default") {
        result["default"] = default.clone();
    }
    if let Some(choices) = schema.get("enum") {
        result["enum"] = choices.clone();
    }
    result
}
