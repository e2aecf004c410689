//! What a step expects.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::input::{OneOrMany, TextOr};

/// How a request ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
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
        f.write_str(&crate::config::serde_name(self))
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "TextOr<Outcome, Written>")]
pub struct Expect {
    pub outcome: Outcome,
    /// Texts that the message must contain.
    pub message: Vec<String>,
    pub code: Option<u16>,
    pub by: Option<String>,
    pub hooks: Option<Vec<String>>,
    pub warnings: Option<Vec<String>>,
    /// Each text is in some audit annotation; an empty list allows none.
    pub audit: Option<Vec<String>>,
    pub object: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Written {
    /// The request succeeds. Any text must be in a warning.
    #[serde(default, deserialize_with = "present")]
    allowed: Option<Value>,
    /// A webhook or policy says no, with this text (or each of these texts) in its message.
    #[serde(default, deserialize_with = "present")]
    denied: Option<Value>,
    /// The schema, a CRD rule or built-in admission says no. A 404, 409 or RBAC refusal needs `code` too.
    #[serde(default, deserialize_with = "present")]
    invalid: Option<Value>,
    /// A hook call breaks, or a policy cannot be evaluated.
    #[serde(default, deserialize_with = "present")]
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
    object: Option<Map<String, Value>>,
}

/// Tells `denied:` with no value from no `denied` at all.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl TryFrom<TextOr<Outcome, Written>> for Expect {
    type Error = String;

    fn try_from(written: TextOr<Outcome, Written>) -> Result<Self, String> {
        let Written {
            allowed,
            denied,
            invalid,
            failed,
            code,
            by,
            hooks,
            warnings,
            audit,
            object,
        } = match written {
            TextOr::Short(outcome) => {
                return Ok(Self {
                    outcome,
                    ..Self::default()
                });
            }
            TextOr::Long(written) => written,
        };
        let outcomes = [
            Outcome::Allowed,
            Outcome::Denied,
            Outcome::Invalid,
            Outcome::Failed,
        ];
        let mut named = outcomes
            .into_iter()
            .zip([allowed, denied, invalid, failed])
            .filter_map(|(o, text)| Some((o, text?)));
        let implied = if code.is_some_and(|code| code >= 400) {
            Outcome::Invalid
        } else {
            Outcome::Allowed
        };
        let (outcome, text) = named.next().unwrap_or((implied, Value::Null));
        if let Some((other, _)) = named.next() {
            return Err(format!("a step cannot be both {outcome} and {other}"));
        }
        let message = match text {
            Value::Bool(true) => Vec::new(),
            Value::Bool(false) => {
                return Err(format!(
                    "`{outcome}: false` does not say what is expected instead"
                ));
            }
            text => {
                OneOrMany::deserialize(text)
                    .map_err(|_| format!("`{outcome}` takes text; put it in quotes"))?
                    .0
            }
        };
        if outcome != Outcome::Allowed && object.is_some() {
            return Err(format!(
                "a step that is {outcome} stores no `object`; check it in a `get` step"
            ));
        }
        let (hooks, warnings) = (hooks.map(|list| list.0), warnings.map(|list| list.0));
        Ok(Self {
            outcome,
            message,
            code,
            by,
            hooks,
            warnings,
            audit: audit.map(|list| list.0),
            object: object.map(Value::Object),
        })
    }
}

impl Expect {
    pub fn outcome(outcome: Outcome) -> Self {
        Self {
            outcome,
            ..Self::default()
        }
    }
}
