//! Writes a scenario as a file would hold it.

use serde_json::{Value, json};

use super::{Action, Patch, Scenario, Step, Subject};
use crate::{config::serde_name, yaml};

pub fn to_yaml(scenario: &Scenario) -> String {
    let given = |Step { action, .. }: &Step| {
        let mut object = action.object().cloned().unwrap_or_default();
        if action.bypass {
            object["bypass"] = true.into();
        }
        object
    };
    let step = |Step {
                    name,
                    action,
                    settle,
                    expect,
                    ..
                }: &Step| {
        let Action {
            verb,
            namespace,
            selector,
            dry_run,
            subresource,
            api_version,
            user,
            fault,
            ..
        } = action;
        let subject = match &action.subject {
            Subject::Object(object) => object.clone(),
            Subject::Named { kind, name } if name.is_empty() => json!(kind),
            Subject::Named { kind, name } => json!(format!("{kind}/{name}")),
            Subject::Step(name) => json!(name),
        };
        let mut expectation = without_defaults(json!({
            "code": expect.code, "by": expect.by, "hooks": expect.hooks, "warnings": expect.warnings, "object": expect.object,
        }));
        if expectation == json!({}) && expect.message.is_empty() {
            expectation = json!(expect.outcome);
        } else {
            expectation[serde_name(expect.outcome)] = json!(expect.message);
        }
        let mut step = without_defaults(json!({
            "name": name, serde_name(verb): subject, "namespace": namespace, "selector": selector, "dryRun": dry_run,
            "subresource": subresource, "apiVersion": api_version, "as": user, "fault": fault, "settle": settle,
            "expect": expectation,
        }));
        match action.patch.clone() {
            Some(Patch::Merge(patch)) => step["merge"] = patch,
            Some(Patch::Strategic(patch)) => step["strategic"] = patch,
            Some(Patch::Json(patch)) => step["json"] = patch,
            None => {}
        }
        step
    };
    let given: Vec<_> = scenario.given.iter().map(given).collect();
    let document = without_defaults(json!({
        "description": scenario.description,
        "namespace": Some(json!(scenario.namespace)).filter(|namespace| *namespace != json!({})),
        "serial": scenario.serial,
        "given": (!given.is_empty()).then_some(given),
        "steps": scenario.steps.iter().map(step).collect::<Vec<_>>(),
    }));
    yaml::scenario(&document)
}

fn without_defaults(mut map: Value) -> Value {
    if let Some(fields) = map.as_object_mut() {
        fields.retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)));
    }
    map
}
