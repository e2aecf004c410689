//! Reads the files that scenarios name, each only once.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use glob::{MatchOptions, Pattern};

use crate::project::{
    manifests,
    source::{self, Document, Place, Problem, Problems},
};

const RELATIVE_HELP: &str = "paths are relative to the scenario's file";

/// The files that have been read so far, by their real paths.
#[derive(Default)]
pub struct Fixtures {
    objects: HashMap<PathBuf, Vec<Document>>,
    expectations: HashMap<PathBuf, Document>,
    /// The files that each path or glob stands for. A table asks for the same ones in every row.
    matches: HashMap<PathBuf, Vec<PathBuf>>,
}

impl Fixtures {
    /// The objects of a file, or of all files that a glob matches, in the order of their names.
    /// `place` is where `written` stands, in a scenario in `folder`.
    pub fn objects(
        &mut self,
        folder: &Path,
        written: &Path,
        place: &Place,
        problems: &mut Problems,
    ) -> Vec<Document> {
        let path = folder.join(written);
        if !self.matches.contains_key(&path) {
            let Some(files) = problems.keep(matching_files(folder, written, place)) else {
                return Vec::new();
            };
            self.matches.insert(path.clone(), files);
        }
        let mut found = Vec::new();
        for file in &self.matches[&path] {
            if let Some(objects) = self.objects.get(file) {
                found.extend_from_slice(objects);
                continue;
            }
            let mistakes = problems.additions();
            let objects = read_objects(file, place, problems);
            found.extend_from_slice(&objects);
            // A file with mistakes is read again, so that each scenario that uses it is refused.
            if problems.additions() == mistakes {
                self.objects.insert(file.clone(), objects);
            }
        }
        found
    }

    /// The one map of an `objectFile`, which need not be a whole object.
    pub fn expectation(&mut self, path: &Path, place: &Place) -> Result<Document, Problem> {
        let real = path.canonicalize().map_err(|_| no_such_file(path, place))?;
        if let Some(document) = self.expectations.get(&real) {
            return Ok(document.clone());
        }
        // It stands for `expect.object`, so it is read as that is.
        match <[Document; 1]>::try_from(source::read_own(path)?) {
            Ok([document]) if document.value.is_object() => {
                self.expectations.insert(real, document.clone());
                Ok(document)
            }
            _ => Err(place.problem(format_args!("{} must hold one map", source::shown(path)))),
        }
    }

    /// Whether some step has named this file as its `objectFile`.
    pub fn is_expectation(&self, path: &Path) -> bool {
        path.canonicalize()
            .is_ok_and(|real| self.expectations.contains_key(&real))
    }
}

fn read_objects(file: &Path, place: &Place, problems: &mut Problems) -> Vec<Document> {
    let mistakes = problems.additions();
    let documents = problems.keep(source::read(file)).unwrap_or_default();
    let objects = manifests::objects(documents, problems);
    // A step that sent nothing would pass.
    if objects.is_empty() && problems.additions() == mistakes {
        problems.add(place.problem(format_args!("{} holds no object", source::shown(file))));
    }
    objects
}

fn matching_files(folder: &Path, written: &Path, place: &Place) -> Result<Vec<PathBuf>, Problem> {
    let path = folder.join(written);
    if path.is_file() {
        return Ok(vec![path]);
    }
    if !written.to_string_lossy().contains(['*', '?', '[']) {
        return Err(no_such_file(&path, place));
    }
    // The folder's own name may have brackets in it.
    let pattern = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(written);
    let options = MatchOptions {
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let entries = glob::glob_with(&pattern.to_string_lossy(), options)
        .map_err(|error| place.problem(format_args!("this is no glob: {}", error.msg)))?;
    let mut files = Vec::new();
    for entry in entries {
        let file = entry.map_err(|error| place.problem(error))?;
        if file.is_file() && source::is_data_file(&file) {
            files.push(file);
        }
    }
    if files.is_empty() {
        let message = format!("no YAML or JSON file matches {}", source::shown(&path));
        return Err(place.problem(message).help(RELATIVE_HELP));
    }
    Ok(files)
}

fn no_such_file(path: &Path, place: &Place) -> Problem {
    let problem = place.problem(format_args!("there is no file {}", source::shown(path)));
    if path.is_dir() {
        return problem.help("for the files of a folder, write FOLDER/*.yaml");
    }
    problem.help(RELATIVE_HELP)
}
