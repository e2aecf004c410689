//! The stored objects that a write reaches, whether it names them or not.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    cluster::{
        client::{Api, Error, Request},
        concurrency::try_each_concurrently,
    },
    environment::Environment,
    k8s::{object::Fields, resource::Resource},
    project::scenario::{Action, Verb},
    runner::Located,
};

/// An object as it is stored, and where.
pub type Stored = (Located, Value);

/// The objects that a write may change.
pub async fn affected(api: &Api, action: &Action, located: &Located) -> Result<Vec<Value>, Error> {
    match action.verb {
        Verb::Create if action.subresource.is_none() => Ok(Vec::new()),
        Verb::DeleteCollection => {
            let selector = action.selector.as_deref().unwrap_or_default();
            let found = list(api, &located.resource, &located.namespace, selector).await?;
            Ok(found.into_iter().map(|(_, object)| object).collect())
        }
        _ => Ok(api.find(&located.path()).await?.into_iter().collect()),
    }
}

/// The objects that go with one that is deleted: those of a CRD's kind, or those in a namespace.
pub async fn of(environment: &Environment, holder: &Located) -> Result<Vec<Stored>, Error> {
    if holder.resource.is_namespace() {
        return in_namespace(environment, &holder.name).await;
    }
    if !holder.resource.is_crd() {
        return Ok(Vec::new());
    }
    let discovery = environment.discovery();
    let defined = discovery
        .preferred()
        .find(|resource| resource.full_name() == holder.name);
    match defined {
        Some(resource) => list(environment.api(), resource, "", "").await,
        None => Ok(Vec::new()),
    }
}

/// The objects of every kind in a namespace. This takes a request for each kind.
pub async fn in_namespace(
    environment: &Environment,
    namespace: &str,
) -> Result<Vec<Stored>, Error> {
    let discovery = environment.discovery();
    // Events only tell of other objects, and are served in two groups.
    let kinds = discovery.preferred().filter(|resource| {
        resource.namespaced
            && resource.can("list")
            && resource.can("delete")
            && resource.kind != "Event"
    });
    let kinds: Vec<_> = kinds.collect();
    let lists = try_each_concurrently(kinds, |resource| {
        list_if_served(environment.api(), resource, namespace)
    });
    Ok(lists.await?.into_iter().flatten().collect())
}

/// One kind that cannot be listed, as when its conversion hook is down, must not hide the others.
async fn list_if_served(
    api: &Api,
    resource: &Arc<Resource>,
    namespace: &str,
) -> Result<Vec<Stored>, Error> {
    match list(api, resource, namespace, "").await {
        Err(error @ Error::Refused { .. }) => {
            tracing::warn!(%error, "cannot list one kind in a namespace");
            Ok(Vec::new())
        }
        listed => listed,
    }
}

/// The objects in a collection, each fit to be sent back.
async fn list(
    api: &Api,
    resource: &Arc<Resource>,
    namespace: &str,
    selector: &str,
) -> Result<Vec<Stored>, Error> {
    let request = Request::get(resource.collection(namespace)).with("labelSelector", selector);
    // If the selector is malformed, the step's own request is refused for it too.
    let reply = api.send(request).await?;
    if matches!(reply.code, 400 | 404) {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for object in reply.objects()? {
        let located = Located {
            resource: resource.clone(),
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
        };
        found.push((located, object));
    }
    Ok(found)
}
