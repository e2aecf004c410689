//! Snapshot files, in insta's format.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use insta::Snapshot;

use crate::{
    config::Config,
    input::{Place, Problem, shown},
    process::Scratch,
    runtime::lock,
    scenario::Scenario,
    transcript::outline,
    yaml,
};

/// In the header, so that other snapshots in the folder are never taken for ours.
const EXPRESSION: &str = "admitkit transcript";

pub(crate) struct Snapshots {
    root: PathBuf,
    folder: PathBuf,
    update: bool,
    /// Without the tap, only an outline can be compared and nothing can be written.
    is_deployed: bool,
    /// Files are written here and then renamed, so that none is ever seen half written.
    staging: Mutex<Option<Scratch>>,
}

pub(crate) enum Comparison {
    Same,
    Updated,
    Different { problem: Problem, diff: String },
}

fn is_ci() -> bool {
    std::env::var("CI").is_ok_and(|value| !matches!(value.as_str(), "" | "0" | "false"))
}

fn pending(path: &Path) -> PathBuf {
    path.with_extension("snap.new")
}

impl Snapshots {
    pub fn new(config: &Config, update: bool) -> Self {
        let (root, is_deployed) = (config.root.clone(), config.is_deployed());
        Self {
            folder: root.join(&config.snapshots),
            root,
            update: update && !is_deployed,
            is_deployed,
            staging: Mutex::default(),
        }
    }

    pub fn compare(&self, scenario: &Scenario, transcript: &str) -> Result<Comparison, Problem> {
        let path = self.folder.join(&scenario.snapshot);
        let place = Place::named(shown(&path));
        let unwritable = |error| place.problem(format_args!("cannot write it: {error}"));
        let stored = match path.exists().then(|| Snapshot::from_file(&path)) {
            Some(Ok(snapshot)) => snapshot.as_text().map(ToString::to_string),
            Some(Err(error)) if !self.update => {
                return Err(place
                    .problem(format_args!("cannot read it: {error}"))
                    .help("write it anew with --update"));
            }
            _ => None,
        };
        let reduce = |text: &str| {
            if self.is_deployed {
                outline(text)
            } else {
                text.to_owned()
            }
        };
        let (old, new) = (stored.as_deref().map(reduce), reduce(transcript));
        let is_same = old.as_ref() == Some(&new);
        let contents = || self.contents(scenario, transcript);
        let is_outdated = || {
            !is_same
                || fs::read_to_string(&path).is_ok_and(|file| !file.lines().eq(contents().lines()))
        };
        if self.update && is_outdated() {
            self.write(&path, &contents()).map_err(unwritable)?;
        }
        if is_same || self.update {
            let _ = fs::remove_file(pending(&path));
            return Ok(if is_same {
                Comparison::Same
            } else {
                Comparison::Updated
            });
        }

        let mut help = "if this is right, accept it with `admitkit test --update`".to_owned();
        if self.is_deployed {
            help = "snapshots are written by a run whose webhook is not `deployed`".into();
        } else if !is_ci() {
            // The diff is the result, and a folder that cannot be written must not hide it.
            let _ = self.write(&pending(&path), &contents());
        }
        let state = if old.is_some() {
            "differs"
        } else {
            "does not exist yet"
        };
        let (old, new) = (old.map(|text| text + "\n").unwrap_or_default(), new + "\n");
        Ok(Comparison::Different {
            problem: scenario
                .place
                .problem(format_args!("the snapshot {} {state}", shown(&path)))
                .help(help),
            diff: similar::TextDiff::from_lines(&old, &new)
                .unified_diff()
                .context_radius(6)
                .to_string(),
        })
    }

    fn contents(&self, scenario: &Scenario, transcript: &str) -> String {
        let source = scenario
            .file
            .strip_prefix(&self.root)
            .unwrap_or(&scenario.file)
            .to_string_lossy();
        let header = [
            ("source", &*source),
            ("description", scenario.description.trim()),
            ("expression", EXPRESSION),
        ];
        let header = header
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| format!("{key}: {}\n", yaml::scalar(text)));
        format!("---\n{}---\n{transcript}\n", header.collect::<String>())
    }

    fn write(&self, path: &Path, contents: &str) -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
        let mut staging = lock(&self.staging);
        let scratch = staging
            .take()
            .map_or_else(|| Scratch::within(&self.folder, ".partial-"), Ok)?;
        let staged = staging.insert(scratch).path().join("snapshot");
        fs::write(&staged, contents)?;
        fs::rename(staged, path)
    }

    /// Removes a snapshot, and any change to it that awaits review.
    pub fn remove(path: &Path) -> io::Result<()> {
        let _ = fs::remove_file(pending(path));
        fs::remove_file(path)
    }

    /// Our snapshots that belong to none of the scenarios.
    pub fn orphans(&self, scenarios: &[Scenario]) -> Vec<PathBuf> {
        let used: HashSet<_> = scenarios
            .iter()
            .map(|scenario| self.folder.join(&scenario.snapshot))
            .collect();
        let files = walkdir::WalkDir::new(&self.folder)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .map(walkdir::DirEntry::into_path);
        let is_ours = |path: &PathBuf| {
            Snapshot::from_file(path)
                .is_ok_and(|found| found.metadata().expression() == Some(EXPRESSION))
        };
        files
            .filter(|path| {
                path.extension().is_some_and(|ending| ending == "snap") && !used.contains(path)
            })
            .filter(is_ours)
            .collect()
    }
}
