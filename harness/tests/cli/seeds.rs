//! A start from a seed shows what an ordinary start does.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use crate::project::{Output, Project, path_with_kubectl};

const LIST_ALL: &str = "kubectl get $(kubectl api-resources --verbs=list -o name | paste -sd, -) -A -o json >found.json; exit 7";

/// Every object that a webhook finds as it starts, by name. The project has the usual binaries, and seeds of its own.
fn found(project: &Project, version: &str) -> BTreeMap<String, Value> {
    let path = path_with_kubectl();
    let binaries = Path::new(path.split(':').next().unwrap()).parent().unwrap();
    if std::fs::create_dir(project.path("cache")).is_ok() {
        std::os::unix::fs::symlink(binaries, project.path("cache/bin")).unwrap();
    }
    let webhook = json!({"command": ["sh", "-c", LIST_ALL, "{port}"], "env": {"PATH": path, "KUBECACHEDIR": "kubectl"}});
    let config = json!({"kubernetes": version, "manifests": "manifests", "webhooks": [webhook]});
    let mut command = project
        .write("admitkit.yaml", &config.to_string())
        .command(&["exec", "true"]);
    Output::of(command.env("ADMITKIT_CACHE", project.path("cache")))
        .exits(3)
        .says("exit status: 7");

    let mut list: Value = serde_json::from_str(&project.read("found.json")).unwrap();
    let objects = list["items"].as_array_mut().unwrap().drain(..);
    // A Lease belongs to one server process, and the harness writes its markers while the webhook starts.
    let objects = objects
        .filter(|object| object["kind"] != "Lease" && object["metadata"]["name"] != "admitkit");
    let named = |object: Value| {
        let words = [
            &object["kind"],
            &object["metadata"]["namespace"],
            &object["metadata"]["name"],
        ];
        (
            words
                .map(|word| word.as_str().unwrap_or_default())
                .join("/"),
            object,
        )
    };
    objects.map(named).collect()
}

/// `KUBERNETES_VERSION=1.29 cargo test seeds` checks another version.
#[test]
fn give_the_same_built_in_objects() {
    let version = std::env::var("KUBERNETES_VERSION").unwrap_or("1.34".into());
    let project = Project::empty();
    project.write("manifests/none.yaml", "");
    let [mut ordinary, mut seeded] = [(); 2].map(|()| found(&project, &version));
    assert!(
        ordinary.contains_key("ClusterRole//view")
            && ordinary.contains_key("PriorityClass//system-node-critical")
    );
    assert_eq!(
        ordinary.keys().collect::<Vec<_>>(),
        seeded.keys().collect::<Vec<_>>()
    );

    let [first, second] = [&mut ordinary, &mut seeded].map(|objects| {
        objects
            .remove("ConfigMap/kube-system/extension-apiserver-authentication")
            .unwrap()
    });
    assert_ne!(
        first["data"]["client-ca-file"], second["data"]["client-ca-file"],
        "each run has its own authority"
    );
    // Equal uids also show that the second start did come from the seed.
    for ((name, mut ordinary), mut seeded) in ordinary.into_iter().zip(seeded.into_values()) {
        ordinary["metadata"]["resourceVersion"].take();
        seeded["metadata"]["resourceVersion"].take();
        assert_eq!(ordinary, seeded, "{name}");
    }
}

#[test]
fn hold_a_large_bundle_of_crds() {
    let project = Project::empty();
    for name in ('a'..='e').map(|letter| format!("k{letter}")) {
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "description": "x".repeat(1_000_000)}});
        let spec = json!({
            "group": "example.com", "scope": "Cluster", "names": {"plural": format!("{name}s"), "kind": name.to_uppercase()},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        });
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{name}s.example.com")}, "spec": spec,
        });
        project.write(&format!("manifests/{name}.json"), &crd.to_string());
    }
    let uid = || {
        found(&project, "1.34")["CustomResourceDefinition//kes.example.com"]["metadata"]["uid"]
            .clone()
    };
    assert_eq!(uid(), uid());
}

#[test]
fn start_under_a_policy_that_refuses_the_servers_own_writes() {
    let project = Project::bare();
    let policy = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: quota}
spec:
  paramKind: {apiVersion: v1, kind: LimitRange}
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}
  validations: [{expression: 'true'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: quota}
spec: {policyName: quota, validationActions: [Deny], paramRef: {name: absent, parameterNotFoundAction: Deny}}";
    project
        .write("policy.yaml", policy)
        .configure("manifests: policy.yaml");
    for _ in ["ordinary", "seeded"] {
        project.run(&["exec", "true"]).exits(0);
    }
}
