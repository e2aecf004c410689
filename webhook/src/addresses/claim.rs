//! Claims, and the Leases in which they are stored.
//!
//! Replicas of different releases share these during an upgrade, so the format may only grow in
//! ways that make an older replica more careful.

use std::{fmt, net::IpAddr};

use http::Method;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    admission::{object::LONGEST_NAME, resource::Resource},
    cluster::{
        error::Error,
        lookups::Cluster,
        mirror::{Versioned, parse_version},
    },
    values::pool::Address,
};

pub const LEASES: Resource = Resource {
    group: "coordination.k8s.io",
    version: "v1",
    kind: "Lease",
    plural: "leases",
};
const NAME_PREFIX: &str = "address-";

/// A LoadBalancer's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    pub namespace: String,
    pub name: String,
}

impl Holder {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// A mutating hook sees a name before the API server has checked it.
    pub fn is_storable(&self) -> bool {
        self.namespace.len().max(self.name.len()) <= LONGEST_NAME
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A create or an update that was let through, and may still reach storage.
///
/// It is over once its object has been seen at a later version than the one that it replaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub uid: String,
    /// The version that an update replaces. It is zero for a create.
    pub replaces: u64,
}

impl Write {
    /// The write that replaces an object at `resource_version`, which is empty for a create.
    pub fn new(uid: &str, resource_version: &str) -> Self {
        Self {
            uid: uid.to_owned(),
            replaces: parse_version(resource_version),
        }
    }

    /// The API server's uids always are, so this only keeps forged ones small.
    pub fn is_storable(&self) -> bool {
        self.uid.len() <= 64 && !self.uid.contains(char::is_whitespace)
    }

    fn parse(stored: &str) -> Self {
        let (uid, replaces) = stored.split_once('@').unwrap_or((stored, ""));
        Self::new(uid, replaces)
    }
}

/// Release 0.1 takes an update's entry for the uid of a create that it never sees stored, and so
/// keeps away from the address for a minute.
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.replaces {
            0 => write!(f, "{}", self.uid),
            version => write!(f, "{}@{version}", self.uid),
        }
    }
}

/// How far a claim's holder has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The mutating hook chose the address, and no validating hook has confirmed it.
    Picked,
    /// These writes were let through to storage.
    Admitted(Vec<Write>),
}

/// One version of an address' claim.
#[derive(Clone, Debug)]
pub struct Claim {
    pub address: Address,
    pub holder: Holder,
    pub stage: Stage,
    pub version: u64,
    /// When this replica first saw this version. Ages never rest on another machine's clock.
    pub seen: Instant,
}

/// A Lease of the claims' namespace, which may have other Leases too.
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
    annotations: Annotations,
}

#[derive(Clone, Default, Deserialize, serde::Serialize)]
struct Annotations {
    /// The writes of [`Stage::Admitted`], with blanks between them.
    #[serde(rename = "admitkit/creates", skip_serializing_if = "Option::is_none")]
    writes: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    holder_identity: String,
}

impl Versioned for Lease {
    fn version(&self) -> u64 {
        parse_version(&self.metadata.resource_version)
    }
}

impl Lease {
    /// The claim that this Lease is, if it is one.
    pub fn claim(&self) -> Option<Claim> {
        let written = self.metadata.name.strip_prefix(NAME_PREFIX)?;
        let address = written.replace('-', ":").parse().ok()?;
        if lease_name(address) != self.metadata.name {
            return None;
        }
        let (namespace, name) = self
            .spec
            .holder_identity
            .split_once('/')
            .unwrap_or_default();
        let stage = match &self.metadata.annotations.writes {
            Some(writes) => Stage::Admitted(writes.split_whitespace().map(Write::parse).collect()),
            None => Stage::Picked,
        };
        Some(Claim {
            address,
            holder: Holder::new(namespace, name),
            stage,
            version: self.version(),
            seen: Instant::now(),
        })
    }
}

/// IPv6 is written in full, since a name cannot end in the dashes that `::` would become.
fn lease_name(address: Address) -> String {
    match address.ip() {
        IpAddr::V4(ip) => format!("{NAME_PREFIX}{ip}"),
        IpAddr::V6(ip) => {
            let groups = ip.segments().map(|group| format!("{group:04x}"));
            format!("{NAME_PREFIX}{}", groups.join("-"))
        }
    }
}

/// The Leases of one namespace.
pub struct Claims {
    pub namespace: String,
}

impl Claims {
    pub async fn read(
        &self,
        cluster: &Cluster<'_>,
        address: Address,
    ) -> Result<Option<Claim>, Error> {
        let name = lease_name(address);
        let lease: Option<Lease> = cluster.get(&LEASES, &self.namespace, &name).await?;
        Ok(lease.and_then(|lease| lease.claim()))
    }

    /// Creates the claim, or replaces its version `replaces`. None if somebody else wrote first.
    pub async fn write(
        &self,
        cluster: &Cluster<'_>,
        address: Address,
        holder: &Holder,
        stage: &Stage,
        replaces: Option<u64>,
    ) -> Result<Option<Claim>, Error> {
        let name = lease_name(address);
        let writes = match stage {
            Stage::Picked => None,
            Stage::Admitted(writes) => Some(
                writes
                    .iter()
                    .map(Write::to_string)
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
        };
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": LEASES.kind,
            "metadata": {
                "name": name,
                "resourceVersion": replaces.map(|version| version.to_string()),
                "labels": {"app.kubernetes.io/managed-by": "admitkit-webhook"},
                "annotations": Annotations { writes },
            },
            "spec": {
                "holderIdentity": holder.to_string(),
                // The time makes each write a change, and so a new version.
                "renewTime": MicroTime(Timestamp::now()),
            },
        });
        let written: Result<Lease, _> = match replaces {
            None => cluster.create(&LEASES, Some(&self.namespace), &lease).await,
            // Replacing a Lease that is gone creates it, which wins the address just as well.
            Some(_) => {
                cluster
                    .change(Method::PUT, &LEASES, (&self.namespace, &name), &lease)
                    .await
            }
        };
        match written {
            Ok(lease) => Ok(lease.claim()),
            Err(error) if error.is_conflict() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Deletes exactly this version, and says whether the claim is now gone.
    pub async fn delete(&self, cluster: &Cluster<'_>, claim: &Claim) -> Result<bool, Error> {
        let name = lease_name(claim.address);
        let options = json!({"preconditions": {"resourceVersion": claim.version.to_string()}});
        match cluster
            .change(Method::DELETE, &LEASES, (&self.namespace, &name), &options)
            .await
        {
            Ok(IgnoredAny) => Ok(true),
            Err(error) if error.is_not_found() => Ok(true),
            Err(error) if error.is_conflict() => Ok(false),
            Err(error) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(name: &str, annotations: &serde_json::Value) -> Option<Claim> {
        let metadata = json!({"name": name, "resourceVersion": "7", "annotations": annotations});
        let lease = json!({"metadata": metadata, "spec": {"holderIdentity": "team/shop"}});
        serde_json::from_value::<Lease>(lease).unwrap().claim()
    }

    #[test]
    fn reads_the_claims_of_the_first_release() {
        let name = "address-2001-0db8-0000-0000-0000-0000-0000-0001";
        let admitted = claim(name, &json!({"admitkit/creates": "earlier a"})).unwrap();
        assert_eq!(admitted.address.to_string(), "2001:db8::1");
        assert_eq!(admitted.holder, Holder::new("team", "shop"));
        let writes = vec![Write::new("earlier", ""), Write::new("a", "")];
        assert_eq!(admitted.stage, Stage::Admitted(writes));
        assert_eq!(
            claim("address-10.0.0.1", &json!({})).unwrap().stage,
            Stage::Picked
        );
    }

    #[test]
    fn an_update_is_stored_as_something_that_is_no_uid() {
        let update = Write::new("a", "12");
        assert_eq!(update.to_string(), "a@12");
        assert_eq!(Write::parse("a@12"), update);
    }

    #[test]
    fn other_leases_and_other_spellings_are_no_claims() {
        assert!(claim("leader", &json!({})).is_none());
        assert!(claim("address-2001-db8--1", &json!({})).is_none());
    }
}
