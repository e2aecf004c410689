//! When a scenario may run: beside others, alone, or not at all.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};

use super::{Located, Session, locate::locate};
use crate::{
    cluster::{client, discovery::Discovery},
    environment::{Environment, Error, profiles, undo},
    host::runtime::lock,
    project::{
        config::Config,
        scenario::{Action, NAMESPACE, Outcome, Patch, Scenario, Step, Verb},
    },
};

/// Who else may run while a scenario does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Company {
    /// Any scenario that keeps to its own namespace.
    Others,
    /// Nobody, and the cluster holds nothing of any other scenario.
    Alone,
}

impl Company {
    /// A scenario runs alone if it says so, or if others could notice it.
    pub fn of(environment: &Environment, scenario: &Scenario) -> Self {
        if scenario.serial || reaches_outside(&environment.discovery(), scenario) {
            Self::Alone
        } else {
            Self::Others
        }
    }
}

/// Why a scenario is not run under this config, if it is not.
pub(crate) fn skip_reason<'a>(config: &Config, scenario: &'a Scenario) -> Option<&'a str> {
    if let Some(reason) = &scenario.skip {
        return Some(reason);
    }
    let needs_tap = scenario
        .all_steps()
        .any(|step| step.action.bypass || step.action.fault.is_some());
    if needs_tap && config.is_deployed() {
        return Some("`bypass` and `fault` need the tap, and this webhook is deployed");
    }
    if config.is_deployed() && scenario.all_steps().any(expects_calls) {
        return Some("only the tap shows which hooks ran, and this webhook is deployed");
    }
    None
}

/// Whether a step says who takes part in a way that the API server's answer does not show.
fn expects_calls(step: &Step) -> bool {
    let expect = &step.expect;
    expect.hooks.is_some() || (expect.by.is_some() && expect.outcome == Outcome::Allowed)
}

/// Gives `work` a fresh namespace when it is the scenario's turn, and takes back what it did.
pub(crate) async fn in_turn<T>(
    environment: &Arc<Environment>,
    scenario: &Scenario,
    work: impl AsyncFnOnce(&mut Session) -> Result<T, Error>,
) -> Result<T, Error> {
    let company = Company::of(environment, scenario);
    in_company(environment, scenario, company, work).await
}

/// Does the same as [`in_turn`], in a company that the caller chooses.
pub(super) async fn in_company<T>(
    environment: &Arc<Environment>,
    scenario: &Scenario,
    company: Company,
    work: impl AsyncFnOnce(&mut Session) -> Result<T, Error>,
) -> Result<T, Error> {
    let _profile = profiles::enter(environment, scenario.profile.as_deref()).await?;
    if company == Company::Others {
        let _turn = environment.gate.read().await;
        return in_session(environment, scenario, work).await;
    }
    let _turn = environment.gate.write().await;
    let leftovers = std::mem::take(&mut *lock(&environment.leftovers));
    undo(environment, leftovers).await?;

    // Other runs on a shared cluster have gates of their own.
    environment.isolation.take_turn().await?;
    let result = in_session(environment, scenario, work).await;
    environment.isolation.end_turn().await?;
    result
}

async fn in_session<T>(
    environment: &Arc<Environment>,
    scenario: &Scenario,
    work: impl AsyncFnOnce(&mut Session) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut session = Session::open_for(environment.clone(), scenario)
        .await
        .map_err(|error| error.at(&scenario.place))?;
    let result = work(&mut session).await;
    match (result, session.close().await) {
        (result, Ok(())) => result,
        (Ok(_), Err(Error::Api(error @ client::Error::Refused { .. }))) => {
            Err(Error::Undo(scenario.id.clone(), error))
        }
        (Ok(_), Err(error)) => Err(error),
        (Err(first), Err(error)) => {
            tracing::debug!(%error, "cannot clean up after the environment has failed");
            Err(first)
        }
    }
}

/// Whether any step does something that a scenario in another namespace could notice.
fn reaches_outside(discovery: &Discovery, scenario: &Scenario) -> bool {
    let mut named = HashMap::new();
    for step in scenario.all_steps() {
        let Ok(mut located) = locate(discovery, &step.action, NAMESPACE, &named) else {
            // A command may do anything, and a kind whose CRD is not there yet may have any scope.
            if step.action.verb != Verb::Get {
                return true;
            }
            continue;
        };
        if is_noticeable(&step.action, &located, NAMESPACE) {
            return true;
        }
        if let Some(name) = &step.name {
            // A later step can refer only to an object with a name, which may yet be generated.
            located.name = "any".into();
            named.insert(name.clone(), located);
        }
    }
    false
}

/// Whether a request writes outside its own namespace, or takes something that exists only once.
pub(crate) fn is_noticeable(action: &Action, located: &Located, own_namespace: &str) -> bool {
    if !action.verb.is_write() {
        return false;
    }
    if located.namespace != own_namespace {
        return true;
    }
    let patch = action.patch.as_ref().map(|patch| {
        let (Patch::Merge(patch) | Patch::Strategic(patch) | Patch::Json(patch)) = patch;
        patch
    });
    let is_service = located.resource.kind == "Service" && located.resource.group.is_empty();
    is_service
        && action
            .object()
            .or(patch)
            .is_some_and(claims_port_or_address)
}

/// Whether a Service, or a patch of one, asks for a certain node port or cluster address.
fn claims_port_or_address(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(claims_port_or_address),
        Value::Object(fields) => fields.iter().any(|(key, field)| match key.as_str() {
            // A JSON Patch names the field in a pointer.
            "path" => field
                .as_str()
                .is_some_and(|path| path.split('/').any(is_allocated)),
            // A headless Service has no address.
            key if is_allocated(key) => *field != "None" && *field != json!(["None"]),
            _ => claims_port_or_address(field),
        }),
        _ => false,
    }
}

/// Whether a field of a Service takes its value from a pool that all namespaces share.
fn is_allocated(field: &str) -> bool {
    matches!(
        field,
        "nodePort" | "healthCheckNodePort" | "clusterIP" | "clusterIPs"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fixed_port_or_address_is_a_claim_in_any_form() {
        let claims = [
            json!({"spec": {"ports": [{"port": 80, "nodePort": 31234}]}}),
            json!({"spec": {"clusterIP": "10.0.0.9"}}),
            json!([{"op": "add", "path": "/spec/ports/0/nodePort", "value": 31234}]),
        ];
        assert!(claims.iter().all(claims_port_or_address));

        let others = [
            json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}),
            json!({"spec": {"clusterIP": "None", "clusterIPs": ["None"]}}),
            json!([{"op": "add", "path": "/spec/ports/0/port", "value": 80}]),
        ];
        assert!(!others.iter().any(claims_port_or_address));
    }
}
