//! Finds the schema of a stored object, for the keys of its lists.

use serde_json::{Value, json};

use crate::{
    cluster::client::{Error, Reply, Request},
    environment::Environment,
    k8s::{crd, object::Fields},
};

/// The object's OpenAPI schema, with the `components` that it refers to. It is null for what is no
/// resource, such as a Status.
pub async fn of(environment: &Environment, object: &Value) -> Result<Value, Error> {
    let Ok(resource) = environment.discovery().of(object) else {
        return Ok(Value::Null);
    };
    let api = environment.api();
    // A CRD is read itself, since the API server publishes its schema only some time later.
    let definition = format!(
        "/apis/{}/v1/customresourcedefinitions/{}",
        crd::GROUP,
        resource.full_name()
    );
    if let Some(definition) = api.find(&definition).await? {
        return Ok(crd::schema(&definition, &resource.version)
            .cloned()
            .unwrap_or_default());
    }

    let root = if resource.group.is_empty() {
        "api"
    } else {
        "apis"
    };
    let request = Request::get(format!("/openapi/v3/{root}/{}", resource.api_version()));
    let awaited = format!("the schema of {}", resource.kind);
    let mut document = api.until(&awaited, request, Reply::is_ok).await?.body;
    let kind = json!({"group": resource.group, "version": resource.version, "kind": resource.kind});
    let schemas = document["components"]["schemas"].as_object();
    let own = schemas
        .into_iter()
        .flat_map(|schemas| schemas.values())
        .find(|schema| {
            schema
                .items("/x-kubernetes-group-version-kind")
                .contains(&kind)
        });
    let mut schema = own.cloned().unwrap_or_default();
    schema["components"] = document["components"].take();
    Ok(schema)
}
