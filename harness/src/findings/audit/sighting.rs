//! One time that a check saw something wrong. Sightings with one cause become one finding.

use crate::{
    findings::{
        finding::{Explanation, Severity},
        reproducer::Reproducer,
    },
    project::{
        scenario::{Scenario, Step},
        source::Place,
    },
};

pub(super) struct Sighting {
    /// The hook, policy or server that is at fault.
    pub culprit: String,
    /// What was seen, in a sentence.
    pub evidence: String,
    pub severity: Severity,
    /// Replaces the check's own.
    pub explanation: Option<Explanation>,
    /// What the culprit did, if other checks may run into just the same.
    pub symptom: Option<String>,
    pub grouping: Grouping,
    pub reproducer: Option<Reproducer>,
    pub seen_at: Option<Place>,
}

/// Which sightings of a check, with one explanation, have one cause.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Grouping {
    /// Those of one culprit, since the bug is in its own code.
    ByCulprit,
    /// Those with one symptom, since a hook can crash in several places.
    BySymptom,
    /// All of them, since a project's hooks and policies tend to share such an omission.
    All,
}

impl Sighting {
    /// A fault in the culprit's own code, which no scenario shows yet.
    pub fn new(culprit: &str, evidence: String) -> Self {
        Self {
            culprit: culprit.to_owned(),
            evidence,
            severity: Severity::Fault,
            explanation: None,
            symptom: None,
            grouping: Grouping::ByCulprit,
            reproducer: None,
            seen_at: None,
        }
    }

    pub fn advice(mut self) -> Self {
        self.severity = Severity::Advice;
        self
    }

    pub fn explained_by(mut self, explanation: Explanation) -> Self {
        self.explanation = Some(explanation);
        self
    }

    /// It joins the other culprits' sightings in one finding.
    pub fn shared(mut self) -> Self {
        self.grouping = Grouping::All;
        self
    }

    /// The last of these steps fails by the bug. The trial puts its setting before them.
    pub fn shown_by(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        let steps = steps.into_iter().collect();
        self.reproducer = Some(Reproducer::new(Scenario::default(), steps));
        self
    }

    /// The last step has to be sent this often before it is sure to fail.
    pub fn repeated(mut self, times: usize) -> Self {
        if let Some(reproducer) = &mut self.reproducer {
            reproducer.repeats = times;
        }
        self
    }

    /// Shrinking must leave the field at `pointer` alone.
    pub fn keeping(mut self, pointer: &str) -> Self {
        if let Some(reproducer) = &mut self.reproducer {
            reproducer.kept.push(pointer.to_owned());
        }
        self
    }
}
