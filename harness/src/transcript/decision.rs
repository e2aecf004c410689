//! What one party did with a request: a hook, a policy, or the API server itself.

use serde::Serialize;
use serde_json::Value;

use super::call::{Call, Verdict};

/// How snapshots and messages name the API server.
const API_SERVER: &str = "the API server";

/// One party's part in a request.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "most decisions are calls")]
pub(crate) enum Decision {
    Hook(Call),
    Policy(Ruling),
    Server(ServerDecision),
}

/// One thing that a policy did. A policy that lets a request through unchanged leaves none.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ruling {
    pub policy: String,
    pub effect: Effect,
}

/// What a policy did.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// A mutating policy changed the object.
    Changed {
        before: Value,
        after: Value,
        /// Its changes that did not last.
        lost: Vec<Lost>,
    },
    /// A validation failed under `Warn`.
    Warned { message: String },
    /// A validation failed under `Deny`.
    Denied { code: u16, message: String },
    /// An expression could not be evaluated, or a mutation could not be applied.
    Broke { detail: String },
}

/// What the API server did on its own account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ServerDecision {
    /// It found these fields invalid.
    RefusedFields(Vec<String>),
}

/// A hook's or a policy's change to an object.
#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub before: &'a Value,
    pub after: &'a Value,
    /// The parts of it that did not last.
    pub lost: &'a [Lost],
}

/// A change that the stored object does not have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Lost {
    /// A JSON Pointer, with names in place of the indexes of named items.
    pub path: String,
    /// Whether the field is gone. Otherwise it was overwritten.
    pub pruned: bool,
}

impl Decision {
    /// The name of the hook or policy, as `expect.by` gives it.
    pub fn by(&self) -> &str {
        match self {
            Self::Hook(call) => &call.hook,
            Self::Policy(ruling) => &ruling.policy,
            Self::Server(_) => API_SERVER,
        }
    }

    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::Hook(call) => Some(call),
            _ => None,
        }
    }

    pub fn ruling(&self) -> Option<&Ruling> {
        match self {
            Self::Policy(ruling) => Some(ruling),
            _ => None,
        }
    }

    /// The code and the author's message, if a hook or a policy said no.
    pub fn denial(&self) -> Option<(u16, &str)> {
        match self {
            Self::Hook(Call {
                verdict: Verdict::Denied { code, message },
                ..
            })
            | Self::Policy(Ruling {
                effect: Effect::Denied { code, message },
                ..
            }) => Some((*code, message)),
            _ => None,
        }
    }

    /// What went wrong, if a call broke or a policy could not be evaluated.
    pub fn breakage(&self) -> Option<String> {
        match self {
            Self::Hook(call) => match &call.verdict {
                Verdict::Broke { cause, detail, .. } if detail.is_empty() => Some(cause.clone()),
                Verdict::Broke { cause, detail, .. } => Some(format!("{cause} ({detail})")),
                _ => None,
            },
            Self::Policy(ruling) => match &ruling.effect {
                Effect::Broke { detail, .. } => Some(detail.clone()),
                _ => None,
            },
            Self::Server(_) => None,
        }
    }

    /// The message of a denial, or the cause of a breakage.
    pub fn objection(&self) -> Option<String> {
        match self.denial() {
            Some((_, message)) => Some(message.to_owned()),
            None => self.breakage(),
        }
    }

    pub fn is_denial(&self) -> bool {
        self.denial().is_some()
    }

    pub fn is_broken(&self) -> bool {
        self.breakage().is_some()
    }

    /// What it changed, if anything.
    pub fn change(&self) -> Option<Change<'_>> {
        match self {
            Self::Hook(call) => Some(Change {
                before: call.object(),
                after: call.patched.as_ref()?,
                lost: &call.lost,
            }),
            Self::Policy(Ruling {
                effect:
                    Effect::Changed {
                        before,
                        after,
                        lost,
                    },
                ..
            }) => Some(Change {
                before,
                after,
                lost,
            }),
            _ => None,
        }
    }
}
