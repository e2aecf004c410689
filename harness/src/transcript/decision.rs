//! What one party did with a request: a hook, a policy, or the API server itself.

use serde::Serialize;
use serde_json::Value;

use super::{
    call::{Call, Verdict},
    diff, render,
};
use crate::k8s::cel_rule::RuleId;

/// How snapshots and messages name the API server.
const API_SERVER: &str = "the API server";

/// One party's part in a request.
#[derive(Clone, Debug)]
pub(crate) enum Decision {
    Hook(Call),
    Policy(Ruling),
    Server(ServerDecision),
}

/// One thing that a policy did. A policy that lets a request through unchanged leaves none.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ruling {
    pub policy: String,
    /// Empty where it is not known.
    pub binding: String,
    /// The index of the validation that failed, where there is one and it is known.
    pub validation: Option<usize>,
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
    /// A validation failed under `Audit`.
    Audited { message: String },
    /// One of its `auditAnnotations` has a value.
    Annotated { key: String, value: String },
    /// A validation failed under `Deny`, or a parameter that it must have is missing.
    Denied { code: u16, message: String },
    /// An expression could not be evaluated, or a mutation could not be applied.
    Broke { detail: String },
}

/// What the API server did on its own account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ServerDecision {
    /// It found these fields invalid.
    RefusedFields(Vec<String>),
    /// A CEL rule of a CRD refused.
    BrokenRule {
        /// Empty for a rule on the whole object.
        field: String,
        message: String,
        /// None if the rule could not be evaluated, which is not the refusal that its author meant.
        rule: Option<RuleId>,
    },
    PodSecurityRefusal(Violation),
    PodSecurityWarning(Violation),
    /// It passed over a hook that fails open, whose match conditions could not be evaluated.
    SkippedHook {
        hook: String,
    },
    /// It cut the policies' warnings short, and the request could not be asked again in parts.
    DroppedWarnings,
}

/// How a Pod falls short of a Pod Security level.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Violation {
    /// Such as `restricted:latest`.
    pub level: String,
    pub reasons: String,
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

impl Ruling {
    /// Whether the policy denied the request or broke on it.
    pub fn is_objection(&self) -> bool {
        matches!(self.effect, Effect::Denied { .. } | Effect::Broke { .. })
    }
}

impl Change<'_> {
    /// The change as a diff.
    pub fn lines(self) -> Vec<diff::Line> {
        render::changed_lines(self)
    }
}

impl Decision {
    /// Where it stands among a record's decisions. Mutations and calls have equal keys, so they
    /// keep the order in which they ran; all else comes in any order, and is sorted by its text.
    pub(super) fn sort_key(&self) -> (u8, String) {
        match self {
            Self::Policy(Ruling {
                policy,
                binding,
                effect,
                ..
            }) => match effect {
                Effect::Changed { .. } => (0, String::new()),
                // This is the order of the warnings' own texts.
                Effect::Warned { message } => (2, format!("{policy}'{binding}'{message}")),
                Effect::Audited { message } => (3, format!("{policy} {message}")),
                Effect::Annotated { key, value } => (4, format!("{policy} {key} {value}")),
                Effect::Denied { message, code } => (5, format!("{policy} {code} {message}")),
                Effect::Broke { detail } => (6, format!("{policy} {detail}")),
            },
            Self::Hook(_) => (1, String::new()),
            Self::Server(ServerDecision::BrokenRule { field, message, .. }) => {
                (8, format!("{field} {message}"))
            }
            Self::Server(_) => (7, String::new()),
        }
    }

    /// The name of the hook or policy, as `expect.by` gives it.
    pub fn by(&self) -> &str {
        match self {
            Self::Hook(call) => &call.hook,
            Self::Policy(ruling) => &ruling.policy,
            Self::Server(ServerDecision::SkippedHook { hook }) => hook,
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
            Self::Server(ServerDecision::SkippedHook { .. }) => {
                Some("its match conditions could not be evaluated".to_owned())
            }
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
            Self::Hook(call) => call.change(),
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
