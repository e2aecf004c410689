//! What a step asks of the API server.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::written::allow_placeholders;

/// One request to the API server, or a command that sends its own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Action {
    pub verb: Verb,
    pub subject: Subject,
    /// The change that a `patch`, or an `update` of a stored object, makes.
    pub patch: Option<Patch>,
    /// The object's namespace, if that is not the scenario's.
    pub namespace: Option<String>,
    /// The label selector of a `deleteCollection`.
    pub selector: Option<String>,
    /// The options of a `connect`, such as an exec's `command`.
    pub options: Map<String, Value>,
    pub dry_run: bool,
    pub subresource: Option<String>,
    /// The version to ask in, if that is not the object's own or the preferred one.
    pub api_version: Option<String>,
    /// Who asks; by default, an admin.
    pub user: Option<User>,
    pub fault: Option<HookFault>,
    /// No hook or policy sees the request.
    pub bypass: bool,
    pub field_validation: FieldValidation,
    /// Its object comes from a cluster and not from a scenario, so its braces are only text.
    pub is_verbatim: bool,
}

/// What a step does, by the key that it is written with.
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
    Connect,
    Run,
}

/// What a step's verb applies to.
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
    /// The Pod that a controller would make for the workload that was written last. It comes from
    /// what the API server stored, so it is known only when the step runs.
    WorkloadPod,
    Command(Command),
}

/// The command of a `run` step.
#[derive(Clone, Debug)]
pub(crate) struct Command {
    /// The program and its arguments.
    pub words: Vec<String>,
    /// The folder that it runs in.
    pub folder: PathBuf,
}

/// A change to a stored object, in one of the API's three formats.
#[derive(Clone, Debug)]
pub(crate) enum Patch {
    Merge(Value),
    Strategic(Value),
    Json(Value),
}

/// What the API server does about unknown and repeated fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[non_exhaustive]
pub enum FieldValidation {
    /// Refuses the request.
    #[default]
    Strict,
    /// Drops them, with a warning.
    Warn,
    /// Drops them.
    Ignore,
}

/// The user that a request is sent as.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = allow_placeholders)]
pub(crate) struct User {
    /// The user's name.
    #[serde(rename = "user")]
    pub name: String,
    /// The user's groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// The user's uid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// What else the authenticator says of the user.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Vec<String>>,
    /// Leaves the user with only the rights that RBAC gives.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rbac: bool,
}

/// Has the tap answer in one hook's place.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = allow_placeholders)]
pub(crate) struct HookFault {
    /// The hook's name.
    pub hook: String,
    /// What the tap does.
    pub with: Fault,
    /// Lets the step pass if the hook is not called at all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

/// What the tap does in a hook's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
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

impl Action {
    /// A plain request, with no options.
    pub fn on(verb: Verb, subject: Subject) -> Self {
        Self {
            verb,
            subject,
            ..Self::default()
        }
    }

    /// The object that it sends, if it has a whole one.
    pub fn object(&self) -> Option<&Value> {
        match &self.subject {
            Subject::Object(object) => Some(object),
            _ => None,
        }
    }
}

impl Verb {
    /// Whether it asks the API server to change an object. Only such a request has a dry run.
    pub fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::Connect | Self::Run)
    }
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

impl Default for Subject {
    fn default() -> Self {
        Self::Object(Value::Null)
    }
}
