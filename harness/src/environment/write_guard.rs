//! Hooks of the harness' own that see what a webhook's process writes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::account::Account;
use crate::{
    cluster::isolation::{Isolation, SCENARIO_LABEL},
    hooks::{routing::Router, tap::Endpoint},
    k8s::{crd::CrdScope, operation::Operation, rule::Scope},
    project::manifests::Manifests,
};

/// What the tap does with a webhook's write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// It is refused, as `writes: false` asks.
    Refuse,
    /// It is noted, for the audit.
    Note,
}

/// A webhook's account, and what happens to its writes.
pub struct Guarded {
    pub account: Account,
    pub treatment: Treatment,
}

/// The writes that one guard hook sees.
struct Reach {
    operations: &'static [Operation],
    groups: Vec<String>,
    scope: Scope,
    namespace_selector: Value,
}

/// The hooks that show the tap each guarded account's writes.
pub fn hooks(
    guarded: &[Guarded],
    router: &Router,
    isolation: &dyn Isolation,
    manifests: &Manifests,
) -> Vec<Value> {
    let mut hooks = Vec::new();
    for Guarded { account, treatment } in guarded {
        let (endpoint, reaches) = match treatment {
            Treatment::Refuse => (Endpoint::RefuseWrites, refused(isolation, manifests)),
            Treatment::Note => (Endpoint::NoteWrites, noted(isolation)),
        };
        let is_its_request = format!("request.userInfo.username == {}", json!(account.user()));
        for reach in reaches {
            hooks.push(json!({
                "name": format!("writes-{}.guard.admitkit.test", hooks.len()),
                "admissionReviewVersions": ["v1"],
                "clientConfig": router.entrance_by_url(&endpoint),
                "sideEffects": "None",
                "rules": [{
                    "operations": reach.operations,
                    "apiGroups": reach.groups,
                    "apiVersions": ["*"],
                    "resources": ["*/*"],
                    "scope": reach.scope,
                }],
                "namespaceSelector": reach.namespace_selector,
                "matchConditions": [{"name": "webhook", "expression": is_its_request}],
            }));
        }
    }
    hooks
}

/// Changes to what scenarios make: all in their namespaces, and the project's cluster-scoped kinds.
fn refused(isolation: &dyn Isolation, manifests: &Manifests) -> Vec<Reach> {
    const CHANGES: &[Operation] = &[Operation::Update, Operation::Delete];
    let mut reaches = vec![Reach {
        operations: CHANGES,
        groups: vec!["*".into()],
        scope: Scope::Namespaced,
        namespace_selector: json!({"matchLabels": {SCENARIO_LABEL: isolation.run_name()}}),
    }];
    let crds = manifests.crds.iter();
    let cluster_scoped = crds.filter(|crd| crd.scope == CrdScope::Cluster);
    let groups: BTreeSet<_> = cluster_scoped.map(|crd| crd.group.clone()).collect();
    // On a shared cluster the account may be someone else's too, so only our namespaces count.
    if !groups.is_empty() && !isolation.is_guest() {
        reaches.push(Reach {
            operations: CHANGES,
            groups: groups.into_iter().collect(),
            scope: Scope::Cluster,
            namespace_selector: json!({}),
        });
    }
    reaches
}

/// Every write, which only a cluster of our own lets us see.
fn noted(isolation: &dyn Isolation) -> Vec<Reach> {
    if isolation.is_guest() {
        return Vec::new();
    }
    vec![Reach {
        operations: &[Operation::Create, Operation::Update, Operation::Delete],
        groups: vec!["*".into()],
        scope: Scope::Any,
        namespace_selector: json!({}),
    }]
}
