//! Builds reviews and stand-in clusters, and sends the reviews to a router in process.

use std::convert::Infallible;

use admitkit_webhook::server::{Router, options::Options};
use bytes::Bytes;
use clap::Parser;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use serde_json::{Value, json};

pub const VALIDATE_GCP: &str =
    "/validate-infrastructure-cluster-x-k8s-io-v1beta1-gcpmanagedcluster";
pub const VALIDATE_SUBNET: &str = "/validate-ipam-metal-ironcore-dev-v1alpha1-subnet";
pub const VALIDATE_MACHINES: &str = "/validate-cluster-x-k8s-io-v1alpha3-machinedeployment";

/// A router without a cluster.
pub fn router(flags: &[&str]) -> Router {
    Router::new(&Options::parse_from([&["webhook"], flags].concat()), None)
}

/// A router whose cluster answers each path with a status and a body, whenever they are ready.
pub fn router_with<Answer>(cluster: impl Fn(&str) -> Answer + Send + 'static) -> Router
where
    Answer: Future<Output = (u16, Value)> + Send + 'static,
{
    let service = tower::service_fn(move |request: Request<kube::client::Body>| {
        let answer = cluster(request.uri().path());
        async move {
            let (status, body) = answer.await;
            Response::builder()
                .status(status)
                .body(Full::<Bytes>::from(body.to_string()))
        }
    });
    let client = kube::Client::new(service, "default");
    Router::new(&Options::parse_from(["webhook"]), Some(client))
}

pub fn review(operation: &str, object: &Value, old: &Value) -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "7",
            "operation": operation,
            "namespace": "ns",
            "object": object,
            "oldObject": old,
        },
    })
}

/// A review that GCPManagedCluster's hooks allow.
pub fn empty_create() -> Value {
    review("CREATE", &json!({}), &Value::Null)
}

pub fn post<B>(path: &str, body: B) -> Request<B> {
    Request::post(path)
        .header("content-type", "application/json")
        .body(body)
        .unwrap()
}

pub async fn send(
    router: &Router,
    request: Request<impl Body<Data = Bytes, Error = Infallible>>,
) -> (StatusCode, String) {
    let (head, body) = router.review(request).await.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    (head.status, String::from_utf8(body.into()).unwrap())
}

/// The answer to a review, which must get a verdict.
pub async fn ask(router: &Router, path: &str, review: &Value) -> Value {
    let (status, body) = send(router, post(path, Full::from(review.to_string()))).await;
    assert_eq!(status, StatusCode::OK, "{body}");
    serde_json::from_str(&body).unwrap()
}
