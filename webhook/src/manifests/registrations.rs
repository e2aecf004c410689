//! The mutating and the validating webhook configuration.

use serde_json::{Value, json};

use super::names::{NAME, NAMESPACE};
use crate::kinds::{
    kind::{Hook, Kind},
    rules::Phase,
};

pub fn of(kinds: &[&Kind]) -> Vec<Value> {
    vec![
        configuration("MutatingWebhookConfiguration", Phase::Mutate, kinds),
        configuration("ValidatingWebhookConfiguration", Phase::Validate, kinds),
    ]
}

fn configuration(configuration_kind: &str, phase: Phase, kinds: &[&Kind]) -> Value {
    let mut webhooks = Vec::new();
    for kind in kinds {
        let hooks = kind.hooks.iter().filter(|hook| hook.phase == phase);
        webhooks.extend(hooks.map(|hook| webhook(kind, hook)));
    }
    let annotations = json!({"cert-manager.io/inject-ca-from": format!("{NAMESPACE}/{NAME}")});
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": configuration_kind,
        "metadata": {"name": NAME, "annotations": annotations},
        "webhooks": webhooks,
    })
}

fn webhook(kind: &Kind, hook: &Hook) -> Value {
    let service = json!({"namespace": NAMESPACE, "name": NAME, "path": kind.path(hook.phase)});
    let mut webhook = json!({
        "name": hook.name,
        "admissionReviewVersions": ["v1", "v1beta1"],
        "clientConfig": {"service": service},
        "failurePolicy": "Fail",
        "matchPolicy": "Equivalent",
        "sideEffects": if kind.claims_addresses() { "NoneOnDryRun" } else { "None" },
        "rules": [{
            "apiGroups": [kind.resource.group],
            "apiVersions": [kind.resource.version],
            "resources": [kind.resource.plural],
            "operations": hook.operations,
        }],
    });
    if !hook.updated_fields.is_empty() {
        let expression = format!(
            "request.operation != 'UPDATE' || \
             ['{}'].exists(field, object.?spec[?field] != oldObject.?spec[?field])",
            hook.updated_fields.join("', '")
        );
        webhook["matchConditions"] = json!([{"name": "checked-fields", "expression": expression}]);
    }
    webhook
}
