//! Reads pools from ServicePrefixes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Error;
use crate::{
    admission::object::Object,
    cluster::{self, Cluster},
    kinds::{Resource, load_balancer::BALANCERS},
    values::pool::Pool,
};

pub const PREFIXES: Resource = Resource {
    kind: "ServicePrefix",
    plural: "serviceprefixes",
    ..BALANCERS
};
const ALT_SUFFIX: &str = "-alt";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Spec {
    public_pool: Option<AddressPool>,
    alt_pool: Option<AddressPool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct AddressPool {
    pool: String,
}

pub struct NamedPool {
    pub name: String,
    pub addresses: Pool,
}

fn parse(name: String, written: Option<AddressPool>) -> Result<NamedPool, Error> {
    let Some(AddressPool { pool: text }) = written else {
        return Err(Error::UnknownPool(name));
    };
    match text.parse() {
        Ok(addresses) => Ok(NamedPool { name, addresses }),
        Err(cause) => Err(Error::BadPool { name, text, cause }),
    }
}

pub(super) async fn find(
    cluster: Cluster<'_>,
    namespace: &str,
    name: &str,
) -> Result<NamedPool, Error> {
    let get = |name| cluster.get::<Object<Spec>>(&PREFIXES, namespace, name);
    let written = match (get(name).await?, name.strip_suffix(ALT_SUFFIX)) {
        (Some(prefix), _) => prefix.spec.public_pool,
        (None, Some(base)) => get(base).await?.and_then(|prefix| prefix.spec.alt_pool),
        (None, None) => None,
    };
    parse(name.to_owned(), written)
}

/// Every pool that parses.
pub(super) async fn all(
    cluster: Cluster<'_>,
    namespace: &str,
) -> Result<Vec<NamedPool>, cluster::Error> {
    let mut pools = BTreeMap::new();
    let keep = |Object { metadata, spec }: Object<Spec>| {
        pools
            .entry(format!("{}{ALT_SUFFIX}", metadata.name))
            .or_insert(spec.alt_pool);
        pools.insert(metadata.name, spec.public_pool);
        true
    };
    cluster.list(&PREFIXES, Some(namespace), keep).await?;
    Ok(pools
        .into_iter()
        .filter_map(|(name, written)| parse(name, written).ok())
        .collect())
}
