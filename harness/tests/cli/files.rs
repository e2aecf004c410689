//! Files as people really have them give the same result as clean ones.

use crate::project::Project;

#[test]
fn in_every_form_at_once() {
    let project = Project::gadget();
    let clean = "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a}, spec: {size: 8, replicas: 2, public: true}}";
    project
        .scenario(
            "a",
            &format!("steps: [{{create: {clean}}}, {{get: gadget/a}}]"),
        )
        .run(&["test", "--update"])
        .exits(0);

    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let from_kubectl = "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: ''}\nitems:\n\
        - apiVersion: example.com/v1\n  kind: Gadget\n  spec:\n    <<: &base {size: 010}\n    replicas: 2.0\n    public: yes\n  metadata:\n    \
        name: a\n    uid: 4c1d\n    resourceVersion: '77'\n    generation: 3\n    creationTimestamp: '2020-01-01T00:00:00Z'\n";
    project.write("tests/my gädget.yml", &windows(from_kubectl));
    std::fs::remove_file(project.path("tests/scenarios/a.yaml")).unwrap();
    project.write(
        "tests/scenarios/a.json",
        "{\n\t\"steps\": [{\"create\": {\"file\": \"../my gädget.yml\"}}, {\"get\": \"GD/a\"}]\n}",
    );

    let [crd, hooks, server] =
        ["crd", "hooks", "server"].map(|name| project.read(&format!("deploy/{name}.yaml")));
    std::fs::remove_dir_all(project.path("deploy")).unwrap();
    let hooks = hooks.replace(
        "clientConfig:\n",
        "clientConfig:\n      caBundle: ${CA_BUNDLE}\n",
    );
    let from_helm = format!(
        "---\n# Source: empty.yaml\n---\n\n---\n{hooks}---\n{server}---\n{crd}status: {{storedVersions: []}}\n---\n"
    );
    project
        .write("deploy/all in one.YML", &windows(&from_helm))
        .write("deploy/README.md", "# Deploy: it");
    project
        .write("deploy/kustomization.yaml", "resources: [x]")
        .write("deploy/.hidden.yaml", "{");
    project.write(
        "admitkit.yaml",
        &windows(&format!(
            "kubernetes: 1.34\n{}",
            project.read("admitkit.yaml")
        )),
    );
    project.run(&["test"]).exits(0).says("1 passed");
}
