//! Mistakes in input get the file, the line and a suggestion, all at once, before anything starts.

use crate::project::{Output, Project};

/// With nowhere to find a control plane, anything that started would exit with 3.
fn refused(project: &Project) -> Output {
    let output = project.run_with("KUBEBUILDER_ASSETS", "/nonexistent", &["test"]);
    output.exits(2);
    output
}

#[test]
fn all_are_told_at_once() {
    let project = Project::gadget();
    project.configure("    replica: 2\nbackend: k3d\nmask: [{path: spec.key}]");
    let steps = "descripton: x\nsteps:\n  - craete: GADGET\n  - delete: a\n  - get: gd/a\n    expect: {deneid: x}\n    dryrun: true\n  - create: {file: gone.yaml}\n";
    project
        .scenario(
            "a",
            &format!("---\n---\nsteps: [{{get: gd/a}}]\n---\n{steps}"),
        )
        .scenario("b", "steps:\n  - get: [unclosed\n");
    refused(&project)
        .says("admitkit.yaml:5: unknown key `replica`\n  help: did you mean `replicas`?")
        .says("admitkit.yaml:6: unknown value `k3d`\n  help: did you mean `k3s`?")
        .says("admitkit.yaml:7: `mask`: a path is a JSON Pointer, such as /spec/key")
        .says("a.yaml:5: unknown key `descripton`")
        .says("a.yaml:7: unknown key `craete`\n  help: did you mean `create`?")
        .says("a.yaml:8: `a` is neither kind/name nor an earlier step's name")
        .says("a.yaml:10: unknown key `deneid`\n  help: did you mean `denied`?")
        .says("a.yaml:11: unknown key `dryrun`\n  help: did you mean `dryRun`?")
        .says("a.yaml:12: there is no file tests/scenarios/gone.yaml")
        .says("b.yaml:");
}

#[test]
fn each_of_thousands_has_its_line() {
    let project = Project::bare();
    let steps = "  - get: ns/a\n    expect: &same {code: 200}\n    dryrun: true\n  - {get: ns/a, expect: *same}\n";
    let output = refused(project.scenario("a", &format!("steps:\n{}", steps.repeat(2000))));
    let lines = output.text.lines().filter_map(|line| {
        line.split_once("a.yaml:")?
            .1
            .split(':')
            .next()?
            .parse()
            .ok()
    });
    assert_eq!(
        lines.collect::<Vec<usize>>(),
        (1..=2000).map(|step| 4 * step).collect::<Vec<_>>()
    );
}

#[test]
fn yaml_that_does_not_parse_gets_a_hint() {
    for (lines, hint) in [
        ("    name: {namespace}-a", "help: put the value in quotes"),
        (
            "    name: spec.size: too big",
            "help: put the value in quotes",
        ),
        (
            "    name:\u{a0}a\n    dryRun: true",
            "help: line 3 has a no-break space",
        ),
        ("\tname: a", "help: line 3 is indented with a tab"),
        (
            "\u{a0}   name: a\n    dryRun: true",
            "help: line 3 is indented with U+00A0",
        ),
    ] {
        refused(Project::bare().scenario("a", &format!("steps:\n  - get: ns/a\n{lines}\n")))
            .says(hint);
    }
}

#[test]
fn names_are_checked_against_the_manifests() {
    let project = Project::gadget();
    let steps = "steps:\n  - create: {apiVersion: example.com/v1, kind: Gadgit}\n    expect: {hooks: chek.gadget.example.com}\n";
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
    project.scenario("a", "steps: [{get: gd/a}]").edit(
        "deploy/hooks.yaml",
        "k8s.io/v1\nkind: Mutating",
        "k8s.io/v1beta1\nkind: Mutating",
    );
    project
        .write(
            "deploy/chart.yaml",
            "{{- if .Values.enabled }}\nkind: ConfigMap\n{{- end }}\n",
        )
        .write("deploy/values.yaml", "replicas: 1\n");
    project.write(
        "deploy/twin.yaml",
        &project.read("deploy/crd.yaml").replace("[gd]", "[gt]"),
    );
    std::fs::write(project.path("deploy/wide.yaml"), b"\xff\xfek\0").unwrap();
    refused(&project)
        .says("hooks.yaml:1: admissionregistration.k8s.io/v1beta1 has not been served since Kubernetes 1.22")
        .says("this looks like an unrendered Helm template")
        .says("values.yaml:1: this is not a Kubernetes object")
        .says("twin.yaml:1: CustomResourceDefinition/gadgets.example.com is also defined, differently, at deploy/crd.yaml:1")
        .says("wide.yaml: it is not UTF-8 text");
}

#[test]
fn a_failed_manifest_command_is_quoted_whole() {
    let project = Project::bare();
    project.configure(
        "manifests: {command: [sh, -c, 'echo one >/dev/stderr; echo two >/dev/stderr; exit 5']}",
    );
    refused(&project).says("failed (exit status: 5):\none\ntwo");
}

#[test]
fn a_manifest_that_the_server_refuses_is_an_input_error() {
    let project = Project::bare();
    project.configure("manifests: m.yaml").write(
        "m.yaml",
        "\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dta: {}}",
    );
    project
        .run(&["exec", "true"])
        .exits(2)
        .says("m.yaml:2: the API server refused ConfigMap/a")
        .says("unknown field \"dta\"");
}

#[test]
fn input_past_a_limit_is_refused() {
    let project = Project::bare();
    let bomb: String = (1..12)
        .map(|level| {
            format!(
                "a{level}: &a{level} [{}]\n",
                format!("*a{}, ", level - 1).repeat(9)
            )
        })
        .collect::<Vec<_>>()
        .concat();
    project
        .scenario("bomb", &format!("a0: &a0 x\n{bomb}"))
        .scenario(
            "deep",
            &format!("a: {}{}", "[".repeat(200), "]".repeat(200)),
        );
    std::fs::File::create(project.path("tests/scenarios/large.yaml"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    refused(&project)
        .says("bomb.yaml:")
        .says("deep.yaml:")
        .says("large.yaml: it is larger than 64 MiB");

    let project = Project::bare();
    let maps = format!(
        "--- [&a {{a: {{a: {{a: {{a: 1}}}}}}}}, {}]\n",
        "*a, ".repeat(1000)
    );
    project
        .configure("manifests: {command: ['yes']}")
        .scenario("maps", &maps.repeat(250));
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
    refused(Project::bare().write("tests/scenarios/README.md", ""))
        .says("the folder holds no scenario");
    refused(
        Project::bare()
            .scenario("a", "steps: [{get: ns/a}]")
            .configure("backend: existing"),
    )
    .says("the current context is never assumed");
}
