//! Stores single manifests.

use std::sync::Mutex;

use serde_json::{Value, json};

use super::{adapter::Adapter, install::Error, plan::Item};
use crate::{
    cluster::{
        barriers::Markers, client::Request, concurrency::try_each_concurrently, isolation::Origin,
    },
    host::runtime::lock,
    k8s::{object::Fields, resource::Resource},
    project::source::Document,
};

/// What became of a manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Made,
    /// An equal object was there, and is someone else's.
    Found,
    /// The cluster does not serve its group, as with cert-manager's objects.
    LeftOut,
}

pub struct Store<'a> {
    pub markers: &'a Markers,
    pub adapter: &'a Adapter,
    /// The titles of the manifests that were left out.
    pub left_out: &'a Mutex<Vec<String>>,
}

impl Store<'_> {
    pub async fn put_all(&self, items: &[Item<'_>]) -> Result<Vec<Stored>, Error> {
        try_each_concurrently(items, |item| self.put(item)).await
    }

    async fn put(&self, Document { value, place }: &Document) -> Result<Stored, Error> {
        let discovery = self.markers.catalog.current();
        if !discovery.has_group(value.group()) {
            lock(self.left_out).push(value.title());
            return Ok(Stored::LeftOut);
        }
        // In a group that is served, an unknown kind or version is a mistake.
        let resource = discovery.of(value).map_err(|cause| place.problem(cause))?;

        let mut object = value.clone();
        self.adapter
            .adapt(&mut object, Origin::Manifest, place, &discovery)?;
        if resource.namespaced && object.namespace().is_empty() {
            object["metadata"]["namespace"] = "default".into();
        }
        if let Some(fields) = object.as_object_mut() {
            fields.remove("status");
        }
        let path = resource.path(object.namespace(), object.name());
        let Some(reply) = self.adapter.isolation.store(&resource, object).await? else {
            return Ok(Stored::Found);
        };
        if matches!(reply.code, 400 | 403 | 404 | 413 | 422) {
            let (title, cause) = (value.title(), reply.message());
            let problem = place.problem(format!("the API server refused {title}: {cause}"));
            // The Pod of an entry's `from` is no manifest, and cannot be left out.
            let mut manifests = self.adapter.project.manifests.objects();
            if !manifests.any(|manifest| manifest == value) {
                return Err(problem.into());
            }
            let help = "if no hook needs it, `exclude` in the config leaves it out";
            return Err(problem.help(help).into());
        }
        reply.ok()?;
        if let Some(patch) = status_patch(&resource, value) {
            let request = Request::merge(format!("{path}/status"), &patch);
            self.markers.api.call(request).await?;
        }
        Ok(Stored::Made)
    }
}

/// The patch that stores an object's written `status`, unless the server owns that.
pub fn status_patch(resource: &Resource, object: &Value) -> Option<Value> {
    let is_servers = object.is_crd() || object.is_namespace() || object.is_policy();
    if is_servers || !resource.has_subresource("status") {
        return None;
    }
    let status = object.get("status")?.as_object()?;
    if status.is_empty() {
        return None;
    }
    Some(json!({"status": status}))
}
