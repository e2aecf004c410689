//! What a session asks the run's isolation, which matters on a cluster that others use.

use serde_json::Value;

use super::journal::Journal;
use crate::{
    cluster::isolation::OutsideWrite,
    environment::Environment,
    k8s::object::{ADMISSION_GROUP, Fields},
    project::scenario::Action,
    runner::{Located, StepError},
};

/// The name that a hook or policy of the manifests has in the cluster.
pub fn installed_name(environment: &Environment, mut name: String) -> String {
    if environment.project.manifests.has_policy(&name) {
        name.push_str(&environment.isolation.name_suffix());
    }
    name
}

/// Refuses a write outside the session's namespace that would reach the cluster's other users.
pub async fn permit_write(
    environment: &Environment,
    journal: &Journal,
    action: &Action,
    located: &Located,
    affected: &[Value],
) -> Result<(), StepError> {
    let mut foreign_names: Vec<_> = affected.iter().map(Fields::name).collect();
    foreign_names.retain(|name| !journal.covers(&located.with_name(name)));
    let write = OutsideWrite {
        verb: action.verb,
        resource: &located.resource,
        namespace: &located.namespace,
        object: action.object(),
        foreign_names,
        own_admission_names: journal.names_made_in(ADMISSION_GROUP),
    };
    Ok(environment.isolation.permit(write).await?)
}
