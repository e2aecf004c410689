//! How often each hook and policy gave each verdict, for each operation.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use super::{Decider, Role, note_scenario};
use crate::{
    k8s::operation::Operation,
    project::scenario::Verb,
    transcript::{Effect, Redacted, Verdict},
};

#[derive(Default)]
pub struct Operations(BTreeMap<(String, Role, Operation), Counts>);

/// One hook or policy, and one operation of its rules.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct CoverageRow {
    pub name: String,
    pub role: Role,
    #[serde(serialize_with = "in_lower_case")]
    pub operation: Operation,
    #[serde(flatten)]
    pub counts: Counts,
    /// Such as "never denied".
    pub gap: Option<&'static str>,
    /// Why the config accepts the gap, if it does.
    pub waived: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Counts {
    pub allowed: usize,
    pub changed: usize,
    /// For a policy, this also counts the validations that failed under `Warn` and `Audit`.
    pub denied: usize,
    /// The id of each scenario that is counted here.
    pub scenarios: Vec<String>,
}

fn in_lower_case<S: Serializer>(
    operation: &impl ToString,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&operation.to_string().to_lowercase())
}

impl Operations {
    pub fn add(&mut self, scenario: &str, record: &Redacted) {
        for call in record.calls().filter(|call| !call.is_broken()) {
            let named = Operation::ALL
                .into_iter()
                .find(|one| one.as_str() == call.operation());
            let Some(operation) = named else { continue };
            let counts = self.counts(scenario, &call.hook, Role::of_hook(call.phase), operation);
            match call.verdict {
                Verdict::Allowed if call.patched.is_some() => counts.changed += 1,
                Verdict::Allowed => counts.allowed += 1,
                _ => counts.denied += 1,
            }
        }
        // A policy that lets a request through unchanged leaves no trace.
        for ruling in record.rulings() {
            for &operation in operations_of(record.verb) {
                let policy = &ruling.policy;
                match ruling.effect {
                    Effect::Changed { .. } => {
                        self.counts(scenario, policy, Role::Policy, operation)
                            .changed += 1;
                    }
                    Effect::Denied { .. } | Effect::Warned { .. } | Effect::Audited { .. } => {
                        self.counts(scenario, policy, Role::Policy, operation)
                            .denied += 1;
                    }
                    Effect::Annotated { .. } | Effect::Broke { .. } => {}
                }
            }
        }
    }

    fn counts(
        &mut self,
        scenario: &str,
        name: &str,
        role: Role,
        operation: Operation,
    ) -> &mut Counts {
        let counts = self
            .0
            .entry((name.to_owned(), role, operation))
            .or_default();
        note_scenario(&mut counts.scenarios, scenario);
        counts
    }

    /// A row for each operation that a rule asks for, sorted.
    pub fn rows(&self, deciders: &[Decider<'_>]) -> Vec<CoverageRow> {
        let mut keys = BTreeSet::new();
        for Decider { name, role, rules } in deciders {
            for operation in Operation::ALL {
                // `*` includes CONNECT, which few mean.
                let is_meant = rules.iter().any(|rule| match operation {
                    Operation::Connect => rule.names_operation(operation),
                    _ => rule.has_operation(operation),
                });
                if is_meant {
                    keys.insert(((*name).to_owned(), *role, operation));
                }
            }
        }
        keys.into_iter().map(|key| self.row(key)).collect()
    }

    fn row(&self, key: (String, Role, Operation)) -> CoverageRow {
        let counts = self.0.get(&key).cloned().unwrap_or_default();
        let (name, role, operation) = key;
        let gap = gap(role, operation, &counts);
        CoverageRow {
            name,
            role,
            operation,
            counts,
            gap,
            waived: None,
        }
    }
}

/// The operations that a request with this verb may arrive as.
fn operations_of(verb: Verb) -> &'static [Operation] {
    match verb {
        Verb::Create => &[Operation::Create],
        Verb::Update | Verb::Patch => &[Operation::Update],
        Verb::Apply => &[Operation::Create, Operation::Update],
        Verb::Delete | Verb::DeleteCollection => &[Operation::Delete],
        Verb::Connect => &[Operation::Connect],
        Verb::Get | Verb::Run => &[],
    }
}

/// A policy's gaps are those of its validations.
fn gap(role: Role, operation: Operation, counts: &Counts) -> Option<&'static str> {
    let has_admitted = counts.allowed + counts.changed > 0;
    match role {
        Role::Policy | Role::Crd => None,
        _ if !has_admitted && counts.denied == 0 => Some("never called"),
        _ if !has_admitted => Some("never allowed"),
        Role::Mutating if counts.changed == 0 && operation != Operation::Delete => {
            Some("never changed anything")
        }
        Role::Validating if counts.denied == 0 => Some("never denied"),
        Role::Mutating | Role::Validating => None,
    }
}
