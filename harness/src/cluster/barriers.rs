//! Proofs that a write is in effect.
//!
//! The API server acts on some kinds through caches, which lag behind what is stored. It fills each
//! cache from one watch, in order. So a barrier writes a marker of the same kind, with a new number
//! in it, and probes until that number shows. Every earlier write is then in effect, deletions too,
//! and users' objects need no marker.

pub(crate) mod addresses;
mod cel_rules;
pub(crate) mod crds;
mod markers;
mod namespaces;
pub(crate) mod parameters;
pub(crate) mod policies;
pub(crate) mod quotas;
pub(crate) mod registrations;
pub(crate) mod rights;
pub(crate) mod role_aggregation;
pub(crate) mod witnesses;

use async_trait::async_trait;

pub(crate) use self::markers::{Beacon, Markers};
use super::client::Error;
use crate::k8s::resource::Resource;

/// In the order in which they are passed.
const BARRIERS: &[&dyn Barrier] = &[
    &role_aggregation::RoleAggregation,
    &rights::Rights,
    &policies::Policies,
    &crds::Crds,
    &cel_rules::CelRulesBarrier,
    &witnesses::Witnesses,
    &registrations::Registrations,
    &namespaces::Namespaces,
    &parameters::Parameters,
    &quotas::Quotas,
];

/// An object that has just been created, changed or deleted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Write<'a> {
    pub resource: &'a Resource,
    /// Empty for a cluster-scoped kind.
    pub namespace: &'a str,
    pub name: &'a str,
}

/// One cache of the API server, and the way to see that it has caught up.
#[async_trait]
trait Barrier: Sync {
    /// Whether the API server learns of this write through the cache.
    fn applies_to(&self, markers: &Markers, write: Write<'_>) -> bool;

    /// Returns once the cache holds the write, and all that came before it.
    async fn pass(&self, markers: &Markers, write: Write<'_>) -> Result<(), Error>;
}

/// Waits until the API server acts on a write. For most kinds it does so at once.
pub(crate) async fn settle(markers: &Markers, write: Write<'_>) -> Result<(), Error> {
    for barrier in BARRIERS {
        if barrier.applies_to(markers, write) {
            barrier.pass(markers, write).await?;
        }
    }
    Ok(())
}
