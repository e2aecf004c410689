//! The first scenario for a kind: a sample is created, changed and deleted.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::{Value, json};

use super::samples::{Sample, is_about};
use crate::{
    k8s::{object::Fields, view, yaml},
    project::Project,
};

/// The API server sets this label itself.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// What follows the step that creates the sample.
const LATER_STEPS: &str = r#"
  - patch: sample
    merge:
      metadata:
        annotations:
          example.com/changed: "yes"
  - delete: sample
"#;

/// The selectors of a hook, of a policy's constraints or of a binding.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selectors {
    namespace_selector: LabelSelector,
    object_selector: LabelSelector,
}

/// Gives the scenario's path in the scenario folder.
pub fn file_name(sample: &Sample) -> PathBuf {
    // A kind is a single word, but nothing has checked this one yet.
    let kind = sample
        .object
        .kind()
        .replace(|c: char| !c.is_alphanumeric(), "-");
    Path::new(&kind.to_lowercase()).join("lifecycle.yaml")
}

/// Gives the scenario's text.
pub fn text(sample: &Sample, project: &Project) -> String {
    let mut namespace_labels = BTreeMap::new();
    let mut object_labels = BTreeMap::new();
    for selectors in selectors_for(&sample.object, project) {
        namespace_labels.extend(wanted_labels(selectors.namespace_selector));
        object_labels.extend(wanted_labels(selectors.object_selector));
    }
    let description = format!(
        "A {} is created, changed and deleted.",
        sample.object.kind()
    );
    let mut lines = yaml::field("description", &description.into());
    if !namespace_labels.is_empty() {
        lines.extend(yaml::field(
            "namespace",
            &json!({"labels": namespace_labels}),
        ));
    }
    let creation = json!({"name": "sample", "create": subject(sample, &object_labels, project)});
    lines.extend(yaml::field("steps", &json!([creation])));
    lines.join("\n") + LATER_STEPS
}

/// Gives what the first step creates: the sample's file, or else the object itself.
fn subject(sample: &Sample, labels: &BTreeMap<String, String>, project: &Project) -> Value {
    let mut metadata = json!({});
    // Without a namespace of its own, the object goes into the scenario's.
    if !sample.object.namespace().is_empty() {
        metadata["namespace"] = Value::Null;
    }
    if !labels.is_empty() {
        metadata["labels"] = json!(labels);
    }
    if let Some(file) = &sample.file
        && let Some(way_to_root) = way_to_root(&project.config.scenarios)
    {
        let mut subject = json!({"file": way_to_root.join(file)});
        if metadata != json!({}) {
            subject["merge"] = json!({"metadata": metadata});
        }
        return subject;
    }
    if sample.object.name().is_empty() {
        metadata["name"] = "sample".into();
    }
    let mut object = sample.object.clone();
    json_patch::merge(&mut object, &json!({"metadata": metadata}));
    object
}

/// Gives the path from a kind's folder of scenarios to the root, if that folder is below the root.
fn way_to_root(scenarios: &Path) -> Option<PathBuf> {
    let mut way = PathBuf::from("..");
    for part in scenarios.components() {
        match part {
            Component::Normal(_) => way.push(".."),
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(way)
}

/// Lists the selectors that an object must meet, for the hooks and the policies to see it.
fn selectors_for(object: &Value, project: &Project) -> Vec<Selectors> {
    let mut selectors = Vec::new();
    for hook in &project.hooks {
        if hook
            .rules
            .iter()
            .any(|rule| is_about(rule, object, project))
        {
            selectors.push(Selectors {
                namespace_selector: hook.namespace_selector.clone(),
                object_selector: hook.object_selector.clone(),
            });
        }
    }
    let policies = policies_for(object, project);
    for manifest in project.manifests.objects() {
        let spec = &manifest["spec"];
        let scope = if manifest.is_policy() && policies.contains(&manifest.name()) {
            &spec["matchConstraints"]
        } else if manifest.is_policy_binding() && policies.contains(&spec.text("/policyName")) {
            &spec["matchResources"]
        } else {
            continue;
        };
        // A binding need not have any.
        selectors.extend(view::read::<Selectors>(scope));
    }
    selectors
}

/// Names the policies that can judge an object. One whose parameter is left to its users would
/// refuse everything in a namespace that opts in.
fn policies_for<'a>(object: &Value, project: &'a Project) -> Vec<&'a str> {
    let mut names = Vec::new();
    for policy in &project.manifests.policies {
        let mut rules = policy.rules().iter();
        let has_parameter = policy.spec.param_kind.as_ref().is_none_or(|parameter| {
            let mut manifests = project.manifests.objects();
            manifests.any(|manifest| manifest.kind() == parameter.kind)
        });
        if has_parameter && rules.any(|rule| is_about(rule, object, project)) {
            names.push(policy.name.as_str());
        }
    }
    names
}

/// Gives labels that meet a selector.
fn wanted_labels(selector: LabelSelector) -> BTreeMap<String, String> {
    let mut labels = selector.match_labels.unwrap_or_default();
    for requirement in selector.match_expressions.unwrap_or_default() {
        // The other two operators are met by an object without the label.
        if ["In", "Exists"].contains(&requirement.operator.as_str()) {
            let value = requirement.values.into_iter().flatten().next();
            labels.insert(requirement.key, value.unwrap_or("true".to_owned()));
        }
    }
    labels.remove(NAME_LABEL);
    labels
}
