//! Makes sure that documents are Kubernetes objects, and that a cluster could hold them all.

use std::collections::{HashMap, hash_map::Entry};

use serde_json::Value;

use crate::{
    k8s::object::{self, Fields},
    project::source::{self, Document, Place, Problem, Problems},
};

/// The objects in `documents`, out of their lists and without what a server once wrote into them.
pub fn objects(documents: Vec<Document>, problems: &mut Problems) -> Vec<Document> {
    let mut found = Vec::new();
    for Document { mut value, place } in documents {
        if is_list(&value) {
            found.extend(objects(list_items(value, &place), problems));
        } else if value.group() != "kustomize.config.k8s.io"
            && problems.keep(check_object(&value, &place)).is_some()
        {
            object::strip_server_metadata(&mut value);
            found.push(Document { value, place });
        }
    }
    found
}

/// A custom kind's name may end in `List` too, but its objects have names.
fn is_list(value: &Value) -> bool {
    value.kind().ends_with("List") && value.get("items").is_some() && value.name().is_empty()
}

fn list_items(mut list: Value, place: &Place) -> Vec<Document> {
    let Value::Array(items) = list["items"].take() else {
        return Vec::new();
    };
    let documents = items
        .into_iter()
        .enumerate()
        .map(|(index, value)| Document {
            value,
            place: place.at("items").at(index),
        });
    documents.collect()
}

/// Checks the fields by which an object is found.
pub fn check_object(value: &Value, place: &Place) -> Result<(), Problem> {
    if value.api_version().is_empty() {
        return Err(missing_key("apiVersion", value, place));
    }
    if value.kind().is_empty() {
        return Err(missing_key("kind", value, place));
    }
    let metadata = &value["metadata"];
    if !metadata.is_object() && !metadata.is_null() {
        return Err(place.at("metadata").problem("`metadata` must be a map"));
    }
    for key in ["name", "namespace"] {
        if !metadata[key].is_string() && !metadata[key].is_null() {
            let place = place.at("metadata").at(key);
            let problem = place.problem(format_args!("`{key}` must be text"));
            return Err(problem.help("put it in quotes"));
        }
    }
    Ok(())
}

fn missing_key(key: &str, value: &Value, place: &Place) -> Problem {
    let problem = place.problem(format_args!(
        "this is not a Kubernetes object: it has no `{key}`"
    ));
    let mut keys = value.as_object().into_iter().flat_map(|map| map.keys());
    if let Some(written) = keys.find(|written| source::nearest(written, [key]).is_some()) {
        return problem.help(format_args!("did you mean `{key}` for `{written}`?"));
    }
    let looks_like_one = ["apiVersion", "kind", "metadata"]
        .iter()
        .any(|key| value.get(key).is_some());
    if looks_like_one {
        problem
    } else {
        problem.help("name the manifests' own files, or the command that renders them")
    }
}

/// Finds what no supported cluster would take, so that the user need not wait for one to say so.
pub fn check_installable(Document { value, place }: &Document) -> Result<(), Problem> {
    let api_version = value.api_version();
    if (value.is_registration() || value.is_crd()) && api_version.ends_with("/v1beta1") {
        let help = if value.is_crd() {
            "use v1, which wants a schema for each version"
        } else {
            "use v1, and give each hook `sideEffects` and `admissionReviewVersions`"
        };
        let message = format!("{api_version} has not been served since Kubernetes 1.22");
        return Err(place.at("apiVersion").problem(message).help(help));
    }
    if value.name().is_empty() {
        let message = format!("this {} has no name", value.kind());
        return Err(place.at("metadata").problem(message));
    }
    Ok(())
}

/// Drops exact copies. Of two different objects with one name, the later would silently replace
/// the earlier, so that is a mistake.
pub fn without_repeats(documents: Vec<Document>, problems: &mut Problems) -> Vec<Document> {
    let mut kept: Vec<Document> = Vec::new();
    let mut indexes = HashMap::new();
    for document in documents {
        let object = &document.value;
        let identity = [
            object.group(),
            object.kind(),
            object.namespace(),
            object.name(),
        ];
        match indexes.entry(identity.map(str::to_owned)) {
            Entry::Vacant(vacant) => {
                vacant.insert(kept.len());
                kept.push(document);
            }
            Entry::Occupied(index) => {
                let first = &kept[*index.get()];
                if first.value != *object {
                    problems.add(defined_twice(first, &document));
                }
            }
        }
    }
    kept
}

fn defined_twice(first: &Document, second: &Document) -> Problem {
    let title = second.value.title();
    let message = format!("{title} is also defined, differently, at {}", first.place);
    let help = "rename one; if one is a kustomize patch, use `command: [kustomize, build, FOLDER]`";
    second.place.problem(message).help(help)
}
