//! Renders a run's events: on the terminal as they come, and into files at the end.

mod github;
mod html;
mod junit;
mod terminal;

use std::{fs, io, path::PathBuf, str::FromStr};

use serde::Serialize;

use self::terminal::Terminal;
pub(crate) use self::terminal::{complain, print_document, say};
use crate::{
    event::{Case, End, Event, Start, Status},
    input::{Place, Problem, shown},
};

/// A report that the user asked for.
#[derive(Clone, Debug)]
pub(crate) enum Target {
    Junit(PathBuf),
    Json(PathBuf),
    Html(PathBuf),
    Github,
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

impl Target {
    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::Junit(file) | Self::Json(file) | Self::Html(file) => Some(file),
            Self::Github => None,
        }
    }
}

/// The cases on one cluster.
#[derive(Debug, Default, Serialize)]
struct Run {
    #[serde(flatten)]
    start: Start,
    cases: Vec<Case>,
    #[serde(flatten)]
    end: End,
}

impl Run {
    fn count(&self, status: Status) -> usize {
        self.cases
            .iter()
            .filter(|case| case.status == status)
            .count()
    }

    /// Such as "3 passed, 1 failed".
    fn tally(&self) -> String {
        let mut parts = vec![format!(
            "{} passed",
            self.count(Status::Passed) + self.count(Status::Updated)
        )];
        parts.push(format!("{} failed", self.count(Status::Failed)));
        let others = [
            (Status::Updated, "updated"),
            (Status::Advice, "with advice"),
            (Status::Waived, "waived"),
            (Status::Skipped, "skipped"),
        ];
        parts.extend(
            others
                .iter()
                .filter(|(status, _)| self.count(*status) > 0)
                .map(|(s, word)| format!("{} {word}", self.count(*s))),
        );
        parts.join(", ")
    }
}

pub(crate) struct Reporter {
    targets: Vec<Target>,
    terminal: Terminal,
    runs: Vec<Run>,
    is_running: bool,
}

impl Reporter {
    pub fn new(targets: &[Target], verbose: bool) -> Self {
        let mut targets = targets.to_vec();
        if std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true") {
            targets.push(Target::Github);
        }
        Self {
            targets,
            terminal: Terminal::new(verbose),
            runs: Vec::new(),
            is_running: false,
        }
    }

    /// Opens the run on one cluster, which may then fail to start.
    pub fn begin(&mut self, kubernetes: String) {
        self.runs.push(Run {
            start: Start {
                kubernetes,
                ..Start::default()
            },
            ..Run::default()
        });
        self.terminal.begin();
    }

    pub fn event(&mut self, event: Event) {
        self.terminal.event(&event);
        let Some(run) = self.runs.last_mut() else {
            return;
        };
        match event {
            Event::Started(start) => (run.start, self.is_running) = (start, true),
            Event::Finished(mut case) => {
                if !self
                    .targets
                    .iter()
                    .any(|target| matches!(target, Target::Json(_) | Target::Html(_)))
                {
                    case.steps = Vec::new();
                }
                run.cases.push(case);
            }
            Event::Ended(end) => {
                run.end = end;
                run.cases.sort_by(|a, b| a.id.cmp(&b.id));
                if std::mem::take(&mut self.is_running) {
                    self.terminal.summary(run);
                }
            }
            Event::Progress(_) | Event::Paused { .. } => {}
        }
    }

    pub fn has_failures(&self) -> bool {
        self.runs.iter().any(|run| run.count(Status::Failed) > 0)
    }

    /// Points GitHub at mistakes in the input.
    pub fn annotate(&self, problems: &[Problem]) {
        if self
            .targets
            .iter()
            .any(|target| matches!(target, Target::Github))
        {
            for problem in problems {
                github::annotate("error", "admitkit", problem, None);
            }
        }
    }

    /// Writes the reports.
    pub fn finish(&self) -> Result<(), Problem> {
        if self.runs.len() > 1 {
            terminal::matrix(&self.runs);
        }
        if self
            .targets
            .iter()
            .any(|target| matches!(target, Target::Github))
        {
            github::report(&self.runs);
        }
        for target in &self.targets {
            let (file, contents) = match target {
                Target::Junit(file) => (file, junit::render(&self.runs)),
                Target::Json(file) => (
                    file,
                    serde_json::to_string_pretty(&serde_json::json!({"runs": self.runs}))
                        .map_err(io::Error::other),
                ),
                Target::Html(file) => (file, Ok(html::render(&self.runs))),
                Target::Github => continue,
            };
            let write = || {
                fs::create_dir_all(file.parent().unwrap_or(file))
                    .and_then(|()| fs::write(file, contents?))
            };
            write().map_err(|error| {
                Place::named(shown(file)).problem(format_args!("cannot write the report: {error}"))
            })?;
        }
        Ok(())
    }
}
