//! Removes what a run made on a shared cluster: at its end, or after its death.

use std::sync::Arc;

use serde_json::Value;

use super::{lease, release::release, run_id::RunId};
use crate::{
    cluster::{
        client::{Api, Error, METADATA_LIST, Request},
        concurrency::try_each_concurrently,
        discovery::Discovery,
        isolation::SCENARIO_LABEL,
        removal::remove,
    },
    k8s::{
        object::{ADMISSION_GROUP, Fields},
        resource::Resource,
    },
};

/// A stored object, of which only the metadata has been read.
pub struct Found {
    pub resource: Arc<Resource>,
    pub object: Value,
}

impl Found {
    pub fn path(&self) -> String {
        self.resource
            .path(self.object.namespace(), self.object.name())
    }

    /// Whether other objects go when this one does.
    fn holds_others(&self) -> bool {
        self.resource.is_namespace() || self.resource.is_crd()
    }

    fn is_scenario_namespace(&self) -> bool {
        self.object["metadata"]["labels"][SCENARIO_LABEL].is_string()
    }

    /// Hooks go first, and what holds other objects goes last.
    fn removal_rank(&self) -> u8 {
        if self.resource.group == ADMISSION_GROUP {
            0
        } else if self.resource.is_crd() {
            2
        } else if self.resource.is_namespace() {
            3
        } else {
            1
        }
    }
}

pub async fn dead_runs(api: &Api) -> Result<(), Error> {
    for id in lease::dead_runs(api).await? {
        let left = run(api, &id).await?;
        tracing::info!(run = id.0, ?left, "swept up after a dead run");
    }
    Ok(())
}

/// Sweeps up after one run, and gives the paths of what could not be removed.
pub async fn run(api: &Api, id: &RunId) -> Result<Vec<String>, Error> {
    let discovery = &Discovery::fetch(api).await?;
    let mut labelled = find(api, discovery, "", &id.label()).await?;
    labelled.retain(|found| !found.object.is_being_deleted());
    let (namespaces, mut shared): (Vec<_>, Vec<_>) =
        labelled.into_iter().partition(Found::is_scenario_namespace);

    let mut made = made_outside_namespaces(api, discovery, id).await?;
    for namespace in &namespaces {
        made.extend(find(api, discovery, namespace.object.name(), "").await?);
    }
    let (holders, made): (Vec<_>, Vec<_>) = made.into_iter().partition(Found::holds_others);
    let mut left = remove_all(api, made).await?;
    for namespace in &namespaces {
        // A namespace that is deleted with such an object in it is out of the next sweep's reach.
        let name = namespace.object.name();
        if left.iter().all(|left| left.object.namespace() != name) {
            remove(api, &namespace.resource, &namespace.path()).await?;
        }
    }

    shared.extend(holders);
    shared.sort_by_key(Found::removal_rank);
    for found in shared {
        if !release(api, &found, id).await? {
            left.push(found);
        }
    }
    // While its Lease is there, later runs try again.
    if left.is_empty() {
        lease::give_up(api, id).await?;
    }
    Ok(left.iter().map(Found::path).collect())
}

/// Gives what could not be removed. A hook may keep one object for as long as another is there, so
/// the passes repeat while they help.
async fn remove_all(api: &Api, mut objects: Vec<Found>) -> Result<Vec<Found>, Error> {
    loop {
        let count = objects.len();
        let mut left = Vec::new();
        for found in objects {
            if !remove(api, &found.resource, &found.path()).await?.is_gone() {
                left.push(found);
            }
        }
        if left.len() == count {
            return Ok(left);
        }
        objects = left;
    }
}

/// Every object that matches a label selector, in one namespace or, if that is empty, anywhere.
pub async fn find(
    api: &Api,
    discovery: &Discovery,
    namespace: &str,
    selector: &str,
) -> Result<Vec<Found>, Error> {
    let resources = discovery.preferred().filter(|resource| {
        let is_in_reach = resource.namespaced || namespace.is_empty();
        is_in_reach && resource.can("list") && resource.can("delete") && resource.kind != "Event"
    });
    let resources: Vec<_> = resources.collect();
    let lists = try_each_concurrently(&resources, |resource| {
        list_metadata(api, resource.collection(namespace), selector)
    });
    let mut found = Vec::new();
    for (resource, list) in resources.iter().zip(lists.await?) {
        found.extend(list.into_iter().map(|object| Found {
            resource: Arc::clone(resource),
            object,
        }));
    }
    Ok(found)
}

pub async fn list_metadata(
    api: &Api,
    collection: String,
    selector: &str,
) -> Result<Vec<Value>, Error> {
    let request = Request::get(collection)
        .with("labelSelector", selector)
        .accepting(METADATA_LIST);
    // A kind that has gone, or an aggregated API that is down, holds nothing of ours.
    let list = api.send(request).await?.unless(&[403, 404, 405, 503])?;
    Ok(list.unwrap_or_default().items("/items").to_vec())
}

/// What the run's scenarios created outside their namespaces. They never write to what others
/// made, so all that has the run's field manager is theirs.
async fn made_outside_namespaces(
    api: &Api,
    discovery: &Discovery,
    id: &RunId,
) -> Result<Vec<Found>, Error> {
    let manager = id.name();
    let mut made = Vec::new();
    for collection in lease::journal_of(api, id).await? {
        for object in list_metadata(api, collection.clone(), "").await? {
            let managers = object.items("/metadata/managedFields");
            if managers.iter().all(|entry| entry["manager"] != manager) {
                continue;
            }
            let mut resources = discovery.0.iter();
            if let Some(resource) =
                resources.find(|resource| resource.collection(object.namespace()) == collection)
            {
                let resource = resource.clone();
                made.push(Found { resource, object });
            }
        }
    }
    Ok(made)
}
