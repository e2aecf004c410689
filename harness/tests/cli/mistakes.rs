//! Mistakes in input get the file, the line and a suggestion, all at once, before anything starts.

use std::{fmt::Write, fs};

use crate::project::{Output, Project};

/// With nowhere to find a control plane, anything that started would exit with 3.
fn refused(project: &Project) -> Output {
    let output = project.run_with("KUBEBUILDER_ASSETS", "/nonexistent", &["test"]);
    output.exits(2);
    output
}

#[test]
fn all_are_told_at_once() {
    let scenarios = "\
---
---
steps: [{get: gd/a}]
---
descripton: x
steps:
  - craete: GADGET
  - delete: a
  - get: gd/a
    expect: {deneid: x}
    dryrun: true
  - create: {file: gone.yaml}
  - create: {apiVersion: v1, kind: Secret, metadata: hunter2, stringData: {key: hunter2}}
";
    let project = Project::gadget();
    project
        .configure("    replica: 2\nbackend: k3d\nmask: [{path: spec.key}]")
        .scenario("a", scenarios)
        .scenario("b", "steps:\n  - get: [unclosed\n")
        .scenario("c", "steps:\n  - get: ns/a\n\tname: a\n")
        .scenario("d", "steps:\n  - get: ns/a\n    name: {namespace}-a\n");
    let output = refused(&project);
    insta::assert_snapshot!(output.lacks("hunter2").normalized());
}

#[test]
fn a_flood_is_cut_short() {
    let step = "  - get: ns/a\n    dryrun: true\n";
    let project = Project::bare();
    project.scenario("a", &format!("steps:\n{}", step.repeat(2000)));
    refused(&project)
        .says("a.yaml:61: unknown key `dryrun`")
        .lacks("a.yaml:63:")
        .says("1970 more mistakes are not shown");
}

#[test]
fn names_are_checked_against_the_manifests() {
    let steps = "\
steps:
  - create: {apiVersion: example.com/v1, kind: Gadgit}
    expect: {hooks: chek.gadget.example.com}
";
    let project = Project::gadget();
    refused(project.scenario("a", steps))
        .says("a.yaml:2: example.com has no kind `Gadgit`")
        .says("did you mean `check.gadget.example.com`?");

    project
        .scenario("a", "steps: [{get: gd/a}]")
        .configure("    service: gadgets/other");
    refused(&project)
        .says("hooks.yaml:5: no entry of `webhooks` stands for default.gadget.example.com")
        .says("service: gadgets/webhook");

    project.edit("admitkit.yaml", "  - command", "    command");
    refused(&project)
        .says("`webhooks`: found map, expected a list")
        .lacks("stands for");
}

#[test]
fn manifests_that_cannot_work_name_the_cause() {
    let project = Project::gadget();
    let twin = project.read("deploy/crd.yaml").replace("[gd]", "[gt]");
    project
        .scenario("a", "steps: [{get: gd/a}]")
        .edit(
            "deploy/hooks.yaml",
            "v1\nkind: Mutating",
            "v1beta1\nkind: Mutating",
        )
        .write(
            "deploy/chart.yaml",
            "{{- if .Values.on }}\nkind: ConfigMap\n{{- end }}\n",
        )
        .write("deploy/values.yaml", "replicas: 1\n")
        .write("deploy/twin.yaml", &twin);
    fs::write(project.path("deploy/latin.yaml"), b"name: \xe9").unwrap();
    insta::assert_snapshot!(refused(&project).normalized());
}

#[test]
fn a_failed_manifest_command_is_quoted_whole() {
    let project = Project::bare();
    project.configure("manifests: {command: [sh, -c, 'echo one >&2; echo two >&2; exit 5']}");
    refused(&project).says("failed (exit status: 5):\none\ntwo");
}

#[test]
fn a_manifest_that_the_server_refuses_is_an_input_error() {
    let manifest = "\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dta: {}}";
    let project = Project::bare();
    project
        .configure("manifests: m.yaml")
        .write("m.yaml", manifest);
    project
        .run(&["exec", "true"])
        .exits(2)
        .says("m.yaml:2: the API server refused ConfigMap/a")
        .says("unknown field \"dta\"");
}

/// A manifest that has no mistake but what is in `data`.
fn config_map(data: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n{data}")
}

/// Fields that each hold nine aliases of the one before.
fn alias_bomb(levels: usize) -> String {
    let mut fields = "  a0: &a0 x\n".to_owned();
    for level in 1..=levels {
        let aliases = format!("*a{}, ", level - 1).repeat(9);
        writeln!(fields, "  a{level}: &a{level} [{aliases}]").unwrap();
    }
    config_map(&fields)
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep = config_map(&format!("  a: {}{}", "[".repeat(200), "]".repeat(200)));
    let project = Project::bare();
    project
        .configure("manifests: deploy")
        .scenario("a", "steps: [{get: ns/a}]")
        .write("deploy/bomb.yaml", &alias_bomb(12))
        .write(
            "deploy/bombs.yaml",
            &format!("---\n{}", alias_bomb(4)).repeat(25),
        )
        .write("deploy/deep.yaml", &deep);
    let large = fs::File::create(project.path("deploy/large.yaml")).unwrap();
    large.set_len(65 << 20).unwrap();
    insta::assert_snapshot!(refused(&project).normalized());
}

#[test]
fn endless_output_and_a_file_of_tiny_maps_are_refused() {
    let maps = format!(
        "--- [&a {{a: {{a: {{a: {{a: 1}}}}}}}}, {}]\n",
        "*a, ".repeat(1000)
    );
    let project = Project::bare();
    project
        .configure("manifests: [{command: ['yes']}, maps.yaml]")
        .write("maps.yaml", &maps.repeat(250));
    refused(&project)
        .says("the output of `yes`: it is larger than 64 MiB")
        .says("maps.yaml: it would take more than 512 MiB of memory");
}

#[test]
fn nothing_to_run_is_no_success() {
    Project::empty()
        .run(&["test"])
        .exits(2)
        .says("run `admitkit init`");

    let project = Project::bare();
    refused(project.write("tests/scenarios/README.md", "")).says("the folder holds no scenario");

    project
        .scenario("a", "steps: [{get: ns/a}]")
        .configure("backend: existing");
    refused(&project).says("the current context is never assumed");
}
