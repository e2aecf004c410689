//! The caches of webhook configurations, and of the namespaces that their selectors read.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Barrier, Beacon, Markers, Write, markers::PROBE_LABEL};
use crate::{
    cluster::client::Error,
    k8s::object::{ADMISSION_GROUP, MUTATING, VALIDATING},
};

pub(super) struct Registrations;

#[async_trait]
impl Barrier for Registrations {
    fn applies_to(&self, _: &Markers, Write { resource, .. }: Write<'_>) -> bool {
        resource.is(ADMISSION_GROUP, MUTATING)
            || resource.is(ADMISSION_GROUP, VALIDATING)
            || resource.is_namespace()
    }

    async fn pass(&self, markers: &Markers, _: Write<'_>) -> Result<(), Error> {
        prove(markers).await
    }
}

/// Registers a mutating and a validating hook for a new namespace label, and waits until both fire.
pub async fn prove(markers: &Markers) -> Result<(), Error> {
    let Some(beacon) = markers.beacon.get() else {
        return Ok(());
    };
    let number = markers.next_number().await;
    let labels = BTreeMap::from([(PROBE_LABEL.to_owned(), number.to_string())]);
    let names = [format!("mutating-{number}"), format!("validating-{number}")];
    let [mutating, validating] = names.each_ref().map(|name| {
        let mut hook = marker_hook(markers, name, beacon.as_ref());
        hook["namespaceSelector"] = json!({"matchLabels": labels});
        vec![hook]
    });
    tokio::try_join!(
        markers.label_namespace(&labels),
        markers.write(registration(markers, MUTATING, "", &mutating)),
        markers.write(registration(markers, VALIDATING, "", &validating)),
    )?;

    let probe = markers.probe(&markers.name, *number);
    let fired = markers
        .api
        .until("the registrations to take effect", probe, |_| {
            names.iter().all(|name| beacon.has_seen(name))
        });
    fired.await.map(drop)
}

/// A hook that calls the beacon for each probe, and cannot harm any request.
pub fn marker_hook(markers: &Markers, name: &str, beacon: &dyn Beacon) -> Value {
    json!({
        "name": format!("{name}.marker.admitkit.test"),
        "admissionReviewVersions": ["v1"],
        "clientConfig": beacon.client_config(name),
        "failurePolicy": "Ignore",
        "timeoutSeconds": 1,
        "sideEffects": "None",
        "objectSelector": markers.probe_selector(),
        "rules": [Markers::probe_rule()],
    })
}

/// A registration of the harness' own. It is JSON, since one shape serves both kinds.
pub fn registration(markers: &Markers, kind: &str, suffix: &str, hooks: &[Value]) -> Value {
    json!({
        "apiVersion": format!("{ADMISSION_GROUP}/v1"),
        "kind": kind,
        "metadata": markers.metadata(suffix),
        "webhooks": hooks,
    })
}
