//! The cache of admission policies, proved by marker policies that only warn.
//!
//! The API server reloads its policies once a second, so this is the slow proof, unless a seed
//! already holds them.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Barrier, Markers, Write, markers::NUMBER_LABEL, parameters};
use crate::{
    cluster::client::{Error, Request},
    k8s::{
        object::{ADMISSION_GROUP, Fields},
        policy::{
            MUTATING_BINDING, MUTATING_POLICY, Policy, VALIDATING_BINDING, VALIDATING_POLICY,
        },
        resource::TypeName,
    },
};

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";

pub(super) struct Policies;

#[async_trait]
impl Barrier for Policies {
    fn applies_to(&self, _: &Markers, write: Write<'_>) -> bool {
        let kinds = [
            VALIDATING_POLICY,
            VALIDATING_BINDING,
            MUTATING_POLICY,
            MUTATING_BINDING,
        ];
        kinds
            .iter()
            .any(|kind| write.resource.is(ADMISSION_GROUP, kind))
    }

    async fn pass(&self, markers: &Markers, _: Write<'_>) -> Result<(), Error> {
        let number = markers.next_number().await;
        let stored = markers.api.call(Request::get(POLICIES)).await?;
        // The API server has accepted these, so each can be read.
        let policies = stored.items("/items").iter().flat_map(Policy::read);
        let kinds = policies.filter_map(|policy| policy.spec.param_kind);
        mark(markers, *number, &kinds.collect()).await?;
        await_mark(markers, *number).await
    }
}

/// Writes the markers, after the policies that they are to prove.
pub async fn mark(
    markers: &Markers,
    number: u64,
    parameter_kinds: &BTreeSet<TypeName>,
) -> Result<(), Error> {
    parameters::mark(markers, parameter_kinds).await?;
    // Both carry the number, since policies and bindings have a watch each.
    let policy = json!({"validations": [{"expression": "false", "message": warning(number)}]});
    let selector = json!({"matchLabels": {NUMBER_LABEL: number.to_string()}});
    let binding = json!({"matchResources": {"objectSelector": selector}});
    write_marker(markers, "", policy, binding).await
}

pub async fn await_mark(markers: &Markers, number: u64) -> Result<(), Error> {
    let probe = markers.probe(&markers.name, number);
    let warning = warning(number);
    let warned = markers
        .api
        .until("the policies to take effect", probe, |reply| {
            reply.warnings.iter().any(|text| text.contains(&warning))
        });
    warned.await.map(drop)
}

fn warning(number: u64) -> String {
    format!("marker {number};")
}

/// Completes the specs of a policy and its binding so that they warn of probes, and writes both.
pub(super) async fn write_marker(
    markers: &Markers,
    suffix: &str,
    mut policy: Value,
    mut binding: Value,
) -> Result<(), Error> {
    let metadata = markers.metadata(suffix);
    policy["failurePolicy"] = "Ignore".into();
    policy["matchConstraints"] = json!({
        "objectSelector": markers.probe_selector(),
        "resourceRules": [Markers::probe_rule()],
    });
    binding["policyName"] = json!(metadata.name);
    binding["validationActions"] = json!(["Warn"]);

    let specs = [(VALIDATING_POLICY, policy), (VALIDATING_BINDING, binding)];
    let [policy, binding] = specs.map(|(kind, spec)| {
        let api_version = format!("{ADMISSION_GROUP}/v1");
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    });
    tokio::try_join!(markers.write(policy), markers.write(binding))?;
    Ok(())
}
