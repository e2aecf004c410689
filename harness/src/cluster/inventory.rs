//! The hooks and policies that a cluster has.

use serde::de::Error as _;
use serde_json::Value;

use super::{
    client::{Api, Error, Request},
    discovery::Discovery,
};
use crate::k8s::{
    object::{ADMISSION_GROUP, Fields},
    policy,
    registration::{Hook, Phase, hooks_of},
    resource::built_in_plural,
};

/// The hooks of the registrations that match a label selector.
pub async fn hooks(api: &Api, selector: &str) -> Result<Vec<Hook>, Error> {
    let mut hooks = Vec::new();
    for kind in [Phase::Mutating, Phase::Validating].map(Phase::owner_kind) {
        let path = format!("/apis/{ADMISSION_GROUP}/v1/{}", built_in_plural(kind));
        let list = Request::get(path).with("labelSelector", selector);
        for registration in api.send(list).await?.objects()? {
            // One that was passed over might be the very one that overlaps ours.
            let found = hooks_of(&registration).map_err(|error| {
                let request = format!("the request for {}", registration.title());
                Error::Read(request, serde_json::Error::custom(error))
            })?;
            hooks.extend(found);
        }
    }
    Ok(hooks)
}

/// The policies and bindings that match a label selector, of each kind that the cluster serves.
pub async fn policies_and_bindings(
    api: &Api,
    discovery: &Discovery,
    selector: &str,
) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    for kind in policy::KINDS {
        if let Some(resource) = discovery.kind(ADMISSION_GROUP, kind) {
            let list = Request::get(resource.collection("")).with("labelSelector", selector);
            objects.extend(api.send(list).await?.objects()?);
        }
    }
    Ok(objects)
}
