//! Proofs that admission policies and their parameters are in effect, by marker policies that only warn.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Error, Installer, barrier::Barrier};
use crate::{
    api::{Reply, Request},
    input::Document,
    object::{ADMISSION_GROUP, Fields},
    runtime::{fingerprint, lock},
};

const POLICY: &str = "ValidatingAdmissionPolicy";

impl Installer {
    pub(super) async fn put_policies(&self, policies: &[Document]) -> Result<(), Error> {
        if !policies.is_empty() {
            self.put_all(policies).await?;
            self.mark_policies(0, policies.iter().map(|policy| &policy.value))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn prove_policies(&self) -> Result<(), Error> {
        let mut number = self.barrier.number.lock().await;
        *number += 1;
        let path = format!("/apis/{ADMISSION_GROUP}/v1/validatingadmissionpolicies");
        let policies = self.api.call(Request::get(path)).await?;
        self.mark_policies(*number, policies.items("/items"))
            .await?;
        self.await_policies(*number).await
    }

    /// A policy with the given spec, and its binding.
    fn marker_policy(&self, suffix: &str, mut spec: Value, mut binding: Value) -> [Value; 2] {
        spec["failurePolicy"] = "Ignore".into();
        spec["matchConstraints"] =
            json!({"objectSelector": self.barrier.selector(), "resourceRules": [Barrier::rule()]});
        binding["policyName"] = format!("{}{suffix}", self.barrier.name).into();
        binding["validationActions"] = json!(["Warn"]);
        [
            (POLICY.to_owned(), spec),
            (format!("{POLICY}Binding"), binding),
        ]
        .map(|(kind, spec)| {
            self.barrier
                .marker(ADMISSION_GROUP, &kind, suffix, json!({"spec": spec}))
        })
    }

    async fn mark_policies<'a>(
        &self,
        number: u64,
        policies: impl IntoIterator<Item = &'a Value>,
    ) -> Result<(), Error> {
        let kinds = parameter_kinds(policies);
        let markers = kinds.iter().flat_map(|(api_version, kind)| {
            // Policies of one parameter kind share one cache, and this one reads each version out of it.
            let message = "'parameter ' + params.metadata.name + ' at ' + params.metadata.resourceVersion + ';'";
            let spec = json!({
                "paramKind": {"apiVersion": api_version, "kind": kind},
                "validations": [{"expression": "params == null", "messageExpression": message}],
            });
            let binding = json!({"paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"}});
            self.marker_policy(&format!("-{}", &fingerprint(format!("{api_version} {kind}"))[..8]), spec, binding)
        });
        self.write_markers(markers.collect::<Vec<_>>()).await?;
        lock(&self.parameter_kinds).extend(kinds);

        let spec = json!({"validations": [{"expression": "false", "message": format!("marker {number};")}]});
        let binding = json!({"matchResources": {"objectSelector": {"matchLabels": {"admitkit/number": number.to_string()}}}});
        self.write_markers(self.marker_policy("", spec, binding))
            .await
    }

    /// Policies reload once a second, so this is the slow proof, unless a seed holds them.
    pub(super) async fn await_policies(&self, number: u64) -> Result<(), Error> {
        let has_warned = |reply: &Reply| {
            reply
                .warnings
                .iter()
                .any(|warning| warning.contains(&format!("marker {number};")))
        };
        self.api
            .until(
                "the policies to take effect",
                self.barrier.probe(&self.barrier.name, number),
                has_warned,
            )
            .await?;
        Ok(())
    }

    pub(super) fn is_parameter(&self, object: &Value) -> bool {
        let is_its_kind = |(api_version, kind): &(String, String)| {
            kind == object.kind() && json!({"apiVersion": api_version}).group() == object.group()
        };
        lock(&self.parameter_kinds).iter().any(is_its_kind)
    }

    /// Waits until policies see the object as it is stored now, or see that it is gone.
    pub(super) async fn prove_parameter(&self, object: &Value) -> Result<(), Error> {
        let Ok(resource) = self.discovery().of(object) else {
            return Ok(());
        };
        let namespace = Some(object.namespace())
            .filter(|namespace| !namespace.is_empty())
            .unwrap_or("default");
        let stored = self
            .api
            .find(&resource.path(namespace, object.name()))
            .await?;
        let prefix = format!("parameter {} at ", object.name());
        let is_current = |reply: &Reply| {
            let mut seen = reply.warnings.iter().filter_map(|warning| {
                warning
                    .split_once(&prefix)?
                    .1
                    .strip_suffix(';')?
                    .parse()
                    .ok()
            });
            match stored
                .as_ref()
                .and_then(|stored| stored.resource_version().parse::<u64>().ok())
            {
                Some(version) => seen.any(|seen: u64| seen >= version),
                None => seen.next().is_none(),
            }
        };
        self.api
            .until(
                &format!("policies to see {}", object.title()),
                self.barrier.probe(namespace, 0),
                is_current,
            )
            .await?;
        Ok(())
    }
}

pub fn parameter_kinds<'a>(
    policies: impl IntoIterator<Item = &'a Value>,
) -> BTreeSet<(String, String)> {
    let kinds = policies.into_iter().filter_map(|policy| {
        policy
            .pointer("/spec/paramKind")
            .filter(|kind| kind.is_object())
    });
    kinds
        .map(|kind| (kind.api_version().to_owned(), kind.kind().to_owned()))
        .collect()
}
