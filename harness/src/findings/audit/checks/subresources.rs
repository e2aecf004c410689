//! `subresources`: reviews that hold a Scale, an Eviction or options in place of the object.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            sample::Sample,
            trial::{Trial, Variation},
        },
        finding::Explanation,
        installed,
        steps::create,
        trouble::Trouble,
    },
    k8s::{object::Fields, operation::Operation, resource::Subresource, rule::Rule},
    project::scenario::{Action, Verb},
};

pub struct Subresources;

#[async_trait(?Send)]
impl Check for Subresources {
    fn description(&self) -> &'static Description {
        &Description {
            name: "subresources",
            method: "Sends a harmless dry run to each subresource of a created object that a rule \
                     matches. Reports a break, an invalid result or a refusal to decode. Another \
                     refusal is advice, if only a wildcard matches the subresource.",
            needs: "a rule that matches a subresource of an object that a scenario creates",
            explanation: Explanation {
                consequence: "It is asked about a subresource, whose review may hold another kind, \
                              and cannot handle that. So status updates, scaling, scheduling or a \
                              node's drain fail.",
                fix: "Look at `request.subResource` and `request.kind` first, or narrow the rule \
                      to the subresources that you mean.",
            },
        }
    }

    async fn after_create(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        stored: &Value,
    ) -> Result<(), Error> {
        if sample.resource.subresources.is_empty() || !trial.is_novel(sample) {
            return Ok(());
        }
        let rules = installed::rules(trial.probe.environment(), &sample.origin.scenario);
        for subresource in &sample.resource.subresources {
            let name = &subresource.name;
            let Some((operation, action)) = harmless_request(sample, stored, subresource) else {
                continue;
            };
            // On a cluster with nodes, the Pod may be running, and a connection has no dry run.
            let may_have_nodes = !installed::is_nodeless(trial.probe.environment());
            if operation == Operation::Connect && may_have_nodes {
                continue;
            }
            let mut matching = rules.iter();
            if !matching.any(|rule| rule.matches(operation, &sample.resource, name)) {
                continue;
            }
            let action = Action {
                subresource: Some(name.clone()),
                ..action
            };
            let variation = Variation::of(action, format!("when its /{name} is used"));
            let Some(record) = trial.send(&variation).await? else {
                continue;
            };
            let is_meant = rules.iter().any(|rule| names_subresource(rule, name));
            let has_other_kind = subresource.kind != sample.resource.kind;
            for trouble in Trouble::objections(&record) {
                let sighting = trial.sighting_of(&trouble, &variation);
                if trouble.is_undecoded() {
                    trial.report(sighting);
                } else if has_other_kind && !is_meant {
                    trial.report(sighting.advice());
                }
            }
        }
        Ok(())
    }
}

fn names_subresource(rule: &Rule, name: &str) -> bool {
    rule.patterns().any(|pattern| pattern.subresource == name)
}

/// A request that changes nothing, or that every cluster sends. None where there is no such thing.
fn harmless_request(
    sample: &Sample,
    stored: &Value,
    subresource: &Subresource,
) -> Option<(Operation, Action)> {
    let patch = sample.patching(stored.name(), json!({}));
    let mut body = match subresource.kind.as_str() {
        "Eviction" => json!({"apiVersion": "policy/v1"}),
        "Binding" => json!({"apiVersion": "v1", "target": {"kind": "Node", "name": "audit"}}),
        "TokenRequest" => json!({"apiVersion": "authentication.k8s.io/v1", "spec": {}}),
        // There is no node to connect to, so these end right after admission.
        "PodExecOptions" => return Some(connection(sample, stored, "command", "true")),
        "PodAttachOptions" => return Some(connection(sample, stored, "stdout", "true")),
        "PodPortForwardOptions" => return Some(connection(sample, stored, "ports", "80")),
        // Whatever goes through a proxy has an effect, if anything answers.
        kind if kind.ends_with("ProxyOptions") => return None,
        _ if subresource.verbs.iter().any(|verb| verb == "patch") => {
            return Some((Operation::Update, patch));
        }
        _ => return None,
    };
    body["kind"] = subresource.kind.as_str().into();
    body["metadata"] = json!({"name": stored.name()});
    let action = Action {
        namespace: patch.namespace,
        ..create(body)
    };
    Some((Operation::Create, action))
}

fn connection(sample: &Sample, stored: &Value, option: &str, value: &str) -> (Operation, Action) {
    let mut action = sample.about(Verb::Connect, stored.name());
    action.options.insert(option.into(), value.into());
    (Operation::Connect, action)
}
