//! The admission hooks that are registered in a cluster.

use serde_json::json;

use super::client::{Api, Error, Request};
use crate::k8s::{
    object::{ADMISSION_GROUP, Fields},
    registration::{Hook, Phase, hooks_of},
    resource::built_in_plural,
};

/// The hooks of the registrations that match a label selector.
pub async fn hooks(api: &Api, selector: &str) -> Result<Vec<Hook>, Error> {
    let mut hooks = Vec::new();
    for kind in [Phase::Mutating, Phase::Validating].map(Phase::owner_kind) {
        let path = format!("/apis/{ADMISSION_GROUP}/v1/{}", built_in_plural(kind));
        let list = api.call(Request::get(path).with("labelSelector", selector));
        for item in list.await?.items("/items") {
            // The items of a built-in kind's list do not say what they are.
            let mut registration = item.clone();
            registration["apiVersion"] = json!(format!("{ADMISSION_GROUP}/v1"));
            registration["kind"] = json!(kind);
            match hooks_of(&registration) {
                Ok(found) => hooks.extend(found),
                Err(error) => tracing::warn!(%error, "cannot read {}", registration.title()),
            }
        }
    }
    Ok(hooks)
}
