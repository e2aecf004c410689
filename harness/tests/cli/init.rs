//! `admitkit init`.

use crate::project::{Project, path_with_kubectl};

#[test]
fn a_plain_folder_works_as_written() {
    let project = Project::empty();
    project
        .copy("injector/deploy", "k8s")
        .copy("injector/injector.py", "injector.py");
    project
        .run(&["init"])
        .exits(0)
        .says("Wrote admitkit.yaml")
        .says("Wrote tests/scenarios/pod/lifecycle.yaml");
    project.run(&["test", "--update"]).exits(0);
    assert!(
        project
            .snapshot("pod/lifecycle")
            .contains("+      - name: proxy"),
        "{}",
        project.snapshot("pod/lifecycle")
    );

    project
        .write("tests/scenarios/pod/lifecycle.yaml", "mine")
        .configure("# mine");
    project
        .run(&["init"])
        .exits(0)
        .says("Kept admitkit.yaml")
        .lacks("Wrote");
    assert!(
        project.read("admitkit.yaml").ends_with("# mine\n")
            && project.read("tests/scenarios/pod/lifecycle.yaml") == "mine"
    );
}

#[test]
fn policies_need_no_webhook() {
    let project = Project::empty();
    project
        .copy("policy/policies", "policies")
        .run(&["init"])
        .exits(0);
    project.run(&["test", "--update"]).exits(0);
    assert!(
        project
            .snapshot("deployment/lifecycle")
            .contains("policy owner-label warned")
    );
}

#[test]
fn a_kubebuilder_project_gets_its_samples_and_flags() {
    let project = Project::empty();
    project.copy("kubebuilder/config", "config").write(
        "cmd/main.go",
        "flag.StringVar(&a, \"health-probe-bind-address\", \":8081\", \"\")",
    );
    project
        .run_with("PATH", path_with_kubectl(), &["init"])
        .exits(0);
    let config = project.read("admitkit.yaml");
    for line in [
        "\"config/default\"]",
        "build: [go, build, -o, bin/webhook, ./cmd]",
        "probe-bind-address=127.0.0.1:{port:health}",
        "port: 9443",
    ] {
        assert!(config.contains(line), "{config}");
    }
    assert!(
        project
            .read("tests/scenarios/backup/lifecycle.yaml")
            .contains("../../../config/samples/v1_backup.yaml")
    );
}

#[test]
fn a_chart_is_rendered_by_helm() {
    let project = Project::empty();
    project
        .write("chart/Chart.yaml", "name: mesh")
        .copy("injector/deploy", "chart/templates");
    project
        .run_with("PATH", "/nonexistent", &["init"])
        .exits(2)
        .says("admitkit.yaml:3: cannot run `helm`");
    assert!(
        project
            .read("admitkit.yaml")
            .contains(r#"["helm", "template", "test", "./chart", "--include-crds"]"#)
    );
}

#[test]
fn an_empty_folder_gets_no_config() {
    let project = Project::empty();
    project
        .run(&["init"])
        .exits(2)
        .says("found no webhook registration");
    assert!(!project.path("admitkit.yaml").exists());
}
