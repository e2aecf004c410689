//! Another mutating hook runs after ours, and ours is then called again.

use admitkit::{Environment, Namespace, Result};
use admitkit_tests::{CLAIMS, ROOT, address, balancer, tenant};
use admitkit_webhook::{server::Router, server::options::Options};
use axum::{Json, extract::Request, routing::post};
use base64::{Engine, engine::general_purpose::STANDARD};
use clap::Parser;
use serde_json::{Value, json};

use crate::list;

/// Serves the real router in process, beside a hook that sets `spec.<field>`.
async fn with_later_hook(field: &str, value: &str) -> Result<(Environment, Namespace)> {
    let patch = STANDARD.encode(
        json!([{"op": "add", "path": format!("/spec/{field}"), "value": value}]).to_string(),
    );
    let later = async move |Json(mut review): Json<Value>| {
        review["response"] = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        Json(review)
    };
    let serve = |client| {
        let router =
            std::sync::Arc::new(Router::new(&Options::parse_from(["webhook"]), Some(client)));
        tokio::spawn(router.clone().keep_up());
        let ours = async move |request: Request| router.review(request).await;
        axum::Router::new()
            .route("/later", post(later))
            .fallback(ours)
    };
    let builder = Environment::builder()
        .manifests(format!("{ROOT}/webhook/crds.yaml"))
        .manifests(format!("{ROOT}/webhook/deploy"));
    let environment = builder.manifests("pools.yaml").serve(serve).start().await?;
    let namespace = tenant(&environment, "10.0.0.1-10.0.0.9").await?;

    let reinvoke =
        json!([{"op": "add", "path": "/webhooks/0/reinvocationPolicy", "value": "IfNeeded"}]);
    namespace
        .patch("mutatingwebhookconfiguration/admitkit-webhook", reinvoke)
        .await?
        .assert_allowed();
    let hook = json!({
        "name": "later.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "other", "name": "other", "path": "/later"}},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["loadbalancers"], "operations": ["CREATE"]}],
    });
    let registration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "later"},
        "webhooks": [hook],
    });
    namespace.create(&registration).await?.assert_allowed();
    Ok((environment, namespace))
}

async fn claimed(environment: &Environment) -> Vec<Value> {
    list(environment, CLAIMS)
        .await
        .iter()
        .map(|lease| lease["metadata"]["name"].clone())
        .collect()
}

#[tokio::test]
async fn a_reinvocation_keeps_the_one_address() -> Result<()> {
    let (environment, namespace) = with_later_hook("display-name", "changed").await?;
    let step = namespace.create(&balancer("a", &json!({}))).await?;
    assert_eq!(
        step.hooks(),
        [
            "vloadbalancer.kb.io",
            "later.example.com",
            "vloadbalancer.kb.io",
            "vloadbalancer.kb.io"
        ]
    );
    assert_eq!(
        (
            address(&step).as_str(),
            step.object()["spec"]["endpoints"].as_array().unwrap().len()
        ),
        ("10.0.0.1", 1)
    );
    assert_eq!(claimed(&environment).await, ["address-10.0.0.1"]);
    Ok(())
}

#[tokio::test]
async fn the_final_address_is_claimed_and_a_replaced_or_refused_pick_is_given_back_at_once()
-> Result<()> {
    let (environment, namespace) = with_later_hook("public-address", "192.0.2.1").await?;
    assert_eq!(
        address(&namespace.create(&balancer("a", &json!({}))).await?),
        "192.0.2.1"
    );
    assert_eq!(claimed(&environment).await, ["address-192.0.2.1"]);
    namespace
        .create(&balancer("b", &json!({})))
        .await?
        .assert_denied("holds this address");
    assert_eq!(claimed(&environment).await, ["address-192.0.2.1"]);
    Ok(())
}
