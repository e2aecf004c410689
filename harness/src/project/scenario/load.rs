//! Reads a folder of scenarios, and gives each its name and its snapshot.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use serde_json::Value;

use super::{Scenario, build::Builder, fixtures::Fixtures, scope::Scope, table};
use crate::{
    k8s::object::Fields,
    project::{
        config::Config,
        source::{self, Document, Place, Problem, Problems},
    },
};

/// Keeps a snapshot's file name well inside every file system's limit.
const LONGEST_NAME: usize = 80;

/// The scenarios of the config's folder, in the order of their files' names.
pub fn load(config: &Config, problems: &mut Problems) -> Vec<Scenario> {
    let folder = config.root.join(&config.scenarios);
    let files = source::all_files_in(&folder, &config.place.at("scenarios"), problems);
    let mut loader = Loader {
        config,
        folder: &folder,
        fixtures: Fixtures::default(),
        valid_expressions: HashSet::new(),
        problems,
    };
    let mut scenarios = Vec::new();
    let mut without_steps = Vec::new();
    for file in &files {
        if *file != folder && !source::is_data_file(file) {
            loader.problems.keep(check_ending(file));
            continue;
        }
        let documents = loader
            .problems
            .keep(scenario_documents(file))
            .unwrap_or_default();
        if documents.iter().any(has_steps) {
            scenarios.extend(loader.file(file, documents));
        } else {
            without_steps.push((file, documents));
        }
    }
    // Such a file is a scenario with a mistake, unless one of the others has named it.
    for (file, documents) in without_steps {
        if !documents.is_empty() && !loader.fixtures.is_expectation(file) {
            scenarios.extend(loader.file(file, documents));
        }
    }
    check_snapshots(&scenarios, problems);
    scenarios
}

/// What the scenarios of one folder share while they are loaded.
struct Loader<'a> {
    config: &'a Config,
    folder: &'a Path,
    fixtures: Fixtures,
    valid_expressions: HashSet<String>,
    problems: &'a mut Problems,
}

impl Loader<'_> {
    /// The scenarios of one file.
    fn file(&mut self, file: &Path, documents: Vec<Document>) -> Vec<Scenario> {
        let stem = stem(file, self.folder);
        let is_alone = documents.len() == 1;
        let mut scenarios = Vec::new();
        for (index, document) in documents.into_iter().enumerate() {
            let (id, snapshot) = if is_alone && document.value["name"].is_null() {
                (stem.clone(), format!("{stem}.snap"))
            } else {
                let name = own_name(&document.value, index);
                (format!("{stem}/{name}"), format!("{stem}__{name}.snap"))
            };
            for mut scenario in self.document(file, document) {
                scenario.id = match &scenario.row {
                    Some(row) => format!("{id}/{}", row.name),
                    None => id.clone(),
                };
                scenario.snapshot = snapshot.clone().into();
                file.clone_into(&mut scenario.file);
                scenarios.push(scenario);
            }
        }
        scenarios
    }

    /// The scenario that a document holds, or one for each row of its table.
    fn document(&mut self, file: &Path, mut document: Document) -> Vec<Scenario> {
        let Some(cases) = table::take_cases(&mut document, self.problems) else {
            return Vec::from_iter(self.builder(file, Scope::new(None)).scenario(document));
        };
        let mut scenarios = Vec::new();
        for case in &cases {
            let built = self
                .builder(file, Scope::new(Some(case)))
                .scenario(document.clone());
            scenarios.extend(built.map(|scenario| Scenario {
                row: Some(case.row.clone()),
                place: case.place.clone(),
                ..scenario
            }));
        }
        scenarios
    }

    fn builder<'b>(&'b mut self, file: &'b Path, scope: Scope<'b>) -> Builder<'b> {
        Builder {
            config: self.config,
            folder: file.parent().unwrap_or(file),
            scope,
            fixtures: &mut self.fixtures,
            valid_expressions: &mut self.valid_expressions,
            problems: self.problems,
        }
    }
}

/// The documents of a file that are no objects, since fixtures may lie among the scenarios.
fn scenario_documents(file: &Path) -> Result<Vec<Document>, Problem> {
    let documents = match source::read_own(file) {
        Ok(documents) => documents,
        // A fixture may use what only kubectl's reading allows.
        Err(_) if source::read(file).is_ok_and(|found| found.iter().all(is_object)) => {
            return Ok(Vec::new());
        }
        Err(problem) => return Err(problem),
    };
    let documents: Vec<_> = documents.into_iter().flat_map(list_items).collect();
    if documents.is_empty() {
        let place = Place::named(source::shown(file));
        let problem = place.problem("it holds neither a scenario nor an object");
        return Err(problem.help("remove it; to turn a scenario off, give it `skip: REASON`"));
    }
    Ok(documents
        .into_iter()
        .filter(|found| !is_object(found))
        .collect())
}

/// A file's scenarios may be the items of a list, in place of documents.
fn list_items(document: Document) -> Vec<Document> {
    let Value::Array(items) = document.value else {
        return vec![document];
    };
    let mut documents = Vec::new();
    for (index, value) in items.into_iter().enumerate() {
        let place = document.place.at(index);
        documents.push(Document { value, place });
    }
    documents
}

fn is_object(document: &Document) -> bool {
    let value = &document.value;
    !value.api_version().is_empty() && !value.kind().is_empty() && !has_steps(document)
}

fn has_steps(document: &Document) -> bool {
    document.value.get("steps").is_some()
}

/// Finds a scenario that would never run, because of a slip in its file's ending.
fn check_ending(file: &Path) -> Result<(), Problem> {
    let ending = file.extension().unwrap_or_default().to_string_lossy();
    // An editor's backup is no slip.
    if !ending.chars().all(char::is_alphanumeric) {
        return Ok(());
    }
    let Some(meant) = source::nearest(&ending, ["yaml", "yml", "json"]) else {
        return Ok(());
    };
    if !source::read_own(file).is_ok_and(|documents| documents.iter().any(has_steps)) {
        return Ok(());
    }
    let problem = Place::named(source::shown(file)).problem(format_args!(
        "it holds a scenario, but its name ends in .{ending}"
    ));
    Err(problem.help(format_args!("did you mean .{meant}?")))
}

/// The file's path within the folder, without its ending. `folder` may be the file itself.
fn stem(file: &Path, folder: &Path) -> String {
    let within = match file.strip_prefix(folder) {
        Ok(within) if file != folder => within,
        _ => Path::new(file.file_name().unwrap_or_default()),
    };
    within.with_extension("").to_string_lossy().into_owned()
}

/// What tells a scenario from the others of its file: its name, its description or its number.
fn own_name(scenario: &Value, index: usize) -> String {
    let written = scenario["name"]
        .as_str()
        .unwrap_or(scenario.text("/description"));
    match slug(written) {
        name if name.is_empty() => (index + 1).to_string(),
        name => name,
    }
}

/// The text's words in lower case, joined by dashes.
fn slug(text: &str) -> String {
    let text = text.to_lowercase().replace(['\'', '’'], "");
    let words: Vec<_> = text
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let slug = words.join("-");
    let slug = &slug[..slug.floor_char_boundary(LONGEST_NAME)];
    slug.trim_end_matches('-').to_owned()
}

/// Finds scenarios that would overwrite each other's snapshot.
fn check_snapshots(scenarios: &[Scenario], problems: &mut Problems) {
    let mut owners = HashMap::new();
    for scenario in scenarios {
        let is_later_row = scenario.row.as_ref().is_some_and(|row| row.index > 0);
        if is_later_row {
            continue;
        }
        // Some file systems ignore letter case.
        let name = scenario.snapshot.to_string_lossy().to_lowercase();
        if let Some(first) = owners.insert(name, &scenario.place) {
            let message = format!("this scenario and the one at {first} would share a snapshot");
            let problem = scenario.place.problem(message);
            problems.add(problem.help("give one of them another `name`"));
        }
    }
}

#[cfg(test)]
mod tests;
