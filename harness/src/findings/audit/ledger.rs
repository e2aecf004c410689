//! What the checks have tried and seen so far.

use std::collections::{BTreeSet, HashMap, HashSet};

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
    /// The requests on which a check could not experiment, since the steps before them failed.
    unrepeated: HashMap<&'static str, BTreeSet<String>>,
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

    pub fn note_unrepeated(&mut self, check: &Description, title: &str) {
        let titles = self.unrepeated.entry(check.name).or_default();
        titles.insert(title.to_owned());
    }

    pub fn unrepeated(&self, check: &Description) -> Vec<&str> {
        let titles = self.unrepeated.get(check.name).into_iter().flatten();
        titles.map(String::as_str).collect()
    }

    /// Whether the check has asked for this variation fewer than `most` times before. Scenarios
    /// are alike, so this keeps the audit's cost in step with their variety and not their number.
    pub fn is_due(&mut self, check: &Description, variation: String, most: usize) -> bool {
        let asked = self.asked.entry((check.name, variation)).or_default();
        *asked += 1;
        *asked <= most
    }

    /// Whether the sample reaches code that the check's earlier ones did not, as far as can be
    /// seen: it has an outcome or a changed field that is new in its family.
    pub fn reaches_new_code(&mut self, check: &Description, sample: &Sample) -> bool {
        let (family, outcome) = (sample.family(), sample.outcome.to_string());
        let mut is_new = false;
        for sign in sample.changed.iter().chain([&outcome]) {
            is_new |= self.is_due(check, format!("{family} {sign}"), 1);
        }
        is_new
    }

    /// Whether the sample reaches new code, or is the check's first in its scope. A policy that
    /// allows a request leaves no sign, so only the scope tells that other policies are asked.
    pub fn is_novel(&mut self, check: &Description, sample: &Sample) -> bool {
        let reaches_new_code = self.reaches_new_code(check, sample);
        let has_new_scope = self.is_due(check, sample.scope.clone(), 1);
        reaches_new_code || has_new_scope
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
