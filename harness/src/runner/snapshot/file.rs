//! One snapshot file, in insta's format: a YAML header between `---` lines, and then the text.

use std::{
    fmt,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use serde::Deserialize;

use crate::{
    host::{process::Scratch, runtime::lock},
    k8s::yaml,
};

/// The line of the header by which admitkit knows its own files from other tools'.
const SIGNATURE: &str = "expression: admitkit transcript";

/// What a snapshot says about its scenario. The keys are insta's, so its review keeps them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Header {
    /// The scenario's file, from the config's folder.
    pub source: String,
    pub description: String,
    /// The scenario's file, from the snapshot's folder. It is empty unless that lies outside the
    /// config's folder, where nothing else would tell which config `source` starts at.
    pub input_file: String,
}

/// A snapshot that admitkit wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotFile {
    pub header: Header,
    pub body: String,
}

/// What stands at a snapshot's path.
#[derive(Debug, PartialEq, Eq)]
pub enum Found {
    Nothing,
    Snapshot(SnapshotFile),
    /// A file of admitkit's whose header is broken, as by a merge conflict.
    Damaged(String),
    /// Another tool's file, which is never changed.
    Foreign,
}

impl Found {
    fn parse(text: &str) -> Self {
        // Editors and git may have added a byte-order mark, or changed the line ends.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if text.trim().is_empty() {
            return Self::Nothing;
        }
        if !text.lines().any(|line| line.trim_end() == SIGNATURE) {
            return Self::Foreign;
        }
        let parts = text
            .strip_prefix("---\n")
            .and_then(|rest| rest.split_once("\n---\n"));
        let Some((header, body)) = parts else {
            return Self::Damaged("its header does not stand between two `---` lines".into());
        };
        match serde_saphyr::from_str(header) {
            Ok(header) => Self::Snapshot(SnapshotFile {
                header,
                body: body.trim_end().to_owned(),
            }),
            Err(error) => {
                tracing::debug!(%error, "a snapshot's header cannot be read");
                Self::Damaged("its header is not YAML".into())
            }
        }
    }

    pub fn into_snapshot(self) -> Option<SnapshotFile> {
        match self {
            Self::Snapshot(file) => Some(file),
            _ => None,
        }
    }
}

impl fmt::Display for SnapshotFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "---")?;
        write_entry(f, "source", &self.header.source)?;
        write_entry(f, "description", &self.header.description)?;
        writeln!(f, "{SIGNATURE}")?;
        write_entry(f, "input_file", &self.header.input_file)?;
        writeln!(f, "---\n{}", self.body)
    }
}

fn write_entry(f: &mut fmt::Formatter<'_>, key: &str, text: &str) -> fmt::Result {
    if text.is_empty() {
        return Ok(());
    }
    writeln!(f, "{key}: {}", yaml::scalar(text))
}

/// Looks at what stands at a path.
pub fn read(path: &Path) -> io::Result<Found> {
    match fs::read(path) {
        Ok(bytes) => Ok(Found::parse(&String::from_utf8_lossy(&bytes))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Found::Nothing),
        Err(error) => Err(error),
    }
}

/// Removes the file at a path, if it is admitkit's.
pub fn remove(path: &Path) -> io::Result<()> {
    match read(path)? {
        Found::Snapshot(_) | Found::Damaged(_) => fs::remove_file(path),
        Found::Nothing | Found::Foreign => Ok(()),
    }
}

/// Where a change to a snapshot awaits review.
pub fn pending(path: &Path) -> PathBuf {
    path.with_extension("snap.new")
}

/// Writes into one folder, so that no file is ever seen half written.
pub struct Writer {
    folder: PathBuf,
    /// Files are written here and then renamed. It goes away however the process ends.
    staging: Mutex<Option<Scratch>>,
}

impl Writer {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            staging: Mutex::default(),
        }
    }

    /// Keeps other processes from changing the folder's snapshots, until the result is dropped.
    pub fn take_turn(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let folder = File::open(&self.folder)?;
        // Some network file systems have no locks, and a single run needs none.
        if let Err(error) = folder.lock() {
            tracing::warn!(%error, "cannot lock the snapshot folder");
        }
        Ok(folder)
    }

    pub fn write(&self, path: &Path, file: &SnapshotFile) -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
        let mut staging = lock(&self.staging);
        let scratch = match &mut *staging {
            Some(scratch) => scratch,
            None => staging.insert(Scratch::within(&self.folder, ".partial-")?),
        };
        let staged = scratch.path().join("snapshot");
        fs::write(&staged, file.to_string())?;
        fs::rename(staged, path)
    }
}
