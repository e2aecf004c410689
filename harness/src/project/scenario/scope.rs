//! The names that a scenario's placeholders may use: its row's values, and its earlier steps.

use std::collections::{BTreeMap, BTreeSet};

use jsonptr::Pointer;
use serde_json::Value;

use super::{
    placeholder::{self, Placeholder},
    table::Case,
};
use crate::project::source::{Document, Place, Problem, Problems};

/// The key by which a row says why it is not run. It needs no placeholder.
const SKIP: &str = "skip";

/// What is known at one point of loading a scenario.
pub struct Scope<'a> {
    case: Option<&'a Case>,
    /// The row's keys that some placeholder has named.
    used: BTreeSet<String>,
    /// The earlier steps that have names, and how many objects each sends.
    steps: BTreeMap<String, usize>,
}

impl<'a> Scope<'a> {
    /// The scope at the start of a scenario, or of one row of it.
    pub fn new(case: Option<&'a Case>) -> Self {
        Self {
            case,
            used: BTreeSet::new(),
            steps: BTreeMap::new(),
        }
    }

    /// Puts the row's values in the places of the document's `{case:…}`. A mistake that is later
    /// found in such a value is shown at the row.
    pub fn fill_cases(&mut self, document: &mut Document, problems: &mut Problems) {
        let Document { value, place } = document;
        let mut origins = Vec::new();
        placeholder::fill_value(value, &mut |placeholder, site| {
            let Placeholder::Case(key) = placeholder else {
                return None;
            };
            let (value, origin) = problems.keep(self.case_value(key, &place.along(site.path)))?;
            if site.is_whole {
                origins.push((site.path.to_vec(), origin));
            }
            Some(value)
        });
        if !origins.is_empty() {
            *place = place.with_origins(origins);
        }
    }

    /// The row's value under `key`, and where it is written. `site` is where it is asked for.
    fn case_value(&mut self, key: &str, site: &Place) -> Result<(Value, Place), Problem> {
        let Some(case) = self.case else {
            let message = format!("`{{case:{key}}}` names nothing: this scenario has no `cases`");
            let help = format!("to send it as text, write `{{{{case:{key}}}}}`");
            return Err(site.problem(message).help(help));
        };
        let Some(value) = case.values.get(key) else {
            let name = &case.row.name;
            let message = format!("the row `{name}` has no `{key}`, which {site} asks for");
            return Err(case.place.problem(message).suggest(key, case.values.keys()));
        };
        self.used.insert(key.to_owned());
        Ok((value.clone(), case.place.at(key)))
    }

    /// Makes sure that each `{step:…}` of a value that has had its cases filled in will have
    /// something to stand for.
    pub fn check_captures(&self, value: &mut Value, place: &Place, problems: &mut Problems) {
        placeholder::fill_value(value, &mut |placeholder, site| {
            match placeholder {
                Placeholder::Step { name, pointer } => {
                    problems.keep(self.check_capture(name, pointer, &place.along(site.path)));
                }
                Placeholder::Case(key) => {
                    let message = format!("a row's value cannot use another, such as `{key}`");
                    problems.add(place.along(site.path).problem(message));
                }
                Placeholder::Namespace | Placeholder::Escaped(_) => {}
            }
            None
        });
    }

    fn check_capture(&self, name: &str, pointer: &str, place: &Place) -> Result<(), Problem> {
        if !self.has_step(name) {
            let problem = place.problem(format_args!("no earlier step is named `{name}`"));
            if let Some((step, fields)) = name.split_once('.')
                && self.has_step(step)
            {
                let pointer = fields.replace('.', "/");
                return Err(problem.help(format_args!("write `{{step:{step}/{pointer}}}`")));
            }
            return Err(problem.suggest(name, self.step_names()));
        }
        if let Err(error) = Pointer::parse(pointer) {
            return Err(place.problem(format_args!("`{pointer}` is no JSON Pointer: {error}")));
        }
        self.check_has_one_object(name, place)
    }

    /// Refuses a reference to a step for which "its object" has no one meaning.
    pub fn check_has_one_object(&self, name: &str, place: &Place) -> Result<(), Problem> {
        match self.steps.get(name) {
            Some(0) => Err(place.problem(format_args!("the step `{name}` has no object"))),
            Some(count @ 2..) => Err(place
                .problem(format_args!("the step `{name}` sends {count} objects"))
                .help("name the one that you mean as kind/name, in a `get` step if need be")),
            _ => Ok(()),
        }
    }

    pub fn has_step(&self, name: &str) -> bool {
        self.steps.contains_key(name)
    }

    pub fn step_names(&self) -> impl Iterator<Item = &String> {
        self.steps.keys()
    }

    /// Lets later steps refer to this one, which is about so many objects.
    pub fn add_step(&mut self, name: String, objects: usize) {
        self.steps.insert(name, objects);
    }

    /// Why the row is not run, if it says so.
    pub fn skip_reason(&self) -> Result<Option<String>, Problem> {
        let Some(case) = self.case.filter(|_| !self.used.contains(SKIP)) else {
            return Ok(None);
        };
        match case.values.get(SKIP) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(reason)) if !reason.trim().is_empty() => Ok(Some(reason.clone())),
            Some(_) => Err(case
                .place
                .at(SKIP)
                .problem("`skip` takes the reason, as text")),
        }
    }

    /// Finds the row's values that nothing uses. An `expect` among them would check nothing.
    pub fn check_all_used(&self, problems: &mut Problems) {
        let Some(case) = self.case else {
            return;
        };
        for key in case.values.keys() {
            if key != SKIP && !self.used.contains(key) {
                let problem = case
                    .place
                    .at(key)
                    .problem(format_args!("nothing uses `{key}`"));
                problems
                    .add(problem.help(format_args!("write \"{{case:{key}}}\" where it belongs")));
            }
        }
    }
}
