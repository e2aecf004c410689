//! The user's manifests: reading them, and the typed view of those that the harness acts on.

mod consistency;
mod declared;
mod objects;
mod selection;

use std::{collections::HashMap, path::Path};

use serde_json::Value;

pub(crate) use self::{
    declared::{Declared, declared_hooks},
    objects::{check_object, objects},
};
use super::{
    config::{Config, ManifestCommand},
    source::{self, Document, Place, Problem, Problems, TextOr},
};
use crate::k8s::{
    crd::{self, Crd},
    object::Fields,
    policy::{Binding, Policy},
};

/// Runs a command in the project's folder, and reads the manifests that it prints. Reading a
/// project starts no process by itself.
pub(crate) type Print = fn(&ManifestCommand, &Path, &Place) -> Result<Vec<Document>, Problem>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Manifests {
    /// What goes into the cluster.
    pub installed: Vec<Document>,
    /// The workloads that would run the webhook, and what the config excludes.
    pub skipped: Vec<Document>,
    pub crds: Vec<Declared<Crd>>,
    pub policies: Vec<Declared<Policy>>,
    pub bindings: Vec<Declared<Binding>>,
    /// By group and then by kind, since every step asks for its object's CRD.
    definitions: HashMap<String, HashMap<String, Definition>>,
}

/// Where a CRD is in `crds` and in `installed`.
#[derive(Clone, Copy, Debug)]
struct Definition {
    typed: usize,
    document: usize,
}

impl Manifests {
    /// Reads all that the config's `manifests` names.
    pub fn load(config: &Config, print: Print, problems: &mut Problems) -> Self {
        let mut documents = Vec::new();
        for (index, entry) in config.manifests.0.iter().enumerate() {
            let place = config.place.at("manifests").at(index);
            documents.extend(match entry {
                TextOr::Short(path) => read_files(&config.root.join(path), &place, problems),
                TextOr::Long(command) => problems
                    .keep(print(command, &config.root, &place))
                    .unwrap_or_default(),
            });
        }
        let documents = objects(documents, problems);
        let documents = objects::without_repeats(documents, problems);

        let mut manifests = Self::default();
        for document in documents {
            if selection::is_installed(&document.value, config) {
                problems.keep(manifests.add(document));
            } else {
                manifests.skipped.push(document);
            }
        }
        if problems.is_empty() {
            consistency::check(&manifests, config, problems);
        }
        manifests
    }

    fn add(&mut self, document: Document) -> Result<(), Problem> {
        objects::check_installable(&document)?;
        let object = &document.value;
        if object.is_crd() {
            let crd = Declared::read(&document, Crd::read)?;
            let definition = Definition {
                typed: self.crds.len(),
                document: self.installed.len(),
            };
            let kinds = self.definitions.entry(crd.group.clone()).or_default();
            kinds.insert(crd.names.kind.clone(), definition);
            self.crds.push(crd);
        } else if object.is_policy() {
            self.policies.push(Declared::read(&document, Policy::read)?);
        } else if object.is_policy_binding() {
            self.bindings
                .push(Declared::read(&document, Binding::read)?);
        }
        self.installed.push(document);
        Ok(())
    }

    /// The objects that are installed.
    pub fn objects(&self) -> impl Iterator<Item = &Value> + Clone {
        self.installed.iter().map(|document| &document.value)
    }

    pub fn has_policy(&self, name: &str) -> bool {
        self.policies.iter().any(|policy| policy.name == name)
    }

    fn definition(&self, group: &str, kind: &str) -> Option<Definition> {
        self.definitions.get(group)?.get(kind).copied()
    }

    /// The CRD that defines a kind.
    pub fn crd(&self, group: &str, kind: &str) -> Option<&Declared<Crd>> {
        Some(&self.crds[self.definition(group, kind)?.typed])
    }

    /// The same CRD, as it was written.
    pub fn crd_object(&self, group: &str, kind: &str) -> Option<&Value> {
        Some(&self.installed[self.definition(group, kind)?.document].value)
    }

    /// The OpenAPI schema of one version of a custom kind.
    pub fn schema(&self, group: &str, version: &str, kind: &str) -> Option<&Value> {
        crd::schema(self.crd_object(group, kind)?, version)
    }

    /// Whether some CRD is in the group.
    pub fn defines_group(&self, group: &str) -> bool {
        self.definitions.contains_key(group)
    }
}

/// The documents of a file, or of all files in a folder.
fn read_files(path: &Path, place: &Place, problems: &mut Problems) -> Vec<Document> {
    let mut files = source::files_in(path, place, problems);
    // A kustomization need not state its kind, and would then look like a broken object.
    files.retain(|file| {
        let stem = file.file_stem().unwrap_or_default();
        !stem.eq_ignore_ascii_case("kustomization")
    });
    let mut documents = Vec::new();
    for read in source::read_all(&files) {
        documents.extend(problems.keep(read).unwrap_or_default());
    }
    documents
}
