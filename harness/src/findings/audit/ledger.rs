//! What the checks have tried and seen so far.

use std::collections::{HashMap, HashSet};

use super::{
    check::Description,
    sample::Sample,
    sighting::{Grouping, Sighting},
};
use crate::findings::finding::{Explanation, Severity};

#[derive(Default)]
pub(super) struct Ledger {
    /// How many requests each check has sent that put its question to a hook or a policy.
    tried: HashMap<&'static str, usize>,
    /// How often each check has asked for each variation.
    asked: HashMap<(&'static str, String), usize>,
    entries: Vec<Entry>,
    /// The cause and the culprit of each entry, with its symptom.
    known: HashSet<(Cause, String, Option<String>)>,
}

/// A sighting, with the check that made it.
pub(super) struct Entry {
    pub check: &'static Description,
    pub sighting: Sighting,
}

/// Equal for the sightings that make up one finding.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Cause {
    check: &'static str,
    severity: Severity,
    explanation: Explanation,
    culprit: Option<String>,
    symptom: Option<String>,
}

impl Ledger {
    pub fn count(&mut self, check: &Description) {
        *self.tried.entry(check.name).or_default() += 1;
    }

    pub fn tried(&self, check: &Description) -> usize {
        self.tried.get(check.name).copied().unwrap_or_default()
    }

    /// Whether the check has asked for this variation fewer than `most` times before. Scenarios
    /// are alike, so this keeps the audit's cost in step with their variety and not their number.
    pub fn is_due(&mut self, check: &Description, variation: String, most: usize) -> bool {
        let asked = self.asked.entry((check.name, variation)).or_default();
        *asked += 1;
        *asked <= most
    }

    /// Whether the sample is the check's first with its treatment, or its first in a scope.
    pub fn is_novel(&mut self, check: &Description, sample: &Sample) -> bool {
        let has_new_treatment = self.is_due(check, sample.treatment(), 1);
        let has_new_scope = self.is_due(check, sample.origin.scope(), 1);
        has_new_treatment || has_new_scope
    }

    /// Keeps the sighting, unless it says nothing new.
    pub fn add(&mut self, check: &'static Description, sighting: Sighting) {
        let (culprit, symptom) = (sighting.culprit.clone(), sighting.symptom.clone());
        let entry = Entry { check, sighting };
        if self.known.insert((entry.cause(), culprit, symptom)) {
            self.entries.push(entry);
        }
    }

    /// The checks that have found a fault in this hook or policy.
    pub fn accusers(&self, culprit: &str) -> Vec<&'static str> {
        let faults = self.entries.iter().filter(|Entry { sighting, .. }| {
            sighting.culprit == culprit && sighting.severity == Severity::Fault
        });
        faults.map(|entry| entry.check.name).collect()
    }

    pub fn take_entries(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.entries)
    }
}

impl Entry {
    pub fn explanation(&self) -> Explanation {
        self.sighting.explanation.unwrap_or(self.check.explanation)
    }

    pub fn cause(&self) -> Cause {
        let sighting = &self.sighting;
        let (culprit, symptom) = match sighting.grouping {
            Grouping::All => (None, None),
            Grouping::ByCulprit => (Some(sighting.culprit.clone()), None),
            Grouping::BySymptom => (Some(sighting.culprit.clone()), sighting.symptom.clone()),
        };
        Cause {
            check: self.check.name,
            severity: sighting.severity,
            explanation: self.explanation(),
            culprit,
            symptom,
        }
    }

    /// Whether another check ran into the very thing that this entry is about.
    pub fn is_echoed_by(&self, other: &Self) -> bool {
        self.check.name != other.check.name
            && self.sighting.culprit == other.sighting.culprit
            && self.sighting.symptom.is_some()
            && self.sighting.symptom == other.sighting.symptom
    }
}
