//! Users' files: reading them, finding a place in them, and saying what is wrong there.

mod hint;
mod locate;
mod shorthand;
mod typed;
mod yaml;

use std::{
    collections::HashSet,
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

pub(crate) use self::{
    shorthand::{OneOrMany, Text, TextOr},
    typed::typed,
    yaml::{Document, LARGEST_FILE, bounded, files_in, parse, read},
};

#[derive(Debug, Default)]
struct Source {
    name: String,
    text: String,
    lines: OnceLock<locate::Lines>,
}

/// A value's place in a file. Its line is looked up only when someone asks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    source: Arc<Source>,
    document: usize,
    path: Vec<String>,
}

impl Place {
    /// A whole file, or something else with a name but no lines.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            source: Arc::new(Source {
                name: name.into(),
                ..Source::default()
            }),
            ..Self::default()
        }
    }

    pub fn at(&self, key: impl fmt::Display) -> Self {
        let mut place = self.clone();
        place.path.push(key.to_string());
        place
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// The whole file's text.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    pub fn line(&self) -> Option<usize> {
        self.source
            .lines
            .get_or_init(|| locate::Lines::of(&self.source.text))
            .find(self.document, &self.path)
    }

    pub fn problem(&self, message: impl fmt::Display) -> Problem {
        Problem {
            file: self.file().to_owned(),
            line: self.line(),
            message: message.to_string(),
            help: None,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file())?;
        self.line().map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// One mistake, or one failed check, at a line of a user's file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Problem {
    pub(crate) file: String,
    pub(crate) line: Option<usize>,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
}

impl Problem {
    pub(crate) fn help(self, help: impl fmt::Display) -> Self {
        Self {
            help: Some(help.to_string()),
            ..self
        }
    }

    pub(crate) fn suggest<S: AsRef<str>>(
        self,
        written: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        Self {
            help: suggestion(written, known),
            ..self
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", self.message)?;
        self.help
            .as_ref()
            .map_or(Ok(()), |help| write!(f, "\n  help: {help}"))
    }
}

/// Every mistake that was found in the input.
#[derive(Clone, Debug, Default)]
pub struct Problems(pub(crate) Vec<Problem>, HashSet<Problem>);

impl Problems {
    /// Whether no mistake was found.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The mistakes that are shown, in the order in which they were found.
    pub(crate) fn listed(&self) -> &[Problem] {
        &self.0
    }

    pub(crate) fn add(&mut self, problem: Problem) {
        // A fixture's mistake is met once for each scenario that uses it.
        if self.1.insert(problem.clone()) {
            self.0.push(problem);
        }
    }

    pub(crate) fn keep<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }

    pub(crate) fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem.clone()], [problem].into())
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

impl std::error::Error for Problems {}

/// The known word that `written` is most likely a slip for.
pub(crate) fn nearest<S: AsRef<str>>(
    written: &str,
    known: impl IntoIterator<Item = S>,
) -> Option<S> {
    let written = written.to_lowercase();
    let distances = known.into_iter().map(|word| {
        (
            strsim::osa_distance(&written, &word.as_ref().to_lowercase()),
            word,
        )
    });
    distances
        .filter(|(distance, _)| *distance <= written.chars().count().div_ceil(3))
        .min_by_key(|pair| pair.0)
        .map(|pair| pair.1)
}

pub(crate) fn suggestion<S: AsRef<str>>(
    written: &str,
    known: impl IntoIterator<Item = S>,
) -> Option<String> {
    const MOST_LISTED: usize = 24;
    let known: Vec<_> = known
        .into_iter()
        .map(|word| word.as_ref().to_owned())
        .collect();
    match nearest(written, &known) {
        Some(word) => Some(format!("did you mean `{word}`?")),
        None => (1..=MOST_LISTED)
            .contains(&known.len())
            .then(|| format!("use one of: {}", known.join(", "))),
    }
}

/// A path as the user would type it from the current folder.
pub(crate) fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path: PathBuf = path
        .strip_prefix(here)
        .unwrap_or(path)
        .components()
        .collect();
    path.strip_prefix(".")
        .unwrap_or(&path)
        .display()
        .to_string()
}
