//! The caches of policies' parameters.
//!
//! All policies with one kind of parameter share one cache. A marker policy for that kind warns
//! with the version of each object that the cache holds.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde_json::json;

use super::{Barrier, Markers, Write, policies};
use crate::{
    cluster::{
        client::{Error, Reply},
        concurrency::try_each_concurrently,
    },
    host::runtime::{fingerprint, lock},
    k8s::{
        object::Fields,
        resource::{Resource, TypeName},
    },
};

const VERSION_WARNING: &str =
    "'parameter ' + params.metadata.name + ' at ' + params.metadata.resourceVersion + ';'";

pub(super) struct Parameters;

#[async_trait]
impl Barrier for Parameters {
    fn applies_to(&self, markers: &Markers, write: Write<'_>) -> bool {
        is_parameter(markers, write.resource) && !write.name.is_empty()
    }

    async fn pass(&self, markers: &Markers, write: Write<'_>) -> Result<(), Error> {
        prove(markers, write).await
    }
}

pub fn is_parameter(markers: &Markers, resource: &Resource) -> bool {
    let kinds = lock(&markers.parameter_kinds);
    kinds
        .iter()
        .any(|name| resource.is(name.group(), &name.kind))
}

/// Writes a marker policy for each kind.
pub(super) async fn mark(markers: &Markers, kinds: &BTreeSet<TypeName>) -> Result<(), Error> {
    try_each_concurrently(kinds, |kind| mark_kind(markers, kind)).await?;
    lock(&markers.parameter_kinds).extend(kinds.iter().cloned());
    Ok(())
}

async fn mark_kind(markers: &Markers, kind: &TypeName) -> Result<(), Error> {
    let validation = json!({"expression": "params == null", "messageExpression": VERSION_WARNING});
    let policy = json!({"paramKind": kind, "validations": [validation]});
    let binding = json!({"paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"}});
    let digest = fingerprint(format!("{} {}", kind.api_version, kind.kind));
    policies::write_marker(markers, &format!("-{}", &digest[..8]), policy, binding).await
}

/// Waits until policies see the object as it is stored now, or see that it is gone.
pub async fn prove(markers: &Markers, write: Write<'_>) -> Result<(), Error> {
    // A policy looks for its parameters in the namespace of the request.
    let namespace = match write.namespace {
        "" => "default",
        namespace => namespace,
    };
    let path = write.resource.path(namespace, write.name);
    let stored = markers.api.find(&path).await?;
    let stored_version = stored.and_then(|stored| stored.resource_version().parse::<u64>().ok());

    let what = format!("policies to see {}/{}", write.resource.kind, write.name);
    let probe = markers.probe(namespace, Markers::FIRST_NUMBER);
    let seen = markers.api.until(&what, probe, |reply| {
        let cached_version = cached_version(reply, write.name);
        match stored_version {
            Some(_) => cached_version >= stored_version,
            None => cached_version.is_none(),
        }
    });
    seen.await.map(drop)
}

/// The version at which the marker policy has seen the parameter of this name.
fn cached_version(reply: &Reply, name: &str) -> Option<u64> {
    let prefix = format!("parameter {name} at ");
    let versions = reply.warnings.iter().filter_map(|warning| {
        let (_, rest) = warning.split_once(&prefix)?;
        rest.strip_suffix(';')?.parse().ok()
    });
    versions.max()
}
