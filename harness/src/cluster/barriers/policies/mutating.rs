//! What mutating policies need: a marker, since they reload on their own, and a hook that sees
//! what they made of an object.

use serde_json::json;

use crate::{
    cluster::{
        barriers::{Markers, markers::PROBE_NAME, registrations},
        client::{Error, Request},
    },
    k8s::{
        object::MUTATING,
        policy::{MUTATING_BINDING, MUTATING_POLICY},
    },
    transcript::policies::scope,
};

/// On each probe for this marker. The marker refuses, so it must not match the other probes.
const LABEL: &str = "admitkit/mutating-probe";

/// Writes a marker whose error quotes the number. All mutating policies' errors are reported, so it
/// shows even if another policy refuses the probe.
pub async fn mark(markers: &Markers, number: u64) -> Result<(), Error> {
    let Some(api_version) = markers.policies.mutating_version() else {
        return Ok(());
    };
    let metadata = markers.metadata("");
    let selector = json!({"matchLabels": {LABEL: label(markers, number)}});
    let broken = format!("object.metadata.labels['{}'] == ''", words(number));
    let policy = json!({
        "failurePolicy": "Fail",
        "reinvocationPolicy": "Never",
        "matchConstraints": {"objectSelector": selector, "resourceRules": [Markers::probe_rule()]},
        "matchConditions": [{"name": "marker", "expression": broken}],
        "mutations": [{
            "patchType": "ApplyConfiguration",
            "applyConfiguration": {"expression": "Object{}"},
        }],
    });
    let binding =
        json!({"policyName": metadata.name, "matchResources": {"objectSelector": selector}});
    let specs = [(MUTATING_POLICY, policy), (MUTATING_BINDING, binding)];
    let [policy, binding] = specs.map(|(kind, spec)| {
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    });
    tokio::try_join!(markers.write(policy), markers.write(binding))?;
    Ok(())
}

pub async fn await_mark(markers: &Markers, number: u64) -> Result<(), Error> {
    if markers.policies.mutating_version().is_none() {
        return Ok(());
    }
    let probe =
        json!({"metadata": {"name": PROBE_NAME, "labels": {LABEL: label(markers, number)}}});
    let path = format!("/api/v1/namespaces/{}/configmaps", markers.name);
    let (probe, words) = (Request::post(path, &probe).dry_run(), words(number));
    let refused = markers
        .api
        .until("the mutating policies to take effect", probe, |reply| {
            reply.body["details"]["causes"].to_string().contains(&words)
        });
    refused.await.map(drop)
}

fn label(markers: &Markers, number: u64) -> String {
    format!("{}-{number}", markers.name)
}

fn words(number: u64) -> String {
    format!("marker {number};")
}

/// The name by which a request picks the observer, and under which the observer calls.
pub fn observer_name(markers: &Markers) -> String {
    format!("{}-observer", markers.name)
}

/// Registers a hook that is shown the object of a request that picks it. Mutating policies run
/// before every hook, and the hook is called again if a second round of them changes anything.
pub async fn register_observer(markers: &Markers) -> Result<(), Error> {
    let Some(beacon) = markers.beacon.get() else {
        return Ok(());
    };
    let name = observer_name(markers);
    let hook = json!({
        "name": "observer.marker.admitkit.test",
        "admissionReviewVersions": ["v1"],
        "clientConfig": beacon.client_config(&name),
        // A call that broke must not pass for a policy that changed nothing.
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "reinvocationPolicy": "IfNeeded",
        "matchConditions": [{"name": scope::CONDITION, "expression": scope::is_picked(&name)}],
        "rules": [{
            "apiGroups": ["*"],
            "apiVersions": ["*"],
            "resources": ["*/*"],
            "operations": ["CREATE", "UPDATE"],
        }],
    });
    markers
        .write(registrations::registration(
            markers,
            MUTATING,
            "-observer",
            &[hook],
        ))
        .await
}
