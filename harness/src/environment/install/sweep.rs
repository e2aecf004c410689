//! Removes what a run made on a shared cluster: at its end, or after its death.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use k8s_openapi::jiff::Timestamp;
use rustix::{io::Errno, process};
use serde_json::{Value, json};

use super::{
    CONCURRENT_REQUESTS,
    removal::remove,
    tenancy::{JOURNAL, LEASES, MADE, RUN_PREFIX, lease_path, manager},
};
use crate::{
    api::{self, Api, Discovery, Error, JSON, METADATA_LIST, Request, Resource},
    object::{ADMISSION_GROUP, CRD, Fields},
    runtime::fingerprint,
};

/// On a run's Lease, with its id.
pub const RUN: &str = "admitkit/run";
/// Many heartbeats, and more than clocks differ by.
const LONGEST_SILENCE: Duration = Duration::from_mins(5);

type Found = (Arc<Resource>, Value);

/// What tells this process' ids from those of other machines, boots and containers.
fn machine() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(fingerprint(format!(
        "{boot}{}",
        std::fs::read_link("/proc/self/ns/pid").ok()?.display()
    )))
}

pub fn this_process() -> String {
    format!("{}/{}", machine().unwrap_or_default(), std::process::id())
}

fn is_dead(lease: &Value) -> bool {
    let neighbour = lease
        .text("/spec/holderIdentity")
        .split_once('/')
        .filter(|(at, _)| machine().is_some_and(|here| here == *at));
    match neighbour.and_then(|(_, pid)| process::Pid::from_raw(pid.parse().ok()?)) {
        Some(pid) if process::test_kill_process(pid) == Err(Errno::SRCH) => true,
        _ => lease
            .text("/spec/renewTime")
            .parse()
            .is_ok_and(|renewed: Timestamp| renewed + LONGEST_SILENCE < Timestamp::now()),
    }
}

pub async fn dead_runs(api: &Api) -> Result<(), Error> {
    let leases = api
        .call(Request::get(LEASES).with("labelSelector", RUN))
        .await?;
    for lease in leases.items("/items").iter().filter(|lease| is_dead(lease)) {
        run(
            api,
            lease["metadata"]["labels"][RUN]
                .as_str()
                .unwrap_or_default(),
        )
        .await?;
    }
    Ok(())
}

/// The metadata of every object in `namespace`, or anywhere, that has the label.
async fn find(
    api: &Api,
    discovery: &Discovery,
    namespace: &str,
    label: &str,
) -> Result<Vec<Found>, Error> {
    let is_searched = |resource: &&Arc<Resource>| {
        resource.can("list")
            && resource.can("delete")
            && resource.kind != "Event"
            && (resource.namespaced || namespace.is_empty())
    };
    let lists = discovery
        .preferred()
        .filter(is_searched)
        .cloned()
        .map(|resource| async move {
            let request = Request {
                accept: METADATA_LIST,
                ..Request::get(resource.collection(namespace)).with("labelSelector", label)
            };
            // An aggregated API that is down holds nothing of ours.
            let list = api
                .send(request)
                .await?
                .unless(&[403, 404, 405, 503])?
                .unwrap_or_default();
            Ok::<_, Error>(
                list.items("/items")
                    .iter()
                    .map(|item| (resource.clone(), item.clone()))
                    .collect::<Vec<_>>(),
            )
        });
    stream::iter(lists.collect::<Vec<_>>())
        .buffered(CONCURRENT_REQUESTS)
        .try_concat()
        .await
}

fn path((resource, object): &Found) -> String {
    resource.path(object.namespace(), object.name())
}

/// Sweeps up after one run, and gives the paths of what could not be removed.
pub async fn run(api: &Api, id: &str) -> Result<Vec<String>, Error> {
    let discovery = &Discovery::fetch(api).await?;
    let label = format!("{RUN_PREFIX}{id}");
    let mut found = find(api, discovery, "", &label).await?;
    found.retain(|(_, object)| object["metadata"]["deletionTimestamp"].is_null());
    let is_scenarios = |(_, object): &Found| {
        object["metadata"]["labels"][super::guard::SCENARIO_LABEL].is_string()
    };
    let (scenarios, mut shared): (Vec<_>, Vec<_>) = found.into_iter().partition(is_scenarios);

    let mut made = journaled(api, discovery, id).await?;
    for (_, namespace) in &scenarios {
        made.extend(find(api, discovery, namespace.name(), "").await?);
    }
    let (holders, mut made): (Vec<_>, Vec<_>) = made
        .into_iter()
        .partition(|(resource, _)| holds_others(resource));
    // One object may hold on to another, so passes repeat for as long as they help.
    let mut before = usize::MAX;
    while made.len() < before {
        before = made.len();
        for found in std::mem::take(&mut made) {
            if !remove(api, &found.0, &path(&found), true).await? {
                made.push(found);
            }
        }
    }
    // A namespace that is deleted with such an object in it would be out of the next sweep's reach.
    for found in scenarios.iter().filter(|(_, namespace)| {
        made.iter()
            .all(|(_, left)| left.namespace() != namespace.name())
    }) {
        remove(api, &found.0, &path(found), true).await?;
    }

    // Hooks go first, and what holds other objects goes last.
    shared.extend(holders);
    shared.sort_by_key(|(resource, _)| {
        (
            resource.kind == "Namespace",
            holds_others(resource),
            resource.group != ADMISSION_GROUP,
        )
    });
    for found in shared {
        if !release(api, &found, &label).await? {
            made.push(found);
        }
    }
    // While its Lease is there, later runs try again.
    if made.is_empty() {
        api.send(Request::new(Method::DELETE, lease_path(id)))
            .await?
            .unless(&[404])?;
    }
    Ok(made.iter().map(path).collect())
}

fn holds_others(resource: &Resource) -> bool {
    resource.kind == "Namespace" || resource.kind == CRD
}

/// What the run's scenarios created outside their namespaces. They never write to what others made.
async fn journaled(api: &Api, discovery: &Discovery, id: &str) -> Result<Vec<Found>, Error> {
    let lease = api.find(&lease_path(id)).await?.unwrap_or_default();
    let mut made = Vec::new();
    for collection in lease["metadata"]["annotations"][JOURNAL]
        .as_str()
        .unwrap_or_default()
        .split_whitespace()
    {
        let list = api
            .send(Request {
                accept: METADATA_LIST,
                ..Request::get(collection)
            })
            .await?
            .unless(&[404])?
            .unwrap_or_default();
        for item in list.items("/items") {
            let resource = discovery
                .0
                .iter()
                .find(|resource| resource.collection(item.namespace()) == collection);
            if item
                .items("/metadata/managedFields")
                .iter()
                .any(|entry| entry["manager"] == manager(id))
            {
                made.extend(resource.map(|resource| (resource.clone(), item.clone())));
            }
        }
    }
    Ok(made)
}

/// Takes the run's label off a shared object, and deletes the object if nobody else needs it. False if refused.
async fn release(api: &Api, found: &Found, label: &str) -> Result<bool, Error> {
    let path = path(found);
    while let Some(object) = api.find(&path).await? {
        let labels = object["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flat_map(serde_json::Map::keys);
        let has_other_runs = labels
            .filter(|key| key.starts_with(RUN_PREFIX))
            .any(|key| key != label);
        let version = json!({"resourceVersion": object.resource_version()});
        let request = if has_other_runs || is_in_use(api, &object).await? {
            let mut patch = json!({"metadata": version});
            patch["metadata"]["labels"] = if has_other_runs {
                json!({label: null})
            } else {
                json!({label: null, MADE: null})
            };
            Request::merge(&path, &patch)
        } else {
            Request::new(Method::DELETE, &path).body(JSON, &json!({"preconditions": version}))
        };
        let reply = api.send(request).await?;
        if reply.is_ok()
            && !reply.body.items("/metadata/finalizers").is_empty()
            && reply.body["metadata"]["deletionTimestamp"].is_string()
        {
            remove(api, &found.0, &path, true).await?;
        }
        if reply.code != 409 || object["metadata"]["deletionTimestamp"].is_string() {
            return Ok(reply.is_ok() || matches!(reply.code, 404 | 409));
        }
    }
    Ok(true)
}

/// Whether a stranger has applied the object over ours, or keeps objects in it or of its kind. It is then theirs.
async fn is_in_use(api: &Api, object: &Value) -> Result<bool, Error> {
    let is_stranger = |entry: &Value| {
        let manager = entry.text("/manager");
        entry["subresource"].is_null()
            && !manager.starts_with(api::USER)
            && (manager.starts_with("kubectl")
                || manager == "helm"
                || entry["operation"] == "Apply" && !manager.ends_with("-controller"))
    };
    if object
        .items("/metadata/managedFields")
        .iter()
        .any(is_stranger)
    {
        return Ok(true);
    }
    let strangers = format!("!{MADE}");
    if object.is_crd() {
        let Some(path) = super::crd::collection(object) else {
            return Ok(false);
        };
        let request = Request {
            accept: METADATA_LIST,
            ..Request::get(path).with("labelSelector", &strangers)
        };
        // What a webhook made in a scenario's namespace is going with that namespace.
        for item in api
            .send(request)
            .await?
            .unless(&[404])?
            .unwrap_or_default()
            .items("/items")
        {
            let home = format!("/api/v1/namespaces/{}", item.namespace());
            let is_leaving = |home: Value| home["metadata"]["deletionTimestamp"].is_string();
            if item.namespace().is_empty() || !api.find(&home).await?.is_none_or(is_leaving) {
                return Ok(true);
            }
        }
        Ok(false)
    } else if object.is_namespace() {
        // Every namespace gets the first two, and webhooks keep their locks in Leases.
        let is_automatic = |(resource, item): &Found| {
            matches!(
                (&*resource.kind, item.name()),
                ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt") | ("Lease", _)
            )
        };
        let discovery = &Discovery::fetch(api).await?;
        Ok(!find(api, discovery, object.name(), &strangers)
            .await?
            .iter()
            .all(is_automatic))
    } else {
        Ok(false)
    }
}
