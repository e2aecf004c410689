//! First scenarios: the life of one object of each kind that a hook or policy matches.

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{coverage::deciders, object::Fields, project::Project, yaml};

/// For a kind without a sample.
fn stock_objects() -> [Value; 5] {
    let pod = json!({"containers": [{"name": "app", "image": "example.com/app:1"}]});
    let labels = json!({"app": "sample"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    [
        json!({"apiVersion": "v1", "kind": "Pod", "spec": pod}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"key": "value"}}),
        json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"key": "value"}}),
        json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 80}]}}),
    ]
}

/// The least that a schema asks for.
fn least(schema: &Value) -> Value {
    let required = || {
        schema
            .texts("/required")
            .map(|name| (name.to_owned(), least(&schema["properties"][name])))
    };
    schema
        .get("default")
        .or(schema["enum"].get(0))
        .or(schema.get("minimum"))
        .cloned()
        .unwrap_or_else(|| match schema.text("/type") {
            "object" => Value::Object(required().collect()),
            "array" => json!([least(&schema["items"])]),
            "boolean" => json!(false),
            "string" => json!("sample"),
            _ => json!(1),
        })
}

fn of_crd(crd: &Value) -> Option<Value> {
    let version = crd
        .items("/spec/versions")
        .iter()
        .find(|version| version["storage"] == true)?;
    let api_version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
    let mut object = json!({"apiVersion": api_version, "kind": crd["spec"]["names"]["kind"]});
    if let Some(spec) = version.pointer("/schema/openAPIV3Schema/properties/spec") {
        object["spec"] = least(spec);
    }
    Some(object)
}

fn plural(project: &Project, object: &Value) -> String {
    let defines = |crd: &&Value| {
        crd.is_crd()
            && crd.text("/spec/group") == object.group()
            && crd.text("/spec/names/kind") == object.kind()
    };
    let guess = || {
        kube::core::ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk("", "", object.kind()))
            .plural
    };
    project
        .manifests
        .objects()
        .find(defines)
        .map_or_else(guess, |crd| crd.text("/spec/names/plural").to_owned())
}

/// The labels that the selectors at `key` ask for.
fn wanted_labels(project: &Project, key: &str) -> serde_json::Map<String, Value> {
    let scopes = project.manifests.objects().flat_map(|object| {
        [
            &object["spec"]["matchResources"],
            &object["spec"]["matchConstraints"],
        ]
    });
    let mut labels = serde_json::Map::new();
    for selector in project
        .hooks
        .iter()
        .map(|hook| &hook.declaration)
        .chain(scopes)
        .map(|scope| &scope[key])
    {
        labels.extend(
            selector["matchLabels"]
                .as_object()
                .cloned()
                .unwrap_or_default(),
        );
        for wanted in selector
            .items("/matchExpressions")
            .iter()
            .filter(|e| e["operator"] == "In" || e["operator"] == "Exists")
        {
            labels.insert(
                wanted.text("/key").to_owned(),
                wanted.texts("/values").next().unwrap_or("true").into(),
            );
        }
    }
    labels.remove("kubernetes.io/metadata.name");
    labels
}

/// Each scenario's path in the scenario folder, and its text.
pub fn scenarios(project: &Project, samples: &[(PathBuf, Value)]) -> Vec<(PathBuf, String)> {
    let rules: Vec<_> = deciders(project, project.hooks.iter().map(|hook| &**hook))
        .into_iter()
        .flat_map(|decider| decider.rules)
        .collect();
    let is_matched = |object: &Value| {
        rules.iter().any(|rule| {
            rule.has_group(object.group()) && rule.has_resource(&plural(project, object), "")
        })
    };
    let made = project
        .manifests
        .objects()
        .filter(|object| object.is_crd())
        .filter_map(of_crd)
        .chain(stock_objects());
    let is_usable =
        |object: &Value| !object.name().is_empty() && !object.to_string().contains("${");
    let found = samples
        .iter()
        .filter(|(_, object)| is_usable(object))
        .map(|(file, object)| (Some(file), object.clone()));

    let mut kinds = BTreeSet::new();
    let candidates = found
        .chain(made.map(|object| (None, object)))
        .filter(|(_, object)| is_matched(object));
    let firsts = candidates.filter(|(_, object)| kinds.insert(object.kind().to_lowercase()));
    let scenario = |(file, mut object): (Option<&PathBuf>, Value)| {
        let labels = wanted_labels(project, "objectSelector");
        let is_whole = |file: &&PathBuf| {
            samples.iter().filter(|(other, _)| other == *file).count() == 1 && labels.is_empty()
        };
        let name = file.map_or("sample", |_| object.name()).to_owned();
        let kind = object.kind().to_lowercase();
        let subject = if let Some(file) = file
            .filter(is_whole)
            .filter(|_| project.config.scenarios.is_relative())
        {
            let depth = project
                .config
                .scenarios
                .components()
                .filter(|part| matches!(part, Component::Normal(_)))
                .count()
                + 1;
            let mut subject = json!({"file": Path::new(&"../".repeat(depth)).join(file)});
            if !object.namespace().is_empty() {
                subject["merge"] = json!({"metadata": {"namespace": null}});
            }
            subject
        } else {
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"name": name, "namespace": null}}),
            );
            if !labels.is_empty() {
                json_patch::merge(&mut object, &json!({"metadata": {"labels": labels}}));
            }
            object.clone()
        };
        let mut scenario = json!({
            "description": format!("A {} is created, changed and deleted.", object.kind()),
            "steps": [
                {"name": "sample", "create": subject},
                {"patch": "sample", "merge": {"metadata": {"annotations": {"example.com/changed": "yes"}}}},
                {"delete": "sample"},
            ],
        });
        if let labels @ [_, ..] = &Vec::from_iter(wanted_labels(project, "namespaceSelector"))[..] {
            scenario["namespace"] = json!({"labels": serde_json::Map::from_iter(labels.to_vec())});
        }
        (
            Path::new(&kind).join("lifecycle.yaml"),
            yaml::scenario(&scenario),
        )
    };
    firsts.map(scenario).collect()
}
