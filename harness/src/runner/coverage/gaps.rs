//! Applies the config's waivers to the gaps, and groups the rest into few lines.

use std::collections::BTreeMap;

use super::{
    CoverageRow, Reached, Role, RuleRow,
    rules::{NEVER_REFUSED, NEVER_SENT},
};
use crate::project::config::{CoverageWaiver, serde_name};

/// A generated CRD may have hundreds of rules, which would bury the result. The reports have all.
const MOST_CRD_RULES: usize = 10;

/// Marks each gap that a waiver covers. Gives the positions of the waivers that cover none.
pub fn waive(waivers: &[CoverageWaiver], reached: &mut Reached) -> Vec<usize> {
    let mut idle = Vec::new();
    for (position, waiver) in waivers.iter().enumerate() {
        let operations = reached
            .operations
            .iter_mut()
            .filter(|row| row.gap.is_some() && waiver.covers_operation(&row.name, row.operation));
        let rules = reached
            .rules
            .iter_mut()
            .filter(|row| row.gap.is_some() && waiver.covers_rule(&row.name, &row.message));
        let mut is_idle = true;
        for waived in operations
            .map(|row| &mut row.waived)
            .chain(rules.map(|row| &mut row.waived))
        {
            *waived = Some(waiver.reason.clone());
            is_idle = false;
        }
        if is_idle {
            idle.push(position);
        }
    }
    idle
}

/// The gaps that are not waived. An entry may have further lines, which are indented.
pub fn lines(reached: &Reached) -> Vec<String> {
    let rules = reached.rules.iter().filter(|row| row.waived.is_none());
    let mut lines = operation_lines(&reached.operations);
    lines.extend(rule_lines(&rules.collect::<Vec<_>>()));
    lines
}

/// One line for all the hooks that have one gap in the same operations.
fn operation_lines(rows: &[CoverageRow]) -> Vec<String> {
    let mut operations: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.waived.is_none()) {
        if let Some(gap) = row.gap {
            operations
                .entry((&row.name, row.role, gap))
                .or_default()
                .push(row.operation);
        }
    }
    let mut hooks: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for ((name, role, gap), operations) in operations {
        hooks.entry((role, operations, gap)).or_default().push(name);
    }
    let mut lines = Vec::new();
    for ((role, operations, gap), names) in hooks {
        let operations: Vec<_> = operations
            .iter()
            .map(|one| one.as_str().to_lowercase())
            .collect();
        let (names, operations) = (names.join(", "), operations.join(" and "));
        lines.push(format!(
            "{names} ({}), {operations}: {gap}",
            serde_name(role)
        ));
    }
    lines.sort();
    lines
}

/// One entry for each policy or CRD with rules that never refused, and one line for each other gap.
fn rule_lines(rows: &[&RuleRow]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut others: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for own in rows.chunk_by(|a, b| (a.role, &a.name) == (b.role, &b.name)) {
        let unmet = own.iter().filter(|row| row.gap == Some(NEVER_REFUSED));
        let messages: Vec<_> = unmet.map(|row| row.message.as_str()).collect();
        if !messages.is_empty() {
            lines.push(unmet_rules(&own[0].name, own[0].role, &messages));
        }
        if let Some(gap) = own
            .iter()
            .filter_map(|row| row.gap)
            .find(|gap| *gap != NEVER_REFUSED)
        {
            others.entry(gap).or_default().push(&own[0].name);
        }
    }
    for (gap, names) in others {
        let role = if gap == NEVER_SENT {
            "CRD with CEL rules"
        } else {
            "policy"
        };
        lines.push(format!("{} ({role}): {gap}", names.join(", ")));
    }
    lines
}

fn unmet_rules(name: &str, role: Role, messages: &[&str]) -> String {
    let (role, most) = match role {
        Role::Crd => ("CRD", MOST_CRD_RULES),
        _ => ("policy", usize::MAX),
    };
    let head = format!("{name} ({role}) {NEVER_REFUSED} with:");
    if let [only] = messages {
        return format!("{head} {only}");
    }
    let mut lines = vec![head];
    lines.extend(
        messages
            .iter()
            .take(most)
            .map(|message| format!("  {message}")),
    );
    if messages.len() > most {
        lines.push(format!(
            "  and {} more; `--report html=FILE` shows all",
            messages.len() - most
        ));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{k8s::operation::Operation, runner::coverage::operations::Counts};

    #[test]
    fn hooks_with_the_same_gaps_share_a_line_unless_they_are_waived() {
        let mut reached = Reached::default();
        for name in ["a.io", "b.io", "c.org"] {
            for operation in [Operation::Create, Operation::Update] {
                reached.operations.push(CoverageRow {
                    name: name.into(),
                    role: Role::Validating,
                    operation,
                    counts: Counts::default(),
                    gap: Some("never called"),
                    waived: None,
                });
            }
        }
        let waivers: Vec<CoverageWaiver> = serde_json::from_value(json!([
            {"hook": "*.org", "operation": "update", "reason": "r"},
            {"hook": "a.io", "message": "text", "reason": "r"},
        ]))
        .unwrap();
        assert_eq!(waive(&waivers, &mut reached), [1]);
        let expected = [
            "a.io, b.io (validating), create and update: never called",
            "c.org (validating), create: never called",
        ];
        assert_eq!(lines(&reached), expected);
    }
}
