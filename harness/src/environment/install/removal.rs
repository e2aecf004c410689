//! Takes back what a scenario did, past hooks and finalizers.

use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};

use super::{Error, Installer};
use crate::{
    api::{self, Api, JSON, Reply, Request, Resource},
    object::{self, CRD, Fields},
};

#[derive(Debug)]
pub struct Undo {
    pub resource: Arc<Resource>,
    pub namespace: String,
    pub name: String,
    /// What was there before; none if the scenario made the object.
    pub previous: Option<Value>,
}

/// Undoes the changes, the last first.
pub async fn undo(installer: &Installer, changes: Vec<Undo>) -> Result<(), Error> {
    let api = &installer.api;
    let mut is_anything_left = false;
    for Undo {
        resource,
        namespace,
        name,
        previous,
    } in changes.into_iter().rev()
    {
        let path = resource.path(&namespace, &name);
        let current = if previous.is_some() {
            api.find(&path).await?
        } else {
            None
        };
        let is_in_place = current
            .as_ref()
            .is_some_and(|current| current["metadata"]["deletionTimestamp"].is_null());
        // A namespace would hang on an object that a `deployed` webhook holds on to. The final sweep tries again.
        if !is_in_place && (!is_anything_left || resource.kind != "Namespace") {
            is_anything_left |= !remove(api, &resource, &path, installer.has_controllers).await?;
        }
        if let Some(mut previous) = previous {
            object::strip_server_metadata(&mut previous);
            let status = super::status_patch(&resource, &previous, previous.get("status").cloned());
            let stored = match current.filter(|_| is_in_place) {
                Some(current) => {
                    previous["metadata"]["resourceVersion"] = current.resource_version().into();
                    api.call(Request::put(&path, &previous)).await?
                }
                None => {
                    api.call(Request::post(resource.collection(&namespace), &previous))
                        .await?
                }
            };
            if resource.has_subresource("status")
                && (status.is_some() || !previous.is_crd())
                && stored["status"] != previous["status"]
            {
                previous["metadata"]["resourceVersion"] = stored.resource_version().into();
                api.send(Request::put(format!("{path}/status"), &previous))
                    .await?;
            }
        } else if resource.kind == "Namespace" {
            continue;
        }
        installer.prove(&resource, &namespace, &name).await?;
    }
    Ok(())
}

/// False if a hook that the harness cannot bypass refuses.
pub async fn remove(
    api: &Api,
    resource: &Resource,
    path: &str,
    has_controllers: bool,
) -> Result<bool, api::Error> {
    let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
    let reply = api
        .send(Request::new(Method::DELETE, path).body(JSON, &options))
        .await?;
    if !reply.is_ok() {
        // 409 is for a namespace that is already on its way out.
        return Ok(matches!(reply.code, 404 | 409));
    }
    if resource.kind == CRD {
        // Its finalizer is the API server's own, and removes the objects of the kind.
        api.until("a CRD to go", Request::get(path), |reply: &Reply| {
            reply.code == 404
        })
        .await?;
    } else if !reply.body.items("/metadata/finalizers").is_empty() {
        let reply = api
            .send(Request::merge(
                path,
                &json!({"metadata": {"finalizers": null}}),
            ))
            .await?;
        if !reply.is_ok() && reply.code != 404 {
            return Ok(false);
        }
    }
    if resource.kind == "Namespace" && !has_controllers {
        let mut namespace = reply.body;
        namespace["spec"] = json!({"finalizers": []});
        namespace["metadata"] =
            json!({"name": namespace.name(), "uid": namespace["metadata"]["uid"]});
        api.send(Request::put(format!("{path}/finalize"), &namespace))
            .await?;
    }
    Ok(true)
}
