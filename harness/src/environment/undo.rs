//! Takes back what a scenario did, past hooks and finalizers.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{Environment, Error};
use crate::{
    cluster::{
        barriers::Write,
        client::{self, Api, Reply, Request},
        concurrency::try_each_concurrently,
        isolation::SCENARIO_LABEL,
        removal::{self, Removal},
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
    let made_namespaces = changes.iter().filter(|change| change.is_made_namespace());
    let made_namespaces: BTreeSet<_> = made_namespaces.map(|made| made.name.clone()).collect();
    for change in &mut changes {
        // Whoever made such an object, it was not there before the scenario.
        if made_namespaces.contains(&change.namespace) {
            change.previous = None;
        }
    }
    for namespace in &made_namespaces {
        changes.extend(side_effects(environment, namespace).await?);
    }
    changes.reverse();
    let (mut changed, made): (Vec<_>, Vec<_>) = changes
        .into_iter()
        .partition(|change| change.previous.is_some());
    let (namespaces, objects): (Vec<_>, Vec<_>) = made
        .into_iter()
        .partition(|made| made.resource.is_namespace());

    let mut held = Vec::new();
    for object in objects {
        if !object.remove_and_settle(environment).await?.is_gone() {
            held.push(object);
        }
    }

    // An object can be put back only once its kind and its namespace are there again.
    changed.sort_by_key(|change| !(change.resource.is_crd() || change.resource.is_namespace()));
    for change in changed {
        change.restore(environment).await?;
    }

    // What held on to an object, such as a policy without its parameter, may be mended by now.
    for object in held {
        if let Removal::Refused(reply) = object.remove_and_settle(environment).await? {
            // A guest's final sweep tries again, and names what is left. Until then the namespaces
            // stay, since one would hang on such an object.
            if environment.isolation.is_guest() {
                return Ok(());
            }
            // A later scenario could pass on it.
            reply.ok()?;
        }
    }
    remove_namespaces(environment, &namespaces).await
}

/// Fails if one stays that a later scenario could name, and would then find with its old labels.
async fn remove_namespaces(environment: &Environment, namespaces: &[Undo]) -> Result<(), Error> {
    let removals = try_each_concurrently(namespaces, |one| one.remove(environment)).await?;
    // A guest's final sweep tries again.
    if environment.isolation.is_guest() {
        return Ok(());
    }
    for (namespace, removal) in namespaces.iter().zip(removals) {
        let Removal::Refused(reply) = removal else {
            continue;
        };
        let stored = environment.api().find(&namespace.path()).await?;
        // A scenario's own namespace is empty by now, and no other gets its name.
        let is_scenarios_own =
            stored.is_some_and(|stored| stored["metadata"]["labels"][SCENARIO_LABEL].is_string());
        if !is_scenarios_own {
            reply.ok()?;
        }
    }
    Ok(())
}

/// The objects in a scenario's namespace that are of a kind which a server has made there.
pub async fn side_effects(environment: &Environment, namespace: &str) -> Result<Vec<Undo>, Error> {
    let discovery = environment.discovery();
    let mut made = Vec::new();
    for server in &environment.webhooks {
        let kinds = server.creations().map(|all| all.take(namespace));
        for (group, plural) in kinds.unwrap_or_default() {
            let mut served = discovery.preferred();
            let found = served.find(|kind| kind.group == group && kind.plural == plural);
            // A review is answered with 201 too, but nothing is stored.
            let Some(resource) = found.filter(|kind| kind.can("list")) else {
                continue;
            };
            let list = Request::get(resource.collection(namespace));
            for object in environment.api().send(list).await?.objects()? {
                made.push(Undo {
                    resource: resource.clone(),
                    namespace: namespace.to_owned(),
                    name: object.name().to_owned(),
                    previous: None,
                });
            }
        }
    }
    Ok(made)
}

/// Removes objects all at once, and says whether each has gone.
///
/// This does not wait for the API server's caches, so it is for objects that no other namespace
/// depends on.
pub async fn clear(environment: &Environment, made: &[Undo]) -> Result<bool, Error> {
    let removals = try_each_concurrently(made, |object| object.remove(environment)).await?;
    Ok(removals.iter().all(Removal::is_gone))
}

impl Undo {
    pub fn is_made_namespace(&self) -> bool {
        self.previous.is_none() && self.resource.is_namespace()
    }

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

    async fn remove(&self, environment: &Environment) -> Result<Removal, client::Error> {
        let api = environment.api();
        let removal = removal::remove(api, &self.resource, &self.path()).await?;
        if removal.is_gone() && self.resource.is_namespace() && !environment.cluster.is_complete() {
            removal::finalize_namespace(api, &self.name).await?;
        }
        Ok(removal)
    }

    async fn remove_and_settle(&self, environment: &Environment) -> Result<Removal, Error> {
        let removal = self.remove(environment).await?;
        self.settle(environment).await?;
        Ok(removal)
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
            if let Removal::Refused(reply) = self.remove(environment).await? {
                reply.ok()?;
            }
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
