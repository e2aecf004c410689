//! Looks for an object of any kind, and reads only its metadata.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;

use super::{connection::JSON, error::Error, lookups::Cluster, path};

/// What became of an object that another one refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    Terminating,
    Absent,
    KindNotServed,
}

/// A reference as a tenant wrote it, so any part may be nonsense.
pub struct Reference<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
    /// This is ignored for a cluster-scoped kind.
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Reference<'_> {
    pub async fn presence(&self, cluster: &Cluster<'_>) -> Result<Presence, Error> {
        let Some(collection) = self.collection(cluster).await? else {
            return Ok(Presence::KindNotServed);
        };
        if !path::is_name(self.name) {
            return Ok(Presence::Absent);
        }
        let path = format!("{collection}/{}", path::escape(self.name));
        Ok(match cluster.metadata_at(&path).await? {
            None => Presence::Absent,
            Some(metadata) if metadata.deletion_timestamp.is_some() => Presence::Terminating,
            Some(_) => Presence::Present,
        })
    }

    /// Asks discovery for the path of the kind's objects.
    async fn collection(&self, cluster: &Cluster<'_>) -> Result<Option<String>, Error> {
        let is_group = self.group.is_empty() || path::is_name(self.group);
        if !is_group || !path::is_name(self.version) {
            return Ok(None);
        }
        let group_version = path::group_version(self.group, self.version);
        let Some(served) = cluster
            .find::<APIResourceList>(&group_version, JSON)
            .await?
        else {
            return Ok(None);
        };
        // Subresources are listed too, under names such as `pods/status`.
        let mut resources = served
            .resources
            .iter()
            .filter(|entry| !entry.name.contains('/'));
        Ok(resources
            .find(|resource| resource.kind == self.kind)
            .map(|resource| {
                let namespace = resource.namespaced.then_some(self.namespace);
                path::collection_in(&group_version, &resource.name, namespace)
            }))
    }
}
