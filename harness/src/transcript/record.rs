//! One request, as the client and the tap saw it.

use std::{fmt, time::Duration};

use serde_json::Value;

use super::{
    call::Call,
    decision::{Change, Decision, Effect, Ruling, ServerDecision},
};
use crate::{
    k8s::object::Fields,
    project::scenario::{Outcome, Verb},
};

/// One request and all that became of it. It holds secrets, so it has no text form.
#[derive(Clone, Default)]
pub(crate) struct Record {
    /// The step's name, if it has one.
    pub name: Option<String>,
    pub verb: Verb,
    pub subject: Subject,
    /// How the step asked, such as "dry run".
    pub options: Vec<String>,
    pub outcome: Outcome,
    /// The HTTP status.
    pub code: u16,
    /// The API server's message, as the client got it.
    pub message: String,
    /// Every warning that the client got, sorted.
    pub warnings: Vec<String>,
    /// The `details.causes` of a refusal, as the API server gave them.
    pub causes: Vec<Value>,
    /// What each hook, each policy and the API server did, in the order that a snapshot shows.
    pub decisions: Vec<Decision>,
    /// What the API server returned, if the request succeeded.
    pub object: Option<Value>,
    /// What was sent: an object, a patch, or null.
    pub sent: Value,
    /// False for a `deployed` webhook, whose calls nobody sees.
    pub is_tapped: bool,
    pub duration: Duration,
}

/// What a request is about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Subject {
    /// Empty for a command, whose words are its name.
    pub kind: String,
    /// Empty for a collection.
    pub name: String,
}

impl Record {
    /// The calls of hooks: the mutating ones in order, then the validating ones by name.
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &Call> + Clone {
        self.decisions.iter().filter_map(Decision::call)
    }

    /// Whether any hook was called.
    pub fn has_calls(&self) -> bool {
        self.calls().next().is_some()
    }

    /// What the policies did.
    pub fn rulings(&self) -> impl Iterator<Item = &Ruling> + Clone {
        self.decisions.iter().filter_map(Decision::ruling)
    }

    /// The hooks and policies that denied the request or broke on it.
    pub fn objectors(&self) -> impl Iterator<Item = &Decision> + Clone {
        self.decisions
            .iter()
            .filter(|decision| decision.is_denial() || decision.is_broken())
    }

    /// The first policy that denied the request or broke on it.
    pub fn objecting_policy(&self) -> Option<&str> {
        let ruling = self.objectors().find_map(Decision::ruling)?;
        Some(&ruling.policy)
    }

    /// What the hooks and policies gave the audit log: `NAME/KEY: VALUE` for an annotation, and
    /// `POLICY: MESSAGE` for a validation that failed under `Audit`.
    pub fn audit_annotations(&self) -> Vec<String> {
        let mut annotations = Vec::new();
        for call in self.calls() {
            for (key, value) in call.audit_annotations() {
                annotations.push(format!("{}/{key}: {value}", call.hook));
            }
        }
        for Ruling { policy, effect, .. } in self.rulings() {
            match effect {
                Effect::Audited { message } => annotations.push(format!("{policy}: {message}")),
                Effect::Annotated { key, value } => {
                    annotations.push(format!("{policy}/{key}: {value}"));
                }
                _ => {}
            }
        }
        annotations
    }

    /// Every object that it holds, and the items of those that are lists.
    pub(super) fn objects(&self) -> impl Iterator<Item = &Value> {
        let shown = self
            .calls()
            .flat_map(|call| [call.object(), call.old_object()]);
        let mutated = self
            .mutations()
            .flat_map(|(_, change)| [change.before, change.after]);
        let objects = std::iter::once(&self.sent)
            .chain(shown)
            .chain(mutated)
            .chain(&self.object);
        objects.flat_map(|object| std::iter::once(object).chain(object.items("/items")))
    }

    pub(super) fn sort_decisions(&mut self) {
        self.decisions.sort_by_cached_key(Decision::sort_key);
    }

    /// The fields that the API server found invalid, sorted.
    pub fn refused_fields(&self) -> &[String] {
        for decision in &self.decisions {
            if let Decision::Server(ServerDecision::RefusedFields(fields)) = decision {
                return fields;
            }
        }
        &[]
    }

    /// Each hook and policy that changed the object, with its change, in the order they ran.
    pub fn mutations(&self) -> impl DoubleEndedIterator<Item = (&Decision, Change<'_>)> + Clone {
        self.decisions
            .iter()
            .filter_map(|decision| Some((decision, decision.change()?)))
    }
}

/// Leaves out every field that could hold a secret.
impl fmt::Debug for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Record")
            .field("verb", &self.verb)
            .field("kind", &self.subject.kind)
            .field("outcome", &self.outcome)
            .field("code", &self.code)
            .finish_non_exhaustive()
    }
}

/// `Kind/name`, or the kind alone for a collection.
impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() {
            formatter.write_str(&self.kind)
        } else if self.kind.is_empty() {
            formatter.write_str(&self.name)
        } else {
            write!(formatter, "{}/{}", self.kind, self.name)
        }
    }
}
