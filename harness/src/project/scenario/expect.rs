//! What a step expects.

use std::{fmt, path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::written::{Fields, allow_placeholders};
use crate::project::{
    config::serde_name,
    source::{OneOrMany, Place, Problem},
};

/// How a request ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// The request succeeded, and no hook call broke unless a fault asked for it.
    #[default]
    Allowed,
    /// A webhook or a policy said no.
    Denied,
    /// The schema, a CRD rule or the API server itself said no.
    Invalid,
    /// A hook call broke, or a policy could not be evaluated.
    Failed,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_name(self))
    }
}

/// All that must hold of a request. What is absent is not checked.
#[derive(Clone, Debug, Default)]
pub struct Expect {
    pub outcome: Outcome,
    /// Texts that the message must contain.
    pub message: Vec<String>,
    /// The HTTP status.
    pub code: Option<u16>,
    /// The hook or policy that decides.
    pub by: Option<String>,
    /// Exactly these hooks run.
    pub hooks: Option<Vec<String>>,
    /// Each text is in some warning; an empty list allows none.
    pub warnings: Option<Vec<String>>,
    /// Each text is in some audit annotation; an empty list allows none.
    pub audit: Option<Vec<String>>,
    /// A subset of the stored object, in which null means absent.
    pub object: Option<Value>,
    /// The OpenAPI schema of the stored object, which gives the keys of its lists. The runner
    /// looks it up when `object` cannot be matched without it.
    pub schema: Option<Arc<Value>>,
    /// CEL expressions that are all true.
    pub cel: Vec<String>,
}

impl Expect {
    /// Expects this outcome, and nothing more.
    pub fn outcome(outcome: Outcome) -> Self {
        Self {
            outcome,
            ..Self::default()
        }
    }
}

/// An outcome with details.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Expect", transform = allow_placeholders)]
pub struct WrittenExpect {
    /// The request succeeds. Any text must be in a warning.
    allowed: Option<Value>,
    /// A webhook or policy says no, with this text (or each of these texts) in its message.
    denied: Option<Value>,
    /// The schema, a CRD rule or built-in admission says no. A 404, a 409 or an RBAC refusal needs
    /// `code` too.
    invalid: Option<Value>,
    /// A hook call breaks, or a policy cannot be evaluated.
    failed: Option<Value>,
    /// The HTTP status.
    code: Option<u16>,
    /// The hook or policy that decides.
    by: Option<String>,
    /// Exactly these hooks run.
    hooks: Option<OneOrMany<String>>,
    /// Each text is in some warning; an empty list allows none.
    warnings: Option<OneOrMany<String>>,
    /// Each text is in some audit annotation; an empty list allows none.
    audit: Option<OneOrMany<String>>,
    /// A subset of the stored object, in which null means absent.
    object: Option<Fields>,
    /// The same as `object`, from a file.
    pub object_file: Option<PathBuf>,
    /// CEL expressions that are true of `object`, `message`, `causes` and `warnings`.
    cel: Option<OneOrMany<String>>,
}

impl WrittenExpect {
    /// The expectation, but for the object of `objectFile`, which the caller reads.
    pub fn into_expect(mut self, place: &Place) -> Result<Expect, Problem> {
        let (outcome, message) = self.take_outcome(place)?;
        if self.object.is_some() && self.object_file.is_some() {
            return Err(place
                .at("objectFile")
                .problem("give `object` or `objectFile`, not both"));
        }
        let checks_object = self.object.is_some() || self.object_file.is_some();
        if checks_object && outcome != Outcome::Allowed {
            return Err(place.problem(format_args!(
                "`expect`: a step that is {outcome} stores no `object`; check it in a `get` step"
            )));
        }
        Ok(Expect {
            outcome,
            message,
            code: self.code,
            by: self.by,
            hooks: self.hooks.map(|list| list.0),
            warnings: self.warnings.map(|list| list.0),
            audit: self.audit.map(|list| list.0),
            object: self.object.map(Value::Object),
            schema: None,
            cel: self.cel.unwrap_or_default().0,
        })
    }

    /// The one outcome that is named or implied, and the texts that its message must contain.
    fn take_outcome(&mut self, place: &Place) -> Result<(Outcome, Vec<String>), Problem> {
        let keys = [
            (Outcome::Allowed, self.allowed.take()),
            (Outcome::Denied, self.denied.take()),
            (Outcome::Invalid, self.invalid.take()),
            (Outcome::Failed, self.failed.take()),
        ];
        let mut named = keys
            .into_iter()
            .filter_map(|(outcome, texts)| Some((outcome, texts?)));
        let Some((outcome, texts)) = named.next() else {
            let is_refusal = self.code.is_some_and(|code| code >= 400);
            let implied = if is_refusal {
                Outcome::Invalid
            } else {
                Outcome::Allowed
            };
            return Ok((implied, Vec::new()));
        };
        if let Some((other, _)) = named.next() {
            let message = format!("`expect`: a step cannot be both {outcome} and {other}");
            return Err(place.at(other).problem(message));
        }
        let place = place.at(outcome);
        match texts {
            Value::Bool(true) => Ok((outcome, Vec::new())),
            Value::Bool(false) => Err(place.problem(format_args!(
                "`{outcome}: false` does not say what is expected instead"
            ))),
            Value::Object(_) => Err(place
                .problem(format_args!("`{outcome}` takes text, not a map"))
                .help("put it in quotes; for a pattern, use `cel: message.matches('…')`")),
            texts => match OneOrMany::deserialize(texts) {
                Ok(OneOrMany(texts)) => Ok((outcome, texts)),
                Err(_) => {
                    Err(place.problem(format_args!("`{outcome}` takes text; put it in quotes")))
                }
            },
        }
    }
}

/// Refuses an `expect`, or a key of it, that has no value. It would check nothing, and is most
/// often the start of a block that lost its indentation.
pub fn check_has_values(step: &Value, place: &Place) -> Result<(), Problem> {
    let place = place.at("expect");
    match step.get("expect") {
        Some(Value::Null) => {
            let problem = place.problem("`expect` has no value");
            Err(problem.help("write allowed, denied, invalid or failed"))
        }
        Some(Value::Object(fields)) => match fields.iter().find(|(_, value)| value.is_null()) {
            Some((key, _)) => {
                let help = match key.as_str() {
                    "allowed" | "denied" | "invalid" | "failed" => {
                        format!("give a text that the message contains, or write `{key}: true`")
                    }
                    "hooks" | "warnings" | "audit" => format!("for none, write `{key}: []`"),
                    _ => "give it one, or remove the key".to_owned(),
                };
                Err(place
                    .at(key)
                    .problem(format_args!("`{key}` has no value"))
                    .help(help))
            }
            None => Ok(()),
        },
        _ => Ok(()),
    }
}

/// Lets a test write an expectation as a scenario would.
#[cfg(test)]
impl<'de> Deserialize<'de> for Expect {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use crate::project::source::TextOr;
        match TextOr::<Outcome, WrittenExpect>::deserialize(deserializer)? {
            TextOr::Short(outcome) => Ok(Self::outcome(outcome)),
            TextOr::Long(written) => written
                .into_expect(&Place::default())
                .map_err(serde::de::Error::custom),
        }
    }
}
