//! A builder's settings: a config file, and edits to it.
//!
//! The edits are made to the file's document, which is then read as a config. So they get the
//! same checks as a file does, and can say all that it can.

use std::path::{Path, PathBuf};

use jsonptr::Pointer;
use serde_json::{Value, json};

use crate::project::{
    config::Config,
    source::{self, Document, Place, Problem, Problems},
};

/// What a builder has been told.
#[derive(Debug, Default)]
pub struct Settings {
    file: Option<PathBuf>,
    edits: Vec<Edit>,
}

#[derive(Debug)]
enum Edit {
    /// Puts a value at a JSON Pointer.
    Set(String, Value),
    /// Adds an item to the list under a key.
    Add(&'static str, Value),
    /// A call that cannot be carried out, for this reason.
    Mistake(String),
}

fn place() -> Place {
    Place::named("the environment's builder")
}

impl Settings {
    /// Starts from a config file, whenever the edits were made.
    pub fn start_from(&mut self, file: &Path) {
        self.file = Some(file.to_owned());
    }

    pub fn set(&mut self, pointer: &str, value: Value) {
        self.edits.push(Edit::Set(pointer.to_owned(), value));
    }

    pub fn add(&mut self, key: &'static str, item: Value) {
        self.edits.push(Edit::Add(key, item));
    }

    /// Notes a mistake, which is reported with the others when the environment starts.
    pub fn refuse(&mut self, mistake: String) {
        self.edits.push(Edit::Mistake(mistake));
    }

    /// A path from the current folder, written so that the config's folder does not matter.
    pub fn path(&mut self, path: &Path) -> Value {
        match std::path::absolute(path).map(serde_json::to_value) {
            Ok(Ok(path)) => return path,
            Ok(Err(error)) => self.refuse(format!("cannot use {}: {error}", path.display())),
            Err(error) => self.refuse(format!("cannot find {}: {error}", path.display())),
        }
        json!(".")
    }

    /// The config that the settings add up to.
    pub fn resolve(&self) -> Result<Config, Problems> {
        let mut problems = Problems::default();
        let (base, mut document) = self.read_file()?;
        for edit in &self.edits {
            problems.keep(edit.apply(&mut document));
        }
        // The file alone was sound, so any mistake in the types is an edit's.
        let document = Document {
            value: document,
            place: place(),
        };
        let edited = source::typed(document, &mut problems).unwrap_or_default();
        let mut config = Config {
            root: base.root,
            place: base.place,
            ..edited
        };
        config.anchor_api_server_args();
        problems.or(config)
    }

    /// The file as a config, and as it is written.
    fn read_file(&self) -> Result<(Config, Value), Problems> {
        let Some(file) = &self.file else {
            return Ok((Config::default(), json!({})));
        };
        let mut problems = Problems::default();
        let config = Config::read(file, &mut problems).unwrap_or_default();
        let config = problems.or(config)?;
        let document = source::read(file)?.into_iter().next();
        Ok((
            config,
            document.map_or(json!({}), |document| document.value),
        ))
    }
}

impl Edit {
    fn apply(&self, document: &mut Value) -> Result<(), Problem> {
        match self {
            Self::Set(pointer, value) => assign(document, pointer, value.clone())
                .map_err(|cause| place().problem(format!("cannot set `{pointer}`: {cause}"))),
            Self::Add(key, item) => {
                let mut items = match document[key].take() {
                    Value::Array(items) => items,
                    Value::Null => Vec::new(),
                    // A list of one may be written without its brackets.
                    only => vec![only],
                };
                items.push(item.clone());
                document[key] = items.into();
                Ok(())
            }
            Self::Mistake(mistake) => Err(place().problem(mistake)),
        }
    }
}

fn assign(document: &mut Value, pointer: &str, value: Value) -> Result<(), String> {
    let pointer = Pointer::parse(pointer).map_err(|error| error.to_string())?;
    if pointer.is_root() {
        return Err("it names no key".into());
    }
    match pointer.assign(document, value) {
        Ok(_) => Ok(()),
        Err(error) => Err(error.to_string()),
    }
}
