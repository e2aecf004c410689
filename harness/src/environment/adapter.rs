//! The only changes to users' objects: where their hooks lead, and which requests they apply to.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::{entrance::Entrance, install::Error};
use crate::{
    cluster::{
        discovery::Discovery,
        isolation::{Isolation, Origin},
    },
    hooks::tap::{Tap, Upstream},
    k8s::object::Fields,
    project::{Project, manifests::declared_hooks, source::Place},
};

pub struct Adapter {
    pub project: Arc<Project>,
    pub isolation: Arc<dyn Isolation>,
    pub tap: Arc<Tap>,
    /// One for each entry of `webhooks`.
    pub upstreams: Vec<Arc<Upstream>>,
    /// Set once the tap is open.
    pub entrance: OnceLock<Arc<Entrance>>,
}

impl Adapter {
    /// Makes an object fit to be stored in this run.
    pub fn adapt(
        &self,
        object: &mut Value,
        origin: Origin,
        place: &Place,
        discovery: &Discovery,
    ) -> Result<(), Error> {
        // Routing comes last, so that the tap is not told of a hook that may not be registered.
        let hooks = declared_hooks(object, place);
        self.isolation.confine(object, origin, place, discovery)?;
        // The API server refuses a registration that cannot be read, as it would without us.
        for hook in hooks.unwrap_or_default() {
            let url = hook.declaration.text("/clientConfig/url");
            let entrance = self.entrance.get();
            if entrance.is_some_and(|entrance| url.starts_with(&entrance.listener.base)) {
                continue;
            }
            let entry = hook.entry(&self.project.config.webhooks)?;
            let (Some(entrance), Some(upstream)) = (entrance, self.upstreams.get(entry)) else {
                return Err(place.problem("this run has no tap for a hook").into());
            };
            let pointer = hook.pointer.clone();
            let client = entrance.leading_to(&self.tap.route(hook, upstream.clone()));
            if let Some(Value::Object(declaration)) = object.pointer_mut(&pointer) {
                declaration.insert("clientConfig".into(), json!(client));
            }
        }
        Ok(())
    }
}
