//! A manager with the habits of a kubebuilder one: port 9443, certificates below `TMPDIR`, a reconciler that writes,
//! a cache that lags, and a conversion webhook.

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

use self::serving::answer;

const LAG: Duration = Duration::from_millis(100);

/// The namespace and name of each ConfigMap, as they were a moment ago.
type Cache = Arc<Mutex<HashSet<String>>>;

async fn default(Json(review): Json<Value>) -> Json<Value> {
    let is_unset = review["request"]["object"]["spec"]["keep"].is_null();
    answer(
        &review,
        Ok(is_unset
            .then(|| json!({"op": "add", "path": "/spec/keep", "value": 7}))
            .into_iter()
            .collect()),
    )
}

async fn validate(State(cache): State<Cache>, Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let store = request["object"]["spec"]["store"]
        .as_str()
        .unwrap_or_default();
    let key = format!(
        "{}/{store}",
        request["namespace"].as_str().unwrap_or_default()
    );
    let exists = cache.lock().is_ok_and(|cache| cache.contains(&key));
    answer(
        &review,
        if exists {
            Ok(Vec::new())
        } else {
            Err(format!("the store {store} does not exist"))
        },
    )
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
        if let Some(value) = object["spec"]
            .as_object_mut()
            .and_then(|spec| spec.remove(from))
        {
            object["spec"][to] = value;
        }
    }
    let response = json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
    Json(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}

async fn reconcile(client: kube::Client, cache: Cache) -> kube::Result<()> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Backup"));
    let mark =
        Patch::Merge(json!({"metadata": {"annotations": {"example.com/reconciled": "true"}}}));
    loop {
        let stores = Api::<ConfigMap>::all(client.clone())
            .list(&ListParams::default())
            .await?;
        for backup in Api::<DynamicObject>::all_with(client.clone(), &kind)
            .list(&ListParams::default())
            .await?
        {
            let backups = Api::<DynamicObject>::namespaced_with(
                client.clone(),
                &backup.namespace().unwrap_or_default(),
                &kind,
            );
            if let Err(error) = backups
                .patch(&backup.name_any(), &PatchParams::default(), &mark)
                .await
            {
                eprintln!("cannot reconcile {}: {error}", backup.name_any());
            }
        }
        tokio::time::sleep(LAG).await;
        if let Ok(mut cache) = cache.lock() {
            *cache = stores
                .iter()
                .map(|store| {
                    format!(
                        "{}/{}",
                        store.namespace().unwrap_or_default(),
                        store.name_any()
                    )
                })
                .collect();
        }
    }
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
        result = serving::serve(router, 9443, &certificates, true) => result,
        result = reconcile(kube::Client::try_default().await?, cache) => Ok(result?),
    }
}
