//! The controller-manager's type checks of the policies. They also warn of policies that work, such
//! as one that reads a field which only some of its kinds have, so they are advice.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    cluster::client::{Error, Request},
    environment::Environment,
    k8s::{object::Fields, registration::Phase},
};

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
/// What stands between a kind and each error in a warning, before the error's line and column.
const ERROR: &str = "ERROR: <input>:";

/// A line for each complaint about a policy of the manifests, or one that says none was checked.
pub(crate) async fn advice(environment: &Environment) -> Result<Vec<String>, Error> {
    let project = &environment.project;
    let policies = project.manifests.policies.iter();
    let policies: Vec<_> = policies
        .filter(|policy| policy.phase == Phase::Validating)
        .collect();
    if policies.is_empty() || project.config.is_deployed() {
        return Ok(Vec::new());
    }
    if !project.config.controllers && !environment.cluster.is_complete() {
        let skipped = "the policies' type checks were skipped: they need `controllers: true`";
        return Ok(vec![skipped.to_owned()]);
    }
    let mut lines = Vec::new();
    for policy in policies {
        let (name, suffix) = (&policy.name, environment.isolation.name_suffix());
        let request = Request::get(format!("{POLICIES}/{name}{suffix}"));
        let checked = environment
            .api()
            .until("the policies' type checks", request, |reply| {
                reply.body["status"]["observedGeneration"] == reply.body["metadata"]["generation"]
            });
        let stored = checked.await?.body;
        lines.extend(
            complaints(&stored)
                .into_iter()
                .map(|text| format!("policy {name}, {text}")),
        );
    }
    Ok(lines)
}

/// Each distinct error of each expression, with the kinds that it holds for.
fn complaints(policy: &Value) -> Vec<String> {
    let mut kinds: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for warning in policy.items("/status/typeChecking/expressionWarnings") {
        // Only the first error for a kind starts with `GROUP/VERSION, Kind=KIND: `.
        let mut kind = "";
        for line in warning.text("/warning").lines() {
            let Some((start, rest)) = line.split_once(ERROR) else {
                continue;
            };
            if let Some((_, named)) = start.split_once("Kind=") {
                kind = named.trim_end_matches([':', ' ']);
            }
            let error = rest.split_once(": ").map_or(rest, |(_, error)| error);
            kinds
                .entry((warning.text("/fieldRef"), error))
                .or_default()
                .insert(kind);
        }
    }
    let mut lines = Vec::new();
    for ((field, error), kinds) in kinds {
        lines.push(format!(
            "{field}: {error} in {}",
            Vec::from_iter(kinds).join(", ")
        ));
    }
    lines
}
