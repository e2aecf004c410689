//! The cache of resource quotas.
//!
//! Admission reads a quota's limits from its `status`, which a controller fills in. Where none
//! runs, the harness does that once, and admission itself counts each later create.

mod usage;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Barrier, Markers, Write, markers::PROBE_NAME};
use crate::cluster::client::{Error, Request};

pub const KIND: &str = "ResourceQuota";
/// What the marker quota allows none of. No other probe is of this kind.
const PROBED: &str = "count/limitranges";

pub(super) struct Quotas;

#[async_trait]
impl Barrier for Quotas {
    fn applies_to(&self, _: &Markers, write: Write<'_>) -> bool {
        write.resource.is("", KIND)
    }

    async fn pass(&self, markers: &Markers, write: Write<'_>) -> Result<(), Error> {
        let path = write.resource.path(write.namespace, write.name);
        if let Some(quota) = markers.api.find(&path).await? {
            fill_status(markers, &path, &quota).await?;
        }
        prove(markers).await
    }
}

/// Gives a quota the status that its spec asks for. A use that is stated there already stays.
async fn fill_status(markers: &Markers, path: &str, quota: &Value) -> Result<(), Error> {
    let Some(hard) = quota["spec"]["hard"].as_object() else {
        return Ok(());
    };
    let mut used = serde_json::Map::new();
    for name in hard.keys() {
        let amount = match quota["status"]["used"].get(name) {
            Some(stated) => stated.clone(),
            None => usage::of(markers, quota, name).await?.into(),
        };
        used.insert(name.clone(), amount);
    }
    write_status(markers, path, &json!({"hard": hard, "used": used})).await
}

async fn write_status(markers: &Markers, path: &str, status: &Value) -> Result<(), Error> {
    let operations = json!([{"op": "add", "path": "/status", "value": status}]);
    let request = Request::json_patch(format!("{path}/status"), &operations);
    markers.api.call(request).await.map(drop)
}

/// Replaces the marker quota, and probes until the new one refuses.
async fn prove(markers: &Markers) -> Result<(), Error> {
    let number = markers.next_number().await;
    let namespace = format!("/api/v1/namespaces/{}", markers.name);
    let probe = json!({"metadata": {"name": PROBE_NAME}});
    let probe = Request::post(format!("{namespace}/limitranges"), &probe).dry_run();
    let quotas = format!("{namespace}/resourcequotas");
    markers.api.call(Request::delete(&quotas)).await?;
    // Where its cache has no quota, admission asks etcd and keeps the answer. That must be now,
    // or the marker would be found without the cache.
    markers.api.send(probe.clone()).await?;

    let (name, none) = (format!("marker-{number}"), json!({PROBED: "0"}));
    let marker = json!({"metadata": {"name": name}, "spec": {"hard": none}});
    markers.api.call(Request::post(&quotas, &marker)).await?;
    write_status(
        markers,
        &format!("{quotas}/{name}"),
        &json!({"hard": none, "used": none}),
    )
    .await?;
    let refusal = format!("exceeded quota: {name},");
    let refused = markers.api.until("a quota to take effect", probe, |reply| {
        reply.message().contains(&refusal)
    });
    refused.await.map(drop)
}
