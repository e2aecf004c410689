//! Claims as they are stored: one Lease for each address.

use std::{collections::BTreeMap, net::IpAddr};

use http::Method;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::time::Instant;

use super::{Holder, mirror::Versioned};
use crate::{
    cluster::{Cluster, Error, JSON},
    kinds::Resource,
    values::pool::Address,
};

pub const LEASES: Resource = Resource {
    group: "coordination.k8s.io",
    version: "v1",
    kind: "Lease",
    plural: "leases",
};
const NAME_PREFIX: &str = "address-";
const CREATES: &str = "admitkit/creates";

#[derive(Clone, Debug)]
pub struct Claim {
    pub address: Address,
    pub holder: Holder,
    /// The uids of the creates that were let through to storage; none while the address is only picked.
    pub creates: Option<Vec<String>>,
    pub version: u64,
    /// When this replica first saw this version. Ages never rest on another machine's clock.
    pub seen: Instant,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Lease {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    holder_identity: String,
}

impl Versioned for Lease {
    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// IPv6 is written in full, since a name cannot end in the dashes that `::` would become.
fn name(address: Address) -> String {
    match address.ip() {
        IpAddr::V4(ip) => format!("{NAME_PREFIX}{ip}"),
        IpAddr::V6(ip) => format!(
            "{NAME_PREFIX}{}",
            ip.segments().map(|part| format!("{part:04x}")).join("-")
        ),
    }
}

impl Lease {
    /// None for the namespace's other Leases.
    pub fn claim(&self) -> Option<Claim> {
        let address = self
            .metadata
            .name
            .strip_prefix(NAME_PREFIX)?
            .replace('-', ":")
            .parse()
            .ok()?;
        let (namespace, holder) = self
            .spec
            .holder_identity
            .split_once('/')
            .unwrap_or_default();
        let creates = self.metadata.annotations.get(CREATES);
        (name(address) == self.metadata.name).then(|| Claim {
            address,
            holder: Holder::new(namespace, holder),
            creates: creates.map(|uids| uids.split_whitespace().map(str::to_owned).collect()),
            version: self.version(),
            seen: Instant::now(),
        })
    }
}

pub struct Claims {
    pub namespace: String,
}

impl Claims {
    pub async fn read(
        &self,
        cluster: Cluster<'_>,
        address: Address,
    ) -> Result<Option<Claim>, Error> {
        Ok(cluster
            .get::<Lease>(&LEASES, &self.namespace, &name(address))
            .await?
            .and_then(|lease| lease.claim()))
    }

    /// Replaces `version` of the claim, or creates the claim. None if someone else wrote it first.
    pub async fn write(
        &self,
        cluster: Cluster<'_>,
        address: Address,
        holder: &Holder,
        creates: Option<Vec<String>>,
        version: Option<u64>,
    ) -> Result<Option<Claim>, Error> {
        let mut lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": LEASES.kind,
            "metadata": {"name": name(address), "labels": {"app.kubernetes.io/managed-by": "admitkit-webhook"}},
            // The time makes each write a change, and so a new version.
            "spec": {"holderIdentity": holder.to_string(), "renewTime": MicroTime(Timestamp::now())},
        });
        if let Some(creates) = creates {
            lease["metadata"]["annotations"] = json!({CREATES: creates.join(" ")});
        }
        let (method, path) = match version {
            None => (Method::POST, LEASES.collection(Some(&self.namespace))),
            Some(version) => {
                // Replacing a Lease that is gone creates it, which wins the address just as well.
                lease["metadata"]["resourceVersion"] = version.to_string().into();
                (Method::PUT, LEASES.path(&self.namespace, &name(address)))
            }
        };
        match cluster
            .call::<Lease>(method, &path, JSON, Some(&lease))
            .await
        {
            Err(error) if error.code() == Some(409) => Ok(None),
            result => result.map(|lease| lease.claim()),
        }
    }

    /// Deletes exactly this version. False if the claim has changed since.
    pub async fn delete(&self, cluster: Cluster<'_>, claim: &Claim) -> Result<bool, Error> {
        let options = json!({"preconditions": {"resourceVersion": claim.version.to_string()}});
        let path = LEASES.path(&self.namespace, &name(claim.address));
        match cluster
            .call::<IgnoredAny>(Method::DELETE, &path, JSON, Some(&options))
            .await
        {
            Err(error) if error.code() == Some(409) => Ok(false),
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(true),
        }
    }
}
