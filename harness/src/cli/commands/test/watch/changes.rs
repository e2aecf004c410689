//! Tells which of a project's files the user has changed.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use ignore::{WalkBuilder, gitignore::Gitignore};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{
    cli::commands::test::Args, input::TextOr, process::program_path, project::Project,
    runtime::fingerprint, scenario::Scenario,
};

/// An editor's save is several events within a moment.
const QUIET: Duration = Duration::from_millis(10);
/// Passed over even without a .gitignore.
const OUTPUT_FOLDERS: [&str; 4] = ["target", "node_modules", "__pycache__", "vendor"];
const OUTPUT_ENDINGS: [&str; 7] = [".snap", ".snap.new", ".log", ".swp", ".tmp", "~", "/4913"];

pub struct Changes {
    root: PathBuf,
    watcher: RecommendedWatcher,
    events: UnboundedReceiver<PathBuf>,
    folders: HashSet<PathBuf>,
    ignored: Gitignore,
    /// What a run itself writes.
    outputs: HashSet<PathBuf>,
    /// A build that writes a file again, unchanged, must not start another run.
    contents: HashMap<PathBuf, String>,
}

/// The path as events name it, whether or not the file exists.
fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_default();
    let of_parent = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize()
        .ok()
        .or_else(of_parent)
        .unwrap_or(path.clone())
}

impl Changes {
    pub fn new(config: &Path, options: &Args) -> notify::Result<Self> {
        let root = real(config)
            .parent()
            .map(Path::to_owned)
            .unwrap_or_default();
        let (sender, events) = unbounded_channel();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let event = event
                .ok()
                .filter(|event| !matches!(event.kind, EventKind::Access(_)));
            event
                .into_iter()
                .flat_map(|event| event.paths)
                .for_each(|path| _ = sender.send(path));
        })?;
        let outputs = options
            .selection
            .report
            .iter()
            .filter_map(|target| target.file())
            .map(|file| real(file))
            .collect();
        let (ignored, _) = Gitignore::new(root.join(".gitignore"));
        let (folders, contents) = Default::default();
        let mut changes = Self {
            root: root.clone(),
            watcher,
            events,
            folders,
            ignored,
            outputs,
            contents,
        };
        changes.add(&root);
        Ok(changes)
    }

    /// Folders are watched one by one, since a recursive watch would take in all of `target`.
    fn add(&mut self, top: &Path) {
        let is_source = |entry: &ignore::DirEntry| {
            !OUTPUT_FOLDERS.iter().any(|name| entry.file_name() == *name)
        };
        for entry in WalkBuilder::new(top)
            .require_git(false)
            .filter_entry(is_source)
            .build()
            .flatten()
        {
            if entry.path().is_dir()
                && self
                    .watcher
                    .watch(entry.path(), RecursiveMode::NonRecursive)
                    .is_ok()
            {
                self.folders.insert(entry.into_path());
            }
        }
    }

    /// Takes in the project's files that lie outside its folder, and leaves out the programs that it builds.
    pub fn follow(&mut self, Project { config, .. }: &Project, scenarios: &[Scenario]) {
        let built = config
            .webhooks
            .iter()
            .filter(|entry| !entry.build.is_empty())
            .filter_map(|entry| entry.command.first());
        self.outputs
            .extend(built.map(|program| real(&program_path(&config.root, &program.0))));
        self.outputs
            .insert(real(&config.root.join(&config.snapshots)));
        let manifests = config.manifests.0.iter().filter_map(|source| {
            if let TextOr::Short(path) = source {
                Some(path)
            } else {
                None
            }
        });
        let files = manifests
            .chain([&config.scenarios])
            .chain(scenarios.iter().map(|scenario| &scenario.file));
        for path in files
            .collect::<HashSet<_>>()
            .into_iter()
            .map(|path| real(&config.root.join(path)))
        {
            let folder = if path.is_dir() {
                &path
            } else {
                path.parent().unwrap_or(&path)
            };
            if !self.folders.contains(folder) {
                self.add(folder);
            }
        }
    }

    pub fn is_scenario(&self, Project { config, .. }: &Project, path: &Path) -> bool {
        let is_manifest = |source: &TextOr<PathBuf, _>| matches!(source, TextOr::Short(m) if path.starts_with(real(&config.root.join(m))));
        let folder = real(&config.root.join(&config.scenarios));
        path.starts_with(&folder)
            && folder != self.root
            && !config.manifests.0.iter().any(is_manifest)
    }

    fn is_source(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_output = OUTPUT_FOLDERS.contains(&&*name)
            || OUTPUT_ENDINGS
                .iter()
                .any(|ending| path.to_string_lossy().ends_with(ending));
        let is_ignored =
            path.starts_with(&self.root) && self.ignored.matched(path, path.is_dir()).is_ignore();
        !(name.starts_with(['.', '#'])
            || is_output
            || is_ignored
            || path.ancestors().any(|above| self.outputs.contains(above)))
    }

    /// Waits for the next save.
    pub async fn next(&mut self) -> BTreeSet<PathBuf> {
        loop {
            let mut paths = BTreeSet::from_iter(self.events.recv().await);
            while let Ok(Some(path)) = tokio::time::timeout(QUIET, self.events.recv()).await {
                paths.insert(path);
            }
            paths.retain(|path| self.is_source(path));
            paths.retain(|path| {
                if path.is_dir() {
                    self.add(path);
                    return fs::read_dir(path).is_ok_and(|entries| {
                        entries.flatten().any(|entry| self.is_source(&entry.path()))
                    });
                }
                let contents = fs::read(path).map(fingerprint).unwrap_or_default();
                // An editor's temporary file is gone by now, and was never known.
                self.contents
                    .insert(path.clone(), contents.clone())
                    .unwrap_or_default()
                    != contents
            });
            if !paths.is_empty() {
                return paths;
            }
        }
    }
}
