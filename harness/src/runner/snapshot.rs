//! The folder of snapshots: comparing with them, and changing them.

mod file;
mod layout;
pub(super) mod order;
mod sections;

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use self::{
    file::{Found, Header, SnapshotFile, Writer, pending},
    layout::Layout,
    order::is_same_but_for_error_order,
    sections::Sections,
};
use crate::{
    host::runtime::lock,
    project::{
        config::Config,
        scenario::Scenario,
        source::{Place, Problem, shown},
    },
    transcript::outline,
};

/// What a run may do to the snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    /// Compares, and leaves a `.snap.new` for review beside each that differs.
    Review,
    /// Compares, and writes nothing.
    Ci,
    /// Accepts what differs.
    Update,
    /// Compares only the outline, since the hooks' calls are not seen, and writes nothing.
    Deployed,
}

/// How a transcript stands to its snapshot.
pub(super) enum Comparison {
    Same,
    /// There is no snapshot yet, or it has other text.
    Different(Difference),
}

/// A transcript that is not its snapshot.
pub(super) struct Difference {
    pub is_new: bool,
    pub problem: Problem,
    /// A unified diff from the snapshot to the transcript.
    pub diff: String,
}

/// A project's snapshots, during one run.
pub(super) struct Snapshots {
    layout: Layout,
    mode: Mode,
    writer: Writer,
    /// A table's rows share a file. So that its cost does not grow with the square of their
    /// number, the file is read once and written once.
    open: Mutex<HashMap<PathBuf, OpenFile>>,
}

/// A snapshot file, and what this run has for it.
struct OpenFile {
    /// One of the scenarios that it belongs to.
    scenario: Scenario,
    stored: Sections,
    /// The transcripts that are to be saved.
    recorded: Sections,
}

impl Snapshots {
    /// Snapshots that are only compared with.
    pub fn to_compare(config: &Config) -> Self {
        let ci = std::env::var("CI").unwrap_or_default();
        match ci.as_str() {
            "" | "0" | "false" => Self::new(config, Mode::Review),
            _ => Self::new(config, Mode::Ci),
        }
    }

    /// Snapshots that take on what is recorded.
    pub fn to_update(config: &Config) -> Self {
        Self::new(config, Mode::Update)
    }

    fn new(config: &Config, mode: Mode) -> Self {
        let layout = Layout::new(config);
        Self {
            writer: Writer::new(&layout.folder),
            layout,
            mode: if config.is_deployed() {
                Mode::Deployed
            } else {
                mode
            },
            open: Mutex::default(),
        }
    }

    /// Whether a recorded transcript becomes the snapshot.
    pub fn accepts_changes(&self) -> bool {
        self.mode == Mode::Update
    }

    /// Holds a transcript against the scenario's snapshot, and writes nothing.
    pub fn compare(&self, scenario: &Scenario, transcript: &str) -> Result<Comparison, Problem> {
        let stored = self.with_file(scenario, |file| file.stored.get(scenario).cloned())?;
        let stored = stored.map(|text| self.comparable(&text));
        let transcript = self.comparable(transcript);
        if stored.as_ref() == Some(&transcript) {
            return Ok(Comparison::Same);
        }
        let state = match (&stored, &scenario.row) {
            (Some(_), _) => "differs",
            (None, Some(_)) => "does not have this row yet",
            (None, None) => "does not exist yet",
        };
        let help = match self.mode {
            Mode::Deployed => "snapshots are written by a run whose webhook is not `deployed`",
            _ => "if this is right, accept it with `admitkit test --update`",
        };
        let path = shown(&self.layout.path(scenario));
        let problem = scenario
            .place
            .problem(format!("the snapshot {path} {state}"));
        Ok(Comparison::Different(Difference {
            is_new: stored.is_none(),
            problem: problem.help(help),
            diff: unified_diff(stored.as_deref(), &transcript),
        }))
    }

    /// The stored text in place of a transcript that only lists errors in another order, so that
    /// such a play neither fails nor rewrites the file.
    pub fn as_stored(&self, scenario: &Scenario, transcript: String) -> String {
        match self.with_file(scenario, |file| file.stored.get(scenario).cloned()) {
            Ok(Some(stored)) if is_same_but_for_error_order(&stored, &transcript) => stored,
            // A file that cannot be read is reported by the comparison that follows.
            _ => transcript,
        }
    }

    fn comparable(&self, transcript: &str) -> String {
        match self.mode {
            Mode::Deployed => outline(transcript),
            _ => transcript.to_owned(),
        }
    }

    /// Takes a transcript as the scenario's result, to be accepted or left for review.
    ///
    /// A table's rows are kept until [`Self::save`].
    pub fn record(&self, scenario: &Scenario, transcript: &str) -> Result<(), Problem> {
        self.with_file(scenario, |file| file.recorded.set(scenario, transcript))?;
        if scenario.row.is_some() {
            return Ok(());
        }
        let file = lock(&self.open).remove(&self.layout.path(scenario));
        file.map_or(Ok(()), |file| self.save_file(&file))
    }

    /// Writes the tables' files, and gives what went wrong.
    pub fn save(&self) -> Vec<Problem> {
        let files = std::mem::take(&mut *lock(&self.open)).into_values();
        files
            .filter_map(|file| self.save_file(&file).err())
            .collect()
    }

    fn with_file<T>(
        &self,
        scenario: &Scenario,
        work: impl FnOnce(&mut OpenFile) -> T,
    ) -> Result<T, Problem> {
        let (path, mut open) = (self.layout.path(scenario), lock(&self.open));
        if let Some(file) = open.get_mut(&path) {
            return Ok(work(file));
        }
        let file = OpenFile {
            scenario: scenario.clone(),
            stored: self.read(scenario)?,
            recorded: Sections::default(),
        };
        Ok(work(open.entry(path).or_insert(file)))
    }

    /// What the scenario's file holds, provided that the file is the scenario's to change.
    fn read(&self, scenario: &Scenario) -> Result<Sections, Problem> {
        let path = self.layout.path(scenario);
        let place = Place::named(shown(&path));
        let taken = |owner: &str| {
            let problem = format!(
                "the snapshot of `{}` belongs here, but {owner}",
                scenario.id
            );
            let help = "move or delete the file, or give this config its own `snapshots` folder";
            place.problem(problem).help(help)
        };
        match file::read(&path) {
            Err(error) => Err(place.problem(format!("cannot read it: {error}"))),
            Ok(Found::Nothing) => Ok(Sections::default()),
            Ok(Found::Foreign) => Err(taken("admitkit did not write this file")),
            Ok(Found::Damaged(_)) if self.accepts_changes() => Ok(Sections::default()),
            Ok(Found::Damaged(cause)) => Err(place
                .problem(format!("cannot read it: {cause}"))
                .help("write it anew with --update")),
            Ok(Found::Snapshot(file)) => match self.layout.other_owner(&path, &file.header) {
                // Two configs may be held to one snapshot, as long as only its owner writes it.
                Some(owner) if self.accepts_changes() => {
                    Err(taken(&format!("this is the snapshot of {}", shown(&owner))))
                }
                _ => Ok(Sections::parse(scenario, &file.body)),
            },
        }
    }

    fn save_file(&self, file: &OpenFile) -> Result<(), Problem> {
        let path = self.layout.path(&file.scenario);
        match self.mode {
            _ if file.recorded.is_empty() => Ok(()),
            Mode::Ci | Mode::Deployed => Ok(()),
            Mode::Update => self.accept(&path, file).map_err(|error| {
                Place::named(shown(&path)).problem(format!("cannot write it: {error}"))
            }),
            Mode::Review => {
                // The diff is the result, and a folder that cannot be written must not hide it.
                if let Err(error) = self.propose(&path, file) {
                    tracing::warn!(?path, %error, "cannot leave a snapshot for review");
                }
                Ok(())
            }
        }
    }

    fn accept(&self, path: &Path, file: &OpenFile) -> io::Result<()> {
        let _turn = self.writer.take_turn()?;
        // Under nextest, each row is a process of its own, so the file may have changed.
        let stored = file::read(path)?.into_snapshot();
        let accepted = self.merged(file, stored.as_ref());
        if stored.as_ref() != Some(&accepted) {
            self.writer.write(path, &accepted)?;
        }
        file::remove(&pending(path))
    }

    fn propose(&self, path: &Path, file: &OpenFile) -> io::Result<()> {
        let pending = pending(path);
        if file.stored.includes(&file.recorded) && !pending.exists() {
            return Ok(());
        }
        let _turn = self.writer.take_turn()?;
        let stored = file::read(path)?.into_snapshot();
        if let Some(stored) = &stored
            && self.layout.other_owner(path, &stored.header).is_some()
        {
            return Ok(());
        }
        let earlier = match file::read(&pending)? {
            Found::Foreign => return Ok(()),
            found => found.into_snapshot(),
        };
        let proposed = self.merged(file, earlier.as_ref().or(stored.as_ref()));
        if stored.is_some_and(|stored| stored.body == proposed.body) {
            file::remove(&pending)
        } else {
            self.writer.write(&pending, &proposed)
        }
    }

    /// The file that has this run's transcripts, and those of `base` for the rows that did not run.
    fn merged(&self, file: &OpenFile, base: Option<&SnapshotFile>) -> SnapshotFile {
        let body = base.map_or("", |base| &base.body);
        let mut sections = Sections::parse(&file.scenario, body);
        sections.extend(&file.recorded);
        SnapshotFile {
            header: self.layout.header(&file.scenario),
            body: sections.join(&file.scenario),
        }
    }

    /// This config's snapshots that belong to none of its scenarios.
    pub fn orphans(&self, scenarios: &[Scenario]) -> Vec<PathBuf> {
        let with_snapshot = scenarios.iter().filter(|scenario| scenario.has_snapshot());
        let used: HashSet<_> = with_snapshot.map(|one| self.layout.path(one)).collect();
        let mut orphans = self.layout.snapshot_files();
        orphans.retain(|path| {
            !used.contains(path)
                && header_of(path).is_some_and(|header| self.layout.owns(path, &header))
        });
        orphans
    }

    /// Names the sections of the tables' snapshots whose rows are gone.
    pub fn lost_rows(&self, scenarios: &[Scenario]) -> Vec<String> {
        let mut warnings = Vec::new();
        for scenario in scenarios {
            let Some(row) = scenario.row.as_ref().filter(|row| row.index == 0) else {
                continue;
            };
            // A file that cannot be read has failed its rows already.
            let sections = self.read(scenario).unwrap_or_default();
            for name in sections.without_row(row) {
                let path = shown(&self.layout.path(scenario));
                warnings.push(format!(
                    "{path} has `{name}`, which is no row; --update drops it"
                ));
            }
        }
        warnings
    }

    /// Removes a snapshot, and any change to it that awaits review.
    pub fn remove(path: &Path) -> io::Result<()> {
        file::remove(&pending(path))?;
        file::remove(path)
    }
}

impl Drop for Snapshots {
    /// A run that is cut short keeps the rows that it has reported as updated.
    fn drop(&mut self) {
        for problem in self.save() {
            tracing::warn!(%problem, "a table's snapshot was not saved");
        }
    }
}

/// The header of a file, if that is a sound snapshot of admitkit's.
fn header_of(path: &Path) -> Option<Header> {
    match file::read(path) {
        Ok(found) => Some(found.into_snapshot()?.header),
        Err(error) => {
            tracing::warn!(?path, %error, "cannot tell whose snapshot this is");
            None
        }
    }
}

/// The lines that differ between two transcripts, with some around them.
pub(super) fn unified_diff(old: Option<&str>, new: &str) -> String {
    let old = old.map_or(String::new(), |old| format!("{old}\n"));
    let new = format!("{new}\n");
    let diff = similar::TextDiff::from_lines(&old, &new);
    diff.unified_diff().context_radius(6).to_string()
}

#[cfg(test)]
mod tests;
