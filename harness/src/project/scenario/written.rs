//! A scenario as it stands in its file. The comments on these types are the JSON Schema's text.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{FieldValidation, HookFault, Outcome, User, expect::WrittenExpect};
use crate::project::{
    config::NamespaceTemplate,
    source::{Text, TextOr},
};

/// A map whose keys are the user's.
pub type Fields = Map<String, Value>;

/// An admitkit scenario.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Scenario", transform = allow_placeholders)]
pub struct WrittenScenario {
    /// Names its snapshot, in a file with several scenarios; by default, the description does.
    pub name: Option<String>,
    /// What it shows.
    pub description: String,
    /// A table. The scenario runs once for each row, with `{case:KEY}` standing for the row's
    /// value. A row's `skip` says why it is not run.
    // It is here for the schema: a table is taken apart before its rows are typed.
    cases: BTreeMap<String, Fields>,
    /// Labels and annotations for its namespace.
    pub namespace: NamespaceTemplate,
    /// Runs it alone.
    pub serial: bool,
    /// Why it is not run.
    pub skip: Option<String>,
    /// With false, its steps have no snapshot, and each needs an `expect`.
    pub snapshot: Option<bool>,
    /// The config's profile that the servers run with.
    pub profile: Option<String>,
    /// Only these policies apply to its requests.
    pub policies: Option<Vec<String>>,
    /// Objects to create first. Each is written out, or is `{file: PATH}` with any of `merge`,
    /// `set` and `json`. `bypass: true` skips admission.
    pub given: Vec<Fields>,
    /// The requests, in order.
    // Each step is typed by itself, so that one's mistakes do not hide the next one's.
    #[schemars(with = "Vec<WrittenStep>")]
    pub steps: Vec<Value>,
}

/// One request. An object is written out, or is `{file: PATH}` with any of `merge`, `set` and
/// `json`. A file may hold several objects, or be a glob.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Step", transform = allow_placeholders)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a key that users write"
)]
pub struct WrittenStep {
    /// Shown in the snapshot. Later steps name this step's object by it, and read the object's
    /// fields as `{step:NAME/POINTER}`.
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
    /// `pod/name` or an earlier step's name, with `subresource` and `options`.
    pub connect: Option<String>,
    /// A program and its arguments. It gets KUBECONFIG, NAMESPACE and kubectl, and must exit 0.
    pub run: Option<Vec<Text>>,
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
    /// The options of a `connect`, such as `{command: [sh], stdin: true}`.
    pub options: Option<Fields>,
    /// Stores nothing.
    pub dry_run: bool,
    /// What the API server does about unknown fields; by default, it refuses them.
    pub field_validation: Option<FieldValidation>,
    /// Such as `status`, `scale` or `exec`.
    pub subresource: Option<String>,
    /// Asks in another version of the kind.
    pub api_version: Option<String>,
    /// Asks as this user.
    pub r#as: Option<TextOr<String, User>>,
    /// Leaves the user of `as` with only the rights that RBAC gives.
    pub rbac: bool,
    /// No hook or policy sees the request.
    pub bypass: bool,
    /// The tap answers for a hook.
    pub fault: Option<HookFault>,
    /// Also sends the workload's Pod, as its controller would. `expect` then judges the Pod.
    pub pods: bool,
    /// Dry-runs the step until `expect` holds, for webhooks that read a cache.
    pub settle: bool,
    /// With false, it is left out of the snapshot, and needs an `expect`.
    pub snapshot: Option<bool>,
    /// The outcome, alone or with details; by default, `allowed`.
    pub expect: Option<TextOr<Outcome, WrittenExpect>>,
}

/// Lets a `{case:…}` stand for any key's whole value, so that an editor accepts a table.
pub fn allow_placeholders(schema: &mut Schema) {
    let Some(Value::Object(properties)) = schema.get_mut("properties") else {
        return;
    };
    for property in properties.values_mut() {
        let Value::Object(own) = property else {
            continue;
        };
        let description = own.remove("description");
        let placeholder = json!({"type": "string", "pattern": r"^\{case:[^{}]+\}$"});
        *property = json!({"anyOf": [own, placeholder]});
        if let Some(description) = description {
            property["description"] = description;
        }
    }
}
