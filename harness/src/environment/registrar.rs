//! What becomes of the registrations, policies and CRDs that the servers write themselves.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::adapter::Adapter;
use crate::{
    cluster::{discovery::Discovery, isolation::Origin},
    hooks::{guard::phase_of, proxy::Registrar},
    host::runtime::lock,
    k8s::{crd, object::Fields, resource::Resource},
    project::source::Place,
    transcript::policies::scope,
};

/// What the servers have changed.
#[derive(Default)]
pub struct Ledger {
    /// The generation of each object, by its kind and name. A deleted one has none.
    generations: HashMap<(String, String), Option<i64>>,
    /// By kind, the names of the objects whose changes the API server may not act on yet.
    pub unproven: BTreeMap<String, (Arc<Resource>, BTreeSet<String>)>,
    /// When each entry of `webhooks` last changed something.
    last_changes: HashMap<usize, Instant>,
}

impl Ledger {
    /// How long ago a server last changed something, if it ever did.
    pub fn since_last_change(&self, server: usize) -> Option<Duration> {
        self.last_changes.get(&server).map(Instant::elapsed)
    }

    pub fn has_crds(&self) -> bool {
        self.generations.keys().any(|(kind, _)| kind == crd::KIND)
    }

    /// Whether a server has stored the policy that this binding turns on.
    fn has_policy_of(&self, binding: &Value) -> bool {
        let kind = binding.kind().trim_end_matches("Binding");
        let key = (kind.to_owned(), binding.text("/spec/policyName").to_owned());
        self.generations.get(&key).is_some_and(Option::is_some)
    }

    /// Reconcilers write the same again and again, which does not count.
    fn note(
        &mut self,
        server: usize,
        resource: Arc<Resource>,
        name: &str,
        generation: Option<i64>,
    ) {
        let key = (resource.kind.clone(), name.to_owned());
        if self.generations.insert(key, generation) == Some(generation) {
            return;
        }
        let of_kind = self.unproven.entry(resource.kind.clone());
        let (_, names) = of_kind.or_insert((resource, BTreeSet::new()));
        names.insert(name.to_owned());
        self.last_changes.insert(server, Instant::now());
    }
}

/// The registrar of one entry of `webhooks`.
pub struct ServerRegistrar {
    pub server: usize,
    pub adapter: Arc<Adapter>,
    pub ledger: Arc<Mutex<Ledger>>,
    pub discovery: Arc<Discovery>,
}

impl ServerRegistrar {
    fn refuse(&self, cause: String) -> Result<(), String> {
        self.adapter.guard.note_refusal(&cause);
        Err(cause)
    }

    fn note(&self, object: &Value, generation: Option<i64>) {
        if let Ok(resource) = self.discovery.of(object) {
            lock(&self.ledger).note(self.server, resource, object.name(), generation);
        }
    }
}

impl Registrar for ServerRegistrar {
    fn permit(&self, stored: &Value) -> Result<(), String> {
        // On a cluster of its own, the run has no labels.
        let labels = self.adapter.isolation.labels();
        let found = &stored["metadata"]["labels"];
        if labels.iter().all(|(key, value)| found[key] == *value) {
            return Ok(());
        }
        self.refuse(format!(
            "on a shared cluster it may not change {}, which this run did not make; to test the \
             webhook that is there, use `deployed: true`",
            stored.title()
        ))
    }

    fn adapt(&self, object: &mut Value) -> Result<(), String> {
        let (adapter, place) = (&self.adapter, Place::named(object.title()));
        let isolation = &adapter.isolation;
        // A binding turns its policy on for everyone, unless that is confined to this run.
        if isolation.is_guest()
            && object.is_policy_binding()
            && !lock(&self.ledger).has_policy_of(object)
        {
            let title = object.title();
            return self.refuse(format!(
                "on a shared cluster, {title} may bind only its own policy"
            ));
        }
        if object.is_policy() {
            scope::restore(object);
        }
        let hooks = adapter.meant_hooks(object, &place);
        // Like a step's, a server's object keeps its name, by which the server will look for it.
        if let Err(error) = isolation.confine(object, Origin::Step, &place, &self.discovery) {
            return self.refuse(error.to_string());
        }
        if isolation.is_guest() && object.converts() {
            let title = object.title();
            return self.refuse(format!(
                "on a shared cluster, {title} would convert for everyone"
            ));
        }
        for (key, value) in isolation.labels() {
            object["metadata"]["labels"][key] = value.into();
        }
        let routed = adapter.route(object, &hooks, Some(self.server));
        routed.or_else(|problem| self.refuse(problem.to_string()))
    }

    fn note_stored(&self, object: &Value) {
        if let Some(router) = self.adapter.router.get() {
            self.adapter
                .guard
                .note_stored(object, Some(self.server), router);
        }
        self.note(object, object["metadata"]["generation"].as_i64());
    }

    fn note_deleted(&self, object: &Value) {
        if let Some(phase) = phase_of(object.kind()) {
            self.adapter.guard.note_deleted(phase, object.name());
        }
        self.note(object, None);
    }
}
