//! What is different for a session on a cluster that others use.

use serde_json::Value;

use super::journal::Journal;
use crate::{
    cluster::client::USER,
    environment::Environment,
    k8s::object::{ADMISSION_GROUP, Fields},
    project::scenario::{Action, Verb},
    runner::{Located, StepError},
};

/// The names that only this run has, each with the one that a snapshot shows in its place.
pub fn aliases(environment: &Environment) -> Vec<(String, String)> {
    match &environment.installer.tenancy {
        Some(tenancy) => vec![
            (tenancy.suffix(), String::new()),
            (tenancy.manager(), USER.to_owned()),
        ],
        None => Vec::new(),
    }
}

/// The field manager of the steps' writes.
pub fn field_manager(environment: &Environment) -> String {
    match &environment.installer.tenancy {
        Some(tenancy) => tenancy.manager(),
        None => USER.to_owned(),
    }
}

/// The name that a hook or policy of the manifests has in the cluster.
pub fn installed_name(environment: &Environment, name: String) -> String {
    match &environment.installer.tenancy {
        Some(tenancy) if environment.project.manifests.has_policy(&name) => {
            name + &tenancy.suffix()
        }
        _ => name,
    }
}

/// Refuses a write outside the session's namespace that would reach the cluster's other users.
pub async fn permit_write(
    environment: &Environment,
    journal: &Journal,
    action: &Action,
    located: &Located,
    affected: &[Value],
) -> Result<(), StepError> {
    let Some(tenancy) = &environment.installer.tenancy else {
        return Ok(());
    };
    // A patch could take away the condition that keeps a hook to this run's requests.
    if action.verb == Verb::Patch && located.resource.group == ADMISSION_GROUP {
        return Err(refusal("change a registration or policy with `update`"));
    }
    if let Some(binding) = action.object().filter(|object| object.is_policy_binding()) {
        let policy = binding.text("/spec/policyName");
        let is_ours = journal.has_made(ADMISSION_GROUP, policy)
            || environment.project.manifests.has_policy(policy);
        if !is_ours {
            return Err(not_ours("bind", policy));
        }
    }
    for object in affected {
        let object = located.with_name(object.name());
        if !journal.covers(&object) {
            return Err(not_ours("change", &object.title()));
        }
    }
    // If this run is killed, the next one sweeps the collections that it has noted.
    Ok(tenancy.note(located.collection()).await?)
}

fn not_ours(verb: &str, object: &str) -> StepError {
    refusal(&format!(
        "a scenario may not {verb} {object}, which it did not make"
    ))
}

fn refusal(rule: &str) -> StepError {
    StepError::Mistake(format!("on a shared cluster, {rule}"))
}
