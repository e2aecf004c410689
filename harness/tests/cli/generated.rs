//! `fuzz` and `replay`: requests that no scenario spells out.

mod against;
mod fuzz;
mod replay;

use serde_json::json;

use crate::project::{Output, Project};

/// A project with the Widget CRD and the server of `hooks.py`, in which no hook is registered yet.
fn project() -> Project {
    let project = Project::bare();
    project
        .write("hooks.py", include_str!("generated/hooks.py"))
        .write(
            "deploy/widgets.yaml",
            include_str!("generated/widgets.yaml"),
        )
        .configure("manifests: [deploy]")
        .configure("webhooks:")
        .configure(r#"  - command: [python3, hooks.py, "{port}"]"#)
        .configure(r#"    url: "http://127.0.0.1:{port}""#);
    project
}

/// Registers a function of `hooks.py`. `phase` is `Mutating` or `Validating`.
fn register(project: &Project, phase: &str, function: &str, resources: &[&str]) {
    let service = json!({"namespace": "hooks", "name": "hooks", "path": format!("/{function}")});
    let rule = json!({
        "apiGroups": ["", "example.com"],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": resources,
    });
    let registration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": format!("{phase}WebhookConfiguration"),
        "metadata": {"name": function},
        "webhooks": [{
            "name": format!("{function}.example.com"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": service},
            "rules": [rule],
        }],
    });
    let file = format!("deploy/{function}.json");
    project.write(&file, &registration.to_string());
}

/// The ids of the cases that failed, sorted.
fn failures(output: &Output) -> Vec<&str> {
    let (cases, _) = output.text.split_once("Summary").unwrap();
    let lines = cases.lines().map(str::trim);
    let mut ids: Vec<_> = lines.filter_map(|it| it.strip_prefix("FAIL ")).collect();
    ids.sort_unstable();
    ids
}

/// Makes the findings' scenarios the project's only ones.
fn adopt_findings(project: &Project) {
    project.configure("scenarios: findings");
}
