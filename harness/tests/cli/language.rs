//! The scenario language's verbs, options and expectations.

use std::fs;

use crate::project::{EXAMPLES, Project};

const EVERY_VERB: &str = "
steps:
  - {name: made, create: GADGET, dryRun: true}
  - apply: GADGET
  - update: GADGET
  - {update: made, merge: {spec: {size: 2}}, expect: {object: {spec: {size: 2}}}}
  - patch: Gadgets.example.com/a
    json: [{op: add, path: /spec/size, value: -1}]
    expect: invalid
  - patch: gd/a
    subresource: scale
    merge: {spec: {replicas: 11}}
    expect: {denied: at most, by: check.gadget.example.com}
  - {patch: Gadget/a, merge: {metadata: {colour: red}}, expect: {invalid: unknown field}}
  - {create: GADGET, expect: {code: 409}}
  - {deleteCollection: gadgets, selector: gadget=other, expect: {object: {items: []}}}
  - {delete: made, dryRun: true}
  - deleteCollection: gadgets
  - {get: made, expect: {code: 404}}
";

#[test]
fn every_verb_and_way_to_name_an_object() {
    let project = Project::gadget();
    project
        .scenario("a", EVERY_VERB)
        .run(&["test", "--update"])
        .exits(0);
    insta::assert_snapshot!(project.snapshot("a"));
}

/// A table in which each row's one step is not as expected.
const UNMET: &str = r#"
cases:
  another outcome:
    step: &many {patch: gd/a, merge: {spec: {replicas: 11}}, expect: invalid}
  another message:
    step: {<<: *many, expect: {denied: at least}}
  another code:
    step: {<<: *many, expect: {denied: true, code: 422}}
  another hook:
    step: {<<: *many, expect: {denied: true, by: default.gadget.example.com}}
  a typo in a patch:
    step: {patch: gd/a, merge: {metadata: {nmae: b}}, expect: {invalid: metadata}}
  a patch that does not apply:
    step: {patch: gd/a, json: [{op: remove, path: /spec/x}], expect: invalid}
  a typo in an object:
    step: {create: {apiVersion: v1, kind: ConfigMap, dta: {}}, expect: invalid}
  a missing namespace:
    step: {create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: b}}}
  a missing object:
    step: {delete: gd/b, expect: invalid}
  a missing right:
    step: {delete: gd/a, as: {user: guest, rbac: true}, expect: invalid}
  other hooks:
    step: {delete: gd/a, expect: {hooks: []}}
  no warning:
    step: {delete: gd/a, expect: {warnings: old}}
  another object:
    step: {get: gd/a, expect: {object: {spec: {tags: null}}}}
  an unknown kind:
    step: {get: gagdet/a}
  a broken call:
    step: {delete: gd/a, fault: {hook: check.gadget.example.com, with: error}, expect: denied}
given: [GADGET]
steps: ["{case:step}"]
"#;

#[test]
fn each_expectation_can_fail() {
    let project = Project::gadget();
    let output = project.scenario("a", UNMET).run(&["test", "--update"]);
    output.exits(1).says("0 passed, 15 failed");
    for message in [
        "expected invalid, but it was denied (403)",
        "expected the message to contain \"at least\"",
        "expected code 422, but got 403",
        "but it was by {\"check.gadget.example.com\"}",
        "a.yaml:12: step 1 (patch Gadget/a): expected invalid, but got 422; add `code: 422`",
        "a.yaml:14: step 1 (patch Gadget/a): expected invalid, but got 422; add `code: 422`",
        "got 400; add `code: 400`",
        "without its `namespace`",
        "got 404; add `code: 404` if that is meant",
        "got 403; add `code: 403`",
        "but these did: {\"check.gadget.example.com\"}",
        "expected a warning with \"old\"",
        "expected /spec/tags to be absent, but it is [\"managed\"]",
        "serves no kind `gagdet`; did you mean `Gadget`?",
        "expected denied, but it failed (500)",
    ] {
        output.says(message);
    }
}

const SHARED_FIXTURE: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: gadgets}, data: {k: first}}";

/// Each row finds the fixture intact and the other namespace free, and then spoils both.
const WRITES_OUTSIDE: &str = r#"
cases:
  patch: {step: {patch: cm/c, namespace: gadgets, merge: {data: {k: second}}}}
  delete: {step: {delete: cm/c, namespace: gadgets}}
  deleteCollection: {step: {deleteCollection: cm, namespace: gadgets}}
  through a name: {step: {patch: intact, merge: {data: {k: second}}}}
  last: {step: {get: intact}}
steps:
  - {name: intact, get: cm/c, namespace: gadgets, expect: {object: {data: {k: first}}}}
  - create: {apiVersion: v1, kind: Namespace, metadata: {name: other}}
  - create:
      apiVersion: example.com/v1
      kind: Gadget
      metadata: {name: p, namespace: other, finalizers: [a.b/c], annotations: {protected: x}}
  - "{case:step}"
"#;

#[test]
fn what_a_scenario_does_outside_its_namespace_is_taken_back() {
    let project = Project::gadget();
    project
        .write("deploy/fixture.yaml", SHARED_FIXTURE)
        .scenario("a", WRITES_OUTSIDE);
    project.run(&["test", "--update"]).exits(0).says("5 passed");
}

const OWN_REGISTRATION: &str = "
steps:
  - create: {file: ../../crd.yaml}
  - create: &big
      apiVersion: example.com/v1
      kind: Gizmo
      metadata: {generateName: big-}
      spec: {replicas: 11}
  - create:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: gizmos}
      webhooks:
        - name: check.gizmo.example.com
          admissionReviewVersions: [v1]
          sideEffects: None
          clientConfig: {service: {namespace: gadgets, name: webhook, path: /validate}}
          namespaceSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]}
          rules:
            - apiGroups: [example.com]
              apiVersions: [v1]
              resources: [gizmos]
              operations: [CREATE]
  - {create: *big, expect: denied}
  - {patch: 'ns/{namespace}', merge: {metadata: {labels: {exempt: 'yes'}}}}
  - {create: *big, expect: {hooks: []}}
  - patch: crd/gizmos.example.com
    json: [{op: add, path: /spec/versions/0/schema/openAPIV3Schema/required, value: [status]}]
  - {create: *big, expect: invalid}
";

const OWN_POLICY: &str = "
given: [{file: ../../policy.yaml}]
steps: [{create: GADGET, expect: {warnings: owner label}}]
";

#[test]
fn a_scenarios_own_crds_registrations_labels_and_policies_are_in_effect_for_its_next_step() {
    let project = Project::gadget();
    let crd = project
        .read("deploy/crd.yaml")
        .replace("adget", "izmo")
        .replace("[gd]", "[gz]");
    let policy = fs::read_to_string(format!("{EXAMPLES}/policy/policies/owner.yaml")).unwrap();
    project
        .write("crd.yaml", &crd)
        .write("policy.yaml", &policy)
        .edit("policy.yaml", "[apps]", "[example.com]")
        .edit("policy.yaml", "[deployments]", "[gadgets]")
        .scenario("a", OWN_REGISTRATION)
        .scenario("b", OWN_REGISTRATION)
        .scenario("c", OWN_POLICY)
        .scenario("d", "steps: [{create: GADGET, expect: {warnings: []}}]");
    project.run(&["test", "--update"]).exits(0).says("4 passed");
}

#[test]
fn a_namespaces_new_labels_are_in_effect_without_any_webhook() {
    let steps = "
steps:
  - create: &pod
      apiVersion: v1
      kind: Pod
      metadata: {name: p}
      spec: {hostPID: true, containers: [{name: a, image: a}]}
    dryRun: true
  - patch: ns/{namespace}
    merge: {metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}}
  - {create: *pod, expect: {invalid: PodSecurity}}
";
    Project::bare()
        .scenario("a", steps)
        .run(&["test", "--update"])
        .exits(0);
}

#[test]
fn missing_rights_fail_here_and_not_in_production() {
    let project = Project::gadget();
    project
        .edit("deploy/server.yaml", "verbs: [create]", "verbs: [get]")
        .scenario("a", "steps: [{create: GADGET}]");
    project
        .run(&["test"])
        .exits(1)
        .says("\"system:serviceaccount:gadgets:webhook\" cannot create resource \"configmaps\"");

    project.edit("admitkit.yaml", "    serviceAccount: gadgets/webhook\n", "");
    project.run(&["test", "--update"]).exits(0);
}

#[test]
fn shards_split_the_suite_and_filters_choose_from_it() {
    let project = Project::bare();
    for name in ["one/a", "one/b", "two/c"] {
        project.scenario(name, "steps: [{get: ns/default}]");
    }
    let first = project.run(&["test", "-u", "--shard=1/2"]);
    first.exits(0).says("one/a").says("two/c").lacks("one/b");
    let second = project.run(&["test", "-u", "--shard=2/2"]);
    second.exits(0).says("one/b").says("1 scenario:");
    let empty = project.run(&["test", "--shard=4/4"]);
    empty.exits(0).says("this shard has no scenario");

    let chosen = project.run(&["test", "tests/scenarios/two", "one/a"]);
    chosen
        .exits(0)
        .says("2 scenarios:")
        .lacks("one/b")
        .lacks("no scenario");
    project
        .run(&["test", "tow"])
        .exits(2)
        .says("did you mean `two`?");
}

#[test]
fn names_a_rule_that_can_never_match() {
    let project = Project::gadget();
    project
        .edit(
            "deploy/hooks.yaml",
            "[v1], resources: [pods]",
            "[v2], resources: [pods]",
        )
        .scenario("a", "steps: [{create: GADGET}]");
    project
        .run(&["test", "-u"])
        .exits(0)
        .says("pods.gadget.example.com can never match pods: it is served in v1, not in \"v2\"");
}

#[test]
fn a_write_through_a_named_get_is_taken_back_too() {
    let write = "
steps:
  - {name: it, get: ns/default}
  - {patch: it, merge: {metadata: {labels: {a: b}}}}
";
    let read = "steps: [{get: ns/default, expect: {object: {metadata: {labels: {a: null}}}}}]";
    let project = Project::bare();
    project.scenario("a", write).scenario("b", read);
    project.run(&["test", "--update", "--jobs=1"]).exits(0);
}
