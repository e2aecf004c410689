//! Tells a project's plain manifests from its samples and from its other YAML files.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    sources::{is_workload, lets_register},
    tree::{Tree, depth, folder_of, has_extension, is_aside},
};
use crate::k8s::{
    object::{Fields, RBAC_GROUP},
    policy::Policy,
    registration::hooks_of,
};

/// A file, and the objects in it.
type File<'a> = (&'a PathBuf, &'a Vec<Value>);

/// What the registrations and the policies refer to.
#[derive(Default)]
struct Needs {
    /// The namespaces of the hooks' Services, and of the project's accounts.
    namespaces: BTreeSet<String>,
    /// The kinds of the policies' parameters.
    parameter_kinds: BTreeSet<String>,
    /// Every text in the Pod templates of the servers, so the names of what they mount too.
    pod_texts: BTreeSet<String>,
    /// The selectors of the hooks' Services.
    selectors: Vec<Value>,
    /// The names of the hooks' Services.
    services: BTreeSet<String>,
}

/// Lists the files and folders for `manifests:`. There are none if nothing does admission.
pub fn choose(tree: &Tree) -> Vec<PathBuf> {
    let mut files: Vec<File> = tree.objects.iter().collect();
    // Examples count only in a repository that consists of them.
    if files
        .iter()
        .any(|file| !is_aside(file.0) && does_admission(*file))
    {
        files.retain(|(path, _)| !is_aside(path));
    }
    let with_admission = files.iter().copied().filter(|file| does_admission(*file));
    let Some((anchor, _)) = with_admission.min_by_key(|(path, _)| depth(path)) else {
        return Vec::new();
    };
    // A repository often holds several copies of an object. The one nearest to the hooks wins.
    files.sort_by_key(|(path, _)| (*path != anchor, distance(path, anchor)));

    let needs = Needs::of(&files);
    // Other folders hold the accounts and roles of other things, such as the project's own CI.
    let mut homes = BTreeSet::from([Path::new("rbac")]);
    for (path, objects) in &files {
        if objects.iter().any(|object| needs.is_central(object)) {
            homes.insert(top_folder(path));
        }
    }
    files.retain(|(path, _)| homes.contains(top_folder(path)));

    let mut defined = BTreeMap::new();
    let mut chosen = BTreeSet::new();
    for (path, objects) in files {
        let contradicts = objects.iter().any(|object| {
            defined
                .get(&identity(object))
                .is_some_and(|first| *first != object)
        });
        let is_needed = objects
            .iter()
            .any(|object| needs.is_central(object) || needs.is_supporting(object));
        if is_needed && !contradicts {
            defined.extend(objects.iter().map(|object| (identity(object), object)));
            chosen.insert(path.clone());
        }
    }
    shorten(chosen, tree)
}

fn does_admission((_, objects): File) -> bool {
    objects
        .iter()
        .any(|object| object.is_registration() || object.is_policy() || lets_register(object))
}

/// Gives what no two objects of a cluster share.
fn identity(object: &Value) -> [&str; 4] {
    [
        object.group(),
        object.kind(),
        object.namespace(),
        object.name(),
    ]
}

/// Counts the steps up from the anchor to the first folder that holds both files.
fn distance(file: &Path, anchor: &Path) -> usize {
    anchor
        .ancestors()
        .take_while(|folder| !file.starts_with(folder))
        .count()
}

impl Needs {
    fn of(files: &[File]) -> Self {
        let objects = files.iter().flat_map(|(_, objects)| objects.iter());
        let mut needs = Self::default();
        for object in objects.clone() {
            // Loading the chosen files reports the mistakes in them.
            let hooks = hooks_of(object).unwrap_or_default();
            for (namespace, name) in hooks.into_iter().filter_map(|hook| hook.target.service) {
                needs.namespaces.insert(namespace);
                needs.services.insert(name);
            }
            if object.kind() == "ServiceAccount" && !object.namespace().is_empty() {
                needs.namespaces.insert(object.namespace().to_owned());
            }
            if object.is_policy()
                && let Ok(policy) = Policy::read(object)
            {
                needs
                    .parameter_kinds
                    .extend(policy.spec.param_kind.map(|name| name.kind));
            }
        }
        for service in objects.clone().filter(|object| object.kind() == "Service") {
            // A server that registers itself has no hook that would name its Service.
            if needs.services.is_empty() || needs.services.contains(service.name()) {
                needs.selectors.push(service["spec"]["selector"].clone());
            }
        }
        for object in objects {
            if needs.is_server(object) {
                collect_texts(&object["spec"]["template"]["spec"], &mut needs.pod_texts);
            }
        }
        needs
    }

    /// Tells whether an object is a workload behind one of the hooks' Services.
    fn is_server(&self, object: &Value) -> bool {
        let labels = &object["spec"]["template"]["metadata"]["labels"];
        let mut selectors = self.selectors.iter().filter_map(Value::as_object);
        is_workload(object)
            && selectors.any(|selector| selector.iter().all(|(key, value)| labels[key] == *value))
    }

    /// Tells whether an object is part of admission itself, or of the server behind it.
    fn is_central(&self, object: &Value) -> bool {
        match object.kind() {
            kind if self.parameter_kinds.contains(kind) => true,
            "Service" => self.selectors.contains(&object["spec"]["selector"]),
            "ServiceAccount" | "ConfigMap" | "Secret" => self.pod_texts.contains(object.name()),
            _ => {
                object.is_registration()
                    || object.is_policy()
                    || object.is_policy_binding()
                    || object.is_crd()
                    || lets_register(object)
                    || self.is_server(object)
            }
        }
    }

    /// Tells whether the server may depend on an object that stands beside the central ones.
    fn is_supporting(&self, object: &Value) -> bool {
        let is_in_own_namespace = self.namespaces.contains(object.namespace());
        match object.kind() {
            "Namespace" | "ServiceAccount" => true,
            _ if object.group() == RBAC_GROUP => true,
            // Some servers do not mount their settings, but ask the API server for them.
            "ConfigMap" | "Secret" => is_in_own_namespace,
            // Samples are often in `default` too, but not in a namespace of the project's.
            _ => is_in_own_namespace && object.namespace() != "default",
        }
    }
}

/// Gives the folder at the root that a file is in, or the empty path for a file at the root.
fn top_folder(file: &Path) -> &Path {
    folder_of(file)
        .iter()
        .next()
        .map_or(Path::new(""), Path::new)
}

fn collect_texts(value: &Value, texts: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => _ = texts.insert(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Value::Object(fields) => fields
            .values()
            .for_each(|field| collect_texts(field, texts)),
        _ => {}
    }
}

/// Names a folder in place of its files where all of them are chosen, so that new ones count too.
fn shorten(chosen: BTreeSet<PathBuf>, tree: &Tree) -> Vec<PathBuf> {
    let left_out: Vec<_> = tree
        .files
        .iter()
        .filter(|file| has_extension(file, &["yaml", "yml", "json"]) && !chosen.contains(*file))
        .collect();
    let mut entries = BTreeSet::new();
    for file in chosen {
        let whole_folders = folder_of(&file)
            .ancestors()
            // The root will also hold the config and the scenarios.
            .filter(|folder| depth(folder) > 0)
            .take_while(|folder| !left_out.iter().any(|other| other.starts_with(folder)));
        entries.insert(whole_folders.last().unwrap_or(&file).to_owned());
    }
    entries.into_iter().collect()
}
