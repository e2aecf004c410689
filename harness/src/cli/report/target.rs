//! The values of `--report`.

use std::{
    fs, io,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::Serialize;

use super::{Run, github, html, junit};
use crate::project::source::{Place, Problem, shown};

/// A report that the user asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Junit(PathBuf),
    Json(PathBuf),
    Html(PathBuf),
    /// Annotations for GitHub Actions, on standard output.
    Github,
}

/// The JSON report.
#[derive(Serialize)]
struct Document<'a> {
    runs: &'a [Run],
}

impl Target {
    /// Gives the file that it goes into.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Junit(file) | Self::Json(file) | Self::Html(file) => Some(file),
            Self::Github => None,
        }
    }

    /// Tells whether it needs the records of each case's steps.
    pub fn shows_steps(&self) -> bool {
        matches!(self, Self::Json(_) | Self::Html(_))
    }

    /// Renders the runs, and writes them.
    pub(super) fn write(&self, runs: &[Run]) -> Result<(), Problem> {
        let (file, text) = match self {
            Self::Junit(file) => (file, junit::render(runs)),
            Self::Json(file) => (file, json(runs)),
            Self::Html(file) => (file, Ok(html::render(runs))),
            Self::Github => {
                github::annotate_cases(runs);
                return Ok(());
            }
        };
        text.and_then(|text| store(file, &text)).map_err(|error| {
            Place::named(shown(file)).problem(format_args!("cannot write the report: {error}"))
        })
    }
}

fn json(runs: &[Run]) -> io::Result<String> {
    Ok(serde_json::to_string_pretty(&Document { runs })?)
}

/// Writes in place, since the path may be a link, a pipe or a device.
fn store(file: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = file.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(file, text)
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=').filter(|(_, file)| !file.is_empty()) {
            Some(("junit", file)) => Ok(Self::Junit(file.into())),
            Some(("json", file)) => Ok(Self::Json(file.into())),
            Some(("html", file)) => Ok(Self::Html(file.into())),
            None if text == "github" => Ok(Self::Github),
            _ => Err("use junit=FILE, json=FILE, html=FILE or github"),
        }
    }
}
