//! The objects and requests that the tests and the benchmark share.

use admitkit::{Builder, Environment, Namespace, Step};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

/// The repository's root.
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// The API path of the address claims.
pub const CLAIMS: &str = "/apis/coordination.k8s.io/v1/namespaces/admitkit-system/leases";
/// The API path of EPIC's kinds.
pub const EPIC: &str = "/apis/epic.acnodal.io/v1";
/// The API path of Subnets and IPs.
pub const IPAM: &str = "/apis/ipam.metal.ironcore.dev/v1alpha1";

/// The project's own environment: two replicas under the production ServiceAccount.
pub fn project() -> Builder {
    Environment::builder().config(format!("{ROOT}/admitkit.yaml"))
}

/// The API path of one kind's objects in a namespace.
pub fn collection(api: &str, namespace: &Namespace, plural: &str) -> String {
    format!("{api}/namespaces/{}/{plural}", namespace.name())
}

fn epic(kind: &str, metadata: &Value, spec: &Value) -> Value {
    json!({"apiVersion": "epic.acnodal.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

/// A namespace whose group `web` draws on the pool `edge`, which is set to `pool`.
pub async fn tenant(environment: &Environment, pool: &str) -> admitkit::Result<Namespace> {
    let namespace = environment.namespace().await?;
    let prefix = epic(
        "ServicePrefix",
        &json!({"name": "edge", "namespace": "epic"}),
        &json!({"public-pool": {"pool": pool}}),
    );
    let account = epic("Account", &json!({"name": "acme"}), &json!({}));
    let labels = json!({
        "epic.acnodal.io/owning-account": "acme",
        "epic.acnodal.io/owning-serviceprefix": "edge",
    });
    let group = epic(
        "LBServiceGroup",
        &json!({"name": "web", "labels": labels}),
        &json!({"envoy-template": {"nodeID": "edge"}}),
    );
    for object in [prefix, account, group] {
        namespace.apply(&object).await?.assert_allowed();
    }
    Ok(namespace)
}

/// A LoadBalancer of the group `web`.
pub fn balancer(name: &str, spec: &Value) -> Value {
    let labels = json!({"epic.acnodal.io/owning-lbservicegroup": "web"});
    epic(
        "LoadBalancer",
        &json!({"name": name, "labels": labels}),
        spec,
    )
}

/// The address of an allowed LoadBalancer.
#[track_caller]
pub fn address(step: &Step) -> String {
    let address = &step.assert_allowed().object()["spec"]["public-address"];
    address.as_str().unwrap_or_default().to_owned()
}

/// A Subnet or an IP.
pub fn ipam(kind: &str, name: &str, spec: &Value) -> Value {
    json!({
        "apiVersion": "ipam.metal.ironcore.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    })
}

/// IPs of the Subnet `a` that have not finished, in the order in which they are listed.
pub fn ips(count: usize) -> impl Iterator<Item = Value> {
    let spec = json!({"subnet": {"name": "a"}});
    (0..count).map(move |number| ipam("IP", &format!("ip-{number:05}"), &spec))
}

/// The review of an object's create, with all that the API server puts around the object.
pub fn review_of_create(object: &Value, plural: &str) -> Value {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let kind = json!({"group": group, "version": version, "kind": object["kind"]});
    let resource = json!({"group": group, "version": version, "resource": plural});
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
            "kind": kind,
            "resource": resource,
            "requestKind": kind,
            "requestResource": resource,
            "name": object["metadata"]["name"],
            "namespace": object["metadata"]["namespace"],
            "operation": "CREATE",
            "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
            "object": object,
            "oldObject": null,
            "dryRun": false,
            "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"},
        },
    })
}

/// Sends one request as the admin, outside any step. A null body is no body.
pub async fn send(
    client: &kube::Client,
    method: &str,
    path: &str,
    body: &Value,
) -> kube::Result<Value> {
    let content_type = match method {
        "PATCH" => "application/merge-patch+json",
        _ => "application/json",
    };
    let body = match body {
        Value::Null => Vec::new(),
        body => body.to_string().into_bytes(),
    };
    let request = http::Request::builder().method(method).uri(path);
    let request = request.header("content-type", content_type).body(body);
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
    stream::iter(objects)
        .map(async |object| send(client, "POST", collection, &object).await.map(drop))
        .buffer_unordered(16)
        .try_collect()
        .await
}
