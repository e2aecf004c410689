//! The policies that this run has stored, and their twins.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::{
    cluster::{
        barriers::Markers,
        client::{Error, Request},
        concurrency::try_each_concurrently,
        inventory,
    },
    host::runtime::lock,
    k8s::{object::Fields, policy::MUTATING_POLICY, resource::built_in_plural},
    transcript::policies::{PolicySet, scope},
};

#[derive(Default)]
pub struct StoredPolicies(Mutex<State>);

#[derive(Default)]
struct State {
    set: Arc<PolicySet>,
    /// The twins and their bindings, as they were written.
    twins: Vec<Value>,
    /// The API version of the run's mutating policies, once it has had one.
    mutating_version: Option<String>,
}

impl StoredPolicies {
    /// The policies that are in effect.
    pub fn current(&self) -> Arc<PolicySet> {
        lock(&self.0).set.clone()
    }

    pub(super) fn mutating_version(&self) -> Option<String> {
        lock(&self.0).mutating_version.clone()
    }

    /// Notes that these policies and bindings are stored, and their twins too, as in a seed.
    pub fn assume(&self, objects: &[Value]) {
        let set = PolicySet::new(objects);
        let mut state = lock(&self.0);
        state.twins = set.twin_objects(objects);
        state.set = Arc::new(set);
        if let Some(policy) = objects
            .iter()
            .find(|object| object.kind() == MUTATING_POLICY)
        {
            state.mutating_version = Some(policy.api_version().to_owned());
        }
    }

    /// Notes that these policies and bindings are stored, and makes the twins match them.
    pub async fn follow(&self, markers: &Markers, objects: &[Value]) -> Result<(), Error> {
        let old = std::mem::take(&mut lock(&self.0).twins);
        self.assume(objects);
        let new = lock(&self.0).twins.clone();

        let gone = old
            .iter()
            .filter(|old| new.iter().all(|new| new.title() != old.title()));
        let gone: Vec<_> = gone.collect();
        try_each_concurrently(gone, |twin| delete(markers, twin)).await?;
        let changed: Vec<_> = new.iter().filter(|new| !old.contains(new)).collect();
        try_each_concurrently(changed, |twin| write(markers, twin)).await?;
        Ok(())
    }
}

async fn write(markers: &Markers, twin: &Value) -> Result<(), Error> {
    let mut twin = twin.clone();
    twin["metadata"]["labels"] = json!(markers.metadata("").labels);
    markers.write(twin).await
}

async fn delete(markers: &Markers, twin: &Value) -> Result<(), Error> {
    let (api_version, plural) = (twin.api_version(), built_in_plural(twin.kind()));
    let request = Request::delete(format!("/apis/{api_version}/{plural}/{}", twin.name()));
    markers.api.send(request).await?.unless(&[404])?;
    Ok(())
}

/// The run's own policies, and every binding.
pub async fn list(markers: &Markers) -> Result<Vec<Value>, Error> {
    let discovery = markers.catalog.current();
    let mut objects = inventory::policies_and_bindings(&markers.api, &discovery, "").await?;
    objects.retain(|object| !object.is_policy() || is_own(markers, object));
    Ok(objects)
}

/// The harness' condition on a policy has the run's name in it.
fn is_own(markers: &Markers, policy: &Value) -> bool {
    policy
        .items("/spec/matchConditions")
        .iter()
        .any(|condition| {
            condition["name"] == scope::CONDITION
                && condition.text("/expression").contains(&markers.name)
        })
}
