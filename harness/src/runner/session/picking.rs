//! Keeps a scenario's requests to the policies that it names.

use super::guest;
use crate::{
    environment::Environment,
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
    for bound in environment.markers.policies.current().iter() {
        if bound.needs_parameter() && picked.iter().all(|name| name != bound.name()) {
            namespace
                .labels
                .insert(scope::without_label(bound.name()), String::new());
        }
    }
}
