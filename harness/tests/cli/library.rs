//! The Rust front, as users' tests call it.

use std::{future::Future, sync::mpsc, thread};

use admitkit::{Environment, Fault, FieldValidation, Outcome};
use axum::{Json, Router, routing::post};
use serde_json::{Value, json};

use crate::project::EXAMPLES;

const HOOK: &str = "echo.example.com";

/// A registration for ConfigMaps and Pods, as a command prints it.
fn manifests() -> [String; 2] {
    let rule = json!({
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["configmaps", "pods", "pods/exec"],
        "operations": ["*"],
    });
    let registration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "echo"},
        "webhooks": [{
            "name": HOOK,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "system", "name": "echo", "path": "/"}},
            "rules": [rule],
        }],
    });
    ["echo".into(), registration.to_string()]
}

/// Warns with who asked, and denies whatever has the word "forbidden" in it.
async fn admit(Json(review): Json<Value>) -> Json<Value> {
    let (request, user) = (&review["request"], &review["request"]["userInfo"]);
    let (name, uid, team) = (&user["username"], &user["uid"], &user["extra"]["team"]);
    let response = json!({
        "uid": request["uid"],
        "allowed": !request["object"].to_string().contains("forbidden"),
        "status": {"code": 403, "message": "that is forbidden"},
        "warnings": [format!("from {name} {uid} {team}")],
    });
    Json(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}

async fn shared() -> admitkit::Result<Environment> {
    Environment::builder()
        .manifests_from(manifests())
        .serve(|_| Router::new().route("/", post(admit)))
        .start_shared()
        .await
}

fn config_map(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// Runs a future as `#[tokio::test]` does.
fn as_test(test: impl Future<Output = admitkit::Result<()>>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_all()
        .build()
        .unwrap()
        .block_on(test)
        .unwrap();
}

#[test]
fn tests_that_make_the_same_cluster_scoped_object_take_turns() {
    let class = json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "contested"},
        "value": 1,
    });
    let test = async || {
        // A second namespace of the same test must not keep the first one waiting.
        let (first, second) = (
            shared().await?.namespace().await?,
            shared().await?.namespace().await?,
        );
        first.create(&class).await?.assert_allowed();
        drop(first);
        second
            .get("priorityclass/contested")
            .await?
            .assert_allowed();
        Ok(())
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| as_test(test()));
        }
    });
}

#[test]
fn a_test_that_panics_leaves_nothing_for_the_next() {
    let (sender, receiver) = mpsc::channel();
    let failing = thread::spawn(move || {
        as_test(async {
            let namespace = shared().await?.namespace().await?;
            let step = namespace.create(&config_map("left", &json!({}))).await?;
            sender.send(namespace.name().to_owned()).unwrap();
            step.assert_denied("");
            Ok(())
        });
    });
    assert!(failing.join().is_err());
    as_test(async {
        let namespace = shared().await?.namespace_with().serial().await?;
        let step = namespace
            .get("cm/left")
            .in_namespace(receiver.recv().unwrap())
            .await?;
        assert_eq!(step.code(), 404);
        Ok(())
    });
}

#[tokio::test]
async fn a_request_says_all_that_a_step_can() -> admitkit::Result<()> {
    let namespace = shared()
        .await?
        .namespace_with()
        .label("team", "blue")
        .await?;
    let parent = namespace
        .create(&config_map("parent", &json!({})))
        .named("parent")
        .as_user("ada", &["staff"])
        .user_uid("7")
        .user_extra("team", &["blue"])
        .expect(json!({"hooks": HOOK, "warnings": r#"from "ada" "7" ["blue"]"#}))
        .await?;

    let mut child = config_map("child", &json!({"parent": "{step:parent/metadata/uid}"}));
    child["typo"] = true.into();
    let child = namespace
        .create(&child)
        .field_validation(FieldValidation::Warn)
        .expect(json!({"cel": "object.data.parent.size() == 36", "warnings": "unknown field"}))
        .await?;
    assert_eq!(
        child.object()["data"]["parent"],
        parent.object()["metadata"]["uid"]
    );

    let change = json!({"data": {"word": "forbidden"}});
    namespace
        .update_with("parent", change)
        .await?
        .assert_denied("that is forbidden");
    let refused = namespace.get("parent").as_user("ada", &[]).rbac().await?;
    assert_eq!((refused.outcome(), refused.code()), (Outcome::Invalid, 403));
    Ok(())
}

#[tokio::test]
async fn pods_connections_and_written_steps_reach_the_hook() -> admitkit::Result<()> {
    let namespace = shared().await?.namespace().await?;
    let job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "a"},
        "spec": {"template": {"spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "a", "image": "forbidden"}],
        }}},
    });
    namespace
        .create(&job)
        .pods()
        .await?
        .assert_denied("that is forbidden");

    let steps = "
given: [{apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {containers: [{name: b, image: b}]}}]
steps: [{delete: pod/b, dryRun: true}]";
    let transcript = namespace.play(steps).await?;
    assert!(
        transcript.starts_with("delete Pod/b (dry run): allowed"),
        "{transcript}"
    );

    let exec = namespace
        .connect("pod/b", "exec")
        .option("command", ["forbidden"]);
    exec.option("stdout", true)
        .await?
        .assert_denied("that is forbidden");
    Ok(())
}

#[tokio::test]
async fn what_does_not_hold_is_an_error() -> admitkit::Result<()> {
    let namespace = shared().await?.namespace().await?;
    let object = config_map("a", &json!({}));
    let requests = [
        (
            namespace.create(&object).expect("denied"),
            "expected denied, but it was allowed",
        ),
        (
            namespace.get("cm/a").expect(json!({"denyed": true})),
            "did you mean `denied`?",
        ),
        (
            namespace
                .get("cm/a")
                .fault(HOOK, Fault::Drop)
                .expect("allowed"),
            "never fired",
        ),
        (namespace.get("cm/a").rbac(), "call `as_user`"),
        (
            namespace.connect("pod/a", "exec").option("comand", ["sh"]),
            "no option `comand`",
        ),
        (namespace.run(["false"]), "exit"),
    ];
    for (request, text) in requests {
        let error = request.await.unwrap_err().to_string();
        assert!(error.contains(text), "{error}");
    }

    let mistyped = shared()
        .await?
        .namespace_with()
        .profile("strict")
        .policies(["limits"]);
    let error = mistyped.await.unwrap_err().to_string();
    assert!(
        error.contains("no profile `strict`") && error.contains("`limits`"),
        "{error}"
    );
    Ok(())
}

#[tokio::test]
async fn manifest_commands_do_not_hold_up_other_environments() -> admitkit::Result<()> {
    let namespace = shared().await?.namespace().await?;
    let folder = tempfile::tempdir().unwrap();
    // There are more of them than the harness has threads. Each ends once the step has been sent.
    let script = r#"touch "$0/$1"; until [ -e "$0/sent" ]; do sleep 0.05; done; exit 1"#;
    let names = ["one", "two", "three"];
    let starts = names.map(|name| {
        let command = ["sh", "-c", script, folder.path().to_str().unwrap(), name];
        tokio::spawn(Environment::builder().manifests_from(command).start())
    });
    while !names.iter().all(|name| folder.path().join(name).exists()) {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    namespace
        .create(&config_map("a", &json!({})))
        .await?
        .assert_allowed();
    std::fs::write(folder.path().join("sent"), "").unwrap();
    for start in starts {
        assert!(start.await.unwrap().unwrap_err().is_input());
    }
    Ok(())
}

#[tokio::test]
async fn each_namespace_has_its_own_profile_and_policies() -> admitkit::Result<()> {
    let server = r#"echo "$MODE"; exec python3 -m http.server -b 127.0.0.1 "$0""#;
    let environment = Environment::builder()
        .manifests(format!("{EXAMPLES}/policy/policies/owner.yaml"))
        .command(["sh", "-c", server, "{port}"])
        .set("/webhooks/0/url", "http://127.0.0.1:{port}")
        .env("MODE", "lenient")
        .set("/profiles/strict/env/MODE", "strict")
        .start()
        .await?;
    let plain = environment.namespace().await?;
    let none: [&str; 0] = [];
    let strict = environment
        .namespace_with()
        .profile("strict")
        .policies(none)
        .await?;
    let deployment = format!("{EXAMPLES}/policy/tests/scenarios/deployment.yaml");
    let unowned = json!({"file": deployment, "set": {"/metadata/labels": null}});
    let steps = json!({"steps": [{"create": unowned}]});

    let transcript = plain.play(&steps.to_string()).await?;
    assert!(transcript.contains("policy "), "{transcript}");
    assert!(environment.replicas()[0].log().starts_with("lenient"));

    let transcript = strict.play(&steps.to_string()).await?;
    assert!(!transcript.contains("policy "), "{transcript}");
    assert!(environment.replicas()[0].log().starts_with("strict"));
    Ok(())
}
