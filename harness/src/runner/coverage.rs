//! What the scenarios reached: each hook's operations and verdicts, each validation of a policy,
//! and each CEL rule of a CRD.

mod dead_rules;
mod gaps;
mod operations;
mod rules;
pub(crate) mod type_checks;

use serde::Serialize;

pub(crate) use self::{dead_rules::dead_rules, operations::CoverageRow, rules::RuleRow};
use self::{operations::Operations, rules::Rules};
use crate::{
    k8s::{
        registration::{Hook, Phase},
        rule::Rule,
    },
    project::Project,
    transcript::Redacted,
};

/// The counts so far.
#[derive(Default)]
pub(crate) struct Coverage {
    operations: Operations,
    rules: Rules,
}

/// What a run of every scenario reached.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reached {
    #[serde(rename = "coverage")]
    pub operations: Vec<CoverageRow>,
    #[serde(rename = "ruleCoverage")]
    pub rules: Vec<RuleRow>,
    /// The gaps that are not waived, grouped for a person to read.
    #[serde(skip)]
    pub gaps: Vec<String>,
}

/// What kind of thing decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Mutating,
    Validating,
    Policy,
    Crd,
}

/// A hook or a policy, with the rules that say which requests it sees.
pub(crate) struct Decider<'a> {
    pub name: &'a str,
    pub role: Role,
    pub rules: &'a [Rule],
}

impl Role {
    fn of_hook(phase: Phase) -> Self {
        if phase == Phase::Mutating {
            Self::Mutating
        } else {
            Self::Validating
        }
    }
}

/// Each of these hooks that admits, and each policy of the manifests.
pub(crate) fn deciders<'a>(
    project: &'a Project,
    hooks: impl Iterator<Item = &'a Hook>,
) -> Vec<Decider<'a>> {
    let hooks = hooks
        .filter(|hook| hook.phase != Phase::Conversion)
        .map(|hook| Decider {
            name: &hook.name,
            role: Role::of_hook(hook.phase),
            rules: &hook.rules,
        });
    let policies = project.manifests.policies.iter().map(|policy| Decider {
        name: &policy.name,
        role: Role::Policy,
        rules: policy.rules(),
    });
    hooks.chain(policies).collect()
}

impl Coverage {
    /// Counts one step of the scenario with this id.
    pub fn add(&mut self, scenario: &str, record: &Redacted) {
        self.operations.add(scenario, record);
        self.rules.add(scenario, record);
    }

    /// Gives what was reached, and a warning for each waiver that covers no gap.
    pub fn finish(&self, project: &Project, deciders: &[Decider<'_>]) -> (Reached, Vec<String>) {
        let mut reached = Reached {
            operations: self.operations.rows(deciders),
            rules: self.rules.rows(project),
            gaps: Vec::new(),
        };
        let idle = gaps::waive(&project.config.coverage.waive, &mut reached);
        reached.gaps = gaps::lines(&reached);
        let place = project.config.place.at("coverage").at("waive");
        let warnings = idle
            .into_iter()
            .map(|index| format!("{}: this waiver covers no gap", place.at(index)));
        (reached, warnings.collect())
    }
}

/// Notes a scenario once, since its steps are counted one after another.
fn note_scenario(scenarios: &mut Vec<String>, id: &str) {
    if scenarios.last().is_none_or(|last| last != id) {
        scenarios.push(id.to_owned());
    }
}
