//! The scenario language's verbs, options and expectations.

use crate::project::Project;

const CONFIG_MAP: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: gadgets}, data: {k: first}}";

#[test]
fn every_verb_and_way_to_name_an_object() {
    let project = Project::gadget();
    let steps = "
steps:
  - {name: made, create: GADGET, dryRun: true}
  - apply: GADGET
  - update: GADGET
  - {update: made, merge: {spec: {size: 2}}, expect: {object: {spec: {size: 2}}}}
  - {patch: GADGETs.example.com/a, json: [{op: add, path: /spec/size, value: -1}], expect: invalid}
  - {patch: gd/a, subresource: scale, merge: {spec: {replicas: 11}}, expect: {denied: at most, by: check.gadget.example.com}}
  - {patch: Gadget/a, merge: {metadata: {colour: red}}, expect: {invalid: unknown field}}
  - {create: GADGET, expect: {code: 409}}
  - {deleteCollection: gadgets, selector: gadget=other}
  - {delete: made, dryRun: true}
  - deleteCollection: gadgets
  - {get: made, expect: {code: 404}}
";
    project
        .scenario("a", &steps.replace("GADGETs", "Gadgets"))
        .run(&["test", "--update"])
        .exits(0);
    let snapshot = project.snapshot("a");
    let headings: Vec<_> = snapshot
        .lines()
        .filter(|line| line.starts_with(char::is_alphabetic))
        .collect();
    let expected = [
        "create Gadget/a (dry run): allowed",
        "apply Gadget/a: allowed",
        "update Gadget/a: allowed",
        "update Gadget/a: allowed",
        "patch Gadget/a: invalid, 422",
        "patch Gadget/a (scale): denied",
        "patch Gadget/a: invalid, 422",
        "create Gadget/a: invalid, 409",
        "deleteCollection Gadget (gadget=other): allowed, no hook ran",
        "delete Gadget/a (dry run): allowed",
        "deleteCollection Gadget: allowed",
        "get Gadget/a: invalid, 404",
    ];
    assert_eq!(headings, expected);
}

#[test]
fn each_expectation_can_fail() {
    let project = Project::gadget();
    let too_many = "{patch: gd/a, merge: {spec: {replicas: 11}}";
    let cases = [
        (
            format!("{too_many}, expect: invalid}}"),
            "expected invalid, but it was denied (403)",
        ),
        (
            format!("{too_many}, expect: {{denied: at least}}}}"),
            "expected the message to contain \"at least\"",
        ),
        (
            format!("{too_many}, expect: {{denied: true, code: 422}}}}"),
            "expected code 422, but got 403",
        ),
        (
            format!("{too_many}, expect: {{denied: true, by: default.gadget.example.com}}}}"),
            "but it was by {\"check.gadget.example.com\"}",
        ),
        (
            "{patch: gd/a, merge: {metadata: {nmae: b}}, expect: {invalid: metadata}}".into(),
            "got 422; add `code: 422`",
        ),
        (
            "{patch: gd/a, json: [{op: remove, path: /spec/x}], expect: invalid}".into(),
            "got 422; add `code: 422`",
        ),
        (
            "{create: {apiVersion: v1, kind: ConfigMap, dta: {}}, expect: invalid}".into(),
            "got 400; add `code: 400`",
        ),
        (
            "{create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: b}}}".into(),
            "without its `namespace`",
        ),
        (
            "{delete: gd/b, expect: invalid}".into(),
            "got 404; add `code: 404` if that is meant",
        ),
        (
            "{delete: gd/a, as: {user: guest, rbac: true}, expect: invalid}".into(),
            "got 403; add `code: 403`",
        ),
        (
            "{delete: gd/a, expect: {hooks: []}}".into(),
            "but these did: {\"check.gadget.example.com\"}",
        ),
        (
            "{delete: gd/a, expect: {warnings: old}}".into(),
            "expected a warning with \"old\"",
        ),
        (
            "{get: gd/a, expect: {object: {spec: {tags: null}}}}".into(),
            "expected /spec/tags to be absent, but it is [\"managed\"]",
        ),
        (
            "{get: gagdet/a}".into(),
            "serves no kind `gagdet`; did you mean `Gadget`?",
        ),
        (
            "{delete: gd/a, fault: {hook: check.gadget.example.com, with: error}, expect: denied}"
                .into(),
            "expected denied, but it failed (500)",
        ),
    ];
    for (index, (step, _)) in cases.iter().enumerate() {
        project.scenario(
            &index.to_string(),
            &format!("given: [GADGET]\nsteps: [{step}]"),
        );
    }
    let output = project.run(&["test", "--update"]);
    cases.iter().fold(
        output.exits(1).says("0 passed, 15 failed"),
        |output, (_, message)| output.says(message),
    );
}

#[test]
fn what_a_scenario_does_outside_its_namespace_is_taken_back() {
    let project = Project::gadget();
    project.write("deploy/fixture.yaml", CONFIG_MAP);
    let intact = "{get: cm/c, namespace: gadgets, expect: {object: {data: {k: first}}}}";
    let protected = "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: p, namespace: other, finalizers: [a.b/c], annotations: {protected: x}}}";
    for (name, step) in [
        ("a", "patch: cm/c, merge: {data: {k: second}}"),
        ("b", "delete: cm/c"),
        ("c", "deleteCollection: cm"),
    ] {
        let given = format!(
            "given: [{{apiVersion: v1, kind: Namespace, metadata: {{name: other}}}}, {protected}]"
        );
        project.scenario(
            name,
            &format!("{given}\nsteps: [{intact}, {{{step}, namespace: gadgets}}]"),
        );
    }
    project.scenario(
        "d",
        &format!("steps: [{intact}, {{get: ns/other, expect: {{code: 404}}}}]"),
    );
    project.run(&["test", "--update"]).exits(0).says("4 passed");
}

#[test]
fn a_scenarios_own_crds_registrations_labels_and_policies_are_in_effect_for_its_next_step() {
    let project = Project::gadget();
    project.write(
        "crd.yaml",
        &project
            .read("deploy/crd.yaml")
            .replace("adget", "izmo")
            .replace("[gd]", "[gz]"),
    );
    let steps = "
steps:
  - create: {file: ../../crd.yaml}
  - create: &big {apiVersion: example.com/v1, kind: Gizmo, metadata: {generateName: big-}, spec: {replicas: 11}}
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
          rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [gizmos], operations: [CREATE]}]
  - {create: *big, expect: denied}
  - {patch: 'ns/{namespace}', merge: {metadata: {labels: {exempt: 'yes'}}}}
  - {create: *big, expect: {hooks: []}}
  - {patch: crd/gizmos.example.com, json: [{op: add, path: /spec/versions/0/schema/openAPIV3Schema/required, value: [status]}]}
  - {create: *big, expect: invalid}
";
    project.scenario("a", steps).scenario("b", steps);
    project.write(
        "policy.yaml",
        &std::fs::read_to_string(format!(
            "{}/policy/policies/owner.yaml",
            crate::project::EXAMPLES
        ))
        .unwrap(),
    );
    project.edit(
        "policy.yaml",
        "apiGroups: [apps], apiVersions: [v1], resources: [deployments]",
        "apiGroups: [example.com], apiVersions: [v1], resources: [gadgets]",
    );
    project.scenario(
        "c",
        "given: [{file: ../../policy.yaml}]\nsteps: [{create: GADGET, expect: {warnings: owner label}}]",
    );
    project.scenario("d", "steps: [{create: GADGET, expect: {warnings: []}}]");
    project.run(&["test", "--update"]).exits(0).says("4 passed");
}

#[test]
fn a_namespaces_new_labels_are_in_effect_without_any_webhook() {
    let project = Project::bare();
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {hostPID: true, containers: [{name: a, image: a}]}}";
    let label = "{patch: 'ns/{namespace}', merge: {metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}}}";
    project.scenario(
        "a",
        &format!(
            "steps: [{{create: {pod}, dryRun: true}}, {label}, {{create: {pod}, expect: {{invalid: PodSecurity}}}}]"
        ),
    );
    project.run(&["test", "--update"]).exits(0);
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
    project
        .edit("admitkit.yaml", "    serviceAccount: gadgets/webhook\n", "")
        .run(&["test", "--update"])
        .exits(0);
}

#[test]
fn shards_split_the_suite_and_filters_choose_from_it() {
    let project = Project::bare();
    for name in ["one/a", "one/b", "two/c"] {
        project.scenario(name, "steps: [{get: ns/default}]");
    }
    project
        .run(&["test", "-u", "--shard=1/2"])
        .exits(0)
        .says("one/a")
        .says("two/c")
        .lacks("one/b");
    project
        .run(&["test", "-u", "--shard=2/2"])
        .exits(0)
        .says("one/b")
        .says("1 scenario:");
    project
        .run(&["test", "tests/scenarios/two", "one/a"])
        .exits(0)
        .says("2 scenarios:")
        .lacks("one/b")
        .lacks("no scenario");
    project
        .run(&["test", "--shard=4/4"])
        .exits(0)
        .says("this shard has no scenario");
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
    let project = Project::bare();
    project.scenario(
        "a",
        "steps: [{name: it, get: ns/default}, {patch: it, merge: {metadata: {labels: {a: b}}}}]",
    );
    project.scenario(
        "b",
        "steps: [{get: ns/default, expect: {object: {metadata: {labels: {a: null}, annotations: {a: null}}}}}]",
    );
    project.run(&["test", "--update", "--jobs=1"]).exits(0);
}
