//! Makes up objects, for the kinds of which the repository has no sample.

use serde_json::{Map, Value, json};

use crate::{
    k8s::{crd::Crd, object::Fields},
    project::manifests::Manifests,
};

/// Gives one object of each built-in kind that hooks commonly match.
pub fn built_in() -> [Value; 6] {
    let pod = json!({"containers": [{"name": "app", "image": "example.com/app:1"}]});
    let labels = json!({"app": "sample"});
    let deployment = json!({
        "replicas": 1,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    [
        json!({"apiVersion": "v1", "kind": "Pod", "spec": pod}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": deployment}),
        json!({"apiVersion": "v1", "kind": "Namespace"}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"key": "value"}}),
        json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"key": "value"}}),
        json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 80}]}}),
    ]
}

/// Gives the least object of a custom kind, in the version that is stored.
pub fn custom(crd: &Crd, manifests: &Manifests) -> Option<Value> {
    let version = &crd
        .served_versions()
        .max_by_key(|version| version.storage)?
        .name;
    let kind = &crd.names.kind;
    let mut object = json!({"apiVersion": format!("{}/{version}", crd.group), "kind": kind});
    let schema = manifests.schema(&crd.group, version, kind);
    if let Some(spec) = schema.and_then(|schema| schema.pointer("/properties/spec")) {
        object["spec"] = least(spec);
    }
    Some(object)
}

/// Gives the least value that a schema asks for.
fn least(schema: &Value) -> Value {
    let stated = [&schema["default"], &schema["enum"][0], &schema["minimum"]];
    if let Some(value) = stated.into_iter().find(|value| !value.is_null()) {
        return value.clone();
    }
    match schema.text("/type") {
        "object" => {
            let mut fields = Map::new();
            for name in schema.texts("/required") {
                fields.insert(name.to_owned(), least(&schema["properties"][name]));
            }
            Value::Object(fields)
        }
        "array" => json!([least(&schema["items"])]),
        "boolean" => json!(false),
        "string" => json!("sample"),
        _ => json!(1),
    }
}

/// Tells whether a value has each field that its schema requires and gives no default for.
pub fn has_required(value: &Value, schema: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            let properties = &schema["properties"];
            let mut required = schema.texts("/required");
            required.all(|name| fields.contains_key(name) || !properties[name]["default"].is_null())
                && fields
                    .iter()
                    .all(|(name, field)| has_required(field, &properties[name]))
        }
        Value::Array(items) => items
            .iter()
            .all(|item| has_required(item, &schema["items"])),
        _ => true,
    }
}
