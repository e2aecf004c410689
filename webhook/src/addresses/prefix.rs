//! Reads pools from ServicePrefixes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::error::Error;
use crate::{
    admission::{object::Object, resource::Resource},
    cluster::{self, lookups::Cluster},
    values::pool::Pool,
};

/// A prefix's second pool goes by the prefix's name and this.
const ALT_SUFFIX: &str = "-alt";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct PrefixSpec {
    public_pool: Option<WrittenPool>,
    alt_pool: Option<WrittenPool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct WrittenPool {
    pool: String,
}

#[derive(Clone)]
pub struct NamedPool {
    pub name: String,
    pub addresses: Pool,
}

/// The ServicePrefixes of the one namespace that may define pools.
pub struct Prefixes {
    pub resource: Resource,
    pub namespace: String,
}

impl Prefixes {
    /// A prefix that is really named `x-alt` wins over the second pool of `x`.
    pub async fn pool(&self, cluster: &Cluster<'_>, name: &str) -> Result<NamedPool, Error> {
        let written = match (
            self.get(cluster, name).await?,
            name.strip_suffix(ALT_SUFFIX),
        ) {
            (Some(prefix), _) => prefix.public_pool,
            (None, Some(base)) => self
                .get(cluster, base)
                .await?
                .and_then(|base| base.alt_pool),
            (None, None) => None,
        };
        parse(name.to_owned(), written)
    }

    async fn get(&self, cluster: &Cluster<'_>, name: &str) -> Result<Option<PrefixSpec>, Error> {
        let prefix = cluster
            .get::<Object<_>>(&self.resource, &self.namespace, name)
            .await?;
        Ok(prefix.map(|prefix| prefix.spec))
    }

    /// Every pool that parses. The others are reported to the creates that name them.
    pub async fn pools(
        &self,
        cluster: &Cluster<'_>,
    ) -> Result<Vec<NamedPool>, cluster::error::Error> {
        let mut written = BTreeMap::new();
        let listed = cluster.list(
            &self.resource,
            &self.namespace,
            |prefix: Object<PrefixSpec>| {
                let name = prefix.metadata.name;
                written
                    .entry(format!("{name}{ALT_SUFFIX}"))
                    .or_insert(prefix.spec.alt_pool);
                written.insert(name, prefix.spec.public_pool);
            },
        );
        listed.await?;
        Ok(written
            .into_iter()
            .flat_map(|(name, pool)| parse(name, pool))
            .collect())
    }
}

fn parse(name: String, written: Option<WrittenPool>) -> Result<NamedPool, Error> {
    let Some(WrittenPool { pool: text }) = written else {
        return Err(Error::UnknownPool(name));
    };
    match text.parse() {
        Ok(addresses) => Ok(NamedPool { name, addresses }),
        Err(cause) => Err(Error::BadPool { name, text, cause }),
    }
}
