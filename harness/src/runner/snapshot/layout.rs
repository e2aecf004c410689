//! Where a config's snapshots lie, and which files in that folder are its own.
//!
//! Several configs may share a folder, and one's folder may lie inside another's. A snapshot's
//! header names its scenario's file, and that tells whose it is.

use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::file::Header;
use crate::project::{config::Config, scenario::Scenario};

/// A config's folders.
pub struct Layout {
    root: PathBuf,
    scenarios: PathBuf,
    /// The folder of snapshots.
    pub folder: PathBuf,
}

impl Layout {
    pub fn new(config: &Config) -> Self {
        Self {
            root: config.root.clone(),
            scenarios: config.root.join(&config.scenarios),
            folder: config.root.join(&config.snapshots),
        }
    }

    /// The path of a scenario's snapshot.
    pub fn path(&self, scenario: &Scenario) -> PathBuf {
        self.folder.join(&scenario.snapshot)
    }

    /// The header that a scenario's snapshot gets.
    pub fn header(&self, scenario: &Scenario) -> Header {
        let source = scenario.file.strip_prefix(&self.root);
        let mut header = Header {
            source: source.unwrap_or(&scenario.file).display().to_string(),
            description: scenario.description.trim().to_owned(),
            input_file: String::new(),
        };
        if !self.is_folder_in_root() {
            let beside = normal(&self.path(scenario).with_file_name(""));
            header.input_file = relative(&normal(&scenario.file), &beside)
                .display()
                .to_string();
        }
        header
    }

    fn is_folder_in_root(&self) -> bool {
        normal(&self.folder).starts_with(normal(&self.root))
    }

    /// Every file in the folder that is named like a snapshot.
    pub fn snapshot_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for entry in WalkDir::new(&self.folder).sort_by_file_name() {
            match entry {
                Ok(entry) => files.push(entry.into_path()),
                Err(error) => tracing::debug!(%error, "cannot list the snapshots"),
            }
        }
        files.retain(|file| file.extension().is_some_and(|ending| ending == "snap"));
        files
    }

    /// The scenario file of another config that a snapshot was written for, if that still exists.
    pub fn other_owner(&self, snapshot: &Path, header: &Header) -> Option<PathBuf> {
        let mut sources = self.possible_sources(snapshot, header).into_iter();
        sources
            .find(|source| source.is_file())
            .filter(|source| !self.would_write(source, snapshot))
    }

    /// Whether a snapshot is this config's, and so may be deleted once its scenario is gone.
    pub fn owns(&self, snapshot: &Path, header: &Header) -> bool {
        if self.other_owner(snapshot, header).is_some() {
            return false;
        }
        // In a folder that lies elsewhere, `source` may start at any config, even an unknown one.
        let is_traceable = self.is_folder_in_root() || !header.input_file.is_empty();
        let sources = self.possible_sources(snapshot, header);
        let was_in_project = sources.first().is_some_and(|source| {
            source.starts_with(normal(&self.root)) || source.starts_with(normal(&self.scenarios))
        });
        is_traceable && was_in_project
    }

    /// The files that a header may mean, the likeliest first.
    fn possible_sources(&self, snapshot: &Path, header: &Header) -> Vec<PathBuf> {
        let beside = normal(&snapshot.with_file_name(""));
        if !header.input_file.is_empty() {
            return vec![normal(&beside.join(&header.input_file))];
        }
        // The config that wrote it lies in a folder above the snapshot. Only the first release left
        // out `input_file` for a config that lies elsewhere.
        let mut roots: Vec<_> = beside.ancestors().collect();
        if self.is_folder_in_root() {
            roots.insert(0, &self.root);
        } else {
            roots.push(&self.root);
        }
        roots
            .iter()
            .map(|root| normal(&root.join(&header.source)))
            .collect()
    }

    /// Whether this config gives a scenario in `source` a snapshot with this path.
    fn would_write(&self, source: &Path, snapshot: &Path) -> bool {
        let Ok(in_folder) = source.strip_prefix(normal(&self.scenarios)) else {
            return false;
        };
        let stem = normal(&self.folder.join(in_folder.with_extension("")));
        let snapshot = normal(snapshot);
        let snapshot = snapshot.to_string_lossy();
        // The scenario's own name follows the file's, if the file holds several.
        let rest = snapshot.strip_prefix(&*stem.to_string_lossy());
        rest.is_some_and(|rest| rest == ".snap" || rest.starts_with("__"))
    }
}

/// A path without `.` and `..`. The file may be gone, so the system cannot be asked.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = normal.pop(),
            component => normal.push(component),
        }
    }
    normal
}

/// The way to `path` from `folder`. Both are absolute and normal.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    let mut way = PathBuf::new();
    for ancestor in folder.ancestors() {
        if let Ok(below) = path.strip_prefix(ancestor) {
            return way.join(below);
        }
        way.push("..");
    }
    path.to_owned()
}
