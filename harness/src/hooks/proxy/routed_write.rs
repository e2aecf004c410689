//! Stores what a server writes into a registration, a policy or a CRD, adapted to the run.
//!
//! The write is first sent as a dry run, with the server's own token. So the API server does the
//! decoding, patching and authorising, whatever the format. Its result is routed and stored. A
//! server that writes the same again changes nothing, and so does not wake its own reconciler.

use std::{collections::BTreeMap, sync::LazyLock};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use kube::client::Body;
use regex::Regex;
use serde_json::Value;

use super::{Relay, json_response, refusal};
use crate::{
    cluster::client::{self, JSON, Reply},
    host::listen::BoxError,
    k8s::{
        object::{Fields, list_items},
        resource::encode,
    },
};

/// The path of a collection whose objects take part in admission, or of one object in it.
static ADMISSION_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let groups = r"(?:admissionregistration|apiextensions)\.k8s\.io";
    let pattern = format!("^(?<collection>/apis/{groups}/[^/]+/[^/]+)(?:/[^/]+)?$");
    Regex::new(&pattern).expect("a literal pattern")
});
/// A CRD's status is written a few times just after it is made, and that is the most contention.
const MOST_TRIES: usize = 20;

/// The collection or object that a write is for.
#[derive(Debug, PartialEq, Eq)]
pub struct Target {
    collection: String,
    /// The same as the collection, for a create.
    path: String,
}

impl Target {
    /// The target of a request, if that may change how requests are admitted.
    pub fn of<B>(request: &Request<B>) -> Option<Self> {
        let writes = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
        if !writes.contains(request.method()) {
            return None;
        }
        let path = request.uri().path().trim_end_matches('/');
        let collection = ADMISSION_PATH.captures(path)?["collection"].to_owned();
        let query = request.uri().query().unwrap_or_default();
        let is_dry_run = form_urlencoded::parse(query.as_bytes()).any(|(key, _)| key == "dryRun");
        (!is_dry_run).then(|| Self {
            collection,
            path: path.to_owned(),
        })
    }
}

pub async fn perform(
    relay: &Relay,
    target: &Target,
    request: Request<Bytes>,
) -> Result<Response<Body>, BoxError> {
    let stored = match *request.method() {
        Method::POST => None,
        _ => relay.admin.find(&target.path).await?,
    };
    if let Some(Err(cause)) = stored.as_ref().map(|stored| relay.registrar.permit(stored)) {
        return Ok(refusal(StatusCode::FORBIDDEN, &cause));
    }
    if request.method() == Method::DELETE {
        return delete(relay, target, stored, request).await;
    }

    let mut tries = 0;
    loop {
        let (status, mut object) = rehearse(relay, &request).await?;
        if !status.is_success() {
            return Ok(json_response(status, &object));
        }
        if let Err(cause) = relay.registrar.adapt(&mut object) {
            return Ok(refusal(StatusCode::FORBIDDEN, &cause));
        }
        // Reconcilers mostly write what is there, and a CRD may take megabytes.
        if let Some(stored) = stored.as_ref().filter(|stored| is_same(stored, &object)) {
            return Ok(json_response(status, stored));
        }
        let reply = store(relay, target, status, object).await?;
        tries += 1;
        // Somebody wrote in between. If the server's own request depended on the version, the next
        // dry run says so.
        if reply.code == StatusCode::CONFLICT && tries < MOST_TRIES {
            continue;
        }
        if reply.is_ok() {
            relay.registrar.note_stored(&reply.body);
            return Ok(json_response(status, &reply.body));
        }
        return Ok(json_response(reply.code.try_into()?, &reply.body));
    }
}

/// Passes on the delete of what is `stored`, and notes what has gone.
async fn delete(
    relay: &Relay,
    target: &Target,
    stored: Option<Value>,
    request: Request<Bytes>,
) -> Result<Response<Body>, BoxError> {
    let response = relay.pass(request).await?;
    // Success does not tell: the request may have a selector, its body may ask for a dry run, and a
    // registration with a finalizer stays in effect.
    let mut left = members(relay.admin.find(&target.path).await?);
    // A CRD always has a finalizer, and yet its kind goes at once.
    left.retain(|object| !(object.is_crd() && object.is_being_deleted()));
    for object in members(stored) {
        if left.iter().all(|other| other.name() != object.name()) {
            relay.registrar.note_deleted(&object);
        }
    }
    Ok(response)
}

/// The object that was found, or the items of a list.
fn members(found: Option<Value>) -> Vec<Value> {
    match found {
        None => Vec::new(),
        Some(list) if list.kind().ends_with("List") => list_items(list),
        Some(object) => vec![object],
    }
}

/// The status and the object that the request would give.
async fn rehearse(
    relay: &Relay,
    request: &Request<Bytes>,
) -> Result<(StatusCode, Value), BoxError> {
    let (status, body) = send_with(relay, request, "dryRun=All").await?;
    if is_conflict_with_routing(&body) {
        return send_with(relay, request, "dryRun=All&force=true").await;
    }
    Ok((status, body))
}

/// Whether an apply conflicts only in fields that the harness has changed.
fn is_conflict_with_routing(status: &Value) -> bool {
    let causes = status.items("/details/causes");
    !causes.is_empty()
        && causes.iter().all(|cause| {
            cause["reason"] == "FieldManagerConflict"
                && cause.text("/field").contains(".clientConfig")
        })
}

async fn send_with(
    relay: &Relay,
    request: &Request<Bytes>,
    options: &str,
) -> Result<(StatusCode, Value), BoxError> {
    let (path, query) = (request.uri().path(), request.uri().query());
    let mut request = request.clone();
    // Of two values for one option, the API server takes the first.
    *request.uri_mut() = format!("{path}?{options}&{}", query.unwrap_or_default()).parse()?;
    let headers = request.headers_mut();
    headers.insert(header::ACCEPT, HeaderValue::from_static(JSON));
    headers.remove(header::ACCEPT_ENCODING);
    let (head, body) = relay.pass(request).await?.into_parts();
    let body = body.collect_bytes().await?;
    // A server that is too busy answers in plain text.
    let text = || serde_json::json!({"message": String::from_utf8_lossy(&body)});
    Ok((
        head.status,
        serde_json::from_slice(&body).unwrap_or_else(|_| text()),
    ))
}

/// Stores the result of a dry run that ended in `rehearsed`.
async fn store(
    relay: &Relay,
    target: &Target,
    rehearsed: StatusCode,
    object: Value,
) -> Result<Reply, client::Error> {
    let path = format!("{}/{}", target.collection, encode(object.name()));
    let write = match rehearsed {
        StatusCode::CREATED => client::Request::post(&target.collection, &object),
        _ => client::Request::put(&path, &object),
    };
    let reply = relay.admin.send(write).await?;
    if !reply.is_ok() || appliers(&reply.body) == appliers(&object) {
        return Ok(reply);
    }
    // That write made the harness the owner of each field that it changed. The server's next apply
    // would then conflict with it, and could remove nothing.
    let managers = &object["metadata"]["managedFields"];
    let patch = serde_json::json!({"metadata": {"managedFields": managers}});
    relay.admin.send(client::Request::merge(path, &patch)).await
}

/// Whether storing the result of a dry run would change nothing that matters.
fn is_same(stored: &Value, rehearsed: &Value) -> bool {
    // The dry run has counted a generation for the fields that routing has since put back.
    let parts = ["/spec", "/webhooks"];
    let metadata = [
        "resourceVersion",
        "labels",
        "annotations",
        "finalizers",
        "ownerReferences",
    ];
    parts
        .iter()
        .all(|part| stored.pointer(part) == rehearsed.pointer(part))
        && metadata
            .iter()
            .all(|key| stored["metadata"][key] == rehearsed["metadata"][key])
        && appliers(stored) == appliers(rehearsed)
}

/// The fields of each manager that uses server-side apply. No other write looks at ownership.
fn appliers(object: &Value) -> BTreeMap<&str, &Value> {
    let entries = object.items("/metadata/managedFields").iter();
    entries
        .filter(|entry| entry["operation"] == "Apply")
        .map(|entry| (entry.text("/manager"), &entry["fieldsV1"]))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_writes_of_whole_objects_are_routed() {
        let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        for (method, suffix, is_routed) in [
            ("POST", "", true),
            ("POST", "/", true),
            ("PATCH", "/a?fieldManager=dryRun", true),
            ("DELETE", "/a", true),
            ("GET", "/a", false),
            ("PUT", "/a/status", false),
            ("PUT", "/a?dryRun=All", false),
        ] {
            let request = Request::builder()
                .method(method)
                .uri(format!("{crds}{suffix}"));
            let target = Target::of(&request.body(()).unwrap());
            assert_eq!(target.is_some(), is_routed, "{method} {suffix}");
        }
    }
}
