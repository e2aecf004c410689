//! Tables, captures, files of several objects, CEL and commands, from the file to the snapshot.

use crate::project::{GADGET, Project};

const TABLE: &str = r#"
description: A gadget has at most ten replicas.
cases:
  ten: {replicas: 10, expect: {cel: "object.spec.replicas == 10"}}
  eleven: {replicas: 11, expect: {denied: true, cel: "message.matches('at most [0-9]+')"}}
  negative:
    replicas: -1
    expect: {invalid: true, cel: "causes.exists(cause, cause.field == 'spec.replicas')"}
  a word: {replicas: many, expect: invalid, skip: the schema is not ours}
steps:
  - create: {file: gadget.yaml, set: {/spec/replicas: "{case:replicas}"}}
    expect: "{case:expect}"
"#;

const CAPTURES: &str = r#"
steps:
  - name: parent
    create: {file: gadget.yaml, set: {/spec/size: 3}}
    snapshot: false
    expect: allowed
  - create:
      apiVersion: v1
      kind: Service
      metadata:
        name: child
        annotations: {note: "{{step:parent/kind}} is {step:parent/kind}"}
        ownerReferences:
          - {apiVersion: example.com/v1, kind: Gadget, name: a, uid: "{step:parent/metadata/uid}"}
      spec:
        ports: [{name: a, port: 80}, {name: b, port: "{step:parent/spec/size}"}]
        colour: red
    fieldValidation: Warn
    expect:
      warnings: unknown field
      objectFile: wanted.yaml
      cel:
        - object.metadata.ownerReferences[0].uid == '{step:parent/metadata/uid}'
        - size(object.metadata.ownerReferences[0].uid) == 36
        - object.metadata.annotations.note == '{' + 'step:parent/kind} is Gadget'
"#;

const COMMANDS: &str = r#"
steps:
  - run: [kubectl, create, configmap, made, "--from-literal=text=$(id) 'a b' {namespace}"]
  - run: [sh, -c, 'test -f gadget.yaml && kubectl get -n "$NAMESPACE" configmap/made']
  - run: [kubectl, create, secret, generic, key, --from-literal=key=correct-horse]
  - get: configmap/made
"#;

fn project() -> Project {
    let project = Project::gadget();
    project.scenario("gadget", GADGET);
    project
}

#[test]
fn what_passes_has_a_snapshot_that_holds() {
    let project = project();
    project
        .scenario("table", TABLE)
        .scenario("captures", CAPTURES)
        .scenario("wanted", "spec: {ports: [{port: 3, protocol: TCP}]}")
        .scenario("commands", COMMANDS)
        .scenario(
            "without",
            "{snapshot: false, steps: [{create: GADGET, expect: allowed}]}",
        );
    project
        .run(&["test", "--update"])
        .exits(0)
        .says("the schema is not ours");

    let snapshots = ["table", "captures", "commands"].map(|name| project.snapshot(name));
    insta::assert_snapshot!(snapshots.join("\n"));
    assert!(!project.path("snapshots/without.snap").exists());
    project.run(&["test", "eleven"]).exits(0).says("1 passed");
}

#[test]
fn every_row_and_every_object_that_fails_is_reported() {
    let project = project();
    let several = "steps: [{create: {file: 'objects/*.yaml'}, dryRun: true}, {get: gd/never}]";
    let too_many = GADGET.replace("spec: {}", "spec: {replicas: 11}");
    project
        .scenario(
            "table",
            &TABLE
                .replace("== 10", "< 3")
                .replace("replicas: 11", "replicas: 1"),
        )
        .scenario("several", several)
        .scenario("objects/a", &format!("{too_many}\n---\nGADGET"))
        .scenario("objects/b", &too_many)
        .scenario(
            "capture",
            "steps: [{name: a, create: GADGET}, {get: 'gd/{step:a/spec/x}'}]",
        )
        .scenario(
            "command",
            "steps: [{run: [sh, -c, 'echo no luck; exit 3']}]",
        );
    insta::assert_snapshot!(project.run(&["test", "--update", "--jobs=1"]).normalized());
}

#[test]
fn errors_in_any_order_give_one_snapshot() {
    // The message is the same errors, in the order of a digit of the object's random uid.
    let policy = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: shuffled}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
  validations:
    - expression: "false"
      messageExpression: "object.metadata.uid < '8' ? '[a: low, b: high]' : '[b: high, a: low]'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: shuffled}
spec: {policyName: shuffled, validationActions: [Deny]}
"#;
    let step =
        "  - {create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}, expect: denied}\n";
    let project = Project::bare();
    project
        .configure("manifests: policy.yaml")
        .write("policy.yaml", policy)
        .scenario("a", &format!("steps:\n{}", step.repeat(30)));
    project.run(&["test", "--update"]).exits(0);
    let first = project.snapshot("a");
    assert!(first.contains("[a: low, b: high]") && first.contains("[b: high, a: low]"));

    project.run(&["test", "--update"]).exits(0).says("1 passed");
    assert_eq!(project.snapshot("a"), first);
}
