//! Takes back what a scenario did, past hooks and finalizers.

use std::sync::Arc;

use serde_json::Value;

use super::{Environment, Error};
use crate::{
    cluster::{
        barriers::Write,
        client::{self, Api, Reply, Request},
        concurrency::try_each_concurrently,
        removal,
    },
    k8s::{
        object::{self, Fields},
        resource::Resource,
    },
};

/// A controller may write an object between our read and our write, but not many times in a row.
const MOST_WRITES: usize = 20;

/// An object that a scenario wrote to.
#[derive(Debug)]
pub struct Undo {
    pub resource: Arc<Resource>,
    pub namespace: String,
    pub name: String,
    /// What was there before, unless the scenario made the object.
    pub previous: Option<Value>,
}

/// Removes what was made, the last first, and then puts back what was changed.
pub async fn undo(environment: &Environment, mut changes: Vec<Undo>) -> Result<(), Error> {
    changes.reverse();
    let (mut changed, made): (Vec<_>, Vec<_>) = changes
        .into_iter()
        .partition(|change| change.previous.is_some());
    let (namespaces, objects): (Vec<_>, Vec<_>) = made
        .into_iter()
        .partition(|made| made.resource.is_namespace());

    let mut is_all_removed = true;
    for object in objects {
        is_all_removed &= object.remove(environment).await?;
        object.settle(environment).await?;
    }
    // A namespace would hang on an object that a `deployed` webhook holds on to. The final sweep
    // tries again.
    if is_all_removed {
        clear(environment, &namespaces).await?;
    }

    // An object can be put back only once its kind and its namespace are there again.
    changed.sort_by_key(|change| !(change.resource.is_crd() || change.resource.is_namespace()));
    for change in changed {
        change.restore(environment).await?;
    }
    Ok(())
}

/// Removes objects all at once, and says whether each has gone.
///
/// This does not wait for the API server's caches, so it is for objects that no other namespace
/// depends on.
pub async fn clear(environment: &Environment, made: &[Undo]) -> Result<bool, Error> {
    let removed = try_each_concurrently(made, |object| object.remove(environment)).await?;
    Ok(removed.into_iter().all(|is_removed| is_removed))
}

impl Undo {
    fn path(&self) -> String {
        self.resource.path(&self.namespace, &self.name)
    }

    async fn settle(&self, environment: &Environment) -> Result<(), Error> {
        let write = Write {
            resource: &self.resource,
            namespace: &self.namespace,
            name: &self.name,
        };
        environment.settle(write).await
    }

    /// Gives false if a hook that the harness cannot bypass refuses.
    async fn remove(&self, environment: &Environment) -> Result<bool, client::Error> {
        let api = environment.api();
        let is_removed = removal::remove(api, &self.resource, &self.path()).await?;
        if is_removed && self.resource.is_namespace() && !environment.cluster.is_complete() {
            removal::finalize_namespace(api, &self.name).await?;
        }
        Ok(is_removed)
    }

    /// Makes the object what it was before.
    async fn restore(&self, environment: &Environment) -> Result<(), Error> {
        let Some(previous) = &self.previous else {
            return Ok(());
        };
        let api = environment.api();
        let mut outcome = self.write_back(api, previous).await?;
        if matches!(outcome, Written::Terminating | Written::Refused(_)) {
            // A field may be immutable, or may only grow. No such rule applies to a new object.
            tracing::debug!(
                self.name,
                "an object cannot be changed back, so it is made anew"
            );
            self.remove(environment).await?;
            let read = Request::get(self.path());
            api.until(&self.departure(), read, |reply| reply.code == 404)
                .await?;
            self.settle(environment).await?;
            outcome = self.write_back(api, previous).await?;
        }
        match outcome {
            Written::Untouched => Ok(()),
            Written::Stored => self.settle(environment).await,
            Written::Terminating => Err(client::Error::Waited(self.departure()).into()),
            Written::Refused(reply) => Ok(reply.ok().map(drop)?),
        }
    }

    /// What a wait for the object's removal is called.
    fn departure(&self) -> String {
        format!("the changed {}/{} to go", self.resource.kind, self.name)
    }

    /// Stores the previous object and its status, over whatever is there.
    async fn write_back(&self, api: &Api, previous: &Value) -> Result<Written, client::Error> {
        let mut attempts = 1;
        loop {
            let current = api.find(&self.path()).await?;
            match self.write_over(api, previous, current).await? {
                Written::Refused(reply) if reply.code == 409 && attempts < MOST_WRITES => {
                    attempts += 1;
                }
                written => return Ok(written),
            }
        }
    }

    async fn write_over(
        &self,
        api: &Api,
        previous: &Value,
        current: Option<Value>,
    ) -> Result<Written, client::Error> {
        let mut object = previous.clone();
        object::strip_server_metadata(&mut object);
        let request = match current {
            Some(current) if current.resource_version() == previous.resource_version() => {
                return Ok(Written::Untouched);
            }
            Some(current) if current.is_being_deleted() => return Ok(Written::Terminating),
            Some(current) => {
                object["metadata"]["resourceVersion"] = current.resource_version().into();
                Request::put(self.path(), &object)
            }
            None => Request::post(self.resource.collection(&self.namespace), &object),
        };
        let mut reply = api.send(request).await?;

        if reply.is_ok()
            && self.has_own_status(previous)
            && reply.body["status"] != previous["status"]
        {
            object["metadata"]["resourceVersion"] = reply.body.resource_version().into();
            let path = format!("{}/status", self.path());
            reply = api.send(Request::put(path, &object)).await?;
        }
        Ok(if reply.is_ok() {
            Written::Stored
        } else {
            Written::Refused(reply)
        })
    }

    /// Whether a status has to be written by itself. Some kinds' is the API server's to write.
    fn has_own_status(&self, previous: &Value) -> bool {
        let is_servers = self.resource.is_crd() || self.resource.is_namespace();
        self.resource.has_subresource("status") && !is_servers && !previous.is_policy()
    }
}

/// What came of writing an object's previous state.
enum Written {
    /// It had not changed, as when the scenario's write was denied.
    Untouched,
    Stored,
    /// It is on its way out, and no write can call it back.
    Terminating,
    Refused(Reply),
}
