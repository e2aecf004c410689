//! Keeps the witnesses of a registration in step with it. The barrier of registrations, which comes
//! next, proves both.

use async_trait::async_trait;
use serde_json::Value;

use super::{Barrier, Markers, Write, registrations};
use crate::{
    cluster::client::{Error, Request},
    k8s::object::{ADMISSION_GROUP, MUTATING, VALIDATING},
    transcript::policies::witness,
};

pub(super) struct Witnesses;

#[async_trait]
impl Barrier for Witnesses {
    fn applies_to(&self, _: &Markers, Write { resource, .. }: Write<'_>) -> bool {
        resource.is(ADMISSION_GROUP, MUTATING) || resource.is(ADMISSION_GROUP, VALIDATING)
    }

    async fn pass(&self, markers: &Markers, write: Write<'_>) -> Result<(), Error> {
        follow(markers, write).await
    }
}

/// Writes the witnesses that a registration needs as it is stored now, or deletes them.
pub async fn follow(
    markers: &Markers,
    Write { resource, name, .. }: Write<'_>,
) -> Result<(), Error> {
    let Some(beacon) = markers.beacon.get() else {
        return Ok(());
    };
    let stored = markers.api.find(&resource.path("", name)).await?;
    let hooks = witness::hooks(&stored.unwrap_or(Value::Null), |name| {
        beacon.client_config(name)
    });
    let own_name = witness::registration_name(name);
    if hooks.is_empty() {
        let request = Request::delete(resource.path("", &own_name));
        markers.api.send(request).await?.unless(&[404])?;
        return Ok(());
    }
    let mut registration = registrations::registration(markers, &resource.kind, "", &hooks);
    registration["metadata"]["name"] = own_name.into();
    markers.write(registration).await
}
