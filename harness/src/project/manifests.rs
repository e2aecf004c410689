//! The user's manifests: reading them, and choosing what is installed.

mod hook;

use std::collections::HashMap;

use serde_json::Value;

pub(crate) use self::hook::{Hook, Phase, Rule, hooks_of};
use crate::{
    config::{Config, ManifestCommand},
    input::{self, Document, Place, Problem, Problems, TextOr},
    object::{self, Fields},
};

/// What would run the webhook in a real cluster, or point the API server at an address where nothing listens.
const NOT_INSTALLED: [(&str, &str); 12] = [
    ("", "Pod"),
    ("", "ReplicationController"),
    ("", "Service"),
    ("", "Endpoints"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("apps", "ReplicaSet"),
    ("batch", "Job"),
    ("batch", "CronJob"),
    ("apiregistration.k8s.io", "APIService"),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct Manifests {
    pub installed: Vec<Document>,
    pub skipped: Vec<Document>,
}

impl Manifests {
    /// `print` runs a command, and reads what it prints.
    pub fn load(
        config: &Config,
        print: impl Fn(&ManifestCommand, &Place) -> Result<Vec<Document>, Problem>,
        problems: &mut Problems,
    ) -> Self {
        let mut documents = Vec::new();
        for (index, source) in config.manifests.0.iter().enumerate() {
            let place = config.place.at("manifests").at(index);
            match source {
                TextOr::Short(path) => {
                    for file in input::files_in(&config.root.join(path), &place, problems) {
                        if !file
                            .file_stem()
                            .is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"))
                        {
                            documents.extend(problems.keep(input::read(&file)).unwrap_or_default());
                        }
                    }
                }
                TextOr::Long(printer) => {
                    documents.extend(problems.keep(print(printer, &place)).unwrap_or_default());
                }
            }
        }

        let mut manifests = Self::default();
        for document in without_repeats(objects(documents, problems), problems) {
            let object = &document.value;
            let names = |patterns: &[String]| {
                patterns.iter().any(|p| {
                    p.eq_ignore_ascii_case(object.kind()) || p.eq_ignore_ascii_case(&object.title())
                })
            };
            let is_workload = NOT_INSTALLED.contains(&(object.group(), object.kind()));
            // Helm runs these only in `helm test`, or to make certificates.
            let is_helm_test = object
                .text("/metadata/annotations/helm.sh~1hook")
                .starts_with("test");
            if names(&config.exclude) || ((is_workload || is_helm_test) && !names(&config.include))
            {
                manifests.skipped.push(document);
            } else if problems.keep(check(&document)).is_some() {
                manifests.installed.push(document);
            }
        }
        manifests
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> + Clone {
        self.installed.iter().map(|document| &document.value)
    }

    pub fn has_policy(&self, name: &str) -> bool {
        self.objects()
            .any(|object| object.is_policy() && object.name() == name)
    }

    pub fn hooks(&self) -> Vec<Hook> {
        self.installed
            .iter()
            .flat_map(|document| hooks_of(&document.value, &document.place))
            .collect()
    }
}

/// The objects in `documents`, out of their lists and without what a server once wrote into them.
pub(crate) fn objects(documents: Vec<Document>, problems: &mut Problems) -> Vec<Document> {
    let mut found = Vec::new();
    for Document { mut value, place } in documents {
        if value.kind().ends_with("List") && value.get("items").is_some() && value.name().is_empty()
        {
            let items = value.items("/items").iter().enumerate();
            let items = items.map(|(index, item)| Document {
                value: item.clone(),
                place: place.at("items").at(index),
            });
            found.extend(objects(items.collect(), problems));
        } else if value.group() != "kustomize.config.k8s.io"
            && problems.keep(check_object(&value, &place)).is_some()
        {
            object::strip_server_metadata(&mut value);
            found.push(Document { value, place });
        }
    }
    found
}

pub(crate) fn check_object(value: &Value, place: &Place) -> Result<(), Problem> {
    if let Some(key) = ["apiVersion", "kind"]
        .into_iter()
        .find(|key| value.text(&format!("/{key}")).is_empty())
    {
        let problem = place.problem(format_args!(
            "this is not a Kubernetes object: it has no `{key}`"
        ));
        let mut keys = value
            .as_object()
            .into_iter()
            .flat_map(serde_json::Map::keys);
        return Err(
            match keys.find(|written| input::nearest(written, [key]).is_some()) {
                Some(written) => {
                    problem.help(format_args!("did you mean `{key}` for `{written}`?"))
                }
                None if ["apiVersion", "kind", "metadata"]
                    .iter()
                    .any(|key| value.get(key).is_some()) =>
                {
                    problem
                }
                None => {
                    problem.help("name the manifests' own files, or the command that renders them")
                }
            },
        );
    }
    if value
        .get("metadata")
        .is_some_and(|metadata| !metadata.is_object() && !metadata.is_null())
    {
        return Err(place.at("metadata").problem("`metadata` must be a map"));
    }
    match ["name", "namespace"]
        .into_iter()
        .find(|key| !value["metadata"][key].is_null() && !value["metadata"][key].is_string())
    {
        Some(key) => Err(place
            .at("metadata")
            .at(key)
            .problem(format_args!("`{key}` must be text"))
            .help("put it in quotes")),
        None => Ok(()),
    }
}

fn check(Document { value, place }: &Document) -> Result<(), Problem> {
    if (value.is_registration() || value.is_crd()) && value.api_version().ends_with("/v1beta1") {
        let help = if value.is_crd() {
            "use v1, which wants a schema for each version"
        } else {
            "use v1, and give each hook `sideEffects` and `admissionReviewVersions`"
        };
        let message = format!(
            "{} has not been served since Kubernetes 1.22",
            value.api_version()
        );
        return Err(place.at("apiVersion").problem(message).help(help));
    }
    if value.name().is_empty() {
        return Err(place
            .at("metadata")
            .problem(format_args!("this {} has no name", value.kind())));
    }
    Ok(())
}

/// Of two different objects with one name, the later would silently replace the earlier.
fn without_repeats(documents: Vec<Document>, problems: &mut Problems) -> Vec<Document> {
    let mut kept: Vec<Document> = Vec::new();
    let mut seen = HashMap::new();
    for document in documents {
        let object = &document.value;
        let index = *seen
            .entry([object.group(), object.namespace(), &object.title()].join(" "))
            .or_insert(kept.len());
        match kept.get(index) {
            None => kept.push(document),
            Some(first) if first.value == *object => {}
            Some(first) => problems.add(
                (document.place.problem(format_args!(
                    "{} is also defined, differently, at {}",
                    object.title(),
                    first.place
                )))
                .help("rename one; if one is a kustomize patch, use `command: [kustomize, build, FOLDER]`"),
            ),
        }
    }
    kept
}
