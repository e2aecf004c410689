//! The objects and requests that the tests and the benchmark share.

use admitkit::{Builder, Environment, Namespace, Step};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

/// The repository's root.
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// The API path of the address claims.
pub const CLAIMS: &str = "/apis/coordination.k8s.io/v1/namespaces/admitkit-system/leases";

/// The project's own environment: two replicas under the production ServiceAccount.
pub fn project() -> Builder {
    Environment::builder().config(format!("{ROOT}/admitkit.yaml"))
}

/// A namespace whose group `web` draws on the pool `edge`, which is set to `pool`.
pub async fn tenant(environment: &Environment, pool: &str) -> admitkit::Result<Namespace> {
    let namespace = environment.namespace().await?;
    let labels = json!({"epic.acnodal.io/owning-account": "acme", "epic.acnodal.io/owning-serviceprefix": "edge"});
    for (kind, metadata, spec) in [
        (
            "ServicePrefix",
            json!({"name": "edge", "namespace": "epic"}),
            json!({"public-pool": {"pool": pool}}),
        ),
        ("Account", json!({"name": "acme"}), json!({})),
        (
            "LBServiceGroup",
            json!({"name": "web", "labels": labels}),
            json!({"envoy-template": {"nodeID": "edge"}}),
        ),
    ] {
        let object = json!({"apiVersion": "epic.acnodal.io/v1", "kind": kind, "metadata": metadata, "spec": spec});
        namespace.apply(&object).await?.assert_allowed();
    }
    Ok(namespace)
}

/// A LoadBalancer of the group `web`.
pub fn balancer(name: &str, spec: &Value) -> Value {
    let metadata =
        json!({"name": name, "labels": {"epic.acnodal.io/owning-lbservicegroup": "web"}});
    json!({"apiVersion": "epic.acnodal.io/v1", "kind": "LoadBalancer", "metadata": metadata, "spec": spec})
}

/// The address of an allowed LoadBalancer.
#[track_caller]
pub fn address(step: &Step) -> String {
    step.assert_allowed().object()["spec"]["public-address"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

/// An IPAM object.
pub fn ipam(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "ipam.metal.ironcore.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Sends one request as the admin, outside any step.
pub async fn send(
    client: &kube::Client,
    method: &str,
    path: &str,
    body: &Value,
) -> kube::Result<Value> {
    let media = if method == "PATCH" {
        "application/merge-patch+json"
    } else {
        "application/json"
    };
    let body = if body.is_null() {
        Vec::new()
    } else {
        body.to_string().into_bytes()
    };
    let request = http::Request::builder()
        .method(method)
        .uri(path)
        .header("content-type", media)
        .body(body);
    client
        .request(request.map_err(kube::Error::HttpError)?)
        .await
}

/// Creates many objects in a collection, side by side.
pub async fn fill(
    client: &kube::Client,
    collection: &str,
    objects: impl Iterator<Item = Value>,
) -> kube::Result<()> {
    let create = async |object| send(client, "POST", collection, &object).await.map(drop);
    stream::iter(objects)
        .map(create)
        .buffer_unordered(16)
        .try_collect()
        .await
}
