//! Turns a step into an HTTP request.

use http::Method;
use serde_json::{Value, json};

use super::{StepError, locate::Located};
use crate::{
    api::{self, JSON, JSON_PATCH, MERGE_PATCH, Request},
    config::serde_name,
    object::Fields,
    scenario::{Action, Patch, Verb},
};

const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

/// The path of the object or its subresource.
pub fn path(action: &Action, located: &Located) -> String {
    action
        .subresource
        .iter()
        .fold(located.path(), |path, subresource| {
            format!("{path}/{}", api::encode(subresource))
        })
}

/// What is sent. `current` is the stored object, for an update.
pub fn body(
    action: &Action,
    located: &Located,
    current: Option<Value>,
) -> Result<Value, StepError> {
    let mut object = match (action.object(), &action.patch, action.verb) {
        (Some(object), ..) => object.clone(),
        (
            _,
            Some(Patch::Merge(patch) | Patch::Strategic(patch) | Patch::Json(patch)),
            Verb::Patch,
        ) => {
            return Ok(patch.clone());
        }
        (_, Some(patch), _) => {
            let absent = || {
                StepError::Mistake(format!(
                    "there is no {}/{} to update",
                    located.resource.kind, located.name
                ))
            };
            let mut object = current.clone().ok_or_else(absent)?;
            match patch {
                Patch::Merge(patch) | Patch::Strategic(patch) => {
                    json_patch::merge(&mut object, patch)
                }
                Patch::Json(patch) => serde_json::from_value::<json_patch::Patch>(patch.clone())
                    .map_err(|error| error.to_string())
                    .and_then(|patch| {
                        json_patch::patch(&mut object, &patch).map_err(|error| error.to_string())
                    })
                    .map_err(|cause| {
                        StepError::Mistake(format!("the patch does not apply: {cause}"))
                    })?,
            }
            return Ok(object);
        }
        _ => return Ok(Value::Null),
    };
    if object.kind() == located.resource.kind {
        object["apiVersion"] = located.resource.api_version().into();
    }
    if !object.namespace().is_empty() {
        object["metadata"]["namespace"] = located.namespace.as_str().into();
    }
    if let Some(current) = current {
        object["metadata"]["resourceVersion"] = current.resource_version().into();
    }
    Ok(object)
}

pub fn build(action: &Action, located: &Located, body: &Value, manager: &str) -> Request {
    let path = path(action, located);
    let mut request = match (action.verb, &action.patch) {
        (Verb::Get, _) => return Request::get(path),
        (Verb::Delete | Verb::DeleteCollection, _) => {
            let path = if action.verb == Verb::Delete {
                path
            } else {
                located.collection()
            };
            let request = Request::new(Method::DELETE, path);
            let request = action.selector.iter().fold(request, |request, selector| {
                request.with("labelSelector", selector)
            });
            // A body overrides the query, so the dry run is stated there.
            return request.body(
                JSON,
                &if action.dry_run {
                    json!({"dryRun": ["All"]})
                } else {
                    json!({})
                },
            );
        }
        (Verb::Create, _) => Request::post(
            if action.subresource.is_some() {
                path
            } else {
                located.collection()
            },
            body,
        ),
        (Verb::Update, _) => Request::put(path, body),
        (Verb::Apply, _) => Request::new(Method::PATCH, path)
            .body(api::APPLY_PATCH, body)
            .with("force", "true"),
        (Verb::Patch, Some(Patch::Json(_))) => {
            Request::new(Method::PATCH, path).body(JSON_PATCH, body)
        }
        (Verb::Patch, Some(Patch::Strategic(_))) => {
            Request::new(Method::PATCH, path).body(STRATEGIC_PATCH, body)
        }
        (Verb::Patch, _) => Request::new(Method::PATCH, path).body(MERGE_PATCH, body),
    };
    if action.dry_run {
        request = request.with("dryRun", "All");
    }
    request
        .with("fieldValidation", "Strict")
        .with("fieldManager", manager)
}

/// How the snapshot names the step's object.
pub fn subject(action: &Action, located: &Located) -> String {
    let kind = &located.resource.kind;
    match action
        .object()
        .map(|object| object.text("/metadata/generateName"))
    {
        Some(prefix) if located.name.is_empty() && !prefix.is_empty() => {
            format!("{kind}/{prefix}{{generated}}")
        }
        _ if located.name.is_empty() => kind.clone(),
        _ => format!("{kind}/{}", located.name),
    }
}

/// What the snapshot says of how the step asked.
pub fn options(action: &Action, located: &Located, own_namespace: &str) -> Vec<String> {
    let elsewhere = !located.namespace.is_empty() && located.namespace != own_namespace;
    [
        elsewhere.then(|| format!("in {}", located.namespace)),
        action.selector.clone(),
        action.subresource.clone(),
        action
            .api_version
            .as_ref()
            .map(|_| located.resource.version.clone()),
        action.user.as_ref().map(|user| format!("as {}", user.name)),
        action.dry_run.then(|| "dry run".to_owned()),
        action.bypass.then(|| "bypass".to_owned()),
        action
            .fault
            .as_ref()
            .map(|fault| format!("fault: {}", serde_name(fault.with))),
    ]
    .into_iter()
    .flatten()
    .collect()
}
