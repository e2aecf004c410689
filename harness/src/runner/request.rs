//! Turns a step into an HTTP request.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Located, StepError};

pub(super) mod pod_request;
use crate::{
    cluster::client::{APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH, Request},
    k8s::{object::Fields, resource::encode},
    project::{
        config::serde_name,
        scenario::{Action, Patch, Verb},
    },
};

const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

/// The path of the object, or of the subresource that the action asks for.
pub fn path(action: &Action, located: &Located) -> String {
    match &action.subresource {
        Some(subresource) => format!("{}/{}", located.path(), encode(subresource)),
        None => located.path(),
    }
}

/// What is sent: an object, a patch, or null. `current` is the stored object, for an update.
pub fn body(
    action: &Action,
    located: &Located,
    current: Option<Value>,
) -> Result<Value, StepError> {
    if let Some(object) = action.object() {
        return Ok(addressed(object.clone(), located, current.as_ref()));
    }
    let Some(patch) = &action.patch else {
        return Ok(Value::Null);
    };
    if action.verb == Verb::Patch {
        let (Patch::Merge(patch) | Patch::Strategic(patch) | Patch::Json(patch)) = patch;
        return Ok(patch.clone());
    }
    // An update with a patch edits the stored object here, and sends all of it.
    let Some(current) = current else {
        let title = located.title();
        return Err(StepError::Mistake(format!("there is no {title} to update")));
    };
    edited(current, patch)
        .map_err(|cause| StepError::Mistake(format!("the patch does not apply: {cause}")))
}

/// Makes an object agree with the path that it is sent to, and with what is stored there.
fn addressed(mut object: Value, located: &Located, current: Option<&Value>) -> Value {
    // The object of a subresource, such as a Scale, has a kind and a version of its own.
    if object.kind() == located.resource.kind {
        object["apiVersion"] = located.resource.api_version().into();
    }
    if !object.namespace().is_empty() {
        object["metadata"]["namespace"] = located.namespace.as_str().into();
    }
    if let Some(current) = current {
        object["metadata"]["resourceVersion"] = current.resource_version().into();
    }
    object
}

fn edited(mut object: Value, patch: &Patch) -> Result<Value, Box<dyn std::error::Error>> {
    match patch {
        Patch::Merge(patch) | Patch::Strategic(patch) => json_patch::merge(&mut object, patch),
        Patch::Json(operations) => {
            json_patch::patch(&mut object, &json_patch::Patch::deserialize(operations)?)?;
        }
    }
    Ok(object)
}

/// The request that sends `body`, under the name of a field manager.
pub fn build(action: &Action, located: &Located, body: &Value, manager: &str) -> Request {
    let path = path(action, located);
    let mut write = match action.verb {
        Verb::Get | Verb::Run => return Request::get(path),
        Verb::Connect => return pod_request::connection(action, path),
        Verb::Delete => return deletion(action, path),
        Verb::DeleteCollection => return deletion(action, located.collection()),
        Verb::Create if action.subresource.is_some() => Request::post(path, body),
        Verb::Create => Request::post(located.collection(), body),
        Verb::Update => Request::put(path, body),
        Verb::Apply => Request::new(Method::PATCH, path)
            .body(APPLY_PATCH, body)
            .with("force", "true"),
        Verb::Patch => {
            Request::new(Method::PATCH, path).body(media_type(action.patch.as_ref()), body)
        }
    };
    if action.dry_run {
        write = write.with("dryRun", "All");
    }
    write
        .with("fieldValidation", &serde_name(action.field_validation))
        .with("fieldManager", manager)
}

fn media_type(patch: Option<&Patch>) -> &'static str {
    match patch {
        Some(Patch::Json(_)) => JSON_PATCH,
        Some(Patch::Strategic(_)) => STRATEGIC_PATCH,
        Some(Patch::Merge(_)) | None => MERGE_PATCH,
    }
}

fn deletion(action: &Action, path: String) -> Request {
    let mut request = Request::new(Method::DELETE, path);
    if let Some(selector) = &action.selector {
        request = request.with("labelSelector", selector);
    }
    // A delete's body overrides its query, so the dry run is stated there.
    let options = if action.dry_run {
        json!({"dryRun": ["All"]})
    } else {
        json!({})
    };
    request.body(JSON, &options)
}
