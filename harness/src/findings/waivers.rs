//! The findings that a project accepts.

use super::{audit, fuzz};
use crate::project::{
    config::{Config, Waiver},
    source::Problems,
};

/// The config's waivers, and which of them a run has needed.
pub(crate) struct Waivers<'a> {
    waivers: &'a [Waiver],
    is_used: Vec<bool>,
}

impl<'a> Waivers<'a> {
    pub fn new(waivers: &'a [Waiver]) -> Self {
        Self {
            waivers,
            is_used: vec![false; waivers.len()],
        }
    }

    /// The reason for which this culprit's findings of this check are accepted, if they are.
    pub fn reason(&mut self, check: &str, culprit: &str) -> Option<&'a str> {
        let index = self.waivers.iter().position(|waiver| {
            waiver.check == check && waiver.hook.as_deref().is_none_or(|hook| hook == culprit)
        })?;
        self.is_used[index] = true;
        Some(&self.waivers[index].reason)
    }

    /// A warning for each waiver of an audit's check that has covered nothing. It could hide a
    /// later bug.
    pub fn warnings(&self) -> Vec<String> {
        let checks = audit::names();
        let waivers = self.waivers.iter().zip(&self.is_used);
        waivers
            .filter(|(waiver, is_used)| !**is_used && checks.contains(&waiver.check.as_str()))
            .map(|(Waiver { check, hook, .. }, _)| match hook {
                Some(hook) => format!("the waiver of {check} for {hook} covers nothing"),
                None => format!("the waiver of {check} covers nothing"),
            })
            .collect()
    }
}

/// All that a waiver may name: the audit's checks, and the fuzzer's kinds of failure.
pub(crate) fn waivable() -> Vec<&'static str> {
    let mut names = audit::names();
    for name in fuzz::NAMES {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Finds the waivers that name nothing.
pub(crate) fn find_unknown_checks(config: &Config) -> Result<(), Problems> {
    let checks = waivable();
    let mut problems = Problems::default();
    for (index, Waiver { check, .. }) in config.audit.waive.iter().enumerate() {
        if !checks.contains(&check.as_str()) {
            let place = config.place.at("audit").at("waive").at(index).at("check");
            let problem = place.problem(format_args!("the audit has no check `{check}`"));
            problems.add(problem.suggest(check, &checks));
        }
    }
    problems.or(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_waiver_covers_its_own_check_and_hook_only() {
        let written: Vec<Waiver> = serde_json::from_value(json!([
            {"check": "delete", "hook": "a", "reason": "One."},
            {"check": "dry-run", "reason": "All."},
            {"check": "finalizer", "hook": "b", "reason": "Stale."},
        ]))
        .unwrap();
        let mut waivers = Waivers::new(&written);
        assert_eq!(waivers.reason("delete", "a"), Some("One."));
        assert_eq!(waivers.reason("delete", "b"), None);
        assert_eq!(waivers.reason("dry-run", "b"), Some("All."));
        assert_eq!(waivers.reason("protocol", "a"), None);
        let stale = "the waiver of finalizer for b covers nothing";
        assert_eq!(waivers.warnings(), [stale]);
    }
}
