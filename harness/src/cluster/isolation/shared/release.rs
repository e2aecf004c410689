//! Lets go of an object that other runs, or the cluster's users, may have come to need.

use serde_json::{Value, json};

use super::{
    run_id::{MADE_LABEL, NOT_MADE_BY_A_RUN, RUN_LABEL_PREFIX, RunId},
    sweep::{self, Found},
};
use crate::{
    cluster::{
        client::{Api, Error, JSON, METADATA_LIST, Request, USER},
        discovery::Discovery,
        removal::remove,
    },
    k8s::{crd::Crd, object::Fields},
};

/// Takes the run's label off the object, and deletes it if nobody else needs it. False if refused.
pub async fn release(api: &Api, found: &Found, id: &RunId) -> Result<bool, Error> {
    let path = found.path();
    // Each write is for the version that was read, so a run that joins meanwhile causes a conflict.
    while let Some(object) = api.find(&path).await? {
        let version = object.resource_version();
        let request = if has_other_runs(&object, id) {
            unlabelling(&path, version, &json!({id.label(): null}))
        } else if is_adopted(api, &object).await? {
            unlabelling(&path, version, &json!({id.label(): null, MADE_LABEL: null}))
        } else {
            let options = json!({"preconditions": {"resourceVersion": version}});
            Request::delete(&path).body(JSON, &options)
        };
        let reply = api.send(request).await?;
        let has_finalizers = !reply.body.items("/metadata/finalizers").is_empty();
        if reply.is_ok() && reply.body.is_being_deleted() && has_finalizers {
            remove(api, &found.resource, &path).await?;
        }
        if reply.code != 409 || object.is_being_deleted() {
            return Ok(reply.is_ok() || matches!(reply.code, 404 | 409));
        }
    }
    Ok(true)
}

fn unlabelling(path: &str, version: &str, labels: &Value) -> Request {
    let patch = json!({"metadata": {"resourceVersion": version, "labels": labels}});
    Request::merge(path, &patch)
}

fn has_other_runs(object: &Value, id: &RunId) -> bool {
    let Some(labels) = object["metadata"]["labels"].as_object() else {
        return false;
    };
    let mut keys = labels.keys();
    keys.any(|key| key.starts_with(RUN_LABEL_PREFIX) && *key != id.label())
}

/// Whether a stranger has applied the object over ours, or keeps objects in it or of its kind.
async fn is_adopted(api: &Api, object: &Value) -> Result<bool, Error> {
    let managers = object.items("/metadata/managedFields");
    if managers.iter().any(is_strangers_write) {
        Ok(true)
    } else if object.is_crd() {
        has_strangers_of_kind(api, object).await
    } else if object.is_namespace() {
        has_strangers_inside(api, object.name()).await
    } else {
        Ok(false)
    }
}

/// Whether an entry of `managedFields` is a person's or an installer's, and not a controller's.
fn is_strangers_write(entry: &Value) -> bool {
    let manager = entry.text("/manager");
    if !entry["subresource"].is_null() || manager.starts_with(USER) {
        return false;
    }
    let is_installer = manager.starts_with("kubectl") || manager == "helm";
    is_installer || (entry["operation"] == "Apply" && !manager.ends_with("-controller"))
}

async fn has_strangers_of_kind(api: &Api, crd: &Value) -> Result<bool, Error> {
    let Some(collection) = Crd::read(crd).ok().and_then(|crd| crd.collection()) else {
        return Ok(false);
    };
    // A list that fails must not pass for an empty one here, or the strangers' objects would go.
    let list = Request::get(collection)
        .with("labelSelector", NOT_MADE_BY_A_RUN)
        .accepting(METADATA_LIST);
    let list = api.send(list).await?.unless(&[404])?.unwrap_or_default();
    for item in list.items("/items") {
        if item.namespace().is_empty() {
            return Ok(true);
        }
        // What a webhook made in a scenario's namespace is going with that namespace.
        let home = format!("/api/v1/namespaces/{}", item.namespace());
        let home = api.find(&home).await?;
        if home.is_some_and(|home| !home.is_being_deleted()) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn has_strangers_inside(api: &Api, namespace: &str) -> Result<bool, Error> {
    let discovery = Discovery::fetch(api).await?;
    let inside = sweep::find(api, &discovery, namespace, NOT_MADE_BY_A_RUN).await?;
    Ok(!inside.iter().all(is_automatic))
}

/// Every namespace gets an account and a ConfigMap, and webhooks keep their locks in Leases.
fn is_automatic(found: &Found) -> bool {
    matches!(
        (found.resource.kind.as_str(), found.object.name()),
        ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt") | ("Lease", _)
    )
}
