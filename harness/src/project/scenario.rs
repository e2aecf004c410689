//! Scenarios, parsed and checked.
//!
//! What a file says briefly is spelled out when it is loaded: a table becomes one scenario for
//! each row, and a step with several objects becomes one step for each. So the runner, the audit
//! and the fuzzer meet only plain scenarios, in which one step is one request.

mod action;
mod build;
pub(crate) mod cel;
mod edit;
mod expect;
mod fixtures;
pub(crate) mod inline;
mod load;
pub(crate) mod placeholder;
mod print;
mod scope;
mod step;
mod table;
mod written;

use std::{path::PathBuf, sync::Arc};

use serde_json::Value;

pub(crate) use self::{
    action::{Action, Command, HookFault, Patch, Subject, User, Verb},
    edit::Edits,
    expect::Expect,
    load::load,
    written::WrittenScenario,
};
pub use self::{
    action::{Fault, FieldValidation},
    expect::Outcome,
};
use super::{config::NamespaceTemplate, source::Place};

/// Stands for the scenario's namespace, in scenarios and in snapshots.
pub(crate) const NAMESPACE: &str = "{namespace}";

/// Requests that are sent in order, from a namespace of their own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scenario {
    /// Its file's path in the folder without the ending, then its own name if the file holds
    /// several, then its row's name.
    pub id: String,
    pub file: PathBuf,
    /// Its snapshot's path in the snapshot folder.
    pub snapshot: PathBuf,
    /// Its place in a table, whose rows share one snapshot file.
    pub row: Option<Row>,
    pub description: String,
    pub namespace: NamespaceTemplate,
    /// It asks to run alone.
    pub serial: bool,
    /// Why it is not run, if it is not.
    pub skip: Option<String>,
    /// The config's profile that the servers run with for it.
    pub profile: Option<String>,
    /// The only policies that apply to its requests; by default, all do.
    pub policies: Option<Vec<String>>,
    /// The creates that set the scene, which no snapshot shows.
    pub given: Vec<Step>,
    pub steps: Vec<Step>,
    pub place: Place,
}

/// One row of a table.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// Its key in `cases`.
    pub name: String,
    /// Its position in `names`.
    pub index: usize,
    /// The names of all the table's rows, in the order in which they are written.
    pub names: Arc<[String]>,
}

/// One request, and what must become of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    /// The name by which later steps refer to its object.
    pub name: Option<String>,
    pub action: Action,
    /// It is tried as a dry run until `expect` holds, before it is sent.
    pub settle: bool,
    /// It is left out of the snapshot.
    pub skips_snapshot: bool,
    /// It was written as one step with the one before it, which has several objects or asks for
    /// `pods`. It has that step's number, and is played even if that step was not as expected.
    pub is_further_object: bool,
    /// Where its object is written, if that is one of several that the written step sends.
    pub object_place: Option<Place>,
    pub expect: Expect,
    pub place: Place,
}

impl Scenario {
    /// Whether any of its steps goes into a snapshot.
    pub fn has_snapshot(&self) -> bool {
        self.steps.iter().any(|step| !step.skips_snapshot)
    }

    /// Its givens, and then its steps.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> + Clone {
        self.given.iter().chain(&self.steps)
    }

    pub fn all_steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        self.given.iter_mut().chain(&mut self.steps)
    }

    /// The objects that its steps write out or read from files.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.all_steps().filter_map(|step| step.action.object())
    }

    /// The scenario as a file would hold it, with every object written out.
    pub fn to_yaml(&self) -> String {
        print::to_yaml(self)
    }
}
