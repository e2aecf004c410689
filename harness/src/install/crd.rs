//! Installs CRDs so that their first create does not stall.
//!
//! The API server sleeps 2 s in each create of a kind that was established in the last seconds. So a CRD is stored
//! with no version served, its `Established` condition is moved into the past, and only then is it served: whoever
//! sees it served also sees the old date.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Error, Installer, each};
use crate::{
    api::{self, Discovery, PATIENCE, Reply, Request},
    input::Document,
    object::Fields,
    runtime::{Poll, lock},
};

const LONG_AGO: &str = "2000-01-01T00:00:00Z";

fn path(name: &str) -> String {
    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", api::encode(name))
}

fn condition<'a>(crd: &'a Value, kind: &str) -> Option<(usize, &'a Value)> {
    crd.items("/status/conditions").iter().enumerate().find(|(_, condition)| condition["type"] == kind)
}

fn served(crd: &Value) -> impl Iterator<Item = &str> {
    crd.items("/spec/versions").iter().filter(|version| version["served"] == true).map(|version| version.text("/name"))
}

impl Installer {
    pub(super) async fn put_crds(&self, crds: &[Document]) -> Result<(), Error> {
        each(crds, |crd| self.put_crd(crd)).await
    }

    async fn put_crd(&self, document: &Document) -> Result<(), Error> {
        // Other runs compare a shared CRD with theirs, and must never find it half made.
        let is_staged = self.tenancy.is_none();
        let mut staged = document.clone();
        let mut serve = Vec::new();
        if let Some(Value::Array(versions)) = staged.value.pointer_mut("/spec/versions").filter(|_| is_staged) {
            for (index, version) in versions.iter_mut().enumerate().filter(|(_, version)| version["served"] == true) {
                version["served"] = false.into();
                serve.push(json!({"op": "replace", "path": format!("/spec/versions/{index}/served"), "value": true}));
            }
        }
        if self.put(&staged).await? {
            let path = path(document.value.name());
            if let Some(refusal) = self.backdate(&path).await? {
                return Err(document
                    .place
                    .problem(format_args!("this CRD's names are not accepted: {refusal}"))
                    .into());
            }
            if is_staged {
                self.api.call(json_patch(&path, &serve.into())).await?;
            }
        }
        Ok(())
    }

    /// Waits until the CRD is established, or gives the reason why it never will be.
    async fn backdate(&self, path: &str) -> Result<Option<String>, Error> {
        let has = |crd: &Value, kind, status| {
            condition(crd, kind).is_some_and(|(_, condition)| condition["status"] == status)
        };
        let is_decided =
            |reply: &Reply| has(&reply.body, "Established", "True") || has(&reply.body, "NamesAccepted", "False");
        let crd = self.api.until("a CRD to be established", Request::get(path), is_decided).await?.body;
        match condition(&crd, "Established").filter(|_| has(&crd, "Established", "True")) {
            Some((index, _)) => {
                let date = json!([{"op": "replace", "path": format!("/status/conditions/{index}/lastTransitionTime"), "value": LONG_AGO}]);
                self.api.call(json_patch(&format!("{path}/status"), &date)).await?;
                Ok(None)
            }
            None => Ok(condition(&crd, "NamesAccepted").map(|(_, condition)| condition.text("/message").to_owned())),
        }
    }

    /// Waits until discovery lists each CRD and its storage answers, so that a webhook's first watch does too.
    pub(super) async fn await_crds(&self, crds: Vec<&Value>) -> Result<(), Error> {
        let lists = crds.iter().filter_map(|crd| {
            Some(format!(
                "/apis/{}/{}/{}",
                crd.text("/spec/group"),
                served(crd).next()?,
                crd.text("/spec/names/plural")
            ))
        });
        each(lists.collect::<Vec<_>>(), |list| async move {
            self.api.until(&list, Request::get(&list).with("limit", "1"), Reply::is_ok).await?;
            Ok(())
        })
        .await?;
        self.discover(|discovery| crds.iter().all(|crd| versions(discovery, crd.name()) == sorted(served(crd)))).await
    }

    /// After a step has written or deleted a CRD.
    pub(super) async fn prove_crd(&self, name: &str) -> Result<(), Error> {
        let path = path(name);
        match self.api.find(&path).await? {
            Some(crd) if crd["metadata"]["deletionTimestamp"].is_null() => {
                if self.backdate(&path).await?.is_none() {
                    self.await_crds(vec![&crd]).await?;
                    self.await_crd_cache().await?;
                }
                Ok(())
            }
            _ => self.discover(|discovery| versions(discovery, name).is_empty()).await,
        }
    }

    /// A changed schema or conversion does not show in discovery, but a CRD that is created afterwards does.
    async fn await_crd_cache(&self) -> Result<(), Error> {
        let mut number = self.barrier.number.lock().await;
        *number += 1;
        let (plural, group) = (format!("marker{number}s"), format!("{}.admitkit.test", self.barrier.name));
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let names = json!({"plural": plural, "kind": format!("Marker{number}")});
        let spec = json!({"spec": {"group": group, "scope": "Cluster", "names": names, "versions": [version]}});
        let mut marker = self.barrier.marker("apiextensions.k8s.io", crate::object::CRD, "", spec);
        let name = format!("{plural}.{group}");
        marker["metadata"]["name"] = name.as_str().into();
        self.write_markers([marker]).await?;
        self.api
            .until("a CRD to take effect", Request::get(format!("/apis/{group}/v1/{plural}")), Reply::is_ok)
            .await?;
        self.api.call(Request::new(http::Method::DELETE, path(&name))).await?;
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
    let resources =
        discovery.0.iter().filter(|resource| crd.split_once('.') == Some((&resource.plural, &resource.group)));
    sorted(resources.map(|resource| resource.version.as_str()))
}
