//! The steps that show a bug, and the ways to leave something out of them.

use serde_json::Value;

use super::edit::{self, is_within, nodes, split_last};
use crate::{
    k8s::object::Fields,
    project::scenario::{Scenario, Step, Subject},
};

/// What every object needs, so that leaving it out is not worth a try.
const NEVER_DROPPED: [&str; 4] = ["/apiVersion", "/kind", "/metadata", "/metadata/name"];
/// Shorter text is readable enough as it is.
const LONGEST_KEPT_TEXT: usize = 24;

/// A scenario in two parts: a setting that may be cut down, and steps that must all stay.
#[derive(Clone, Debug)]
pub(crate) struct Reproducer {
    /// The namespace, the `given` and the steps that come first.
    pub setting: Scenario,
    /// The last one fails while the bug is there. Those before it pass, and often show that
    /// nearly the same request is fine.
    pub steps: Vec<Step>,
    /// How often the last step is sent, for a bug that shows only now and then.
    pub repeats: usize,
    /// Pointers to the fields that an expectation is about.
    pub kept: Vec<String>,
}

/// One thing to leave out.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cut {
    WholeSetting,
    SettingStep(usize),
    Given(usize),
    /// A part of the steps' own objects.
    Shared(Trim),
    /// A part of the object of the setting's step with this index, givens first.
    InSetting(usize, Trim),
}

/// What becomes of one value in an object.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Trim {
    pointer: String,
    /// The text to put there. Without one, the value is removed.
    shorter: Option<String>,
}

impl Reproducer {
    pub fn new(setting: Scenario, steps: Vec<Step>) -> Self {
        Self {
            setting,
            steps,
            repeats: 1,
            kept: Vec::new(),
        }
    }

    /// The scenario that the user gets.
    pub fn scenario(&self) -> Scenario {
        let mut scenario = self.setting.clone();
        scenario.steps.extend(self.steps.iter().cloned());
        for _ in 1..self.repeats {
            scenario.steps.extend(self.steps.last().cloned());
        }
        scenario
    }

    /// Everything that could be left out, the largest things first.
    pub(super) fn cuts(&self, is_public: &impl Fn(&str) -> bool) -> Vec<Cut> {
        let mut cuts = vec![Cut::WholeSetting];
        // Later steps depend on earlier ones, so they have to go first.
        cuts.extend((0..self.setting.steps.len()).rev().map(Cut::SettingStep));
        cuts.extend((0..self.setting.given.len()).rev().map(Cut::Given));
        if let Some(object) = self.last_object() {
            let mut trims = trims(object, is_public);
            trims.retain(|trim| !self.is_kept(&trim.pointer));
            cuts.extend(trims.into_iter().map(Cut::Shared));
        }
        for (index, step) in self.setting.all_steps().enumerate() {
            let trims = step.action.object().map(|object| trims(object, is_public));
            cuts.extend(
                trims
                    .into_iter()
                    .flatten()
                    .map(|trim| Cut::InSetting(index, trim)),
            );
        }
        cuts
    }

    /// A copy with one thing less. None if that would change how the steps differ.
    pub(super) fn after(&self, cut: &Cut) -> Option<Self> {
        let mut copy = self.clone();
        match cut {
            // With one step, the next cut does the same.
            Cut::WholeSetting if self.setting.all_steps().count() <= 1 => return None,
            Cut::WholeSetting => {
                copy.setting.given.clear();
                copy.setting.steps.clear();
            }
            Cut::SettingStep(index) => _ = copy.setting.steps.remove(*index),
            Cut::Given(index) => _ = copy.setting.given.remove(*index),
            Cut::InSetting(index, trim) => {
                let object = object_of(copy.setting.all_steps_mut().nth(*index)?)?;
                *object = trim.applied(object, &trim.pointer)?;
            }
            Cut::Shared(trim) => {
                // A value goes from all the objects of a kind or from none. Otherwise the last
                // step could come to fail for a new reason, and go on failing after the fix.
                let model = self.last_object()?;
                let objects = copy.steps.iter_mut().filter_map(object_of);
                for object in objects.filter(|object| object.kind() == model.kind()) {
                    *object = trim.applied(object, &counterpart(model, &trim.pointer, object)?)?;
                }
            }
        }
        Some(copy)
    }

    fn last_object(&self) -> Option<&Value> {
        self.steps
            .iter()
            .rev()
            .find_map(|step| step.action.object())
    }

    fn is_kept(&self, pointer: &str) -> bool {
        self.kept
            .iter()
            .any(|kept| is_within(kept, pointer) || is_within(pointer, kept))
    }
}

impl Trim {
    fn applied(&self, object: &Value, pointer: &str) -> Option<Value> {
        match &self.shorter {
            Some(text) => edit::with(object, pointer, text.as_str().into()),
            None => edit::without(object, pointer),
        }
    }
}

fn object_of(step: &mut Step) -> Option<&mut Value> {
    match &mut step.action.subject {
        Subject::Object(object) => Some(object),
        _ => None,
    }
}

fn trims(object: &Value, is_public: &impl Fn(&str) -> bool) -> Vec<Trim> {
    let mut trims = Vec::new();
    for (pointer, node) in nodes(object).into_iter().skip(1) {
        if NEVER_DROPPED.contains(&pointer.as_str()) {
            continue;
        }
        trims.push(Trim {
            pointer: pointer.clone(),
            shorter: None,
        });
        let shorter = node.as_str().and_then(|text| halved(text, is_public));
        if shorter.is_some() {
            trims.push(Trim { pointer, shorter });
        }
    }
    trims
}

/// The first half of a long text. Only text that `is_public` is shortened, because half a secret
/// would no longer be recognised and hidden.
pub(super) fn halved(text: &str, is_public: &impl Fn(&str) -> bool) -> Option<String> {
    let half = &text[..text.floor_char_boundary(text.len() / 2)];
    (text.len() > LONGEST_KEPT_TEXT && is_public(text)).then(|| half.to_owned())
}

/// Where `other` has what `model` has at `pointer`: in the same place, or else under the same key,
/// as when a container was moved to another list.
fn counterpart(model: &Value, pointer: &str, other: &Value) -> Option<String> {
    let value = model.pointer(pointer)?;
    if other.pointer(pointer) == Some(value) {
        return Some(pointer.to_owned());
    }
    let (_, key) = split_last(pointer);
    let mut moved = nodes(other).into_iter().filter(|(at, node)| {
        *node == value && split_last(at).1 == key && model.pointer(at) != Some(value)
    });
    moved.next().map(|(at, _)| at)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::findings::steps::{allowed, create};

    fn creating(specs: &[Value]) -> Reproducer {
        let objects = specs.iter().map(|spec| json!({"kind": "A", "spec": spec}));
        let steps = objects.map(|object| allowed(create(object))).collect();
        Reproducer::new(Scenario::default(), steps)
    }

    /// The specs that remain when every cut that can be made is made.
    fn smallest(mut reproducer: Reproducer) -> Vec<Value> {
        while let Some(smaller) =
            (reproducer.cuts(&|_| true).iter()).find_map(|cut| reproducer.after(cut))
        {
            reproducer = smaller;
        }
        let scenario = reproducer.scenario();
        scenario
            .objects()
            .map(|object| object["spec"].clone())
            .collect()
    }

    #[test]
    fn what_tells_two_steps_apart_is_never_cut() {
        let specs = [json!({"a": 1, "b": 1}), json!({"a": 1, "b": 2, "c": 3})];
        let expected = [json!({"b": 1}), json!({"b": 2, "c": 3})];
        assert_eq!(smallest(creating(&specs)), expected);
    }

    #[test]
    fn a_moved_value_is_cut_in_both_places() {
        let specs = [json!({"here": {"a": 1}}), json!({"there": {"a": 1}})];
        let expected = [json!({"here": {}}), json!({"there": {}})];
        assert_eq!(smallest(creating(&specs)), expected);
    }

    #[test]
    fn an_expected_field_stays() {
        let mut reproducer = creating(&[json!({"a": [1, 2], "ab": 1})]);
        reproducer.kept.push("/spec/a".into());
        assert_eq!(smallest(reproducer), [json!({"a": [1, 2]})]);
    }

    #[test]
    fn a_secret_is_never_cut_in_half() {
        let object = json!({"public": "p".repeat(40), "secret": "s".repeat(40)});
        let trims = trims(&object, &|text| !text.contains('s'));
        let shorter: Vec<_> = trims.into_iter().filter_map(|trim| trim.shorter).collect();
        assert_eq!(shorter, ["p".repeat(20)]);
    }
}
