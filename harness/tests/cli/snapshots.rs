//! A snapshot's life.

use crate::project::Project;

#[test]
fn is_missing_then_accepted_then_changed_then_orphaned() {
    let project = Project::gadget();
    project.scenario(
        "a",
        "description: 'One: a gadget.'\nsteps:\n  - create: GADGET\n",
    );
    project
        .run_with("CI", "true", &["test"])
        .exits(1)
        .says("snapshots/a.snap does not exist yet");
    assert!(!project.path("snapshots").exists());
    project
        .run(&["test"])
        .exits(1)
        .says("+create Gadget/a: allowed");
    let pending = insta::Snapshot::from_file(&project.path("snapshots/a.snap.new")).unwrap();
    assert_eq!(pending.metadata().description(), Some("One: a gadget."));

    project
        .run(&["test", "--update"])
        .exits(0)
        .says("1 updated");
    assert_eq!(
        project.snapshot("a"),
        format!("{}\n", pending.as_text().unwrap())
    );
    assert_eq!(
        std::fs::read_dir(project.path("snapshots"))
            .unwrap()
            .count(),
        1
    );
    project
        .edit("snapshots/a.snap", "\n", "\r\n")
        .run(&["test"])
        .exits(0);

    project.edit(
        "tests/scenarios/a.yaml",
        "spec: {}",
        "spec: {tags: [managed]}",
    );
    project
        .run(&["test", "--color=always"])
        .exits(1)
        .says("tests/scenarios/a.yaml:1: the snapshot")
        .says("\u{1b}[31m-  +      - managed");

    std::fs::rename(
        project.path("tests/scenarios/a.yaml"),
        project.path("tests/scenarios/b.yaml"),
    )
    .unwrap();
    project.write(
        "snapshots/other.snap",
        "---\nexpression: mine\n---\nnot admitkit's\n",
    );
    project
        .run(&["test", "--update"])
        .exits(0)
        .says("snapshots/a.snap has no scenario")
        .lacks("other.snap");
    project.run(&["test", "--prune"]).exits(0);
    assert!(!project.path("snapshots/a.snap.new").exists());
    assert!(
        !project.path("snapshots/a.snap").exists() && project.path("snapshots/other.snap").exists()
    );
    assert_eq!(project.leftovers(), [""; 0]);
}

#[test]
fn update_never_excuses_an_unmet_expectation() {
    let project = Project::gadget();
    project.scenario(
        "a",
        "steps:\n  - create: GADGET\n  - patch: gd/a\n    merge: {spec: {replicas: 11}}\n",
    );
    let output = project.run(&["test", "--update"]);
    output
        .exits(1)
        .says("a.yaml:3: step 2 (patch Gadget/a): expected allowed, but it was denied (403)")
        .says("at most 10");
    assert!(!project.path("snapshots/a.snap").exists());
}

#[test]
fn says_when_a_hooks_change_is_pruned() {
    let project = Project::gadget();
    project.edit(
        "deploy/crd.yaml",
        "              x-kubernetes-preserve-unknown-fields: true\n",
        "",
    );
    project.edit(
        "deploy/crd.yaml",
        "                tags: {type: array, items: {type: string}}\n",
        "",
    );
    project
        .scenario("a", "steps:\n  - create: GADGET\n")
        .run(&["test", "--update"])
        .exits(0);
    assert!(
        project
            .snapshot("a")
            .contains("    but /spec/tags was pruned\n"),
        "{}",
        project.snapshot("a")
    );
}

#[test]
fn secrets_and_masked_values_are_in_nothing_that_is_written() {
    let project = Project::gadget();
    project.edit(
        "deploy/hooks.yaml",
        "resources: [pods]",
        "resources: [secrets]",
    );
    project.configure("mask: [{kind: Gadget, path: /metadata/labels/*}, {regex: 'v[0-9.]+-dev'}]");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, \
                  stringData: {password: hunter2hunter2}}";
    let gadget = "{apiVersion: example.com/v1, kind: Gadget, \
                  metadata: {name: a, labels: {k: topsecret}}, spec: {tags: [v1.2-dev]}}";
    project.scenario(
        "a",
        &format!(
            "steps:\n  - create: {secret}\n  - get: secret/s\n  - create: {gadget}\n  - get: gd/a\n"
        ),
    );
    project.scenario(
        "b",
        &format!(
            "steps:\n  - create: {secret}\n    expect: {{object: {{data: {{password: other}}}}}}\n"
        ),
    );
    let output = project.run(&[
        "test",
        "-uv",
        "--report=json=r.json",
        "--report=html=r.html",
        "--report=junit=r.xml",
    ]);
    output
        .exits(1)
        .says("1 passed, 1 failed")
        .says("password: \"{masked}\"")
        .says("gadget: \"{masked}\"");
    let written = [
        output.text,
        project.snapshot("a"),
        project.read("r.json"),
        project.read("r.html"),
        project.read("r.xml"),
    ]
    .concat();
    for hidden in ["hunter2", "aHVudGVy", "topsecret", "v1.2-dev"] {
        assert!(!written.contains(hidden), "{hidden} is in:\n{written}");
    }
}

#[test]
fn a_fixtures_secret_and_the_namespace_are_hidden_wherever_they_turn_up() {
    let project = Project::bare();
    project.write(
        "secret.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, \
         stringData: {key: \"first line\\nsay \\\"second\\\"\"}}",
    );
    let copy = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, \
                data: {'{namespace}.txt': \"first line\\nsay \\\"second\\\"\"}}";
    project
        .configure("manifests: secret.yaml")
        .scenario("a", &format!("given: [{copy}]\nsteps: [{{get: cm/c}}]"));
    let expect = "{object: {data: {'{namespace}.txt': other}}}";
    project.scenario(
        "b",
        &format!("steps: [{{create: {copy}, expect: {expect}}}]"),
    );
    project
        .run(&["test", "--update"])
        .exits(1)
        .says("to be \"other\", but it is \"{masked}\"");
    assert!(
        project
            .snapshot("a")
            .contains("\"{namespace}.txt\": \"{masked Secret/s key}\""),
        "{}",
        project.snapshot("a")
    );
}

#[test]
fn a_masked_value_is_hidden_in_each_spelling_and_in_expectations() {
    let project = Project::gadget();
    project.configure(
        "mask: [{kind: gadgets, path: /spec/tags/0}, {kind: Gadgit, path: /spec/tags/0}]",
    );
    let given = "given: [{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a}, \
                 spec: {tags: [pä<sword]}}]";
    let copies = r"{python: 'p\u00e4<sword', go: 'pä\u003csword', base64: cMOkPHN3b3Jk}";
    let copy =
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {copies}}}");
    project.scenario(
        "a",
        &format!("{given}\nsteps: [{{create: {copy}}}, {{get: cm/c}}]"),
    );
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {pin: MTIz}}";
    project.scenario(
        "b",
        &format!("steps: [{{create: {secret}, expect: {{object: {{data: {{pin: NDU2}}}}}}}}]"),
    );
    let output = project.run(&["test", "--update"]);
    output
        .exits(1)
        .says(r#"expected /data/pin to be "{masked}", but it is "{masked, changed}""#);
    assert_eq!(
        output.text.matches("this mask met no value").count(),
        1,
        "{}",
        output.text
    );
    assert_eq!(
        project.snapshot("a").matches("{masked").count(),
        3,
        "{}",
        project.snapshot("a")
    );
}

#[test]
fn only_the_node_ports_that_the_server_picked_are_hidden() {
    let project = Project::bare();
    let ports = "[{name: a, port: 1}, {name: b, port: 2, nodePort: 30001}]";
    let spec = format!("{{type: LoadBalancer, externalTrafficPolicy: Local, ports: {ports}}}");
    let create = format!(
        "{{create: {{apiVersion: v1, kind: Service, metadata: {{name: s}}, spec: {spec}}}}}"
    );
    let patch = "{patch: svc/s, merge: {metadata: {labels: {a: b}}}}";
    project
        .scenario("a", &format!("steps: [{create}, {patch}, {{get: svc/s}}]"))
        .run(&["test", "--update"])
        .exits(0);
    project.run(&["test"]).exits(0);
    assert!(
        project.snapshot("a").contains("nodePort: 30001"),
        "{}",
        project.snapshot("a")
    );
}
