//! Takes back what a scenario did, past hooks and finalizers.

use std::sync::Arc;

use serde_json::Value;

use super::{Environment, Error, store::status_patch};
use crate::{
    cluster::{
        barriers::Write,
        client::{self, Api, Request},
        removal,
    },
    k8s::{
        object::{self, Fields},
        resource::Resource,
    },
};

/// An object that a scenario wrote to.
#[derive(Debug)]
pub struct Undo {
    pub resource: Arc<Resource>,
    pub namespace: String,
    pub name: String,
    /// What was there before, unless the scenario made the object.
    pub previous: Option<Value>,
}

/// Undoes the changes, the last first.
pub async fn undo(environment: &Environment, changes: Vec<Undo>) -> Result<(), Error> {
    let api = environment.api();
    let mut is_anything_left = false;
    for change in changes.into_iter().rev() {
        let is_namespace = change.resource.is_namespace();
        let current = change.current_to_overwrite(api).await?;
        // A namespace would hang on an object that a `deployed` webhook holds on to. The final
        // sweep tries again.
        if current.is_none() && !(is_namespace && is_anything_left) {
            is_anything_left |= !change.remove(environment).await?;
        }
        match &change.previous {
            Some(previous) => change.restore(api, previous.clone(), current).await?,
            None if is_namespace => continue,
            None => {}
        }
        let write = Write {
            resource: &change.resource,
            namespace: &change.namespace,
            name: &change.name,
        };
        environment.settle(write).await?;
    }
    Ok(())
}

impl Undo {
    fn path(&self) -> String {
        self.resource.path(&self.namespace, &self.name)
    }

    /// The stored object, if the previous one can be written over it.
    async fn current_to_overwrite(&self, api: &Api) -> Result<Option<Value>, client::Error> {
        if self.previous.is_none() {
            return Ok(None);
        }
        let current = api.find(&self.path()).await?;
        Ok(current.filter(|current| !current.is_being_deleted()))
    }

    async fn remove(&self, environment: &Environment) -> Result<bool, client::Error> {
        let api = environment.api();
        let is_removed = removal::remove(api, &self.resource, &self.path()).await?;
        if is_removed && self.resource.is_namespace() && !environment.cluster.is_complete() {
            removal::finalize_namespace(api, &self.name).await?;
        }
        Ok(is_removed)
    }

    async fn restore(
        &self,
        api: &Api,
        mut previous: Value,
        current: Option<Value>,
    ) -> Result<(), client::Error> {
        object::strip_server_metadata(&mut previous);
        let request = match current {
            Some(current) => {
                previous["metadata"]["resourceVersion"] = current.resource_version().into();
                Request::put(self.path(), &previous)
            }
            None => Request::post(self.resource.collection(&self.namespace), &previous),
        };
        let stored = api.call(request).await?;

        let is_status_ours = status_patch(&self.resource, &previous).is_some()
            || (self.resource.has_subresource("status") && !previous.is_crd());
        if is_status_ours && stored["status"] != previous["status"] {
            previous["metadata"]["resourceVersion"] = stored.resource_version().into();
            let request = Request::put(format!("{}/status", self.path()), &previous);
            let reply = api.send(request).await?;
            if !reply.is_ok() {
                tracing::warn!(
                    self.name,
                    refusal = reply.message(),
                    "cannot restore a status"
                );
            }
        }
        Ok(())
    }
}
