//! The requests that go to a Pod's subresources: connections, bindings and evictions.

use serde_json::{Value, json};

use crate::{
    cluster::client::{Reply, Request},
    k8s::object::Fields,
    project::scenario::{Action, Subject, Verb},
};

/// The subresources that are streams, which admission sees as CONNECT whatever the HTTP method.
const STREAMS: [&str; 3] = ["exec", "attach", "portforward"];
/// How a connection ends once admission has let it through. No step asks for the upgrade to a
/// stream, so nothing ever runs in a container, even where there is one.
const ADMITTED_ENDINGS: [&str; 5] = [
    "does not have a host assigned",
    "Upgrade request required",
    "error dialing backend",
    "no preferred addresses found",
    "you must specify at least 1 of stdin, stdout, stderr",
];

/// The action, with what its object implies spelled out.
pub fn spelled_out(mut action: Action) -> Action {
    let kind = action
        .object()
        .map(|object| (object.group(), object.kind()));
    match (action.subresource.as_deref(), kind) {
        // The scheduler binds through the Pod, and so that is where hooks guard it. The older
        // `bindings` resource takes an empty subresource.
        (None, Some(("", "Binding"))) => action.subresource = Some("binding".into()),
        (None, Some(("policy", "Eviction"))) => action.subresource = Some("eviction".into()),
        (Some(""), _) => action.subresource = None,
        (Some(subresource), _)
            if STREAMS.contains(&subresource)
                && matches!(action.verb, Verb::Get | Verb::Create) =>
        {
            action.verb = Verb::Connect;
            take_options(&mut action);
        }
        _ => {}
    }
    action
}

/// The API server reads an object such as a `PodExecOptions` only from the query.
fn take_options(action: &mut Action) {
    let Some(object) = action.object().cloned() else {
        return;
    };
    if action.namespace.is_none() && !object.namespace().is_empty() {
        action.namespace = Some(object.namespace().to_owned());
    }
    action.subject = Subject::Named {
        kind: "pods".into(),
        name: object.name().to_owned(),
    };
    if let Value::Object(mut fields) = object {
        fields.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"));
        action.options = fields;
    }
}

/// The request of a `connect`, with its options in the query. A list repeats its key.
pub fn connection(action: &Action, path: String) -> Request {
    let mut request = Request::new(http::Method::POST, path);
    for (key, option) in &action.options {
        let values = option
            .as_array()
            .map_or(std::slice::from_ref(option), Vec::as_slice);
        for value in values {
            request = match value {
                Value::Null => request,
                Value::String(text) => request.with(key, text),
                other => request.with(key, &other.to_string()),
            };
        }
    }
    request
}

/// Turns the error with which an admitted connection ends into the success that it is to us.
pub fn count_as_allowed_if_admitted(reply: &mut Reply, pod: &str) {
    let message = reply.body.text("/message");
    // A hook's or a policy's refusal could quote any words, but always says this too.
    let is_admission = message.contains("denied") || message.contains("failed calling webhook");
    // The API server calls a missing node a missing Pod, but gives the node's name.
    let missing = &reply.body["details"];
    let is_pod_or_node = missing["kind"] == "pods" || missing["kind"] == "nodes";
    let lacks_node = reply.code == 404 && is_pod_or_node && missing["name"] != pod;
    let has_ended = ADMITTED_ENDINGS
        .iter()
        .any(|ending| message.contains(ending));
    if !is_admission && (lacks_node || has_ended) {
        reply.code = 200;
        reply.body = json!({"apiVersion": "v1", "kind": "Status", "status": "Success"});
    }
}
