//! The router, without sockets.

use std::convert::Infallible;

use admitkit_webhook::{
    server::options::Options,
    server::{BODY_LIMIT, Router},
};
use bytes::Bytes;
use clap::Parser;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Body, Frame};
use serde_json::{Value, json};

pub const VALIDATE_GCP: &str =
    "/validate-infrastructure-cluster-x-k8s-io-v1beta1-gcpmanagedcluster";
const VALIDATE_SUBNET: &str = "/validate-ipam-metal-ironcore-dev-v1alpha1-subnet";

pub fn router(flags: &[&str]) -> Router {
    Router::new(&Options::parse_from([&["webhook"], flags].concat()), None)
}

pub fn review(operation: &str, object: &Value, old: &Value) -> Value {
    let request = json!({"uid": "7", "operation": operation, "namespace": "ns", "object": object, "oldObject": old});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

fn post<B>(path: &str, body: B) -> Request<B> {
    Request::post(path)
        .header("content-type", "application/json")
        .body(body)
        .unwrap()
}

async fn send<B: Body<Error = Infallible>>(
    router: &Router,
    request: Request<B>,
) -> (StatusCode, String) {
    let (head, body) = router.review(request).await.into_parts();
    (
        head.status,
        String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap(),
    )
}

pub async fn ask(router: &Router, path: &str, review: &Value) -> Value {
    let (status, body) = send(router, post(path, Full::<Bytes>::from(review.to_string()))).await;
    assert_eq!(status, StatusCode::OK, "{body}");
    serde_json::from_str(&body).unwrap()
}

#[tokio::test]
async fn answers_in_the_callers_version() {
    for version in ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"] {
        let mut review = review("CREATE", &json!({}), &Value::Null);
        review["apiVersion"] = version.into();
        let expected = json!({"apiVersion": version, "kind": "AdmissionReview", "response": {"uid": "7", "allowed": true}});
        assert_eq!(ask(&router(&[]), VALIDATE_GCP, &review).await, expected);
    }
}

#[tokio::test]
async fn an_invalid_refusal_has_a_cause_for_each_field() {
    let new =
        json!({"metadata": {"name": "a", "labels": null}, "spec": {"project": "p", "region": "r"}});
    let answer = ask(
        &router(&[]),
        VALIDATE_GCP,
        &review("UPDATE", &new, &json!({})),
    )
    .await;
    let status = &answer["response"]["status"];
    assert_eq!(
        (&status["status"], &status["code"], &status["reason"]),
        (&json!("Failure"), &json!(422), &json!("Invalid"))
    );
    let cause = |field, value| json!({"reason": "FieldValueInvalid", "field": field, "message": format!("Invalid value: \"{value}\": field is immutable")});
    assert_eq!(
        status["details"]["causes"],
        json!([cause("spec.Project", "p"), cause("spec.Region", "r")])
    );
}

#[tokio::test]
async fn rejects_what_is_no_review() {
    let router = router(&["--kinds=GCPManagedCluster"]);
    let body = |text: &'static str| Full::<Bytes>::from(text);
    for (request, status, message) in [
        (post(VALIDATE_SUBNET, body("{}")), 404, "see --kinds"),
        (
            Request::get(VALIDATE_GCP).body(body("")).unwrap(),
            405,
            "must be a POST",
        ),
        (
            Request::post(VALIDATE_GCP)
                .header("content-type", "text/yaml")
                .body(body("{}"))
                .unwrap(),
            415,
            "application/json",
        ),
        (post(VALIDATE_GCP, body("{")), 400, "EOF while parsing"),
        (
            post(
                VALIDATE_GCP,
                body(r#"{"apiVersion":"admission.k8s.io/v2"}"#),
            ),
            400,
            "admission.k8s.io/v2",
        ),
        (
            post(
                VALIDATE_GCP,
                body(r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}"#),
            ),
            400,
            "`request`",
        ),
    ] {
        let (got, text) = send(&router, request).await;
        assert!(got == status && text.contains(message), "{got}: {text}");
    }
}

#[tokio::test]
async fn takes_a_body_up_to_the_limit_and_no_more() {
    let mut text = review("CREATE", &json!({}), &Value::Null).to_string();
    text += &" ".repeat(BODY_LIMIT - text.len());
    assert_eq!(
        send(
            &router(&[]),
            post(VALIDATE_GCP, Full::<Bytes>::from(text.clone()))
        )
        .await
        .0,
        200
    );

    // A stream does not state its length.
    let chunks =
        futures::stream::iter([text, " ".into()].map(|chunk| Ok(Frame::data(Bytes::from(chunk)))));
    let (status, message) = send(&router(&[]), post(VALIDATE_GCP, StreamBody::new(chunks))).await;
    assert_eq!(
        (status.as_u16(), message.as_str()),
        (413, "a review may have at most 7 MiB\n")
    );
}

#[tokio::test(start_paused = true)]
async fn gives_up_on_a_slow_client() {
    let never = futures::stream::pending::<Result<Frame<Bytes>, Infallible>>();
    let (status, message) = send(&router(&[]), post(VALIDATE_GCP, StreamBody::new(never))).await;
    assert_eq!(
        (status.as_u16(), message.as_str()),
        (408, "the body did not arrive within 10s\n")
    );
}

#[tokio::test(start_paused = true)]
async fn a_lookup_that_hangs_is_refused_before_the_api_server_gives_up() {
    let silent = tower::service_fn(|_: Request<kube::client::Body>| {
        std::future::pending::<Result<http::Response<kube::client::Body>, Infallible>>()
    });
    let router = Router::new(
        &Options::parse_from(["webhook"]),
        Some(kube::Client::new(silent, "default")),
    );
    let start = tokio::time::Instant::now();
    let answer = ask(
        &router,
        &format!("{VALIDATE_SUBNET}?timeout=5s"),
        &review("DELETE", &Value::Null, &json!({})),
    )
    .await;
    assert_eq!(start.elapsed().as_secs(), 4);
    assert_eq!(answer["response"]["status"]["code"], 403);
    assert_eq!(
        answer["response"]["status"]["message"],
        "unable to get connected child subnets: the API server did not answer \
         /apis/ipam.metal.ironcore.dev/v1alpha1/namespaces/ns/subnets in time"
    );
}

#[tokio::test]
async fn is_ready_only_when_its_kinds_have_what_they_need() {
    assert_eq!(
        router(&["--kinds=subnet"])
            .operate("/readyz")
            .await
            .status(),
        200
    );
    let loading = router(&["--kinds=loadbalancer"]);
    assert_eq!(loading.operate("/readyz").await.status(), 503);
    assert_eq!(loading.operate("/healthz").await.status(), 200);
}
