//! `admitkit init`. Only the first two tests start a cluster.

use crate::project::{Project, path_with_kubectl};

const GO_MAIN: &str = "package main\nfunc main() {}\n";

/// A server's registration, Service and Deployment, in the namespace `box`.
const SHIPPED: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: box}
webhooks:
  - name: box.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: box, name: hooks}}
    objectSelector: {matchLabels: {boxed: "yes"}}
    rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE]}]
---
apiVersion: v1
kind: Service
metadata: {namespace: box, name: hooks}
spec: {selector: {app: box}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: box, name: box}
spec:
  selector: {matchLabels: {app: box}}
  template:
    metadata: {labels: {app: box}}
    spec:
      containers:
        - {name: kube-rbac-proxy, image: proxy}
        - {name: server, image: "example.com/boxd:1"}
"#;

/// It has a kind and a name, but cannot be created.
const PATCH: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: box, name: box}
spec: {template: {spec: {containers: [{name: server, imagePullPolicy: Never}]}}}
";

/// A policy that applies in the namespaces that have its name as a label.
const POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  paramKind: PARAMETER
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [RESOURCE], operations: ["*"]}]
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec:
  policyName: NAME
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {NAME: enforce}}}
"#;

/// Runs `init`, and gives its output and the config that it wrote.
fn init(project: &Project) -> String {
    let output = project.run_with("PATH", kubectl_alone(), &["init"]);
    format!("{}\n{}", output.normalized(), project.read("admitkit.yaml"))
}

/// Gives a `PATH` on which there is kubectl, and neither kustomize nor Helm.
fn kubectl_alone() -> String {
    path_with_kubectl().split(':').next().unwrap().to_owned()
}

#[test]
fn a_plain_folder_works_as_written_and_a_second_run_keeps_all() {
    let project = Project::empty();
    project
        .copy("injector/deploy", "k8s")
        .copy("injector/injector.py", "injector.py");
    insta::assert_snapshot!(init(&project));
    project.run(&["test", "--update"]).exits(0);
    let snapshot = project.snapshot("pod/lifecycle");
    assert!(snapshot.contains("+      - name: proxy"), "{snapshot}");

    project
        .write("tests/scenarios/pod/lifecycle.yaml", "mine")
        .configure("# mine");
    project
        .run(&["init"])
        .exits(0)
        .says("Kept admitkit.yaml")
        .lacks("Wrote");
    assert!(project.read("admitkit.yaml").ends_with("# mine\n"));
    assert_eq!(project.read("tests/scenarios/pod/lifecycle.yaml"), "mine");
}

#[test]
fn policies_need_no_webhook() {
    let project = Project::empty();
    project
        .copy("policy/policies", "policies")
        .run(&["init"])
        .exits(0);
    project.run(&["test", "--update"]).exits(0);
    let snapshot = project.snapshot("deployment/lifecycle");
    assert!(snapshot.contains("policy owner-label warned"), "{snapshot}");
}

#[test]
fn a_kubebuilder_project_gets_its_workload_and_its_samples() {
    let project = Project::empty();
    let main = format!("{GO_MAIN}// sigs.k8s.io/controller-runtime BackupReconciler");
    project
        .copy("kubebuilder/config", "config")
        .write("cmd/main.go", &main);
    insta::assert_snapshot!(init(&project));
    let scenario = project.read("tests/scenarios/backup/lifecycle.yaml");
    assert!(
        scenario.contains("../../../config/samples/v1_backup.yaml"),
        "{scenario}"
    );
}

#[test]
fn says_that_a_custom_kinds_sample_is_made_up() {
    let project = Project::empty();
    project
        .copy("gadget/deploy", "deploy")
        .run(&["init"])
        .exits(0)
        .says("Check tests/scenarios/gadget/lifecycle.yaml: no sample was found");
    project.run(&["init"]).lacks("no sample was found");
}

#[test]
fn finds_a_nested_kustomization_and_module_and_takes_no_patch_for_a_sample() {
    let project = Project::empty();
    project
        .write("core/config/base/all.yaml", SHIPPED)
        .write(
            "core/config/base/kustomization.yaml",
            "resources: [all.yaml]",
        )
        .write(
            "core/config/prod/kustomization.yaml",
            "resources: [../base]",
        )
        .write("test/e2e/never-pull.yaml", PATCH)
        .write("core/go.mod", "module example.com/box")
        .write("core/cmd/boxctl/main.go", &format!("{GO_MAIN}// webhook"))
        .write("core/cmd/boxd/main.go", GO_MAIN);
    let config = init(&project);
    let scenario = project.read("tests/scenarios/deployment/lifecycle.yaml");
    insta::assert_snapshot!(format!("{config}\n{scenario}"));
}

#[test]
fn lists_the_servers_settings_and_one_of_two_copies_and_names_a_doubt() {
    let config_map = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}}";
    let project = Project::empty();
    project
        .write("config/box.yaml", SHIPPED)
        .write(
            "config/log.yaml",
            &config_map.replace("NAME", "log, namespace: box"),
        )
        .write(
            "config/unrelated.yaml",
            &config_map.replace("NAME", "unrelated"),
        )
        .write("releases/v1/box.yaml", &SHIPPED.replace("boxd:1", "boxd:0"))
        .write(
            "ci/account.yaml",
            &config_map.replace("ConfigMap", "ServiceAccount"),
        )
        .write("cmd/one/main.go", GO_MAIN)
        .write("cmd/two/main.go", GO_MAIN);
    insta::assert_snapshot!(init(&project));
}

#[test]
fn starts_a_script_as_its_image_does() {
    let project = Project::empty();
    project
        .write("deploy/box.yaml", SHIPPED)
        .write("src/box/main.py", "")
        .write("src/box/app.py", "")
        .write(
            "Dockerfile",
            "FROM python\nCMD uvicorn box.app:api --host 0.0.0.0",
        );
    let written = init(&project);
    let command = r#"[env, PYTHONPATH=src, uvicorn, "box.app:api", --host, 127.0.0.1]"#;
    assert!(
        written.contains(command) && !written.contains("Check"),
        "{written}"
    );
}

#[test]
fn opts_in_only_to_the_policies_that_can_judge_the_sample() {
    let project = Project::empty();
    for (name, resource, parameter) in [
        ("wanted", "pods", "null"),
        ("unrelated", "secrets", "null"),
        ("unconfigured", "pods", "{apiVersion: v1, kind: ConfigMap}"),
    ] {
        let policy = POLICY.replace("NAME", name).replace("RESOURCE", resource);
        project.write(
            &format!("policies/{name}.yaml"),
            &policy.replace("PARAMETER", parameter),
        );
    }
    project.run(&["init"]).exits(0);
    let scenario = project.read("tests/scenarios/pod/lifecycle.yaml");
    assert!(
        scenario.contains("  labels:\n    wanted: enforce\nsteps:"),
        "{scenario}"
    );
}

#[test]
fn says_what_to_fill_in_where_it_finds_no_program() {
    let project = Project::empty();
    project.copy("tutorial/deploy", "deploy");
    insta::assert_snapshot!(init(&project));
    project
        .run(&["test"])
        .exits(2)
        .says("a webhook needs a `command`");
}

#[test]
fn writes_nothing_where_it_can_read_no_manifests() {
    let project = Project::empty();
    project
        .run(&["init"])
        .exits(2)
        .says("found no webhook registration");

    project
        .write("chart/Chart.yaml", "name: box")
        .write("chart/templates/all.yaml", SHIPPED);
    let output = project.run_with("PATH", kubectl_alone(), &["init"]);
    insta::assert_snapshot!(output.normalized());
    assert!(!project.path("admitkit.yaml").exists());
}
