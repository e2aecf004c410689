//! Servers as they ship: they register themselves, own their certificates, and expect a Pod.

mod guard;
#[cfg(target_os = "linux")]
mod pods;
mod routing;
mod starting;
mod transparency;

use serde_json::{Value, json};

use crate::project::Project;

const HOOK: &str = "hook.example.com";
const CREATE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

/// A hook on the creates of ConfigMaps, which fails open.
fn hook() -> Value {
    json!({
        "name": HOOK,
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "default", "name": "hook", "path": "/first"}},
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "rules": [{
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["configmaps"],
            "operations": ["CREATE"],
        }],
    })
}

fn registration(name: &str, hook: &Value) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [hook],
    })
}

/// A project whose server is this Python script, which may use all of `servers/hook.py`.
/// Its config ends within the server's entry.
fn with_server(script: &str, manifest: &Value) -> Project {
    let project = Project::empty();
    let config = r#"manifests: [manifest.json]
webhooks:
  - command: [python3, -B, server.py, "{port}", "{certDir}"]
"#;
    project
        .write("admitkit.yaml", config)
        .write("manifest.json", &manifest.to_string())
        .write("hook.py", include_str!("servers/hook.py"))
        .write("server.py", &format!("from hook import *\n{script}"));
    project
}
