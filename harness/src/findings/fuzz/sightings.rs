//! Every failure that was seen, grouped by its symptom. None is dropped, reproducible or not.

use std::{collections::BTreeSet, path::Path};

use super::{
    Projects,
    failure::{BROKEN_CALL, Failure},
    reproduce::reproduce,
};
use crate::{
    environment::{Environment, Error},
    findings::{
        finding::{Finding, number_namesakes},
        waivers::Waivers,
    },
    project::scenario::{Action, Scenario},
    runner::event::{Case, Status},
    transcript::Redacted,
};

/// When a server dies, the calls beside the fatal one break too, so many may have to be tried.
const MOST_TRIES: usize = 32;
/// A message that quotes values in no known way would make a group of each case. Past this many
/// groups for one name and culprit, the last one takes the rest.
const MOST_GROUPS: usize = 25;

/// A failed case: its namespace and `given`, its request, and its record.
pub(super) type Witness = (Scenario, Action, Redacted);

#[derive(Default)]
pub(super) struct Sightings {
    /// In the order in which they were first seen.
    groups: Vec<Group>,
}

/// The failures with one symptom.
struct Group {
    /// The first of them, until a smaller one has been found.
    failure: Failure,
    /// The record of the first, for the reports that show what was sent.
    record: Option<Redacted>,
    count: usize,
    /// The titles of the targets in which they were seen.
    targets: BTreeSet<String>,
    /// Cases that are yet to be sent again, and how many more may be taken.
    waiting: Vec<(Scenario, Action)>,
    tries_left: usize,
    has_recurred: bool,
    scenario: Option<Scenario>,
}

impl Sightings {
    /// `witness` is called only for the few cases that are kept.
    pub fn add(&mut self, failure: Failure, target: &str, witness: impl FnOnce() -> Witness) {
        let index = self.position(&failure).unwrap_or_else(|| {
            self.groups.push(Group::new(failure));
            self.groups.len() - 1
        });
        let group = &mut self.groups[index];
        group.count += 1;
        group.targets.insert(target.to_owned());
        if !group.has_recurred && group.tries_left > 0 {
            let (setting, action, record) = witness();
            group.waiting.push((setting, action));
            group.record.get_or_insert(record);
            group.tries_left -= 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    fn position(&self, failure: &Failure) -> Option<usize> {
        let mut related = Vec::new();
        for (index, group) in self.groups.iter().enumerate() {
            if group.failure.symptom == failure.symptom {
                return Some(index);
            }
            if group.is_related_to(failure) {
                related.push(index);
            }
        }
        related.get(MOST_GROUPS - 1).copied()
    }

    /// Sends the waiting cases again, until each group has one that fails alone, and shrinks that.
    pub async fn reproduce(&mut self, projects: Projects<'_>) -> Result<(), Error> {
        for group in &mut self.groups {
            for (setting, action) in std::mem::take(&mut group.waiting) {
                let symptom = &group.failure.symptom;
                if let Some(found) = Box::pin(reproduce(projects, symptom, setting, action)).await?
                {
                    group.failure = found.failure;
                    group.scenario = found.scenario;
                    group.has_recurred = true;
                    break;
                }
            }
        }
        Ok(())
    }

    /// A case for each group, and the titles of the targets in which a group fails the run.
    pub fn into_cases(
        mut self,
        environment: &Environment,
        folder: &Path,
    ) -> (Vec<Case>, BTreeSet<String>) {
        self.fold_bystanders();
        let mut waivers = Waivers::new(&environment.project.config.audit.waive);
        let mut cases = Vec::new();
        let mut faulty = BTreeSet::new();
        for mut group in self.groups {
            let symptom = &group.failure.symptom;
            let waiver = waivers.reason(symptom.name, &symptom.culprit);
            if waiver.is_some() {
                group.scenario = None;
            }
            let targets = group.targets.clone();
            let mut case = group.into_case(environment, folder);
            if let Some(reason) = waiver {
                case.status = Status::Waived;
                case.note = Some(reason.to_owned());
            }
            if case.status == Status::Failed {
                faulty.extend(targets);
            }
            cases.push(case);
        }
        number_namesakes(&mut cases);
        (cases, faulty)
    }

    /// Counts the calls that broke only beside others with a call that breaks alone, which may have
    /// killed the server under them.
    fn fold_bystanders(&mut self) {
        let (mut kept, lone): (Vec<_>, Vec<_>) =
            self.groups.drain(..).partition(|group| group.has_recurred);
        for group in lone {
            let fatal = kept.iter_mut().find(|other| {
                other.has_recurred
                    && other.failure.symptom.name == BROKEN_CALL
                    && other.is_related_to(&group.failure)
            });
            match fatal {
                Some(fatal) => {
                    fatal.count += group.count;
                    fatal.targets.extend(group.targets);
                }
                None => kept.push(group),
            }
        }
        self.groups = kept;
    }
}

impl Group {
    fn new(failure: Failure) -> Self {
        Self {
            failure,
            record: None,
            count: 0,
            targets: BTreeSet::new(),
            waiting: Vec::new(),
            tries_left: MOST_TRIES,
            has_recurred: false,
            scenario: None,
        }
    }

    /// Whether a failure has this group's name and culprit, whatever its cause.
    fn is_related_to(&self, failure: &Failure) -> bool {
        let (own, other) = (&self.failure.symptom, &failure.symptom);
        own.name == other.name && own.culprit == other.culprit
    }

    fn into_case(self, environment: &Environment, folder: &Path) -> Case {
        let cases = if self.count == 1 { "case" } else { "cases" };
        let targets = Vec::from_iter(self.targets).join(", ");
        let mut lines = vec![
            self.failure.evidence,
            format!("Seen in {} {cases}, of {targets}.", self.count),
        ];
        if !self.has_recurred {
            lines.push(
                "It did not recur when a case was sent alone, so it depends on load, on earlier \
                 requests or on chance."
                    .to_owned(),
            );
        }
        let finding = Finding {
            name: self.failure.symptom.name.to_owned(),
            culprits: vec![self.failure.symptom.culprit],
            severity: self.failure.severity,
            explanation: self.failure.explanation,
            evidence: lines.join("\n"),
            seen_at: None,
            reproducer: self.scenario,
        };
        let has_scenario = finding.reproducer.is_some();
        Case {
            // A scenario says more than a case that was not shrunk.
            steps: Vec::from_iter(self.record.filter(|_| !has_scenario)),
            ..finding.into_case(environment, folder)
        }
    }
}
