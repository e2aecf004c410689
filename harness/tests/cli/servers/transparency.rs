//! A step ends as it would with no tap in between.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{hook, registration, with_server};
use crate::project::{Output, Project, Running, path_with_kubectl};

/// The names for which `odd.py` has an answer, and whether the API server accepts that.
const ANSWERS: [(&str, bool); 22] = [
    ("how-called", true),
    ("no-value", true),
    ("replace-no-value", true),
    ("replace-missing", true),
    ("negative-index", true),
    ("test-null", true),
    ("no-slash", true),
    ("copy-missing", true),
    ("redirect-307", true),
    ("redirect-308", true),
    ("retry-429", true),
    ("retry-503", true),
    ("status-206", true),
    ("gzip", true),
    ("plain-text", true),
    ("test-fails", false),
    ("add-root", false),
    ("remove-missing", false),
    ("redirect-302", false),
    ("redirect-loop-307", false),
    ("status-207", false),
    ("false-gzip", false),
];

fn object(name: &str) -> Value {
    let metadata = json!({"name": name, "annotations": {"a": "b"}, "finalizers": ["a.b/c"]});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "b"}})
}

fn mutating(name: &str, port: u16, bundle: &str) -> Value {
    let mut hook = hook();
    hook["failurePolicy"] = "Fail".into();
    let service = json!({"namespace": "default", "name": "hook", "path": "/slash/", "port": port});
    hook["clientConfig"] = json!({"service": service, "caBundle": STANDARD.encode(bundle)});
    let mut registration = registration(name, &hook);
    registration["kind"] = "MutatingWebhookConfiguration".into();
    registration
}

/// What a patch can have changed in an object.
fn essence(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!([
        object["data"],
        metadata["annotations"],
        metadata["finalizers"]
    ])
}

/// Each answer's result, by a registration of the test's own that leads straight to the server.
fn without_tap(project: &Project) -> Vec<Option<Value>> {
    let script = r#"echo "$KUBECONFIG" >kubeconfig; echo running; cat"#;
    let mut run = Running::start(&mut project.command(&["exec", "sh", "-c", script]));
    run.until("running");
    let path = path_with_kubectl();
    let kubectl = |arguments: &str, input: &Value| {
        project.write("input.json", &input.to_string());
        let mut command = std::process::Command::new("kubectl");
        command.env("PATH", &path).env("HOME", project.path(".tmp"));
        command.env("KUBECONFIG", project.read("kubeconfig").trim());
        command
            .args(arguments.split(' '))
            .arg(project.path("input.json"));
        serde_json::from_str::<Value>(&Output::of(&mut command).text).ok()
    };
    let spec = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
    let service = json!({"metadata": {"name": "hook"}, "spec": spec});
    kubectl(
        "create --raw /api/v1/namespaces/default/services -f",
        &service,
    )
    .unwrap();
    let direct = mutating(
        "direct",
        project.read("port").parse().unwrap(),
        &project.read("ca.crt"),
    );
    let collection = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    kubectl(&format!("create --raw {collection} -f"), &direct).unwrap();

    let create = "create --raw /api/v1/namespaces/default/configmaps?dryRun=All -f";
    // The registration and the Service take a moment to reach the API server's caches.
    let is_called = || kubectl(create, &object("a")).is_some_and(|a| a["data"]["patched"] == "yes");
    assert!((0..1000).any(|_| is_called()));
    let results = ANSWERS.map(|(name, _)| kubectl(create, &object(name)));
    results
        .iter()
        .map(|result| result.as_ref().map(essence))
        .collect()
}

#[test]
fn each_odd_answer_ends_alike_with_and_without_the_tap() {
    let mut tapped = mutating("tapped", 8443, "");
    tapped["webhooks"][0]["namespaceSelector"] = json!({"matchLabels": {"tapped": "yes"}});
    let project = with_server(include_str!("odd.py"), &tapped);
    project.configure("namespace: {labels: {tapped: 'yes'}}");
    let direct = without_tap(&project);

    for ((name, is_accepted), direct) in ANSWERS.iter().zip(&direct) {
        assert_eq!(direct.is_some(), *is_accepted, "{name} without the tap");
        let expect = if *is_accepted { "allowed" } else { "failed" };
        let step = json!({"create": object(name), "dryRun": true, "expect": expect});
        project.scenario(
            name,
            &json!({"snapshot": false, "steps": [step]}).to_string(),
        );
    }
    project.run(&["test", "--report=json=report.json"]).exits(0);
    let report: Value = serde_json::from_str(&project.read("report.json")).unwrap();
    let cases = report["runs"][0]["cases"].as_array().unwrap();
    for ((name, _), direct) in ANSWERS.iter().zip(direct) {
        let Some(direct) = direct else { continue };
        let step = &cases.iter().find(|case| case["id"] == *name).unwrap()["steps"][0];
        assert_eq!(essence(&step["object"]), direct, "{name}");
        assert_eq!(step["calls"].as_array().unwrap().len(), 1, "{name}");
    }
}

#[test]
fn a_client_config_that_no_cluster_accepts_is_not_repaired() {
    let mut hook = hook();
    hook["clientConfig"]["service"]["path"] = "/mutate_Pods".into();
    let project = with_server("serve(None)", &registration("hook", &hook));
    project
        .scenario("a", "steps: [{get: namespace/default}]")
        .run(&["test"])
        .exits(2)
        .says("manifest.json")
        .says("/mutate_Pods");
}
