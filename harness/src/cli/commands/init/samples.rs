//! Chooses one object of each kind that a hook or a policy matches.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    sources::is_workload,
    stock,
    tree::{Tree, depth, has_word, is_sample},
};
use crate::{
    k8s::{object::Fields, resource::built_in_plural, rule::Rule},
    project::{Project, source::TextOr},
};

/// A sample with one of these in its path or name is probably meant to be refused.
const REFUSED_WORDS: [&str; 8] = [
    "bad",
    "invalid",
    "fail",
    "deny",
    "denied",
    "disallowed",
    "reject",
    "conflict",
];

/// An object for a first scenario.
pub struct Sample {
    pub object: Value,
    /// The file that holds it and nothing else, which the scenario can then refer to.
    pub file: Option<PathBuf>,
    /// It was made up from a CRD's schema, and a hook usually asks for more than that.
    pub is_from_schema: bool,
}

/// Gives the repository's own sample of each matched kind, or else one that is made up.
pub fn choose(tree: &Tree, project: &Project) -> Vec<Sample> {
    let custom = project.manifests.crds.iter();
    let custom = custom.filter_map(|crd| stock::custom(crd, &project.manifests));
    let made_up = custom.chain(stock::built_in()).map(|object| Sample {
        is_from_schema: is_custom(&object, project),
        object,
        file: None,
    });

    let policies = project
        .manifests
        .policies
        .iter()
        .flat_map(|policy| policy.rules());
    let rules: Vec<_> = project
        .hooks
        .iter()
        .flat_map(|hook| &hook.rules)
        .chain(policies)
        .collect();
    let mut kinds = BTreeSet::new();
    let mut samples = found_in(tree, project);
    samples.extend(made_up);
    samples.retain(|Sample { object, .. }| {
        let is_wanted = if rules.is_empty() {
            // A server that writes its own rules most likely guards its own kinds, or else Pods.
            let has_crds = !project.manifests.crds.is_empty();
            if has_crds {
                is_custom(object, project)
            } else {
                object.kind() == "Pod"
            }
        } else {
            rules.iter().any(|rule| is_about(rule, object, project))
        };
        is_wanted && kinds.insert(object.kind().to_lowercase())
    });
    samples
}

/// Tells whether a rule is about an object's kind.
pub fn is_about(rule: &Rule, object: &Value, project: &Project) -> bool {
    let group = object.group();
    let plural = match project.manifests.crd(group, object.kind()) {
        Some(crd) => crd.names.plural.clone(),
        // A kind whose CRD is not among the manifests cannot be created.
        None if group.contains('.') && !group.ends_with(".k8s.io") => return false,
        None => built_in_plural(object.kind()),
    };
    // A rule for all groups would give a scenario for every file in the repository.
    let names_group = rule.api_groups.iter().any(|name| name == group);
    let is_common = stock::built_in()
        .iter()
        .any(|stock| stock.kind() == object.kind());
    (names_group || (is_common && rule.has_group(group))) && rule.has_resource(&plural, "")
}

fn is_custom(object: &Value, project: &Project) -> bool {
    project
        .manifests
        .crd(object.group(), object.kind())
        .is_some()
}

/// Lists the repository's samples, the likeliest to be allowed first.
fn found_in(tree: &Tree, project: &Project) -> Vec<Sample> {
    let sources = &project.config.manifests.0;
    // Beside a kustomization or a chart, other files are its parts unless they are called samples.
    let is_rendered = sources
        .iter()
        .any(|source| matches!(source, TextOr::Long(_)));
    let mut found = Vec::new();
    for (file, objects) in &tree.objects {
        let is_manifest = sources
            .iter()
            .any(|source| matches!(source, TextOr::Short(path) if file.starts_with(path)));
        if is_manifest || (is_rendered && !is_sample(file)) {
            continue;
        }
        for object in objects.iter().filter(|object| is_whole(object, project)) {
            let is_alone = objects.len() == 1;
            let is_refused = has_word(&file.join(object.name()), &REFUSED_WORDS);
            let rank = (is_refused, !is_kubebuilders(file), !is_alone, depth(file));
            let file = is_alone.then(|| file.clone());
            found.push((
                rank,
                Sample {
                    object: object.clone(),
                    file,
                    is_from_schema: false,
                },
            ));
        }
    }
    found.sort_by_key(|(rank, _)| *rank);
    found.into_iter().map(|(_, sample)| sample).collect()
}

fn is_kubebuilders(file: &Path) -> bool {
    file.ancestors()
        .any(|folder| folder.ends_with("config/samples"))
}

/// Tells whether an object can be created as it is. A patch has a kind and a name too.
fn is_whole(object: &Value, project: &Project) -> bool {
    let has_variables = object.to_string().contains("${");
    if object.name().is_empty() || has_variables {
        return false;
    }
    if let Some(crd) = project.manifests.crd(object.group(), object.kind()) {
        let version = object.api_version().rsplit('/').next().unwrap_or_default();
        let schema = project.manifests.schema(&crd.group, version, object.kind());
        return crd.served_versions().any(|served| served.name == version)
            && schema.is_none_or(|schema| stock::has_required(object, schema));
    }
    let spec = &object["spec"];
    match object.kind() {
        "Pod" => can_run(spec),
        "Job" => can_run(&spec["template"]["spec"]),
        _ if is_workload(object) => {
            spec["selector"].is_object() && can_run(&spec["template"]["spec"])
        }
        _ => true,
    }
}

/// Tells whether a Pod's spec is complete, and needs no account but its namespace's default one.
fn can_run(spec: &Value) -> bool {
    let containers = spec.items("/containers");
    !containers.is_empty()
        && containers
            .iter()
            .all(|container| !container.text("/image").is_empty())
        && ["", "default"].contains(&spec.text("/serviceAccountName"))
}
