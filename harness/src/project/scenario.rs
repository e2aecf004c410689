//! Scenarios, parsed and checked.

mod expect;
mod load;
mod print;
mod written;

use std::{path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::expect::Outcome;
pub(crate) use self::{expect::Expect, load::load, written::WrittenScenario};
use crate::{config::NamespaceTemplate, input::Place};

/// Stands for the scenario's namespace, in scenarios and in snapshots.
pub(crate) const NAMESPACE: &str = "{namespace}";

#[derive(Clone, Debug, Default)]
pub(crate) struct Scenario {
    /// Its file's path in the folder without the ending, then its own name if the file holds several.
    pub id: String,
    pub file: PathBuf,
    /// Relative to the snapshot folder.
    pub snapshot: PathBuf,
    /// Its place in a table, whose rows share one snapshot file.
    pub row: Option<Row>,
    pub description: String,
    pub namespace: NamespaceTemplate,
    pub serial: bool,
    /// Why it is not run, if it is not.
    pub skip: Option<String>,
    /// The config's profile that the servers run with for it.
    pub profile: Option<String>,
    /// The only policies that apply to its requests; by default, all do.
    pub policies: Option<Vec<String>>,
    pub given: Vec<Step>,
    pub steps: Vec<Step>,
    pub place: Place,
}

/// One row of a table.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// Its key in `cases`.
    pub name: String,
    /// Its position in `names`.
    pub index: usize,
    /// The names of all the table's rows, in the order in which they are written.
    pub names: Arc<[String]>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    pub name: Option<String>,
    pub action: Action,
    pub settle: bool,
    /// It is left out of the snapshot.
    pub skips_snapshot: bool,
    /// It was written as one step with the one before it, whose file has several objects. It has
    /// that step's number, and is played even if that step was not as expected.
    pub is_further_object: bool,
    pub expect: Expect,
    pub place: Place,
}

/// One request to the API server.
#[derive(Clone, Debug, Default)]
pub(crate) struct Action {
    pub verb: Verb,
    pub subject: Subject,
    pub patch: Option<Patch>,
    pub namespace: Option<String>,
    pub selector: Option<String>,
    pub dry_run: bool,
    pub subresource: Option<String>,
    pub api_version: Option<String>,
    pub user: Option<User>,
    pub fault: Option<HookFault>,
    pub bypass: bool,
    pub field_validation: FieldValidation,
}

/// What the API server does about unknown and repeated fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum FieldValidation {
    /// Refuses the request.
    #[default]
    Strict,
    /// Drops them, with a warning.
    Warn,
    /// Drops them.
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Verb {
    #[default]
    Create,
    Update,
    Apply,
    Patch,
    Delete,
    DeleteCollection,
    Get,
}

#[derive(Clone, Debug)]
pub(crate) enum Subject {
    Object(Value),
    /// A kind as kubectl takes it, and a name, which a collection lacks.
    Named {
        kind: String,
        name: String,
    },
    /// The object of the earlier step with this name.
    Step(String),
}

impl Default for Subject {
    fn default() -> Self {
        Self::Object(Value::Null)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Patch {
    Merge(Value),
    Strategic(Value),
    Json(Value),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct User {
    #[serde(rename = "user")]
    pub name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Leaves the user with only the rights that RBAC gives.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rbac: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HookFault {
    /// The hook's name.
    pub hook: String,
    pub with: Fault,
    /// Lets the step pass if the hook is not called at all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

/// What the tap does in a hook's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// Never answers, so the step takes the hook's `timeoutSeconds`.
    Timeout,
    /// Answers with HTTP 500.
    Error,
    /// Drops the connection.
    Drop,
    /// Answers with something that is not JSON.
    Garbage,
}

impl Subject {
    /// Reads `kind/name`, or else a step's name.
    pub fn parse(text: &str) -> Self {
        match text.split_once('/') {
            Some((kind, name)) => Self::Named {
                kind: kind.to_owned(),
                name: name.to_owned(),
            },
            None => Self::Step(text.to_owned()),
        }
    }
}

impl Action {
    pub fn on(verb: Verb, subject: Subject) -> Self {
        Self {
            verb,
            subject,
            ..Self::default()
        }
    }

    pub fn object(&self) -> Option<&Value> {
        if let Subject::Object(object) = &self.subject {
            Some(object)
        } else {
            None
        }
    }
}

impl Scenario {
    /// Whether any of its steps goes into a snapshot.
    pub fn has_snapshot(&self) -> bool {
        self.steps.iter().any(|step| !step.skips_snapshot)
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &Step> + Clone {
        self.given.iter().chain(&self.steps)
    }

    /// The objects that its steps write out or read from files.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.all_steps().filter_map(|step| step.action.object())
    }

    pub fn all_steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        self.given.iter_mut().chain(&mut self.steps)
    }

    /// The scenario as a file would hold it, with every object written out.
    pub fn to_yaml(&self) -> String {
        print::to_yaml(self)
    }
}
