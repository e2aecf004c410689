//! What the fuzzer reaches, and that it reports all that it saw.

use super::{adopt_findings, failures, project, register};
use crate::project::Project;

/// A bound policy with one validation, on creates and updates of these resources.
fn policy(resources: &str, expression: &str) -> String {
    format!(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: owner}}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ['*']
        apiVersions: ['*']
        operations: [CREATE, UPDATE]
        resources: [{resources}]
  validations: [{{expression: \"{expression}\"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: owner}}
spec: {{policyName: owner, validationActions: [Deny]}}"
    )
}

/// It adds a letter each time that it sees an object.
const MUTATING_POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: tally}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts]}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          [JSONPatch{op: "add", path: "/metadata/annotations",
                     value: {"seen": object.metadata.?annotations.?seen.orValue("") + "x"}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: tally}
spec: {policyName: tally}"#;

#[test]
fn each_planted_bug_leaves_a_scenario_that_passes_once_it_is_fixed() {
    let project = project();
    register(&project, "Validating", "pods", &["pods", "pods/*"]);
    register(&project, "Validating", "judge", &["widgets"]);
    let rule = "x-kubernetes-validations: [{rule: \"self.note != 'no'\"}]";
    let indent = " ".repeat(14);
    project
        .write(
            "deploy/policy.yaml",
            &policy("configmaps", "size(object.data) < 99"),
        )
        .edit(
            "deploy/widgets.yaml",
            "      spec:\n",
            &format!("      spec:\n{indent}{rule}\n"),
        );
    project.write("deploy/tally.yaml", MUTATING_POLICY);
    let bugs = "update subresource long-name older-version";

    let output = project.run_with("BUGS", bugs, &["fuzz", "--seed=1", "--cases=600"]);
    let expected = [
        "broken-call: judge.example.com",
        "broken-call: pods.example.com",
        "broken-call: pods.example.com (2)",
        "broken-call: pods.example.com (3)",
        "broken-policy: owner",
        "broken-rule: widgets.example.com",
        "idempotence: tally",
    ];
    assert_eq!(failures(output.exits(1)), expected, "{}", output.text);

    adopt_findings(&project);
    let output = project.run_with("BUGS", bugs, &["test", "--update"]);
    output.exits(1).says("0 passed, 7 failed");
    project
        .edit("deploy/policy.yaml", "size(", "!has(object.data) || size(")
        .edit(
            "deploy/widgets.yaml",
            "self.note",
            "!has(self.note) || self.note",
        );
    let earlier = r#"object.metadata.?annotations.?seen.orValue("") + "#;
    project.edit("deploy/tally.yaml", earlier, "");
    let output = project.run(&["test", "--update"]);
    output.exits(0).says("7 passed, 0 failed");
}

#[test]
fn a_failure_that_does_not_recur_and_a_failing_given_fail_the_run() {
    let project = project();
    register(&project, "Validating", "pods", &["pods"]);
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: []}}";
    let scenario = format!("given: [{pod}]\nsteps: [{{get: pod/a}}]");
    project.scenario("hollow", &scenario);

    let output = project.run_with("BUGS", "once", &["fuzz", "--seed=1", "--cases=80"]);
    let expected = ["broken-call: pods.example.com", "given: hollow"];
    assert_eq!(failures(output.exits(1)), expected, "{}", output.text);
    output.says("the once bug").says("did not recur");
}

#[test]
fn a_hook_that_its_selector_leaves_out_passes_neither_the_fuzzer_nor_the_audit() {
    let project = project();
    register(&project, "Validating", "judge", &["widgets"]);
    let selector = r#""objectSelector":{"matchLabels":{"no":"object"}},"rules""#;
    let widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: 1}}";
    project
        .edit("deploy/judge.json", r#""rules""#, selector)
        .scenario("a", &format!("steps: [{{create: {widget}}}]"));
    project
        .run(&["fuzz", "--seed=1", "--cases=40"])
        .exits(2)
        .says("SKIP Widget: no hook was asked");
    project.run(&["audit"]).says("SKIP missing-parent");
}

#[test]
fn at_most_a_fifth_of_the_cases_of_built_in_kinds_are_invalid() {
    let project = Project::bare();
    project
        .write("policy.yaml", &policy("'*'", "true"))
        .configure("manifests: [policy.yaml]");
    let output = project.run(&["fuzz", "--seed=1", "--cases=800"]);
    output.exits(0).says("8 passed");
    let tallies = regex::Regex::new(r"PASS .* (\d+) invalid").unwrap();
    let invalid = tallies.captures_iter(&output.text);
    let invalid: usize = invalid.map(|it| it[1].parse::<usize>().unwrap()).sum();
    assert!((1..=160).contains(&invalid), "{}", output.text);
}
