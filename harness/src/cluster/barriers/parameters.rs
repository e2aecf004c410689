//! The caches of policies' parameters.
//!
//! All policies with one kind of parameter share one cache. A marker policy for that kind warns
//! with the version at which the cache holds the object that a probe asks about. It keeps quiet
//! about the others, since the API server drops warnings past a limit, other markers' too.

use std::collections::{BTreeMap, BTreeSet};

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

/// The key in a probe's `data` that names the parameter which it asks about.
const QUESTION: &str = "parameter";
/// What stands before the version in the marker's warning.
const ANSWER: &str = "the parameter is at ";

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
    let is_asked_about = format!(
        "has(object.data) && params != null && \
         object.data.{QUESTION} == {} + params.metadata.name",
        json!(question(&kind.kind, "")),
    );
    let validation = json!({
        "expression": format!("!({is_asked_about})"),
        "messageExpression": format!("'{ANSWER}' + params.metadata.resourceVersion"),
    });
    let policy = json!({"paramKind": kind, "validations": [validation]});
    let binding = json!({"paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"}});
    let digest = fingerprint(format!("{} {}", kind.api_version, kind.kind));
    policies::write_marker(markers, &format!("-{}", &digest[..8]), policy, binding).await
}

fn question(kind: &str, name: &str) -> String {
    format!("{kind}/{name}")
}

/// Waits until policies see each of these objects. A cache is filled in order, so only the latest
/// of each kind needs a proof.
pub async fn prove_all(markers: &Markers, writes: &[Write<'_>]) -> Result<(), Error> {
    let versions = try_each_concurrently(writes, |write| stored_version(markers, *write)).await?;
    let mut writes: Vec<_> = versions.into_iter().zip(writes).collect();
    writes.sort_by_key(|(version, _)| *version);
    let mut latest = BTreeMap::new();
    for (_, write) in writes {
        latest.insert(write.resource.full_name(), *write);
    }
    try_each_concurrently(latest.into_values(), |write| prove(markers, write)).await?;
    Ok(())
}

/// Waits until policies see the object as it is stored now, or see that it is gone.
async fn prove(markers: &Markers, write: Write<'_>) -> Result<(), Error> {
    let stored_version = stored_version(markers, write).await?;
    let subject = question(&write.resource.kind, write.name);
    let what = format!("policies to see {subject}");
    let data = BTreeMap::from([(QUESTION.to_owned(), subject)]);
    // A policy looks for its parameters in the namespace of the request.
    let probe = markers.probe_with(namespace_of(write), Markers::FIRST_NUMBER, data);
    let seen = markers.api.until(&what, probe, |reply| {
        let cached_version = cached_version(reply);
        match stored_version {
            Some(_) => cached_version >= stored_version,
            None => cached_version.is_none(),
        }
    });
    seen.await.map(drop)
}

fn namespace_of(write: Write<'_>) -> &str {
    match write.namespace {
        "" => "default",
        namespace => namespace,
    }
}

async fn stored_version(markers: &Markers, write: Write<'_>) -> Result<Option<u64>, Error> {
    let path = write.resource.path(namespace_of(write), write.name);
    let stored = markers.api.find(&path).await?;
    Ok(stored.and_then(|stored| stored.resource_version().parse().ok()))
}

/// The version at which the marker policies have seen the parameter. Each API version of its kind
/// has a cache of its own, so the lowest counts.
fn cached_version(reply: &Reply) -> Option<u64> {
    let versions = reply.warnings.iter().filter_map(|warning| {
        let (_, version) = warning.split_once(ANSWER)?;
        version.parse().ok()
    });
    versions.min()
}
