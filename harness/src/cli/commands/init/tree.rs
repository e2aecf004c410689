//! The files of the user's repository, and the Kubernetes objects in them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

use ignore::WalkBuilder;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    k8s::view::{self, null_as_default},
    project::{
        manifests,
        source::{self, Problems},
    },
};

/// Deep enough for `operator/config/components/webhook/patches/x.yaml`.
const DEEPEST: usize = 7;
const NOT_SEARCHED: [&str; 5] = ["vendor", "node_modules", "target", "testdata", "snapshots"];
/// A path with one of these words in it leads to an example, whatever that holds.
const SAMPLE_WORDS: [&str; 6] = ["sample", "example", "fixture", "demo", "test", "e2e"];
/// Nor does a path with one of these lead to what the project ships.
const ASIDE_WORDS: [&str; 6] = ["doc", "hack", "site", "website", "third", "tool"];

/// Where the next word starts in a name such as `BadIssuer`.
static CAMEL_HUMP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("([a-z])([A-Z])").expect("a literal pattern"));

/// What a folder holds. Each path is relative to the root.
pub struct Tree {
    pub root: PathBuf,
    /// Every file that git does not ignore, in the order of their names.
    pub files: Vec<PathBuf>,
    /// The objects of each file that holds nothing but whole objects: no patch, and no template.
    pub objects: BTreeMap<PathBuf, Vec<Value>>,
    /// The folder of each kustomization that can be built by itself.
    pub kustomizations: Vec<PathBuf>,
    /// The files and folders that some kustomization builds on.
    pub bases: BTreeSet<PathBuf>,
}

/// The parts of a `kustomization.yaml` that name other files.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Kustomization {
    kind: String,
    #[serde(deserialize_with = "null_as_default")]
    resources: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    bases: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    patches: Vec<Value>,
    #[serde(deserialize_with = "null_as_default")]
    patches_strategic_merge: Vec<Value>,
}

impl Tree {
    /// Reads a folder. What cannot be read is of no use for a config, and is left out.
    pub fn read(root: &Path) -> Self {
        let mut tree = Self {
            root: root.to_owned(),
            files: list_files(root),
            objects: BTreeMap::new(),
            kustomizations: Vec::new(),
            bases: BTreeSet::new(),
        };
        let mut patches = BTreeSet::new();
        for file in tree.files.clone() {
            if !has_extension(&file, &["yaml", "yml", "json"]) {
                continue;
            }
            if file.file_stem().is_some_and(|stem| stem == "kustomization") {
                patches.extend(tree.add_kustomization(&file));
            } else if let Some(objects) = read_objects(&root.join(&file)) {
                tree.objects.insert(file, objects);
            }
        }
        let charts = tree.charts();
        tree.objects.retain(|file, _| {
            // A patch that is switched off is named only in a comment, but is called one.
            let is_patch = patches.contains(file) || has_word(file, &["patch", "patche"]);
            !is_patch
                && !charts
                    .iter()
                    .any(|chart| file.starts_with(chart.join("templates")))
        });
        tree
    }

    /// Notes a kustomization and its bases, and lists its patches.
    fn add_kustomization(&mut self, file: &Path) -> Vec<PathBuf> {
        let folder = folder_of(file);
        let documents = source::read(&self.root.join(file)).unwrap_or_default();
        let written = documents
            .first()
            .map(|document| view::read(&document.value));
        // kustomize reports the mistakes of one that cannot be read.
        let kustomization: Kustomization = written.and_then(Result::ok).unwrap_or_default();
        if kustomization.kind != "Component" {
            self.kustomizations.push(folder.to_owned());
        }
        for base in kustomization.resources.iter().chain(&kustomization.bases) {
            self.bases.insert(resolve(folder, base));
        }
        let patches = kustomization
            .patches
            .iter()
            .chain(&kustomization.patches_strategic_merge);
        patches
            .filter_map(|patch| patch.as_str().or(patch["path"].as_str()))
            .map(|path| resolve(folder, path))
            .collect()
    }

    /// Lists the folder of each Helm chart.
    pub fn charts(&self) -> Vec<PathBuf> {
        let files = self
            .files
            .iter()
            .filter(|file| file.ends_with("Chart.yaml"));
        files.map(|file| folder_of(file).to_owned()).collect()
    }

    /// Tells whether a file exists.
    pub fn has(&self, file: impl AsRef<Path>) -> bool {
        self.root.join(file).is_file()
    }

    /// Gives a source file's text, to look for words in.
    pub fn text(&self, file: &Path) -> String {
        match fs::read(self.root.join(file)) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => {
                tracing::debug!(?file, %error, "passing over a file");
                String::new()
            }
        }
    }
}

fn list_files(root: &Path) -> Vec<PathBuf> {
    let walk = WalkBuilder::new(root)
        .max_depth(Some(DEEPEST))
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| !NOT_SEARCHED.iter().any(|name| entry.file_name() == *name))
        .build();
    let mut files = Vec::new();
    for entry in walk {
        match entry {
            Ok(entry) if entry.path().is_file() => {
                files.extend(entry.path().strip_prefix(root).map(Path::to_owned));
            }
            Ok(_) => {}
            Err(error) => tracing::debug!(%error, "passing over a folder"),
        }
    }
    files
}

/// Reads a file's objects, if it holds some and nothing else.
fn read_objects(file: &Path) -> Option<Vec<Value>> {
    let mut problems = Problems::default();
    let documents = problems.keep(source::read(file)).unwrap_or_default();
    let objects = manifests::objects(documents, &mut problems);
    if !problems.is_empty() || objects.is_empty() {
        tracing::debug!(?file, "this is no file of objects");
        return None;
    }
    Some(objects.into_iter().map(|document| document.value).collect())
}

/// Follows a relative path from a folder, without asking the file system.
fn resolve(folder: &Path, relative: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for part in Path::new(relative).components() {
        match part {
            Component::ParentDir => _ = path.pop(),
            Component::Normal(name) => path.push(name),
            _ => {}
        }
    }
    path
}

/// Gives a file's folder, which is the empty path for one at the root.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// Counts the names in a path.
pub fn depth(path: &Path) -> usize {
    path.components().count()
}

/// Tells whether a file's name has one of these extensions.
pub fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension()
        .is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}

/// Tells whether one of these words, or its plural, stands in a path. `latest` is not `test`.
pub fn has_word(path: &Path, words: &[&str]) -> bool {
    let text = path.to_string_lossy();
    let text = CAMEL_HUMP.replace_all(&text, "$1 $2").to_lowercase();
    text.split(|character: char| !character.is_alphanumeric())
        .any(|word| {
            words.contains(&word)
                || word
                    .strip_suffix('s')
                    .is_some_and(|one| words.contains(&one))
        })
}

/// Tells whether a path leads to an example or to a test's data.
pub fn is_sample(path: &Path) -> bool {
    has_word(path, &SAMPLE_WORDS)
}

/// Tells whether a path leads to something other than what the project ships.
pub fn is_aside(path: &Path) -> bool {
    is_sample(path) || has_word(path, &ASIDE_WORDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_are_found() {
        for (path, is_found) in [
            ("a/Tests/b", true),
            ("myTestPod.yaml", true),
            ("latest", false),
        ] {
            assert_eq!(has_word(Path::new(path), &["test"]), is_found, "{path}");
        }
    }
}
