//! Which files a run may depend on.
//!
//! Nothing tells what a build or a manifest command reads, so the scope is wide: the whole
//! repository, and each path that the config names.

use std::{
    collections::{BTreeSet, HashMap},
    env,
    path::{Component, Path, PathBuf},
};

use ignore::gitignore::Gitignore;

use crate::project::{
    config::Config,
    source::{Text, TextOr},
};

/// Tools look for these in the folders above the one that they run in.
const PROJECT_MARKERS: [&str; 6] = [
    ".git",
    "go.mod",
    "Cargo.toml",
    "package.json",
    "pyproject.toml",
    "pom.xml",
];
/// These hold downloads and build products, often more than the system lets one user watch.
const BULK_FOLDERS: [&str; 4] = ["target", "node_modules", "__pycache__", "vendor"];
/// A folder with one of these in it is a cache or a Python environment, whatever its name.
const BULK_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// The endings of snapshots, and of what editors and file managers write beside a file.
const IRRELEVANT_ENDINGS: [&str; 8] = [
    ".snap",
    ".snap.new",
    ".swp",
    ".swx",
    ".tmp",
    "~",
    "#",
    ".DS_Store",
];

/// What the change of a file means for the next run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The user works on it, so its change starts a run.
    Source,
    /// Probably a tool has written it. Its change starts no run, but the next run builds again.
    Generated,
    /// No run's result depends on it.
    Irrelevant,
}

/// The places to watch, and the role of each file in them. All paths are [`real`] ones.
#[derive(Default)]
pub struct Scope {
    /// The folders that are watched with all that is below them.
    trees: BTreeSet<PathBuf>,
    /// What the config names, which counts even if it is hidden or ignored by git.
    named: BTreeSet<PathBuf>,
    /// The files that a build's words name. One that git ignores is the build's product.
    mentioned: BTreeSet<PathBuf>,
    /// What a run itself is known to write.
    outputs: BTreeSet<PathBuf>,
    /// The `.gitignore` of each folder that has one.
    ignore_files: HashMap<PathBuf, Gitignore>,
}

impl Scope {
    /// Gives the scope of a config that may not be readable yet.
    pub fn around(config_file: &Path, reports: &[&Path]) -> Self {
        let config_file = real(config_file);
        let mut scope = Self {
            outputs: reports.iter().map(|file| real(file)).collect(),
            ..Self::default()
        };
        if let Some(root) = config_file.parent() {
            scope.trees.insert(root.to_owned());
            scope.add_projects_above(root);
        }
        scope.named.insert(config_file);
        scope
    }

    /// Adds the folders above `root` that are projects, up to the top of the repository.
    fn add_projects_above(&mut self, root: &Path) {
        for folder in root.ancestors().take_while(|folder| !is_too_wide(folder)) {
            if PROJECT_MARKERS
                .iter()
                .any(|name| folder.join(name).exists())
            {
                self.trees.insert(folder.to_owned());
            }
            if folder.join(".git").exists() {
                break;
            }
        }
    }

    /// Adds what a config names, and leaves out what it builds.
    pub fn add_config(&mut self, config: &Config) {
        let root = &config.root;
        self.name(&root.join(&config.scenarios));
        for source in &config.manifests.0 {
            match source {
                TextOr::Short(path) => self.name(&root.join(path)),
                TextOr::Long(printer) => {
                    let files = self.add_folders_in(&printer.command, root);
                    self.named.extend(files);
                }
            }
        }
        for webhook in &config.webhooks {
            let words = webhook.build.iter().chain(&webhook.command);
            let files = self.add_folders_in(words.chain(webhook.env.values()), root);
            if webhook.build.is_empty() {
                self.named.extend(files);
                continue;
            }
            self.mentioned.extend(files);
            if let Some(program) = webhook.command.first() {
                self.outputs.insert(real(&root.join(&program.0)));
            }
        }
    }

    /// Adds the folders that a command's words lead to, and gives the files that they name.
    fn add_folders_in<'a>(
        &mut self,
        words: impl IntoIterator<Item = &'a Text>,
        root: &Path,
    ) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for Text(word) in words {
            // A word may be a flag with its value, or a whole shell script.
            let pieces = word.split([' ', '=', ',', ';', '(', ')', '"', '\'']);
            for piece in pieces.chain([word.as_str()]) {
                let path = root.join(piece);
                if path.is_dir() {
                    self.add_tree(real(&path));
                } else if path.is_file() {
                    files.push(real(&path));
                } else {
                    continue;
                }
                // A script in `..` imports its neighbours, so all that is there counts.
                let climb: PathBuf = Path::new(piece)
                    .components()
                    .take_while(|part| matches!(part, Component::ParentDir | Component::CurDir))
                    .collect();
                self.add_tree(real(&root.join(climb)));
            }
        }
        files
    }

    /// Adds a file or a folder of input, which need not exist yet.
    pub fn name(&mut self, path: &Path) {
        let path = real(path);
        if path.is_dir() {
            self.add_tree(path);
        } else {
            self.named.insert(path);
        }
    }

    fn add_tree(&mut self, folder: PathBuf) {
        if !is_too_wide(&folder) {
            self.trees.insert(folder);
        }
    }

    /// Lists the folders to watch with all that is below them.
    pub fn trees(&self) -> impl Iterator<Item = &PathBuf> {
        self.trees.iter()
    }

    /// Lists the single files to watch.
    pub fn named_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.named.iter().chain(&self.mentioned)
    }

    /// Reads a folder's `.gitignore`, so that [`Self::role`] can apply it.
    pub fn read_ignore_file(&mut self, folder: &Path) {
        let file = folder.join(".gitignore");
        if file.is_file() {
            let (rules, error) = Gitignore::new(file);
            if let Some(error) = error {
                tracing::debug!(%error, "passing over a part of a .gitignore");
            }
            self.ignore_files.insert(folder.to_owned(), rules);
        }
    }

    /// Tells whether to watch a folder.
    pub fn covers(&self, folder: &Path) -> bool {
        for above in folder.ancestors() {
            if self.trees.contains(above) {
                return true;
            }
            let name = above.file_name().unwrap_or_default().to_string_lossy();
            let is_bulk = BULK_FOLDERS.contains(&&*name)
                || BULK_MARKERS
                    .iter()
                    .any(|marker| above.join(marker).exists());
            if is_bulk || name.starts_with('.') {
                return false;
            }
        }
        false
    }

    /// Tells what the change of a file means.
    pub fn role(&self, file: &Path) -> Role {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_covered = self.mentioned.contains(file)
            || file.parent().is_some_and(|folder| self.covers(folder));
        if self.outputs.contains(file) {
            Role::Irrelevant
        } else if self.named.contains(file) {
            Role::Source
        } else if !is_covered || ends_with_any(&name, &IRRELEVANT_ENDINGS) {
            Role::Irrelevant
        } else if is_yaml(file) && !name.starts_with(".#") {
            // Manifests are often generated, and then ignored by git.
            Role::Source
        } else if name.starts_with('.') || ends_with_any(&name, &[".log"]) || self.is_ignored(file)
        {
            Role::Generated
        } else {
            Role::Source
        }
    }

    /// Tells whether git ignores a file. As in git, the nearest rule that matches decides.
    fn is_ignored(&self, file: &Path) -> bool {
        let rules = file
            .ancestors()
            .filter_map(|folder| self.ignore_files.get(folder));
        rules
            .map(|rules| rules.matched_path_or_any_parents(file, false))
            .find(|found| !found.is_none())
            .is_some_and(|found| found.is_ignore())
    }
}

/// Tells whether a file's name is that of a manifest, a scenario or a fixture.
pub fn is_yaml(file: &Path) -> bool {
    ends_with_any(&file.to_string_lossy(), &[".yaml", ".yml", ".json"])
}

fn ends_with_any(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Tells whether a folder is shared by everything on the machine, and so is no one's project.
fn is_too_wide(folder: &Path) -> bool {
    let is_top_level = folder.components().count() <= 2;
    let holds_home = env::home_dir().is_some_and(|home| real(&home).starts_with(folder));
    is_top_level || holds_home || folder == real(&env::temp_dir())
}

/// Gives a path as the system's events name it, whether or not the file exists.
pub fn real(path: &Path) -> PathBuf {
    if let Ok(path) = path.canonicalize() {
        return path;
    }
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real(folder).join(name),
        _ => env::current_dir().unwrap_or_default().join(path),
    }
}
