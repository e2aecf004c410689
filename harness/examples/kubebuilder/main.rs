//! A manager with the habits of a kubebuilder one: port 9443, certificates below `TMPDIR`, a
//! reconciler that writes, a cache that lags, and a conversion webhook.

#[path = "../serving/mod.rs"]
mod serving;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Json, Router, extract::State, routing::post};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    ResourceExt,
    api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use self::serving::{Reload, answer};

/// How far the cache is behind the cluster.
const LAG: Duration = Duration::from_millis(100);

/// The namespace and name of each ConfigMap, as they were a moment ago.
type Cache = Arc<Mutex<HashSet<(String, String)>>>;

/// A Backup keeps seven copies, unless it says otherwise.
async fn default(Json(review): Json<Value>) -> Json<Value> {
    let mut patch = Vec::new();
    if review["request"]["object"]["spec"]["keep"].is_null() {
        patch.push(json!({"op": "add", "path": "/spec/keep", "value": 7}));
    }
    answer(&review, Ok(patch))
}

/// A Backup's store is a ConfigMap in its namespace.
async fn validate(State(cache): State<Cache>, Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let namespace = request["namespace"].as_str().unwrap_or_default();
    let store = request["object"]["spec"]["store"]
        .as_str()
        .unwrap_or_default();
    let key = (namespace.to_owned(), store.to_owned());
    if cache.lock().is_ok_and(|cache| cache.contains(&key)) {
        return answer(&review, Ok(Vec::new()));
    }
    answer(&review, Err(format!("the store {store} does not exist")))
}

/// v1alpha1 calls the store a bucket.
async fn convert(Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let (from, to) = if request["desiredAPIVersion"] == "example.com/v1" {
        ("bucket", "store")
    } else {
        ("store", "bucket")
    };
    let mut objects = request["objects"].as_array().cloned().unwrap_or_default();
    for object in &mut objects {
        object["apiVersion"] = request["desiredAPIVersion"].clone();
        let spec = object["spec"].as_object_mut();
        if let Some(value) = spec.and_then(|spec| spec.remove(from)) {
            object["spec"][to] = value;
        }
    }
    let response = json!({
        "uid": request["uid"],
        "result": {"status": "Success"},
        "convertedObjects": objects,
    });
    Json(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}

/// Marks the Backups and refills the cache, until the API server has gone.
async fn reconcile(client: kube::Client, cache: Cache) -> kube::Result<()> {
    let config_maps = Api::<ConfigMap>::all(client.clone());
    loop {
        let stores = config_maps.list(&ListParams::default()).await?;
        mark_backups(&client).await?;
        tokio::time::sleep(LAG).await;
        let keys = stores
            .iter()
            .map(|store| (store.namespace().unwrap_or_default(), store.name_any()));
        if let Ok(mut cache) = cache.lock() {
            *cache = keys.collect();
        }
    }
}

/// This is the kind of write that `writes: false` keeps out of the snapshots.
async fn mark_backups(client: &kube::Client) -> kube::Result<()> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Backup"));
    let annotations = json!({"example.com/reconciled": "true"});
    let mark = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    let all = Api::<DynamicObject>::all_with(client.clone(), &kind);
    for backup in all.list(&ListParams::default()).await? {
        let (namespace, name) = (backup.namespace().unwrap_or_default(), backup.name_any());
        let backups = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &kind);
        if let Err(error) = backups.patch(&name, &PatchParams::default(), &mark).await {
            eprintln!("cannot reconcile {name}: {error}");
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> serving::Result<()> {
    let cache = Cache::default();
    let router = Router::new()
        .route("/mutate-example-com-v1-backup", post(default))
        .route("/validate-example-com-v1-backup", post(validate))
        .route("/convert", post(convert))
        .with_state(cache.clone());
    let certificates = std::env::temp_dir().join("k8s-webhook-server/serving-certs");
    tokio::select! {
        result = serving::serve(router, 9443, &certificates, Reload::Always) => result,
        result = reconcile(kube::Client::try_default().await?, cache) => Ok(result?),
    }
}
