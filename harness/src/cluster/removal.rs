//! Removes an object at once, past hooks and finalizers.

use serde_json::{Value, json};

use super::client::{Api, Error, JSON, Reply, Request};
use crate::k8s::{object::Fields, resource::Resource};

/// What came of an attempt to remove an object.
pub enum Removal {
    Gone,
    /// A hook or policy that the harness cannot bypass holds on to it.
    Refused(Reply),
}

impl Removal {
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Gone)
    }
}

/// A namespace is left to its controller.
pub async fn remove(api: &Api, resource: &Resource, path: &str) -> Result<Removal, Error> {
    let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
    let reply = api.send(Request::delete(path).body(JSON, &options)).await?;
    // A conflict is the answer for a namespace that is already on its way out.
    if matches!(reply.code, 404 | 409) {
        return Ok(Removal::Gone);
    }
    if !reply.is_ok() {
        return Ok(Removal::Refused(reply));
    }
    if resource.is_crd() {
        // Its finalizer is the API server's own, and removes the objects of the kind.
        let gone = api.until("a CRD to go", Request::get(path), |reply| reply.code == 404);
        gone.await?;
    } else if !reply.body.items("/metadata/finalizers").is_empty() {
        let patch = json!({"metadata": {"finalizers": Value::Null}});
        let reply = api.send(Request::merge(path, &patch)).await?;
        if !reply.is_ok() && reply.code != 404 {
            return Ok(Removal::Refused(reply));
        }
    }
    Ok(Removal::Gone)
}

/// Does the last part of the namespace controller's job, where that does not run.
pub async fn finalize_namespace(api: &Api, name: &str) -> Result<(), Error> {
    let namespace = json!({"metadata": {"name": name}, "spec": {"finalizers": []}});
    let path = format!("/api/v1/namespaces/{name}/finalize");
    let reply = api.send(Request::put(path, &namespace)).await?;
    if !reply.is_ok() && reply.code != 404 {
        tracing::warn!(
            name,
            refusal = reply.message(),
            "cannot finalize a namespace"
        );
    }
    Ok(())
}
