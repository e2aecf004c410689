//! Finds the failures that have one cause, since one bug often fails hundreds of scenarios.

use std::{cmp::Reverse, collections::HashMap};

use crate::runner::event::Case;

/// A headline stays within one line of a wide terminal.
const LONGEST_HEADLINE: usize = 140;

/// Why a case failed, without all that is particular to the case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// A step was not as expected, for this reason.
    Reason(String),
    /// A snapshot differs in these lines, whatever stands around them.
    ChangedLines(Vec<String>),
}

/// Failed cases that share a cause, or a single one whose cause is its own.
pub struct Group<'a> {
    pub cause: Option<Cause>,
    /// There is at least one.
    pub cases: Vec<&'a Case>,
}

impl Cause {
    /// Gives a failed case's cause, if it is one that other cases could share.
    pub fn of(case: &Case) -> Option<Self> {
        if let Some(reason) = &case.reason {
            return Some(Self::Reason(reason.clone()));
        }
        let lines = case.diff.as_deref()?.lines();
        let changed = lines.filter(|line| line.starts_with(['+', '-']));
        Some(Self::ChangedLines(changed.map(str::to_owned).collect()))
    }

    /// Sums the cause up in one line.
    pub fn headline(&self) -> String {
        let text = match self {
            Self::Reason(reason) => reason.clone(),
            Self::ChangedLines(lines) => describe_change(lines),
        };
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        match line.char_indices().nth(LONGEST_HEADLINE) {
            Some((end, _)) => format!("{}…", &line[..end]),
            None => line,
        }
    }
}

/// Names a change by its first new line, or else by the first line that is gone.
fn describe_change(lines: &[String]) -> String {
    if let Some(added) = lines.iter().find_map(|line| line.strip_prefix('+')) {
        return format!("the transcripts now say `{}`", added.trim());
    }
    let removed = lines.iter().find_map(|line| line.strip_prefix('-'));
    format!(
        "the transcripts no longer say `{}`",
        removed.unwrap_or_default().trim()
    )
}

/// Groups failed cases. The largest group comes first, and equal ones keep their order.
pub fn group<'a>(cases: impl Iterator<Item = &'a Case>) -> Vec<Group<'a>> {
    let mut groups: Vec<Group> = Vec::new();
    let mut positions = HashMap::new();
    for case in cases {
        let cause = Cause::of(case);
        let position = match &cause {
            Some(cause) => *positions.entry(cause.clone()).or_insert(groups.len()),
            None => groups.len(),
        };
        match groups.get_mut(position) {
            Some(group) => group.cases.push(case),
            None => groups.push(Group {
                cause,
                cases: vec![case],
            }),
        }
    }
    groups.sort_by_key(|group| Reverse(group.cases.len()));
    groups
}

#[cfg(test)]
mod tests {
    use super::{Case, group};

    fn case(id: &str, reason: Option<&str>, diff: Option<&str>) -> Case {
        Case {
            id: id.to_owned(),
            reason: reason.map(str::to_owned),
            diff: diff.map(str::to_owned),
            ..Case::default()
        }
    }

    #[test]
    fn equal_reasons_and_equal_changes_are_one_cause_and_nothing_else_is() {
        let cases = [
            case("a", None, None),
            case("b", None, None),
            case("c", Some("no"), None),
            case("d", None, Some("@@ 1 @@\n create Pod/d\n-x\n+y")),
            case("e", None, Some("@@ 7 @@\n create Pod/e\n-x\n+y")),
            case("f", None, Some("@@ 1 @@\n create Pod/d\n-x\n+z")),
            case("g", Some("no"), None),
            case("h", Some("no"), None),
        ];
        let groups = group(cases.iter());
        let ids: Vec<String> = groups
            .iter()
            .map(|group| group.cases.iter().map(|case| case.id.as_str()).collect())
            .collect();
        assert_eq!(ids, ["cgh", "de", "a", "b", "f"]);
    }
}
