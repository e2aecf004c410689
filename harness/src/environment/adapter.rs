//! The only changes to users' objects: where their hooks lead, and which requests they apply to.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::install::Error;
use crate::{
    cluster::{
        discovery::Discovery,
        isolation::{Isolation, Origin},
    },
    hooks::{destination::Destination, guard::Guard, routing::Router, tap::Upstream},
    k8s::registration::Hook,
    project::{
        Project,
        manifests::{Declared, declared_hooks},
        source::{Place, Problem},
    },
};

pub struct Adapter {
    pub project: Arc<Project>,
    pub isolation: Arc<dyn Isolation>,
    pub guard: Arc<Guard>,
    /// One for each entry of `webhooks`.
    pub upstreams: Vec<Arc<Upstream>>,
    /// Set once the tap is open.
    pub router: OnceLock<Arc<Router>>,
}

impl Adapter {
    /// Makes a manifest, or an object that a step sends, fit to be stored in this run.
    pub fn adapt(
        &self,
        object: &mut Value,
        origin: Origin,
        place: &Place,
        discovery: &Discovery,
    ) -> Result<(), Error> {
        let hooks = self.meant_hooks(object, place);
        // Routing comes last, so that the tap is not told of a hook that may not be registered.
        self.isolation.confine(object, origin, place, discovery)?;
        Ok(self.route(object, &hooks, None)?)
    }

    /// Takes the tap out of an object's hooks, and gives them as their author meant them.
    pub fn meant_hooks(&self, object: &mut Value, place: &Place) -> Vec<Declared<Hook>> {
        if let Some(router) = self.router.get() {
            router.unroute(object);
        }
        // The API server refuses a registration that cannot be read, as it would without us.
        declared_hooks(object, place).unwrap_or_default()
    }

    /// Points an object's hooks at the tap. `writer` is the entry of `webhooks` that writes it.
    pub fn route(
        &self,
        object: &mut Value,
        hooks: &[Declared<Hook>],
        writer: Option<usize>,
    ) -> Result<(), Problem> {
        // Routing would repair a `clientConfig` that every cluster refuses, so that stays as it is.
        for hook in hooks.iter().filter(|hook| Destination::of(hook).is_valid()) {
            let server = self.server_of(hook, writer)?;
            let (Some(router), Some(upstream)) = (self.router.get(), self.upstreams.get(server))
            else {
                return Err(hook.place.problem("this run has no tap for a hook"));
            };
            router.route(object, hook, upstream);
        }
        Ok(())
    }

    /// The entry of `webhooks` that stands behind a hook. A hook that a server registers is its
    /// own, unless the manifests declare it or an entry's `service` names it.
    pub fn server_of(
        &self,
        hook: &Declared<Hook>,
        writer: Option<usize>,
    ) -> Result<usize, Problem> {
        let entries = &self.project.config.webhooks;
        let Some(author) = self.guard.author(hook.phase, &hook.owner).or(writer) else {
            return hook.entry(entries);
        };
        let is_declared = self
            .project
            .hooks
            .iter()
            .any(|known| known.name == hook.name);
        match hook.entry(entries) {
            Ok(index) if is_declared || !entries[index].service.0.is_empty() => Ok(index),
            _ => Ok(author),
        }
    }
}
