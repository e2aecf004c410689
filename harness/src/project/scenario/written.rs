//! A scenario as it stands in its file.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Expect, FieldValidation, HookFault, User};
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
    /// Why it is not run.
    pub skip: Option<String>,
    /// The config's profile that the servers run with.
    pub profile: Option<String>,
    /// Only these policies apply to its requests.
    pub policies: Option<Vec<String>>,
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
    /// What the API server does about unknown fields; by default, it refuses them.
    pub field_validation: FieldValidation,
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
