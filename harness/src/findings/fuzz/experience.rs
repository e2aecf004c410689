//! What the API server's answers have taught about edits.
//!
//! Validation asks for much that no schema says: a field that cannot change, two that exclude each
//! other, the form of a name. So each edit's fate is noted under its path, and an edit that was
//! never tried is expected to fare as the new edits near it have.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    mem::discriminant,
};

use crate::{
    findings::{edit::generalised, generator::Edit},
    k8s::pointer,
};

/// The chance of being refused that is assumed of a field which no edit has touched.
const UNKNOWN_RISK: f64 = 0.3;
/// How many edits the estimate from the level above counts as, beside a level's own.
const PATH_PRIOR: f64 = 1.5;
/// The very same edit nearly always fares as it did before, so the estimate counts for little.
const EDIT_PRIOR: f64 = 0.25;

#[derive(Default)]
pub(super) struct Experience(HashMap<u64, Fates>);

#[derive(Clone, Copy, Default)]
struct Fates {
    all: f64,
    refused: f64,
}

/// What the API server made of an edited object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Valid,
    Refused,
}

/// The keys under which an edit is known: one for each start of its path, and one for itself.
pub(super) struct Trail {
    path: Vec<u64>,
    edit: u64,
}

impl Trail {
    /// Only edits of one `scope`, such as the updates of one kind, teach about each other.
    pub fn new(scope: impl Hash, pointer: &str, edit: &Edit) -> Self {
        let mut hasher = DefaultHasher::new();
        scope.hash(&mut hasher);
        let mut path = Vec::new();
        for segment in generalised(pointer).split('/').skip(1) {
            segment.hash(&mut hasher);
            path.push(hasher.finish());
        }
        // Removing a field and setting it have little to do with each other.
        edit.value().is_some().hash(&mut hasher);
        path.push(hasher.finish());
        (discriminant(&edit.change), edit.value()).hash(&mut hasher);
        Self {
            path,
            edit: hasher.finish(),
        }
    }
}

impl Fates {
    fn refine(self, estimate: f64, prior: f64) -> f64 {
        (self.refused + estimate * prior) / (self.all + prior)
    }

    fn note(&mut self, fate: Fate) {
        self.all += 1.0;
        if fate == Fate::Refused {
            self.refused += 1.0;
        }
    }
}

impl Experience {
    /// The chance that an edit makes a valid object invalid.
    pub fn risk(&self, trail: &Trail) -> f64 {
        let mut risk = UNKNOWN_RISK;
        for key in &trail.path {
            match self.0.get(key) {
                Some(fates) => risk = fates.refine(risk, PATH_PRIOR),
                None => return risk.max(UNKNOWN_RISK),
            }
        }
        let own = self.0.get(&trail.edit);
        own.map_or(risk, |fates| fates.refine(risk, EDIT_PRIOR))
    }

    pub fn note(&mut self, trail: &Trail, fate: Fate) {
        // A path tells how new edits fare. Repeats of a safe one would make it look safe too.
        if !self.0.contains_key(&trail.edit) {
            for key in &trail.path {
                self.0.entry(*key).or_default().note(fate);
            }
        }
        self.0.entry(trail.edit).or_default().note(fate);
    }
}

/// Whether a field that the API server refused, such as `spec.ports[0].name`, is at the edit's
/// place, within it or around it.
pub(super) fn concerns(refused: &str, edit: &Edit) -> bool {
    let refused = refused.split(['.', '[', ']']).filter(|key| !key.is_empty());
    let keys = pointer::keys(&edit.pointer);
    let edited = keys.iter().flat_map(|key| key.split('.'));
    refused.zip(edited).all(|(one, other)| one == other)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trail(parent: &str, key: &str, value: i64) -> Trail {
        let edit = Edit::add(parent, key, value.into());
        Trail::new("scope", &edit.pointer, &edit)
    }

    #[test]
    fn refusals_below_a_path_warn_of_its_other_fields_but_not_of_a_proven_edit() {
        let mut experience = Experience::default();
        experience.note(&trail("/spec", "free", 1), Fate::Valid);
        for key in ["a", "b", "c", "d", "e", "f"] {
            experience.note(&trail("/spec", key, 1), Fate::Refused);
        }
        assert!(experience.risk(&trail("/spec", "new", 1)) > 0.7);
        assert!(experience.risk(&trail("/spec", "free", 1)) < 0.1);
        assert!(experience.risk(&trail("/status", "new", 1)) < 0.4);
    }

    #[test]
    fn repeating_a_safe_edit_does_not_vouch_for_other_values() {
        let mut experience = Experience::default();
        experience.note(&trail("/spec", "port", 0), Fate::Refused);
        for _ in 0..100 {
            experience.note(&trail("/spec", "port", 80), Fate::Valid);
        }
        assert!(experience.risk(&trail("/spec", "port", -1)) > 0.3);
    }

    #[test]
    fn a_refused_field_concerns_the_edits_on_its_path() {
        let edit = Edit::add("/spec/ports/0/labels", "a.b/c", 1.into());
        for refused in ["spec", "spec.ports[0].labels[a.b/c]", "spec.ports[0]"] {
            assert!(concerns(refused, &edit), "{refused}");
        }
        for refused in ["metadata.name", "spec.ports[1]"] {
            assert!(!concerns(refused, &edit), "{refused}");
        }
    }
}
