//! Aggregated ClusterRoles. `local` lacks the controller that fills them, so the harness does its job there.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Error, Installer};
use crate::{
    api::{self, PATIENCE, Request},
    object::Fields,
    runtime::Poll,
};

const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";

/// The rules that `role` should have, if it aggregates and has others.
fn due_rules(role: &Value, roles: &[Value]) -> Option<Vec<Value>> {
    let selectors =
        Vec::<LabelSelector>::deserialize(role.pointer("/aggregationRule/clusterRoleSelectors")?)
            .ok()?;
    let selectors: Vec<Selector> = selectors
        .into_iter()
        .filter_map(|selector| selector.try_into().ok())
        .collect();
    let is_part = |other: &&Value| {
        let labels = Deserialize::deserialize(&other["metadata"]["labels"]).unwrap_or_default();
        other.name() != role.name() && selectors.iter().any(|selector| selector.matches(&labels))
    };
    let mut rules = Vec::new();
    for rule in roles
        .iter()
        .filter(is_part)
        .flat_map(|part| part.items("/rules"))
    {
        if !rules.contains(rule) {
            rules.push(rule.clone());
        }
    }
    let present = role.items("/rules");
    (rules.len() != present.len() || !rules.iter().all(|rule| present.contains(rule)))
        .then_some(rules)
}

impl Installer {
    pub(super) async fn aggregate_roles(&self) -> Result<(), Error> {
        let poll = Poll::within(PATIENCE);
        loop {
            let list = self.api.call(Request::get(ROLES)).await?;
            let roles = list.items("/items");
            let due: Vec<_> = roles
                .iter()
                .filter_map(|role| Some((role.name(), due_rules(role, roles)?)))
                .collect();
            let Some((first, _)) = due.first() else {
                return Ok(());
            };
            if !poll.again().await {
                return Err(
                    api::Error::Waited(format!("ClusterRole {first} to be aggregated")).into(),
                );
            }
            for (name, rules) in due.iter().filter(|_| !self.has_controllers) {
                self.api
                    .call(Request::merge(
                        format!("{ROLES}/{}", api::encode(name)),
                        &json!({"rules": rules}),
                    ))
                    .await?;
            }
        }
    }
}
