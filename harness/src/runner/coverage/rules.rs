//! How often each validation of a policy and each CEL rule of a CRD refused, and how often each
//! mutating policy changed something.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Role, note_scenario};
use crate::{
    k8s::{
        cel_rule::{self, CelRule, RuleId},
        object::Fields,
        policy::{Policy, Validation},
        registration::Phase,
    },
    project::Project,
    transcript::{Decision, Effect, Redacted, ServerDecision},
};

pub const NEVER_REFUSED: &str = "never refused";
pub const NEVER_SENT: &str = "no step sent one";

#[derive(Default)]
pub struct Rules {
    /// The ids of the scenarios in which each fired.
    fired: BTreeMap<Key, Vec<String>>,
    /// The kinds that steps were about.
    kinds: BTreeSet<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Validation { policy: String, index: usize },
    Mutation { policy: String },
    CelRule { kind: String, rule: RuleId },
}

/// One validation, CEL rule or mutating policy.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct RuleRow {
    /// The policy's name, or the CRD's kind.
    pub name: String,
    pub role: Role,
    /// Its message, or else an expression. Empty for a mutating policy.
    pub message: String,
    /// The id of each scenario in which it fired.
    pub scenarios: Vec<String>,
    pub gap: Option<&'static str>,
    /// Why the config accepts the gap, if it does.
    pub waived: Option<String>,
}

impl Rules {
    pub fn add(&mut self, scenario: &str, record: &Redacted) {
        let kind = &record.subject.kind;
        self.kinds.insert(kind.clone());
        for decision in &record.decisions {
            let key = match decision {
                Decision::Policy(ruling) => {
                    let policy = ruling.policy.clone();
                    match (&ruling.effect, ruling.validation) {
                        (Effect::Changed { .. }, _) => Key::Mutation { policy },
                        (Effect::Broke { .. }, _) | (_, None) => continue,
                        (_, Some(index)) => Key::Validation { policy, index },
                    }
                }
                Decision::Server(ServerDecision::BrokenRule {
                    rule: Some(rule), ..
                }) => Key::CelRule {
                    kind: kind.clone(),
                    rule: rule.clone(),
                },
                _ => continue,
            };
            note_scenario(self.fired.entry(key).or_default(), scenario);
        }
    }

    /// The policies' rows by name, and then the CRDs' by kind.
    pub fn rows(&self, project: &Project) -> Vec<RuleRow> {
        let mut rows = Vec::new();
        for policy in &project.manifests.policies {
            rows.extend(self.of_policy(policy));
        }
        for crd in project.manifests.objects().filter(|object| object.is_crd()) {
            let kind = crd.text("/spec/names/kind");
            let gap = if self.kinds.contains(kind) {
                NEVER_REFUSED
            } else {
                NEVER_SENT
            };
            let ids: BTreeSet<_> = cel_rule::in_crd(crd).iter().map(CelRule::id).collect();
            for rule in ids {
                let label = rule.label.clone();
                rows.push(self.row(
                    &Key::CelRule {
                        kind: kind.to_owned(),
                        rule,
                    },
                    &label,
                    gap,
                ));
            }
        }
        rows.sort_by(|a, b| (a.role, &a.name).cmp(&(b.role, &b.name)));
        rows
    }

    fn of_policy(&self, policy: &Policy) -> Vec<RuleRow> {
        if policy.phase == Phase::Mutating {
            let key = Key::Mutation {
                policy: policy.name.clone(),
            };
            return vec![self.row(&key, "", "never changed anything")];
        }
        let mut rows = Vec::new();
        for (index, validation) in policy.spec.validations.iter().enumerate() {
            let key = Key::Validation {
                policy: policy.name.clone(),
                index,
            };
            rows.push(self.row(&key, label(validation), NEVER_REFUSED));
        }
        rows
    }

    fn row(&self, key: &Key, message: &str, gap: &'static str) -> RuleRow {
        let (name, role) = match key {
            Key::Validation { policy, .. } | Key::Mutation { policy } => (policy, Role::Policy),
            Key::CelRule { kind, .. } => (kind, Role::Crd),
        };
        let scenarios = self.fired.get(key).cloned().unwrap_or_default();
        RuleRow {
            name: name.clone(),
            role,
            message: message.split_whitespace().collect::<Vec<_>>().join(" "),
            gap: scenarios.is_empty().then_some(gap),
            scenarios,
            waived: None,
        }
    }
}

fn label(validation: &Validation) -> &str {
    let message = validation
        .message
        .as_ref()
        .or(validation.message_expression.as_ref());
    message.unwrap_or(&validation.expression)
}
