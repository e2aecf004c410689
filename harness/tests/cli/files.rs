//! Files as people really have them give the same result as clean ones.

use std::fs;

use crate::project::Project;

const CLEAN: &str = "
steps:
  - create:
      apiVersion: example.com/v1
      kind: Gadget
      metadata: {name: a}
      spec: {size: 8, replicas: 2, public: true}
  - get: gadget/a
";

/// The same Gadget, as `kubectl get -o yaml` and a careless edit leave it.
const FROM_KUBECTL: &str = "\
apiVersion: v1
kind: List
metadata: {resourceVersion: ''}
items:
- apiVersion: example.com/v1
  kind: Gadget
  spec:
    <<: &base {size: 010}
    replicas: 7
    replicas: 2.0
    public: yes
  metadata:
    name: a
    uid: 4c1d
    resourceVersion: '77'
    generation: 3
    creationTimestamp: '2020-01-01T00:00:00Z'
";

const AS_JSON: &str =
    "{\n\t\"steps\": [{\"create\": {\"file\": \"../my gädget.yml\"}}, {\"get\": \"GD/a\"}]\n}";

fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn in_every_form_at_once() {
    let project = Project::gadget();
    project
        .scenario("a", CLEAN)
        .run(&["test", "--update"])
        .exits(0);

    fs::remove_file(project.path("tests/scenarios/a.yaml")).unwrap();
    project.write("tests/scenarios/a.json", AS_JSON);
    let from_powershell: Vec<_> = from_windows(FROM_KUBECTL)
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    fs::write(project.path("tests/my gädget.yml"), from_powershell).unwrap();

    let [crd, hooks, server] =
        ["crd", "hooks", "server"].map(|name| project.read(&format!("deploy/{name}.yaml")));
    fs::remove_dir_all(project.path("deploy")).unwrap();
    let hooks = hooks.replace(
        "clientConfig:\n",
        "clientConfig:\n      caBundle: ${CA_BUNDLE}\n",
    );
    let from_helm = format!(
        "Pulled: example.com/gadgets:1\nDigest: sha256:00\n---\n# Source: empty.yaml\n---\n\n\
         ---\n{hooks}---\n\u{feff}{server}---\n{crd}status: {{storedVersions: []}}\n---\n"
    );
    let config = format!("kubernetes: 1.34\n{}", project.read("admitkit.yaml"));
    project
        .write("deploy/all in one.YML", &from_windows(&from_helm))
        .write("deploy/README.md", "# Deploy: it")
        .write("deploy/kustomization.yaml", "resources: [x]")
        .write("deploy/.hidden.yaml", "{")
        .write("admitkit.yaml", &from_windows(&config));
    project.run(&["test"]).exits(0).says("1 passed");
}

#[test]
fn a_path_among_the_api_servers_flags_is_relative_to_the_config() {
    let admission = "
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: restricted}
";
    let scenario = "
steps:
  - create:
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}
    expect: {invalid: PodSecurity}
";
    let project = Project::bare();
    project
        .configure("apiServerArgs: [--admission-control-config-file=admission.yaml]")
        .write("admission.yaml", admission)
        .scenario("a", scenario);
    project.run(&["test", "--update"]).exits(0);
}

/// The files in `released` are those of version 0.1.0, and must never be updated.
#[test]
fn a_project_of_the_first_release_still_passes() {
    let project = Project::gadget();
    project.copy("../tests/cli/released/gadget", "");
    project.run(&["test"]).exits(0).says("1 passed");

    let project = Project::empty();
    project.copy("../tests/cli/released/policy", "");
    project.run(&["test"]).exits(0).says("5 passed");
}
