//! Installs CRDs so that their first create does not stall.
//!
//! Their `Established` conditions are moved into the past, which the API server must also have seen
//! before a step comes. So one CRD is stored with no version served, and is served only afterwards.
//! The server learns of CRDs in order: once it serves that one, it has the old dates too.

use k8s_openapi::jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    install::Error,
    plan::Item,
    store::{Store, Stored},
};
use crate::{
    cluster::{
        barriers::crds::{self, Established, Verdict},
        client::{Api, Request},
        concurrency::try_each_concurrently,
    },
    k8s::{crd::Crd, object::Fields},
    project::source::Document,
};

/// The server looks at the last two seconds, and its dates are rounded down.
const FRESH: SignedDuration = SignedDuration::from_secs(3);

pub async fn install(store: &Store<'_>, items: &[Item<'_>]) -> Result<(), Error> {
    let api = &store.markers.api;
    let mut items: Vec<_> = items.iter().map(|item| Item::Borrowed(item)).collect();
    // Other runs compare a shared CRD with theirs, and must never find it half made.
    let release = if store.adapter.isolation.is_guest() {
        None
    } else {
        items.iter_mut().rev().find_map(hold_back)
    };
    let stored = store.put_all(&items).await?;

    // The server establishes them one by one, and asking about several would only slow it down.
    let mut established = Vec::new();
    for (item, stored) in items.iter().zip(stored) {
        if stored == Stored::Made {
            established.push(await_established(api, item).await?);
        }
    }
    if let Some(newest) = established.iter().map(|crd| crd.time).max() {
        established.retain(|crd| newest.duration_since(crd.time) < FRESH);
    }
    try_each_concurrently(&established, |crd| crd.backdate(api)).await?;
    if let Some(release) = release {
        api.call(release).await?;
    }
    Ok(())
}

async fn await_established(api: &Api, crd: &Document) -> Result<Established, Error> {
    match crds::await_verdict(api, crd.value.name()).await? {
        Verdict::Established(established) => Ok(established),
        Verdict::Refused(cause) => {
            let message = format!("this CRD's names are not accepted: {cause}");
            Err(crd.place.problem(message).into())
        }
    }
}

/// Stops serving a CRD's versions, if it serves any, and gives the request that undoes this.
fn hold_back(item: &mut Item<'_>) -> Option<Request> {
    let versions = Crd::read(&item.value).ok()?.versions;
    let mut undoing: Vec<Value> = Vec::new();
    for index in (0..versions.len()).filter(|&index| versions[index].served) {
        item.to_mut().value["spec"]["versions"][index]["served"] = false.into();
        let path = format!("/spec/versions/{index}/served");
        undoing.push(json!({"op": "replace", "path": path, "value": true}));
    }
    if undoing.is_empty() {
        return None;
    }
    Some(Request::json_patch(crds::path(item.value.name()), &undoing))
}
