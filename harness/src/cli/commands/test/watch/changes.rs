//! Turns the system's file events into the list of files that have changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use notify::{
    Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher,
    event::{AccessKind, AccessMode, ModifyKind},
};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::scope::{Role, Scope, real};
use crate::{host::runtime::fingerprint, project::config::Config};

/// An editor's save is several events within a moment.
const QUIET_PERIOD: Duration = Duration::from_millis(10);
/// A file that is written all the time must not keep a save from being seen.
const LONGEST_BURST: Duration = Duration::from_millis(500);

/// A file that was written, made or deleted.
#[derive(Debug)]
pub struct Change {
    pub file: PathBuf,
    pub role: Role,
    /// When the last event about it came.
    pub time: Instant,
}

/// Watches the files in a [`Scope`].
pub struct Changes {
    scope: Scope,
    watcher: RecommendedWatcher,
    events: UnboundedReceiver<(notify::Result<Event>, Instant)>,
    /// Folders are watched one by one, since a recursive watch would take in all of `target`.
    folders: BTreeSet<PathBuf>,
    /// Each file that exists. Its content's fingerprint is known from its first change on.
    files: BTreeMap<PathBuf, Option<String>>,
}

impl Changes {
    /// Starts to watch.
    pub fn new(scope: Scope) -> notify::Result<Self> {
        let (sender, events) = unbounded_channel();
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            if event.as_ref().map_or(true, ends_a_change) {
                // The receiver is gone only when the command is ending.
                let _ = sender.send((event, Instant::now()));
            }
        })?;
        let mut changes = Self {
            scope,
            watcher,
            events,
            folders: BTreeSet::new(),
            files: BTreeMap::new(),
        };
        changes.watch_scope()?;
        Ok(changes)
    }

    /// Also watches what a config names. Call it before those files are read.
    pub fn follow(&mut self, config: &Config) -> notify::Result<()> {
        self.scope.add_config(config);
        self.watch_scope()
    }

    /// Watches whatever in the scope is not watched yet.
    fn watch_scope(&mut self) -> notify::Result<()> {
        let trees: Vec<_> = self.scope.trees().cloned().collect();
        for tree in trees {
            for file in self.watch_tree(&tree)? {
                self.files.entry(file).or_default();
            }
        }
        let named: Vec<_> = self.scope.named_files().cloned().collect();
        for file in named {
            self.watch_file(file)?;
        }
        Ok(())
    }

    /// Watches the new folders at and below `top`, and lists the files in them.
    fn watch_tree(&mut self, top: &Path) -> notify::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        let mut pending = vec![top.to_owned()];
        while let Some(folder) = pending.pop() {
            if self.folders.contains(&folder) || !self.scope.covers(&folder) {
                continue;
            }
            // The watch comes before the listing, so that no file falls between the two.
            let watched = self.watcher.watch(&folder, RecursiveMode::NonRecursive);
            let entries = match fs::read_dir(&folder) {
                Ok(entries) => entries,
                Err(error) => {
                    // No build can read such a folder either.
                    tracing::debug!(?folder, %error, "not watching a folder");
                    continue;
                }
            };
            watched?;
            self.scope.read_ignore_file(&folder);
            self.folders.insert(folder);
            for entry in entries.flatten() {
                let path = entry.path();
                if path.is_symlink() {
                    pending.extend(self.follow_link(&path)?);
                    files.push(path);
                } else if path.is_dir() {
                    pending.push(path);
                } else {
                    files.push(path);
                }
            }
        }
        Ok(files)
    }

    /// Takes a link's target into the scope, since events name the target and not the link.
    /// Gives the target if that is a folder, which is then still to be watched.
    fn follow_link(&mut self, link: &Path) -> notify::Result<Option<PathBuf>> {
        if self.scope.role(link) != Role::Source {
            return Ok(None);
        }
        let target = real(link);
        self.scope.name(&target);
        if target.is_dir() {
            return Ok(Some(target));
        }
        self.watch_file(target)?;
        Ok(None)
    }

    /// Watches one file through its folder, since an editor replaces the file when it saves.
    fn watch_file(&mut self, file: PathBuf) -> notify::Result<()> {
        if let Some(folder) = file.parent().filter(|folder| folder.is_dir()) {
            self.watcher.watch(folder, RecursiveMode::NonRecursive)?;
        }
        if file.exists() {
            self.files.entry(file).or_default();
        }
        Ok(())
    }

    /// Waits for the next burst of events, and gives the changes in it. There may be none.
    pub async fn next(&mut self) -> notify::Result<Vec<Change>> {
        let mut touched = BTreeMap::new();
        let mut next = self.events.recv().await;
        let start = Instant::now();
        while let Some((event, time)) = next.take() {
            let event = event?;
            // The system has dropped events, so anything may have changed.
            if event.need_rescan() {
                touched.extend(self.scope.trees().map(|tree| (tree.clone(), time)));
            }
            touched.extend(event.paths.into_iter().map(|path| (path, time)));
            if start.elapsed() < LONGEST_BURST {
                let waited = tokio::time::timeout(QUIET_PERIOD, self.events.recv()).await;
                next = waited.unwrap_or_default();
            }
        }

        let mut changes = Vec::new();
        for (path, time) in touched {
            for file in self.files_at(&path)? {
                let role = self.scope.role(&file);
                if role != Role::Irrelevant && self.has_changed(&file) {
                    changes.push(Change { file, role, time });
                }
            }
        }
        Ok(changes)
    }

    /// Lists the files that an event is about. A folder that is moved has one event for them all.
    fn files_at(&mut self, path: &Path) -> notify::Result<BTreeSet<PathBuf>> {
        let known = self.files.range(path.to_owned()..).map(|(file, _)| file);
        let mut files: BTreeSet<_> = known
            .take_while(|file| file.starts_with(path))
            .cloned()
            .collect();
        if self.folders.contains(path) {
            // It is gone, or another folder has taken its name.
            self.folders.retain(|folder| !folder.starts_with(path));
        }
        if path.is_symlink() {
            files.insert(path.to_owned());
            if let Some(target) = self.follow_link(path)? {
                files.extend(self.watch_tree(&target)?);
            }
        } else if path.is_dir() {
            files.extend(self.watch_tree(path)?);
        } else {
            files.insert(path.to_owned());
        }
        Ok(files)
    }

    /// Compares a file with what it was, so that a build which rewrites it starts no other run.
    fn has_changed(&mut self, file: &Path) -> bool {
        if !file.exists() {
            // An editor's temporary file is gone by now too, but was never known.
            return self.files.remove(file).is_some();
        }
        // Reading a named pipe would block.
        let content = file.is_file().then(|| fs::read(file)).and_then(Result::ok);
        let now = content.map(fingerprint);
        let before = self.files.insert(file.to_owned(), now.clone()).flatten();
        now.is_none() || before != now
    }
}

/// Tells whether an event completes the change of a file.
///
/// Linux says when a written file is closed, and that tells a save from a log: the file that our
/// own output is redirected to stays open.
fn ends_a_change(event: &Event) -> bool {
    match event.kind {
        EventKind::Access(access) => access == AccessKind::Close(AccessMode::Write),
        EventKind::Modify(ModifyKind::Data(_)) => !cfg!(target_os = "linux"),
        _ => true,
    }
}

#[cfg(test)]
mod tests;
