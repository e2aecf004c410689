//! A scenario as it stands in its file.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Expect, HookFault, User};
use crate::{config::NamespaceTemplate, input::TextOr};

pub type Fields = Map<String, Value>;

/// An admitkit scenario.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Scenario")]
pub struct WrittenScenario {
    /// Names its snapshot, in a file with several scenarios; by default, the description does.
    pub name: Option<String>,
    /// What it shows.
    pub description: String,
    /// Labels and annotations for its namespace.
    pub namespace: NamespaceTemplate,
    /// Runs it alone.
    pub serial: bool,
    /// Objects to create first: each written out or `{file: PATH, merge: {...}}`. `bypass: true` skips admission.
    pub given: Vec<Fields>,
    /// The requests, in order.
    #[schemars(with = "Vec<WrittenStep>")]
    pub steps: Vec<Value>,
}

/// One request. An object is written out, or is `{file: PATH, merge: {...}}`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Step")]
pub struct WrittenStep {
    /// Shown in the snapshot; later steps can name this step's object by it.
    pub name: Option<String>,
    /// The object to create.
    pub create: Option<Fields>,
    /// The object to store in place of the current one; or `kind/name`, with `merge` or `json`.
    pub update: Option<TextOr<String, Fields>>,
    /// The object to apply server-side.
    pub apply: Option<Fields>,
    /// `kind/name` or an earlier step's name, with `merge`, `strategic` or `json`.
    pub patch: Option<String>,
    /// `kind/name` or an earlier step's name.
    pub delete: Option<String>,
    /// A kind.
    pub delete_collection: Option<String>,
    /// `kind/name` or an earlier step's name; the object goes into the snapshot.
    pub get: Option<String>,
    /// A JSON Merge Patch.
    pub merge: Option<Fields>,
    /// A strategic merge patch, for built-in kinds.
    pub strategic: Option<Fields>,
    /// A JSON Patch.
    pub json: Option<Vec<Fields>>,
    /// The object's namespace, if it is not the scenario's.
    pub namespace: Option<String>,
    /// A label selector for `deleteCollection`.
    pub selector: Option<String>,
    /// Stores nothing.
    pub dry_run: bool,
    /// Such as `status` or `scale`.
    pub subresource: Option<String>,
    /// Asks in another version of the kind.
    pub api_version: Option<String>,
    /// Asks as this user.
    pub r#as: Option<TextOr<String, User>>,
    /// Leaves the user of `as` with only the rights that RBAC gives.
    pub rbac: bool,
    /// The tap answers for a hook.
    pub fault: Option<HookFault>,
    /// Dry-runs the step until `expect` holds, for webhooks that read a cache.
    pub settle: bool,
    /// The outcome, alone or with details; by default, `allowed`.
    pub expect: Expect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FromFile {
    pub file: std::path::PathBuf,
    pub merge: Option<Fields>,
}

pub fn to_yaml(scenario: &super::Scenario) -> String {
    use serde_json::json;

    use super::{Action, Patch, Step, Subject};
    use crate::config::word;

    let given = |Step { action, .. }: &Step| {
        let mut object = action.object().cloned().unwrap_or_default();
        if action.bypass {
            object["bypass"] = true.into();
        }
        object
    };
    let step = |Step { name, action, settle, expect, .. }: &Step| {
        let Action { verb, namespace, selector, dry_run, subresource, api_version, user, fault, .. } = action;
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
            expectation[word(expect.outcome)] = json!(expect.message);
        }
        let mut step = without_defaults(json!({
            "name": name, word(verb): subject, "namespace": namespace, "selector": selector, "dryRun": dry_run,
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
    crate::transcript::yaml::scenario(&document)
}

fn without_defaults(mut map: Value) -> Value {
    if let Some(fields) = map.as_object_mut() {
        fields.retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)));
    }
    map
}
