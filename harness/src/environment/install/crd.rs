//! Installs CRDs so that their first create does not stall.
//!
//! The API server sleeps 2 s in each create of a kind that was established in the last seconds. So the
//! `Established` conditions are moved into the past. One CRD is stored with no version served, and is served only after
//! that: the server learns of CRDs in order, so once it serves this one it also has the old dates.

use std::{
    borrow::Cow,
    sync::{Arc, Mutex},
};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{Error, Installer, try_each_concurrently};
use crate::{
    api::{self, Discovery, PATIENCE, Reply, Request},
    input::Document,
    object::Fields,
    runtime::{Poll, lock},
};

const LONG_AGO: &str = "2000-01-01T00:00:00Z";
/// The server looks at the last two seconds, and its dates are rounded down.
const FRESH_SECONDS: i64 = 3;

/// A CRD's `Established` condition.
struct Established {
    path: String,
    /// Among its conditions.
    index: usize,
    /// By the server's clock.
    second: i64,
}

fn path(name: &str) -> String {
    format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}",
        api::encode(name)
    )
}

fn condition<'a>(crd: &'a Value, kind: &str, status: &str) -> Option<(usize, &'a Value)> {
    let mut conditions = crd.items("/status/conditions").iter().enumerate();
    conditions.find(|(_, condition)| condition["type"] == kind && condition["status"] == status)
}

/// Stops serving every version, and gives the patch that undoes this.
fn hold_back(crd: &mut Value) -> Value {
    let versions = crd["spec"]["versions"]
        .as_array_mut()
        .into_iter()
        .flatten()
        .enumerate();
    let hold = |(index, version): (usize, &mut Value)| {
        version["served"] = false.into();
        json!({"op": "replace", "path": format!("/spec/versions/{index}/served"), "value": true})
    };
    versions
        .filter(|(_, version)| version["served"] == true)
        .map(hold)
        .collect()
}

fn served(crd: &Value) -> impl Iterator<Item = &str> {
    crd.items("/spec/versions")
        .iter()
        .filter(|version| version["served"] == true)
        .map(|version| version.text("/name"))
}

/// The path of all objects of a CRD's kind, unless no version is served.
pub(super) fn collection(crd: &Value) -> Option<String> {
    Some(format!(
        "/apis/{}/{}/{}",
        crd.text("/spec/group"),
        served(crd).next()?,
        crd.text("/spec/names/plural")
    ))
}

impl Installer {
    pub(super) async fn put_crds(&self, crds: &[Document]) -> Result<(), Error> {
        // Other runs compare a shared CRD with theirs, and must never find it half made.
        let held = crds
            .iter()
            .rposition(|crd| self.tenancy.is_none() && served(&crd.value).next().is_some());
        let mut crds: Vec<_> = crds.iter().map(Cow::Borrowed).collect();
        let release = held.map(|index| {
            (
                path(crds[index].value.name()),
                hold_back(&mut crds[index].to_mut().value),
            )
        });
        let ours = &Mutex::new(Vec::new());
        try_each_concurrently(&crds, |crd| async move {
            let is_ours = self.put(crd).await?;
            lock(ours).extend(is_ours.then_some(&**crd));
            Ok(())
        })
        .await?;

        // The API server establishes them one by one, and asking about several at once would only slow that down.
        let (ours, mut established) = (std::mem::take(&mut *lock(ours)), Vec::new());
        for Document { value, place } in ours {
            let refused =
                |cause| place.problem(format_args!("this CRD's names are not accepted: {cause}"));
            established.push(
                self.await_established(&path(value.name()))
                    .await?
                    .map_err(refused)?,
            );
        }
        let newest = established
            .iter()
            .map(|crd| crd.second)
            .max()
            .unwrap_or_default();
        established.retain(|crd| newest - crd.second < FRESH_SECONDS);
        try_each_concurrently(&established, |crd| self.backdate(crd)).await?;
        if let Some((path, patch)) = release {
            self.api.call(json_patch(&path, &patch)).await?;
        }
        Ok(())
    }

    /// Waits until the CRD is established, or gives the reason why it never will be.
    async fn await_established(&self, path: &str) -> Result<Result<Established, String>, Error> {
        let is_decided = |reply: &Reply| {
            condition(&reply.body, "Established", "True")
                .or(condition(&reply.body, "NamesAccepted", "False"))
                .is_some()
        };
        let crd = self
            .api
            .until("a CRD to be established", Request::get(path), is_decided)
            .await?
            .body;
        let Some((index, established)) = condition(&crd, "Established", "True") else {
            let refusal = condition(&crd, "NamesAccepted", "False")
                .map(|(_, refusal)| refusal.text("/message"));
            return Ok(Err(refusal.unwrap_or_default().to_owned()));
        };
        let second = established
            .text("/lastTransitionTime")
            .parse()
            .map(Timestamp::as_second)
            .unwrap_or_default();
        Ok(Ok(Established {
            path: path.to_owned(),
            index,
            second,
        }))
    }

    async fn backdate(&self, Established { path, index, .. }: &Established) -> Result<(), Error> {
        let date = format!("/status/conditions/{index}/lastTransitionTime");
        let patch = json!([{"op": "replace", "path": date, "value": LONG_AGO}]);
        self.api
            .call(json_patch(&format!("{path}/status"), &patch))
            .await?;
        Ok(())
    }

    /// Waits until discovery lists each CRD and its storage answers, so that a webhook's first watch does too.
    pub(super) async fn await_crds(&self, crds: Vec<&Value>) -> Result<(), Error> {
        let lists = crds.iter().copied().filter_map(collection);
        try_each_concurrently(lists.collect::<Vec<_>>(), |list| async move {
            self.api
                .until(&list, Request::get(&list).with("limit", "1"), Reply::is_ok)
                .await?;
            Ok(())
        })
        .await?;
        self.discover(|discovery| {
            crds.iter()
                .all(|crd| versions(discovery, crd.name()) == sorted(served(crd)))
        })
        .await
    }

    /// After a step has written or deleted a CRD.
    pub(super) async fn prove_crd(&self, name: &str) -> Result<(), Error> {
        let path = path(name);
        match self.api.find(&path).await? {
            Some(crd) if crd["metadata"]["deletionTimestamp"].is_null() => {
                if let Ok(established) = self.await_established(&path).await? {
                    self.backdate(&established).await?;
                    self.await_crds(vec![&crd]).await?;
                    self.await_crd_cache().await?;
                }
                Ok(())
            }
            _ => {
                self.discover(|discovery| versions(discovery, name).is_empty())
                    .await
            }
        }
    }

    /// A changed schema or conversion does not show in discovery, but a CRD that is created afterwards does.
    async fn await_crd_cache(&self) -> Result<(), Error> {
        let mut number = self.barrier.number.lock().await;
        *number += 1;
        let (plural, group) = (
            format!("marker{number}s"),
            format!("{}.admitkit.test", self.barrier.name),
        );
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let names = json!({"plural": plural, "kind": format!("Marker{number}")});
        let spec = json!({"spec": {"group": group, "scope": "Cluster", "names": names, "versions": [version]}});
        let mut marker = self
            .barrier
            .marker("apiextensions.k8s.io", crate::object::CRD, "", spec);
        let name = format!("{plural}.{group}");
        marker["metadata"]["name"] = name.as_str().into();
        self.write_markers([marker]).await?;
        self.api
            .until(
                "a CRD to take effect",
                Request::get(format!("/apis/{group}/v1/{plural}")),
                Reply::is_ok,
            )
            .await?;
        self.api
            .call(Request::new(http::Method::DELETE, path(&name)))
            .await?;
        Ok(())
    }

    /// Fetches discovery again until it is as wanted.
    async fn discover(&self, wanted: impl Fn(&Discovery) -> bool) -> Result<(), Error> {
        let poll = Poll::within(PATIENCE);
        while !wanted(&self.discovery()) {
            let fetched = Arc::new(Discovery::fetch(&self.api).await?);
            let is_wanted = wanted(&fetched);
            *lock(&self.discovery) = fetched;
            if !is_wanted && !poll.again().await {
                return Err(api::Error::Waited("discovery to list the CRDs".into()).into());
            }
        }
        Ok(())
    }
}

fn json_patch(path: &str, operations: &Value) -> Request {
    Request::new(http::Method::PATCH, path).body(api::JSON_PATCH, operations)
}

fn sorted<'a>(versions: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut versions: Vec<_> = versions.collect();
    versions.sort_unstable();
    versions
}

fn versions<'a>(discovery: &'a Discovery, crd: &str) -> Vec<&'a str> {
    let resources = discovery
        .0
        .iter()
        .filter(|resource| crd.split_once('.') == Some((&resource.plural, &resource.group)));
    sorted(resources.map(|resource| resource.version.as_str()))
}
