//! The cache of namespaces, in a project that has no hook to fire.
//!
//! Pod Security reads the same cache as selectors do, and warns by a namespace's labels.

use async_trait::async_trait;
use serde_json::json;

use super::{Barrier, Markers, Write, markers::PROBE_NAME};
use crate::cluster::client::{Error, Request};

pub(super) struct Namespaces;

#[async_trait]
impl Barrier for Namespaces {
    fn applies_to(&self, markers: &Markers, write: Write<'_>) -> bool {
        write.resource.is_namespace() && markers.beacon.get().is_none()
    }

    async fn pass(&self, markers: &Markers, _: Write<'_>) -> Result<(), Error> {
        let number = markers.next_number().await;
        // The warning quotes the profile's version, which can therefore carry the number.
        let version = format!("v1.{number}");
        let labels = [
            ("pod-security.kubernetes.io/warn", "baseline"),
            ("pod-security.kubernetes.io/warn-version", &version),
        ];
        let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned()));
        markers.label_namespace(&labels.into()).await?;

        let container = json!({"name": "probe", "image": "probe"});
        let template = json!({
            "metadata": {"name": PROBE_NAME},
            "template": {"spec": {"hostNetwork": true, "containers": [container]}},
        });
        let path = format!("/api/v1/namespaces/{}/podtemplates", markers.name);
        let probe = Request::post(path, &template).dry_run();
        let profile = format!("baseline:{version}\"");
        let warned = markers
            .api
            .until("a namespace's labels to take effect", probe, |reply| {
                reply.warnings.iter().any(|text| text.contains(&profile))
            });
        warned.await.map(drop)
    }
}
