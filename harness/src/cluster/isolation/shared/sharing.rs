//! Stores a manifest that other runs, or the cluster's users, may have stored too.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    departure::Departure,
    run_id::{MADE_LABEL, RunId},
};
use crate::{
    cluster::{
        client::{Api, Reply, Request},
        isolation::Error,
        wait::Wait,
    },
    host::runtime::fingerprint,
    k8s::{containment::first_difference, object::Fields, resource::Resource},
};

/// On each manifest that a run made, with the fingerprint of what it wrote.
const CONTENT: &str = "admitkit/content";
/// The longest wait for an old object to go, even while the cluster makes progress.
const DEPARTURE_TIME: Duration = Duration::from_mins(10);

/// Makes the object, or joins the runs that use it, or uses a stranger's equal one. Only a create
/// has a reply.
pub async fn share(
    api: &Api,
    id: &RunId,
    resource: &Resource,
    wanted: Value,
) -> Result<Option<Reply>, Error> {
    let path = resource.path(wanted.namespace(), wanted.name());
    let content = fingerprint(wanted.to_string());
    let mut wait = Wait::until(format!("the old {} to go", wanted.title())).at_most(DEPARTURE_TIME);
    let mut departure = Departure::default();
    loop {
        match api.find(&path).await? {
            None => {
                let reply = api.send(creation(id, resource, &wanted, &content)).await?;
                if reply.code != 409 {
                    return Ok(Some(reply));
                }
            }
            Some(found) if found.is_being_deleted() => departure.check(api, &found).await?,
            Some(found) => {
                if found["metadata"]["annotations"][CONTENT] != content {
                    check_equal(&wanted, &found)?;
                }
                if !is_made_by_a_run(&found) || join(api, id, &path, &found).await? {
                    return Ok(None);
                }
            }
        }
        wait.pause().await?;
    }
}

fn creation(id: &RunId, resource: &Resource, wanted: &Value, content: &str) -> Request {
    let mut object = wanted.clone();
    let marks = json!({"metadata": {"labels": id.labels(), "annotations": {CONTENT: content}}});
    json_patch::merge(&mut object, &marks);
    Request::post(resource.collection(object.namespace()), &object)
        .with("fieldValidation", "Strict")
}

fn is_made_by_a_run(object: &Value) -> bool {
    object["metadata"]["labels"][MADE_LABEL].is_string()
}

/// Adds this run's label. False if the object has changed or gone since it was read.
async fn join(api: &Api, id: &RunId, path: &str, found: &Value) -> Result<bool, Error> {
    let metadata = json!({"resourceVersion": found.resource_version(), "labels": id.labels()});
    let reply = api.send(Request::merge(path, &json!({"metadata": metadata})));
    Ok(reply.await?.unless(&[404, 409])?.is_some())
}

fn check_equal(wanted: &Value, found: &Value) -> Result<(), Error> {
    let Some(field) = difference(wanted, found) else {
        return Ok(());
    };
    let owner = if is_made_by_a_run(found) {
        "another run has made"
    } else {
        "it already has"
    };
    let title = wanted.title();
    Err(Error::Conflict(format!(
        "{owner} a {title} that differs at {field}"
    )))
}

/// The first field in which a stored object is not the wanted one. Labels and the server's defaults
/// do not count.
fn difference(wanted: &Value, found: &Value) -> Option<String> {
    if wanted.is_namespace() {
        return None;
    }
    let mut content = wanted.as_object()?.clone();
    // The server turns `stringData` into `data`.
    for key in ["metadata", "status", "stringData"] {
        content.remove(key);
    }
    if let Some((path, ..)) = first_difference(&content.into(), found) {
        return Some(path);
    }
    // A CRD's extra rules or defaults would change results, so its schemas are compared both ways.
    let (stored, stated) = (schemas(found), schemas(wanted));
    let (path, ..) = first_difference(&stored, &stated)?;
    Some(format!("/spec/versions{path}"))
}

/// Each version's schema, by the version's name.
fn schemas(crd: &Value) -> Value {
    let versions = crd.items("/spec/versions").iter();
    versions
        .map(|version| (version.text("/name").to_owned(), version["schema"].clone()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(schema: &Value) -> Value {
        json!({"spec": {"versions": [{"name": "v1", "schema": schema}]}})
    }

    #[test]
    fn labels_and_defaults_do_not_count() {
        let wanted = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"size": 1}});
        let found = json!({"metadata": {}, "spec": {"size": 1, "defaulted": true}});
        assert_eq!(difference(&wanted, &found), None);
        let found = json!({"spec": {"size": 2}});
        assert_eq!(difference(&wanted, &found).unwrap(), "/spec/size");
    }

    #[test]
    fn a_stored_crd_may_not_have_more_rules() {
        let wanted = crd(&json!({"type": "string"}));
        let found = crd(&json!({"type": "string", "maxLength": 3}));
        let field = difference(&wanted, &found).unwrap();
        assert_eq!(field, "/spec/versions/v1/maxLength");
    }
}
