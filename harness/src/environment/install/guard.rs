//! Hooks of the harness' own that see what a webhook's process writes: to refuse it, or to note it for the audit.

use serde_json::{Value, json};

use super::Installer;
use crate::object::{ADMISSION_GROUP, Fields, VALIDATING};

/// On each scenario's namespace, with the barrier's name.
pub const SCENARIO_LABEL: &str = "admitkit/scenario";

pub struct Observed {
    pub user: String,
    pub is_refused: bool,
}

impl Installer {
    /// What marks a namespace as a scenario's of this run.
    pub fn scenario_labels(&self) -> Value {
        let mut labels = self
            .tenancy
            .as_ref()
            .map_or(json!({}), super::Tenancy::labels);
        labels[SCENARIO_LABEL] = self.barrier.name.as_str().into();
        labels
    }

    pub(super) fn guard(&self, observed: &[Observed]) -> Vec<Value> {
        let Some(listener) = self.listener.get() else {
            return Vec::new();
        };
        let rule = |operations: &[&str], groups: Value, scope| json!({"operations": operations, "apiGroups": groups, "apiVersions": ["*"], "resources": ["*/*"], "scope": scope});
        let mut hooks = Vec::new();
        let mut add = |Observed { user, is_refused }: &Observed, rule: Value, namespaces: Value| {
            hooks.push(json!({
                "name": format!("writes-{}.guard.admitkit.test", hooks.len()),
                "admissionReviewVersions": ["v1"],
                "clientConfig": self.client_config(listener, if *is_refused { "/writes/refuse" } else { "/writes/note" }),
                "sideEffects": "None",
                "rules": [rule],
                "namespaceSelector": namespaces,
                "matchConditions": [{"name": "webhook", "expression": format!("request.userInfo.username == {}", json!(user))}],
            }));
        };
        let crds = self
            .project
            .manifests
            .objects()
            .filter(|crd| crd.is_crd() && crd["spec"]["scope"] == "Cluster");
        let cluster_groups: std::collections::BTreeSet<_> =
            crds.map(|crd| crd.text("/spec/group")).collect();
        for webhook in observed {
            // On a shared cluster the account may be someone else's too, so only this run's namespaces are guarded.
            let is_alone = self.tenancy.is_none();
            if webhook.is_refused {
                let scenarios = json!({"matchLabels": {SCENARIO_LABEL: self.barrier.name}});
                add(
                    webhook,
                    rule(&["UPDATE", "DELETE"], json!(["*"]), "Namespaced"),
                    scenarios,
                );
                if is_alone && !cluster_groups.is_empty() {
                    add(
                        webhook,
                        rule(&["UPDATE", "DELETE"], json!(cluster_groups), "Cluster"),
                        json!({}),
                    );
                }
            } else if is_alone {
                add(
                    webhook,
                    rule(&["CREATE", "UPDATE", "DELETE"], json!(["*"]), "*"),
                    json!({}),
                );
            }
        }
        let guard = (!hooks.is_empty()).then(|| {
            self.barrier.marker(
                ADMISSION_GROUP,
                VALIDATING,
                "-guard",
                json!({"webhooks": hooks}),
            )
        });
        guard.into_iter().collect()
    }
}
