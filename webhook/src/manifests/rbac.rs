//! The roles that grant the kinds' rights, and their bindings to the server's account.

use serde_json::{Value, json};

use super::names::{NAME, NAMESPACE};
use crate::{
    cluster::rights::{Right, Scope},
    kinds::kind::Kind,
};

const GROUP: &str = "rbac.authorization.k8s.io";
const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

pub fn of(kinds: &[&Kind]) -> Vec<Value> {
    let mut cluster_rules = Vec::new();
    let mut namespace_rules = Vec::new();
    let mut aggregated = Vec::new();
    for right in kinds.iter().flat_map(|kind| kind.rights) {
        match right.scope {
            Scope::AllNamespaces | Scope::PoolNamespace => cluster_rules.push(rule(right)),
            Scope::ClaimNamespace => namespace_rules.push(rule(right)),
            Scope::Aggregated { role, label } => aggregated.extend(aggregate(right, role, label)),
        }
    }

    let mut objects = Vec::from(with_binding(json!({
        "apiVersion": API_VERSION,
        "kind": "ClusterRole",
        "metadata": {"name": NAME},
        "rules": cluster_rules,
    })));
    if !namespace_rules.is_empty() {
        objects.extend(with_binding(json!({
            "apiVersion": API_VERSION,
            "kind": "Role",
            "metadata": {"name": NAME, "namespace": NAMESPACE},
            "rules": namespace_rules,
        })));
    }
    objects.extend(aggregated);
    objects
}

fn rule(right: &Right) -> Value {
    json!({
        "apiGroups": [right.resource.group],
        "resources": [right.resource.plural],
        "verbs": right.verbs,
    })
}

/// A ClusterRole that admins extend, its binding, and its first part.
fn aggregate(first: &Right, role: &str, label: &str) -> [Value; 3] {
    let labels = json!({label: "true"});
    let [whole, binding] = with_binding(json!({
        "apiVersion": API_VERSION,
        "kind": "ClusterRole",
        "metadata": {"name": format!("{NAME}-{role}")},
        "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": labels}]},
    }));
    let part = json!({
        "apiVersion": API_VERSION,
        "kind": "ClusterRole",
        "metadata": {"name": format!("{NAME}-{role}-{}", first.resource.plural), "labels": labels},
        "rules": [rule(first)],
    });
    [whole, binding, part]
}

/// A role, and its binding to the server's account.
fn with_binding(role: Value) -> [Value; 2] {
    let binding = json!({
        "apiVersion": API_VERSION,
        "kind": if role["kind"] == "Role" { "RoleBinding" } else { "ClusterRoleBinding" },
        "metadata": role["metadata"],
        "roleRef": {"apiGroup": GROUP, "kind": role["kind"], "name": role["metadata"]["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}],
    });
    [role, binding]
}
