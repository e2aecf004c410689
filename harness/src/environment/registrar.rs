//! What becomes of the registrations and CRDs that the servers write themselves.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::adapter::Adapter;
use crate::{
    cluster::{discovery::Discovery, isolation::Origin},
    hooks::{guard::phase_of, proxy::Registrar},
    host::runtime::lock,
    k8s::{object::Fields, registration::Phase},
    project::source::Place,
};

/// What the servers have changed.
#[derive(Default)]
pub struct Ledger {
    /// The generation of each object, by its phase and name. A deleted one has none.
    generations: HashMap<(Phase, String), Option<i64>>,
    /// The objects whose changes the API server may not act on yet.
    pub unproven: BTreeSet<(Phase, String)>,
    /// When each entry of `webhooks` last changed something.
    last_changes: HashMap<usize, Instant>,
}

impl Ledger {
    /// How long ago a server last changed something, if it ever did.
    pub fn since_last_change(&self, server: usize) -> Option<Duration> {
        self.last_changes.get(&server).map(Instant::elapsed)
    }

    pub fn has_crds(&self) -> bool {
        self.generations
            .keys()
            .any(|(phase, _)| *phase == Phase::Conversion)
    }

    /// Reconcilers write the same again and again, which does not count.
    fn note(&mut self, server: usize, key: (Phase, String), generation: Option<i64>) {
        if self.generations.insert(key.clone(), generation) != Some(generation) {
            self.unproven.insert(key);
            self.last_changes.insert(server, Instant::now());
        }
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
        let hooks = adapter.meant_hooks(object, &place);
        // Like a step's, a server's object keeps its name, by which the server will look for it.
        let confined = adapter
            .isolation
            .confine(object, Origin::Step, &place, &self.discovery);
        if let Err(error) = confined {
            return self.refuse(error.to_string());
        }
        for (key, value) in adapter.isolation.labels() {
            object["metadata"]["labels"][key] = value.into();
        }
        let routed = adapter.route(object, &hooks, Some(self.server));
        routed.or_else(|problem| self.refuse(problem.to_string()))
    }

    fn note_stored(&self, object: &Value) {
        let (Some(phase), Some(router)) = (phase_of(object.kind()), self.adapter.router.get())
        else {
            return;
        };
        self.adapter
            .guard
            .note_stored(object, Some(self.server), router);
        let generation = object["metadata"]["generation"].as_i64();
        lock(&self.ledger).note(self.server, (phase, object.name().to_owned()), generation);
    }

    fn note_deleted(&self, object: &Value) {
        // The guard's watch finds out which objects of a list have gone.
        if let Some(phase) = phase_of(object.kind()) {
            self.adapter.guard.note_deleted(phase, object.name());
            lock(&self.ledger).note(self.server, (phase, object.name().to_owned()), None);
        }
    }
}
