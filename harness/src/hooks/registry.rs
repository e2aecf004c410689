//! The hooks that are in effect now.
//!
//! The manifests are only the start: servers and steps register hooks too, and change their rules.
//! So whoever needs to know the hooks asks here.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use crate::{
    host::runtime::lock,
    k8s::registration::{Hook, Phase},
    project::manifests::Declared,
};

/// A hook as its author meant it, before it was routed through the tap.
pub type Registered = Arc<Declared<Hook>>;

/// The phase and name of a registration, or of a CRD that converts.
type Owner = (Phase, String);

#[derive(Default)]
pub struct Registry {
    by_owner: Mutex<BTreeMap<Owner, Vec<Registered>>>,
}

impl Registry {
    pub fn new(hooks: impl IntoIterator<Item = Declared<Hook>>) -> Self {
        let mut by_owner: BTreeMap<Owner, Vec<Registered>> = BTreeMap::new();
        for hook in hooks {
            let owner = (hook.phase, hook.owner.clone());
            by_owner.entry(owner).or_default().push(Arc::new(hook));
        }
        Self {
            by_owner: Mutex::new(by_owner),
        }
    }

    /// Notes all that one registration or CRD now declares. One that is deleted declares nothing.
    pub fn replace(&self, phase: Phase, owner: &str, hooks: Vec<Declared<Hook>>) {
        let hooks = hooks.into_iter().map(Arc::new).collect();
        lock(&self.by_owner).insert((phase, owner.to_owned()), hooks);
    }

    /// Every hook: by phase, and then in the order in which the API server calls them.
    pub fn all(&self) -> Vec<Registered> {
        lock(&self.by_owner).values().flatten().cloned().collect()
    }

    /// The mutating and validating hooks.
    pub fn admission(&self) -> Vec<Registered> {
        let mut hooks = self.all();
        hooks.retain(|hook| hook.phase != Phase::Conversion);
        hooks
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::project::{manifests::declared_hooks, source::Place};

    fn hooks(phase: Phase, owner: &str, name: &str) -> Vec<Declared<Hook>> {
        let registration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": phase.owner_kind(),
            "metadata": {"name": owner},
            "webhooks": [{"name": name}],
        });
        declared_hooks(&registration, &Place::default()).unwrap()
    }

    #[test]
    fn a_registration_replaces_only_its_own_hooks() {
        let registry = Registry::new(hooks(Phase::Validating, "a", "old"));
        registry.replace(Phase::Mutating, "a", hooks(Phase::Mutating, "a", "first"));
        registry.replace(Phase::Validating, "a", hooks(Phase::Validating, "a", "new"));
        let names: Vec<_> = registry.all().iter().map(|h| h.name.clone()).collect();
        assert_eq!(names, ["first", "new"]);
    }
}
