//! The API server's knowledge of CRDs: their storage, their place in discovery, and their age.
//!
//! The API server sleeps 2 s in each create of a kind that was established in the last seconds. So
//! the harness moves each `Established` condition into the past.

use async_trait::async_trait;
use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceDefinitionCondition, CustomResourceDefinitionStatus,
    },
    jiff::Timestamp,
};
use serde_json::{Value, json};

use super::{Barrier, Markers, Write};
use crate::{
    cluster::{
        client::{Api, Error, Reply, Request},
        concurrency::try_each_concurrently,
        discovery::Discovery,
    },
    k8s::{
        crd::{self, Crd},
        object::Fields,
        resource::encode,
        view,
    },
};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const LONG_AGO: &str = "2000-01-01T00:00:00Z";

pub(super) struct Crds;

#[async_trait]
impl Barrier for Crds {
    fn applies_to(&self, _: &Markers, write: Write<'_>) -> bool {
        write.resource.is_crd()
    }

    async fn pass(&self, markers: &Markers, Write { name, .. }: Write<'_>) -> Result<(), Error> {
        let stored = markers.api.find(&path(name)).await?;
        let Some(stored) = stored.filter(|stored| !stored.is_being_deleted()) else {
            let gone = markers
                .catalog
                .until("discovery to drop a CRD", |discovery| {
                    listed_versions(discovery, name).is_empty()
                });
            return gone.await;
        };
        // A CRD whose names are refused is never served, so there is nothing to wait for.
        if let Verdict::Established(established) = await_verdict(&markers.api, name).await? {
            established.backdate(&markers.api).await?;
            let crds = Vec::from_iter(Crd::read(&stored));
            open_storage(markers, &crds).await?;
            await_listed(markers, &crds).await?;
            await_later_crd(markers).await?;
        }
        Ok(())
    }
}

/// What the API server makes of a stored CRD.
pub enum Verdict {
    Established(Established),
    /// Its names are taken, as the message says.
    Refused(String),
}

/// A CRD's `Established` condition.
pub struct Established {
    crd: String,
    /// Its place among the CRD's conditions.
    index: usize,
    /// By the server's clock.
    pub time: Timestamp,
}

impl Established {
    pub async fn backdate(&self, api: &Api) -> Result<(), Error> {
        let date = format!("/status/conditions/{}/lastTransitionTime", self.index);
        let patch = json!([{"op": "replace", "path": date, "value": LONG_AGO}]);
        let status = format!("{}/status", path(&self.crd));
        api.call(Request::json_patch(status, &patch)).await?;
        Ok(())
    }
}

pub fn path(name: &str) -> String {
    format!("{CRDS}/{}", encode(name))
}

pub async fn await_verdict(api: &Api, name: &str) -> Result<Verdict, Error> {
    let what = format!("{name} to be established");
    let request = Request::get(path(name));
    let decided = api.until(&what, request, |reply| verdict(&reply.body).is_some());
    verdict(&decided.await?.body).ok_or(Error::Waited(what))
}

fn verdict(crd: &Value) -> Option<Verdict> {
    let status: CustomResourceDefinitionStatus = view::read(&crd["status"]).ok()?;
    let conditions = status.conditions?;
    if let Some(index) = position(&conditions, "Established", "True") {
        return Some(Verdict::Established(Established {
            crd: crd.name().to_owned(),
            index,
            time: conditions[index].last_transition_time.as_ref()?.0,
        }));
    }
    let refusal = &conditions[position(&conditions, "NamesAccepted", "False")?];
    Some(Verdict::Refused(
        refusal.message.clone().unwrap_or_default(),
    ))
}

fn position(
    conditions: &[CustomResourceDefinitionCondition],
    name: &str,
    status: &str,
) -> Option<usize> {
    conditions
        .iter()
        .position(|condition| condition.type_ == name && condition.status == status)
}

/// Lists each CRD's objects. A watch that is the first request for a kind is told to come back in a
/// second, and one that follows a list is not.
pub async fn open_storage(markers: &Markers, crds: &[Crd]) -> Result<(), Error> {
    let collections: Vec<_> = crds.iter().filter_map(Crd::collection).collect();
    try_each_concurrently(&collections, |collection| {
        let list = Request::get(collection).with("limit", "1");
        markers.api.until(collection, list, Reply::is_ok)
    })
    .await?;
    Ok(())
}

/// Waits until discovery lists each CRD, by which time the server takes requests for its kind.
pub async fn await_listed(markers: &Markers, crds: &[Crd]) -> Result<(), Error> {
    let listed = markers
        .catalog
        .until("discovery to list the CRDs", |discovery| {
            crds.iter().all(|crd| is_listed(discovery, crd))
        });
    listed.await
}

fn is_listed(discovery: &Discovery, crd: &Crd) -> bool {
    let listed = listed_versions(discovery, &crd.name());
    let mut served = crd.served_versions();
    listed.len() == crd.served_versions().count()
        && served.all(|version| listed.contains(&version.name.as_str()))
}

fn listed_versions<'a>(discovery: &'a Discovery, crd_name: &str) -> Vec<&'a str> {
    let (plural, group) = crd_name.split_once('.').unwrap_or_default();
    let resources = discovery.0.iter();
    resources
        .filter(|resource| resource.plural == plural && resource.group == group)
        .map(|resource| resource.version.as_str())
        .collect()
}

/// A changed schema or conversion does not show in discovery, but a CRD that is made later does.
async fn await_later_crd(markers: &Markers) -> Result<(), Error> {
    let number = markers.next_number().await;
    let plural = format!("marker{number}s");
    let group = format!("{}.admitkit.test", markers.name);
    let name = format!("{plural}.{group}");
    let mut metadata = markers.metadata("");
    metadata.name = Some(name.clone());
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let marker = json!({
        "apiVersion": format!("{}/v1", crd::GROUP),
        "kind": crd::KIND,
        "metadata": metadata,
        "spec": {
            "group": group,
            "scope": "Cluster",
            "names": {"plural": plural, "kind": format!("Marker{number}")},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    markers.write(marker).await?;

    let api = &markers.api;
    let list = Request::get(format!("/apis/{group}/v1/{plural}"));
    api.until("a CRD to take effect", list, Reply::is_ok)
        .await?;
    api.call(Request::delete(path(&name))).await?;
    Ok(())
}
