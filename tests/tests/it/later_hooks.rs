//! Another mutating hook runs after ours, and ours is then called again.

use std::sync::Arc;

use admitkit::{Environment, Namespace, Result};
use admitkit_tests::{ROOT, address, balancer, tenant};
use admitkit_webhook::server::{Router, options::Options};
use axum::{Json, extract::Request, routing::post};
use base64::{Engine, engine::general_purpose::STANDARD};
use clap::Parser;
use serde_json::{Value, json};

use crate::cluster::{HELD, POOL, allocate, claims};

/// The real router, and at `/later` a hook that answers with `patch`.
fn both_hooks(client: kube::Client, patch: &Value) -> axum::Router {
    let router = Arc::new(Router::new(&Options::parse_from(["webhook"]), Some(client)));
    tokio::spawn(router.clone().keep_up());
    let patch = STANDARD.encode(patch.to_string());
    let later = post(async move |Json(mut review): Json<Value>| {
        let uid = review["request"]["uid"].take();
        review["response"] =
            json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch});
        Json(review)
    });
    axum::Router::new()
        .route("/later", later)
        .fallback(async move |request: Request| router.review(request).await)
}

/// Its name sorts after ours, and so its hook runs later.
fn later_registration() -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "later"},
        "webhooks": [{
            "name": "later.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "other", "name": "other", "path": "/later"}},
            "rules": [{
                "apiGroups": ["*"],
                "apiVersions": ["*"],
                "resources": ["loadbalancers"],
                "operations": ["CREATE"],
            }],
        }],
    })
}

/// Serves the real router in process, beside a hook that sets `spec.<field>`.
async fn with_later_hook(field: &str, value: &str) -> Result<(Environment, Namespace)> {
    let patch = json!([{"op": "add", "path": format!("/spec/{field}"), "value": value}]);
    let environment = Environment::builder()
        .manifests(format!("{ROOT}/webhook/crds.yaml"))
        .manifests(format!("{ROOT}/webhook/deploy"))
        .manifests("pools.yaml")
        .serve(move |client| both_hooks(client, &patch))
        .start()
        .await?;
    let namespace = tenant(&environment, POOL).await?;

    let path = "/webhooks/0/reinvocationPolicy";
    let reinvoke = json!([{"op": "add", "path": path, "value": "IfNeeded"}]);
    let ours = "mutatingwebhookconfiguration/admitkit-webhook";
    namespace.patch(ours, reinvoke).await?.assert_allowed();
    namespace
        .create(&later_registration())
        .await?
        .assert_allowed();
    Ok((environment, namespace))
}

#[tokio::test]
async fn a_reinvocation_keeps_the_one_address() -> Result<()> {
    const OURS: &str = "vloadbalancer.kb.io";
    let (environment, namespace) = with_later_hook("display-name", "changed").await?;
    let step = namespace.create(&balancer("a", &json!({}))).await?;
    assert_eq!(step.hooks(), [OURS, "later.example.com", OURS, OURS]);
    assert_eq!(address(&step), "10.0.0.1");
    assert_eq!(
        step.object()["spec"]["endpoints"].as_array().unwrap().len(),
        1
    );
    assert_eq!(claims(&environment).await, ["address-10.0.0.1"]);
    Ok(())
}

#[tokio::test]
async fn the_final_address_is_claimed_and_a_replaced_pick_is_given_back_at_once() -> Result<()> {
    let (environment, namespace) = with_later_hook("public-address", "192.0.2.1").await?;
    assert_eq!(allocate(&namespace, "a").await?, "192.0.2.1");
    assert_eq!(claims(&environment).await, ["address-192.0.2.1"]);
    namespace
        .create(&balancer("b", &json!({})))
        .await?
        .assert_denied(HELD);
    assert_eq!(claims(&environment).await, ["address-192.0.2.1"]);
    Ok(())
}
