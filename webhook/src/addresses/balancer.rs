//! What the claims need to know of a stored LoadBalancer, which is little however large it is.

use serde::Deserialize;

use super::claim::Holder;
use crate::{
    admission::lazy::List,
    cluster::mirror::{Versioned, parse_version},
    values::pool::Address,
};

/// EPIC's controller removes this from a deleted LoadBalancer, once it has cleaned up.
pub const FINALIZER: &str = "epic.acnodal.io/controller";

#[derive(Clone, Deserialize)]
#[serde(from = "Stored")]
pub struct Balancer {
    pub holder: Holder,
    pub uid: String,
    pub version: u64,
    pub address: Option<Address>,
    /// The place of [`FINALIZER`] among the finalizers, if the object is being deleted.
    pub awaited_finalizer: Option<usize>,
}

impl Versioned for Balancer {
    fn version(&self) -> u64 {
        self.version
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    uid: String,
    resource_version: String,
    finalizers: List<String>,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Spec {
    public_address: String,
}

impl From<Stored> for Balancer {
    fn from(Stored { metadata, spec }: Stored) -> Self {
        let awaited_finalizer = match metadata.deletion_timestamp {
            Some(_) => metadata
                .finalizers
                .items()
                .position(|name| name == FINALIZER),
            None => None,
        };
        Self {
            holder: Holder::new(&metadata.namespace, &metadata.name),
            uid: metadata.uid,
            version: parse_version(&metadata.resource_version),
            // Text that is no address holds none.
            address: spec.public_address.parse().ok(),
            awaited_finalizer,
        }
    }
}
