//! Keeps a scenario's requests to the policies that it names.

use std::collections::BTreeMap;

use serde_json::json;

use super::guest;
use crate::{
    cluster::{barriers::Write, client::Request},
    environment::{Environment, Error},
    project::{config::NamespaceTemplate, scenario::Scenario},
    transcript::policies::scope,
};

/// The names that the scenario's policies are stored under, if it names any.
pub fn stored_names(environment: &Environment, scenario: &Scenario) -> Option<Vec<String>> {
    let names = scenario.policies.as_ref()?.iter().cloned();
    Some(
        names
            .map(|name| guest::installed_name(environment, name))
            .collect(),
    )
}

/// The key and value of the user's extra that picks these policies.
pub fn extra(picked: &[String]) -> (String, String) {
    let value = scope::picking(picked.iter().map(String::as_str));
    (scope::PICK_KEY.to_owned(), value)
}

/// Labels a namespace so that no other policy can deny its requests for want of a parameter.
pub fn shield(environment: &Environment, picked: &[String], namespace: &mut NamespaceTemplate) {
    namespace
        .labels
        .extend(shielding_labels(environment, picked));
}

/// Does the same to a namespace that exists, for every policy. One that lacks its parameter would
/// refuse the clean-up too, even past the bypass.
pub async fn shield_from_all(environment: &Environment, namespace: &str) -> Result<(), Error> {
    let labels = shielding_labels(environment, &[]);
    if labels.is_empty() {
        return Ok(());
    }
    let discovery = environment.discovery();
    let Some(resource) = discovery.kind("", "Namespace") else {
        return Ok(());
    };
    let patch = json!({"metadata": {"labels": labels}});
    let request = Request::merge(resource.path("", namespace), &patch);
    environment.api().call(request).await?;
    let write = Write {
        resource,
        namespace: "",
        name: namespace,
    };
    environment.settle(write).await
}

fn shielding_labels(environment: &Environment, picked: &[String]) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    for bound in environment.markers.policies.current().iter() {
        if bound.needs_parameter() && picked.iter().all(|name| name != bound.name()) {
            labels.insert(scope::without_label(bound.name()), String::new());
        }
    }
    labels
}
