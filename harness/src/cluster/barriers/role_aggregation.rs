//! Aggregated ClusterRoles, which a controller fills with the rules of others.
//!
//! The local control plane lacks that controller, so the harness does its job there.

use std::collections::BTreeMap;

use async_trait::async_trait;
use k8s_openapi::{
    List,
    api::rbac::v1::{ClusterRole, PolicyRule},
};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use serde_json::json;

use super::{Barrier, Markers, Write};
use crate::{
    cluster::{
        client::{Error, Request},
        concurrency::try_each_concurrently,
        wait::Wait,
    },
    k8s::{object::RBAC_GROUP, resource::encode},
};

const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";

pub(super) struct RoleAggregation;

#[async_trait]
impl Barrier for RoleAggregation {
    fn applies_to(&self, _: &Markers, write: Write<'_>) -> bool {
        write.resource.is(RBAC_GROUP, "ClusterRole")
    }

    async fn pass(&self, markers: &Markers, _: Write<'_>) -> Result<(), Error> {
        aggregate(markers).await
    }
}

/// Returns once every aggregated role has its rules.
pub async fn aggregate(markers: &Markers) -> Result<(), Error> {
    let api = &markers.api;
    let mut wait = Wait::until("ClusterRoles to be aggregated");
    loop {
        let roles: List<ClusterRole> = api.send(Request::get(ROLES)).await?.read()?;
        let due = due_changes(roles.items);
        if !markers.has_controllers {
            let patches = try_each_concurrently(&due, |(name, rules)| {
                let path = format!("{ROLES}/{}", encode(name));
                api.call(Request::merge(path, &json!({"rules": rules})))
            });
            return patches.await.map(drop);
        }
        if due.is_empty() {
            return Ok(());
        }
        wait.pause().await?;
    }
}

/// The rules that each role ends up with, by its name, if it has others now.
fn due_changes(mut roles: Vec<ClusterRole>) -> BTreeMap<String, Vec<PolicyRule>> {
    let mut changes = BTreeMap::new();
    // One may be part of another, as `view` is of `edit`. No chain is longer than the list.
    for _ in 0..roles.len() {
        let mut is_settled = true;
        for index in 0..roles.len() {
            if let Some(rules) = due_rules(&roles[index], &roles) {
                changes.insert(roles[index].name_any(), rules.clone());
                roles[index].rules = Some(rules);
                is_settled = false;
            }
        }
        if is_settled {
            break;
        }
    }
    changes
}

/// The rules that `role` should have, if it aggregates and has others.
fn due_rules(role: &ClusterRole, roles: &[ClusterRole]) -> Option<Vec<PolicyRule>> {
    let selectors = &role.aggregation_rule.as_ref()?.cluster_role_selectors;
    // The API server has refused any selector that is not valid.
    let selectors: Vec<Selector> = selectors
        .iter()
        .flatten()
        .filter_map(|selector| selector.clone().try_into().ok())
        .collect();
    let parts = roles.iter().filter(|other| {
        other.metadata.name != role.metadata.name
            && selectors.iter().any(|one| one.matches(other.labels()))
    });
    let mut due = Vec::new();
    for rule in parts.flat_map(|part| part.rules.iter().flatten()) {
        if !due.contains(rule) {
            due.push(rule.clone());
        }
    }
    let present = role.rules.as_deref().unwrap_or_default();
    let has_them = due.len() == present.len() && due.iter().all(|rule| present.contains(rule));
    if has_them { None } else { Some(due) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_gets_each_rule_of_its_parts_once() {
        let rule = json!({"verbs": ["get"]});
        let labels = json!({"part": "yes"});
        let mut roles: Vec<ClusterRole> = serde_json::from_value(json!([
            {"metadata": {"name": "whole"},
             "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": labels}]}},
            {"metadata": {"name": "a", "labels": labels}, "rules": [rule]},
            {"metadata": {"name": "b", "labels": labels}, "rules": [rule]},
            {"metadata": {"name": "other"}, "rules": [{"verbs": ["delete"]}]},
        ]))
        .unwrap();
        assert_eq!(json!(due_rules(&roles[0], &roles)), json!([rule]));
        roles[0].rules = roles[1].rules.clone();
        assert_eq!(due_rules(&roles[0], &roles), None);
    }

    #[test]
    fn a_chain_of_roles_is_filled_at_once() {
        let rule = json!({"verbs": ["get"]});
        let link = |name: &str, part: &str| {
            let selector = json!({"matchLabels": {"name": part}});
            json!({
                "metadata": {"name": name, "labels": {"name": name}},
                "aggregationRule": {"clusterRoleSelectors": [selector]},
            })
        };
        let view =
            json!({"metadata": {"name": "view", "labels": {"name": "view"}}, "rules": [rule]});
        let roles = json!([link("admin", "edit"), link("edit", "view"), view]);
        let changes = due_changes(serde_json::from_value(roles).unwrap());
        assert_eq!(json!(changes), json!({"admin": [rule], "edit": [rule]}));
    }
}
