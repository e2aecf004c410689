//! A bug that the audit or the fuzzer found, and how it is reported.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
};

use super::{installed, portable::without_secrets};
use crate::{
    environment::Environment,
    project::{
        scenario::Scenario,
        source::{Place, shown},
    },
    runner::event::{Case, Status},
};

/// How many culprits a finding's title names, before it only counts them.
const NAMED_CULPRITS: usize = 2;
/// Hooks' names may be 253 characters long, which with a check's name is too long for a file.
const LONGEST_STEM: usize = 120;

/// One cause of trouble, with all the hooks and policies that have it.
pub(crate) struct Finding {
    /// The check, or the kind of failure.
    pub name: String,
    /// The hooks, policies or servers that are at fault. The reproducer is for the first.
    pub culprits: Vec<String>,
    pub severity: Severity,
    pub explanation: Explanation,
    /// What was seen, already redacted.
    pub evidence: String,
    /// The step that led to it, which is pointed at if the culprit is declared in no file.
    pub seen_at: Option<Place>,
    /// A scenario that was seen to fail by this bug. Its secrets are hidden when it is written.
    pub reproducer: Option<Scenario>,
}

/// Whether a finding fails the run. The graver comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Severity {
    Fault,
    /// It may well be meant, or needs an unlikely state.
    Advice,
}

/// What a kind of bug means to its author. Both parts are whole sentences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Explanation {
    /// What would happen in production.
    pub consequence: &'static str,
    pub fix: &'static str,
}

impl Finding {
    /// The finding as a case of the report. Its reproducer is written into `folder`.
    pub fn into_case(self, environment: &Environment, folder: &Path) -> Case {
        let Explanation { consequence, fix } = self.explanation;
        let mut message = vec![format!("{consequence} {fix}"), self.evidence.clone()];
        if self.culprits.len() > NAMED_CULPRITS {
            message.push(format!("It concerns {}.", self.culprits.join(", ")));
        }
        let mut problem = self.place(environment).problem(message.join("\n"));
        if let Some(scenario) = &self.reproducer {
            problem = problem.help(self.save(scenario, environment, folder));
        }
        Case {
            id: self.title(),
            file: problem.file.clone(),
            status: match self.severity {
                Severity::Fault => Status::Failed,
                Severity::Advice => Status::Advice,
            },
            failure: Some(problem),
            ..Case::default()
        }
    }

    fn first_culprit(&self) -> &str {
        self.culprits.first().map_or("", String::as_str)
    }

    fn title(&self) -> String {
        let (name, count) = (&self.name, self.culprits.len());
        if count > NAMED_CULPRITS {
            format!("{name}: {} and {} more", self.first_culprit(), count - 1)
        } else {
            format!("{name}: {}", self.culprits.join(" and "))
        }
    }

    /// The most telling place that an editor can open. A line of a command's output is none.
    fn place(&self, environment: &Environment) -> Place {
        let declared = installed::declaration(environment, self.first_culprit());
        declared
            .into_iter()
            .chain(self.seen_at.clone())
            .find(|place| Path::new(place.file()).is_file())
            .unwrap_or_else(|| environment.project.config.place.at("manifests"))
    }

    /// Writes the reproducer, and gives the sentence that tells the user of it.
    fn save(&self, scenario: &Scenario, environment: &Environment, folder: &Path) -> String {
        let mut hidden = without_secrets(environment, scenario);
        let proviso = if hidden.to_yaml() == scenario.to_yaml() {
            ""
        } else {
            ", unless it needs a value that is now `redacted`"
        };
        let (name, culprit) = (&self.name, self.first_culprit());
        let Explanation { consequence, fix } = self.explanation;
        hidden.description = format!("{name}, {culprit}. {consequence} {fix}");
        match write_new(folder, &format!("{name}-{culprit}"), &hidden.to_yaml()) {
            Ok(file) => {
                let file = shown(&file);
                format!("{file} reproduces it{proviso}; move it among your scenarios")
            }
            Err(error) => {
                let folder = shown(folder);
                format!("cannot write a scenario for it into {folder}: {error}")
            }
        }
    }
}

/// One hook can have two bugs of one sort, and reports tell cases apart by their ids.
pub(super) fn number_namesakes(cases: &mut [Case]) {
    let mut counts = HashMap::new();
    for case in cases {
        let count: &mut usize = counts.entry(case.id.clone()).or_default();
        *count += 1;
        if *count > 1 {
            case.id = format!("{} ({count})", case.id);
        }
    }
}

/// Writes `text` under a name like `title`. A file with other contents, which the user may have
/// edited, is never replaced.
fn write_new(folder: &Path, title: &str, text: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let mut stem = title.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    stem.truncate(LONGEST_STEM);
    let mut file = folder.join(format!("{stem}.yaml"));
    let mut number = 1;
    while file.exists() && fs::read(&file)? != text.as_bytes() {
        number += 1;
        file = folder.join(format!("{stem}-{number}.yaml"));
    }
    fs::write(&file, text)?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reproducer_stays_in_its_folder_and_replaces_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let names: Vec<_> = ["one", "two", "one"]
            .into_iter()
            .map(|text| write_new(folder.path(), "a-../b", text).unwrap())
            .collect();
        let expected = ["a----b.yaml", "a----b-2.yaml", "a----b.yaml"];
        assert_eq!(names, expected.map(|name| folder.path().join(name)));
    }
}
