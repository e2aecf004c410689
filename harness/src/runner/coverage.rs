//! Which hooks, operations and verdicts the scenarios reached, and which rules nothing can reach.

use std::collections::BTreeMap;

use crate::{
    api::Discovery,
    config::serde_name,
    event::CoverageRow,
    manifest::{Phase, Rule},
    project::Project,
    scenario::Verb,
    transcript::{Effect, Record, Verdict},
};

const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];
const POLICY: &str = "policy";

/// By name, role and the operation's place in `OPERATIONS`.
pub(crate) struct Coverage(BTreeMap<(String, String, usize), CoverageRow>);

/// Each hook and policy, with its role and rules.
pub(crate) fn deciders(project: &Project) -> Vec<(&str, String, Vec<Rule>)> {
    let hooks = project
        .hooks
        .iter()
        .filter(|hook| hook.phase != Phase::Conversion);
    let policies = project.manifests.policies.iter();
    let policies = policies.map(|p| (p.name.as_str(), POLICY.to_owned(), p.rules().to_vec()));
    hooks
        .map(|hook| {
            (
                hook.name.as_str(),
                serde_name(hook.phase),
                hook.rules.clone(),
            )
        })
        .chain(policies)
        .collect()
}

impl Coverage {
    pub fn new(project: &Project) -> Self {
        let mut rows = BTreeMap::new();
        for (name, role, rules) in deciders(project) {
            for (index, operation) in OPERATIONS.into_iter().enumerate() {
                // `*` includes CONNECT, which few mean and no step can send.
                let typed = crate::k8s::operation::Operation::ALL[index];
                let is_named = |rule: &Rule| rule.names_operation(typed);
                if rules.iter().any(|rule| {
                    is_named(rule) || (operation != "CONNECT" && rule.has_operation(typed))
                }) {
                    let row = CoverageRow {
                        name: name.to_owned(),
                        role: role.clone(),
                        operation: operation.to_lowercase(),
                        ..CoverageRow::default()
                    };
                    rows.insert((name.to_owned(), role.clone(), index), row);
                }
            }
        }
        Self(rows)
    }

    fn row(&mut self, name: &str, role: String, operation: &str) -> Option<&mut CoverageRow> {
        self.0.get_mut(&(
            name.to_owned(),
            role,
            OPERATIONS.iter().position(|known| *known == operation)?,
        ))
    }

    pub fn add(&mut self, record: &Record) {
        for call in record.calls() {
            match (
                self.row(&call.hook, serde_name(call.phase), call.operation()),
                &call.verdict,
            ) {
                (Some(row), Verdict::Allowed) if call.patched.is_some() => row.changed += 1,
                (Some(row), Verdict::Allowed) => row.allowed += 1,
                (Some(row), Verdict::Denied { .. }) => row.denied += 1,
                _ => {}
            }
        }
        // A policy that lets a request through leaves no trace, so only its objections can be counted.
        let operations: &[_] = match record.verb {
            Verb::Create => &["CREATE"],
            Verb::Update | Verb::Patch => &["UPDATE"],
            Verb::Apply => &["CREATE", "UPDATE"],
            Verb::Delete | Verb::DeleteCollection => &["DELETE"],
            Verb::Connect => &["CONNECT"],
            Verb::Get | Verb::Run => &[],
        };
        let objections = record.rulings().filter(|ruling| {
            matches!(ruling.effect, Effect::Denied { .. } | Effect::Warned { .. })
        });
        for policy in objections.map(|ruling| &ruling.policy) {
            for operation in operations {
                if let Some(row) = self.row(policy, POLICY.into(), operation) {
                    row.denied += 1;
                }
            }
        }
    }

    pub fn rows(self) -> Vec<CoverageRow> {
        let gap =
            |row: &CoverageRow| match (row.role.as_str(), row.allowed, row.changed, row.denied) {
                (POLICY, .., 0) => Some("never denied or warned"),
                (POLICY, ..) => None,
                (_, 0, 0, 0) => Some("never called"),
                (_, 0, 0, _) => Some("never allowed"),
                ("mutating", _, 0, _) if row.operation != "delete" => {
                    Some("never changed anything")
                }
                ("validating", .., 0) => Some("never denied"),
                _ => None,
            };
        self.0
            .into_values()
            .map(|row| CoverageRow {
                gap: gap(&row),
                ..row
            })
            .collect()
    }
}

/// What is wrong with each rule that names something the cluster does not serve.
pub(crate) fn dead_rules(project: &Project, discovery: &Discovery) -> Vec<String> {
    let mut found = Vec::new();
    for (name, _, rules) in deciders(project) {
        for rule in &rules {
            for pattern in &rule.resources {
                let (plural, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
                let named = discovery
                    .0
                    .iter()
                    .filter(|r| rule.has_group(&r.group) && (plural == "*" || r.plural == plural));
                let served = named
                    .clone()
                    .filter(|resource| rule.has_version(&resource.version));
                let scope = serde_name(rule.scope);
                let list = |items: &[String]| {
                    items
                        .iter()
                        .map(|item| format!("{item:?}"))
                        .collect::<Vec<_>>()
                        .join(", ")
                };
                let cause = if named.clone().next().is_none() {
                    format!(
                        "no such resource is served in the group {}",
                        list(&rule.api_groups)
                    )
                } else if served.clone().next().is_none() {
                    let versions: Vec<_> =
                        named.map(|resource| resource.version.as_str()).collect();
                    format!(
                        "it is served in {}, not in {}",
                        versions.join(", "),
                        list(&rule.api_versions)
                    )
                } else if !matches!(subresource, "" | "*")
                    && !served.clone().any(|r| r.has_subresource(subresource))
                {
                    "it has no such subresource".to_owned()
                } else if served.clone().all(|r| {
                    scope
                        == if r.namespaced {
                            "Cluster"
                        } else {
                            "Namespaced"
                        }
                }) {
                    format!("its scope is not {scope}")
                } else {
                    continue;
                };
                found.push(format!("{name} can never match {pattern}: {cause}"));
            }
        }
    }
    found.dedup();
    found
}
