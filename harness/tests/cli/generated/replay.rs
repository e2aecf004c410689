//! `admitkit replay`.

use std::fs::File;

use super::{project, register};
use crate::project::Output;

const POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: team}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ['', batch]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods, services, jobs]
  validations:
    - {expression: \"'team' in namespaceObject.metadata.labels\", message: it has no team}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: team}
spec: {policyName: team, validationActions: [Deny]}";

#[test]
fn groups_what_would_happen_and_shows_no_secret() {
    let project = project();
    register(&project, "Validating", "quote", &["widgets"]);
    register(&project, "Mutating", "stamp", &["secrets"]);
    project
        .write("deploy/policy.yaml", POLICY)
        .write("dump.yaml", include_str!("dump.yaml"))
        // A replay must not go near the cluster that the config names.
        .configure("backend: existing\ncluster: production");
    let reports = ["--report=json=r.json", "--report=html=r.html"];
    let output = project.run(&[&["replay", "dump.yaml"][..], &reports].concat());
    // How often progress is printed depends on the machine's speed.
    let whole = output.normalized();
    let lines = whole.lines().filter(|line| !line.contains(" as creates, "));
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));

    for text in [output.text, project.read("r.json"), project.read("r.html")] {
        assert!(text.contains("leaky"), "{text}");
        assert!(!text.contains("hunter2") && !text.contains("aHVudGVy"));
    }
}

#[test]
fn refuses_input_that_proves_nothing() {
    let project = project();
    register(&project, "Validating", "quote", &["widgets"]);
    let empty = project.run(&["replay", "-"]);
    empty.exits(2).says("there is no object to replay");

    let unmatched = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}"#;
    project.write("unmatched.json", unmatched);
    let mut command = project.command(&["replay", "-"]);
    command.stdin(File::open(project.path("unmatched.json")).unwrap());
    Output::of(&mut command)
        .exits(2)
        .says("no hook, policy or CRD of the project is about any usable object");
}
