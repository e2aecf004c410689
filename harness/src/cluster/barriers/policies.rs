//! The caches of admission policies, proved by marker policies.
//!
//! The API server reloads its policies once a second, so this is the slow proof, unless a seed
//! already holds them. It also keeps the policies' twins, and the harness' own view of the
//! policies, in step with what is stored.

mod mutating;
mod stored;

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde_json::{Value, json};

pub(crate) use self::{
    mutating::{observer_name, register_observer},
    stored::StoredPolicies,
};
use super::{Barrier, Markers, Write, markers::NUMBER_LABEL, parameters};
use crate::{
    cluster::client::Error,
    k8s::{
        object::ADMISSION_GROUP,
        object::Fields,
        policy::{KINDS, Policy, VALIDATING_BINDING, VALIDATING_POLICY},
        resource::TypeName,
    },
};

pub(super) struct Policies;

#[async_trait]
impl Barrier for Policies {
    fn applies_to(&self, _: &Markers, write: Write<'_>) -> bool {
        KINDS
            .iter()
            .any(|kind| write.resource.is(ADMISSION_GROUP, kind))
    }

    async fn pass(&self, markers: &Markers, _: Write<'_>) -> Result<(), Error> {
        let number = markers.next_number().await;
        let objects = stored::list(markers).await?;
        markers.policies.follow(markers, &objects).await?;
        // The API server has accepted these, so each can be read.
        let policies = objects
            .iter()
            .filter(|object| object.is_policy())
            .flat_map(Policy::read);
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
    tokio::try_join!(
        write_marker(markers, "", policy, binding),
        mutating::mark(markers, number)
    )?;
    Ok(())
}

/// Waits until the markers with this number are in effect.
pub async fn await_mark(markers: &Markers, number: u64) -> Result<(), Error> {
    let probe = markers.probe(&markers.name, number);
    let warning = warning(number);
    let warned = markers
        .api
        .until("the policies to take effect", probe, |reply| {
            reply.warnings.iter().any(|text| text.contains(&warning))
        });
    tokio::try_join!(warned, mutating::await_mark(markers, number))?;
    Ok(())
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
