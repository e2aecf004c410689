//! A replica whose watches have gone silent still sees every acknowledged write.

use std::sync::Arc;

use admitkit::{Namespace, Result};
use admitkit_tests::{balancer, project, tenant};
use admitkit_webhook::{server::Router, server::options::Options};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use clap::Parser;
use futures::StreamExt;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use serde_json::{Value, json};
use tokio::sync::watch;

/// A client whose open responses stop, without an error, whenever `cut` is sent.
fn unreliable(client: kube::Client, cut: watch::Receiver<()>) -> kube::Client {
    let service = tower::service_fn(move |request| {
        let (client, mut cut) = (client.clone(), cut.clone());
        async move {
            cut.mark_unchanged();
            let response = client.send(request).await?;
            let unless_cut = move |frame| {
                let is_cut = cut.has_changed().unwrap_or(true);
                async move {
                    if is_cut {
                        std::future::pending().await
                    } else {
                        frame
                    }
                }
            };
            Ok::<_, kube::Error>(
                response
                    .map(|body| StreamBody::new(BodyStream::new(body).then(unless_cut).boxed())),
            )
        }
    });
    kube::Client::new(service, "default")
}

/// The address that a dry run would get.
async fn next_address(router: &Router, namespace: &Namespace) -> Value {
    let request = json!({"uid": "1", "operation": "CREATE", "namespace": namespace.name(), "dryRun": true, "object": balancer("next", &json!({}))});
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let request = http::Request::post("/mutate-epic-acnodal-io-v1-loadbalancer")
        .header("content-type", "application/json");
    let answer = router
        .review(
            request
                .body(Full::<Bytes>::from(review.to_string()))
                .unwrap(),
        )
        .await;
    let answer: Value =
        serde_json::from_slice(&answer.into_body().collect().await.unwrap().to_bytes()).unwrap();
    let patch = answer["response"]["patch"]
        .as_str()
        .unwrap_or_else(|| panic!("{answer}"));
    let patch: Vec<Value> = serde_json::from_slice(&STANDARD.decode(patch).unwrap()).unwrap();
    patch
        .into_iter()
        .find(|operation| operation["path"] == "/spec/public-address")
        .unwrap()["value"]
        .clone()
}

#[tokio::test]
async fn lost_watches_forget_nothing() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, "10.0.0.1-10.0.0.9").await?;
    let (cut, is_cut) = watch::channel(());
    let router = Arc::new(Router::new(
        &Options::parse_from(["webhook"]),
        Some(unreliable(environment.client().await?, is_cut)),
    ));
    tokio::spawn(router.clone().keep_up());
    assert_eq!(next_address(&router, &namespace).await, "10.0.0.1");

    cut.send_replace(());
    namespace
        .create(&balancer("a", &json!({"public-address": "10.0.0.1"})))
        .bypass()
        .await?
        .assert_allowed();
    assert_eq!(next_address(&router, &namespace).await, "10.0.0.2");

    cut.send_replace(());
    namespace
        .patch("lb/a", json!({"spec": {"public-address": "10.0.0.2"}}))
        .await?
        .assert_allowed();
    assert_eq!(next_address(&router, &namespace).await, "10.0.0.1");

    namespace
        .patch("lb/a", json!({"spec": {"public-address": "10.0.0.1"}}))
        .await?
        .assert_allowed();
    assert_eq!(next_address(&router, &namespace).await, "10.0.0.2");
    cut.send_replace(());
    namespace.delete("lb/a").await?.assert_allowed();
    assert_eq!(next_address(&router, &namespace).await, "10.0.0.1");
    Ok(())
}
