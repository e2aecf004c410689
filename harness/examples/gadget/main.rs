//! A correct webhook for Gadgets, in which `BUG=NAME` plants the bug that the audit's check of that name finds.
//!
//! `BUG=zero` plants one for the fuzzer, and `BUG=exit` ends the process at its first validation.

#[path = "../serving/mod.rs"]
mod serving;

use axum::{Json, Router, extract::State, routing::post};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, PostParams};
use serde_json::{Value, json};

use self::serving::answer;

const MOST_REPLICAS: i64 = 10;

fn has(bug: &str) -> bool {
    std::env::var("BUG").is_ok_and(|planted| planted == bug)
}

/// Labels a Gadget with its name, tags it as managed, and keeps a receipt.
async fn mutate(State(client): State<kube::Client>, Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let (metadata, spec) = (&request["object"]["metadata"], &request["object"]["spec"]);
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let mut patch = Vec::new();
    if request["oldObject"]["metadata"]["deletionTimestamp"].is_string() {
        return answer(&review, Ok(patch));
    }

    let stem = metadata["generateName"]
        .as_str()
        .filter(|_| !has("generate-name"))
        .unwrap_or_default();
    let name: String = metadata["name"]
        .as_str()
        .unwrap_or(stem)
        .chars()
        .take(63)
        .collect();
    let name = name.trim_end_matches(['-', '.']);
    if metadata["labels"]["gadget"].is_null() {
        let has_parent = metadata["labels"].is_object() || has("missing-parent");
        patch.push(if has_parent {
            add("/metadata/labels/gadget", json!(name))
        } else {
            add("/metadata/labels", json!({"gadget": name}))
        });
    }
    match spec["tags"].as_array() {
        Some(tags) if tags.contains(&json!("managed")) && !has("idempotence") => {}
        Some(_) => patch.push(add("/spec/tags/-", json!("managed"))),
        None if spec.is_object() => patch.push(add("/spec/tags", json!(["managed"]))),
        None => {}
    }
    let unknown = spec
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !["replicas", "size", "tags"].contains(&key.as_str()));
    patch.extend(
        unknown
            .filter(|_| has("unknown-fields"))
            .map(|(key, _)| json!({"op": "remove", "path": format!("/spec/{key}")})),
    );
    assert!(
        !(has("zero") && spec["size"] == 0),
        "attempt to divide by zero"
    );

    if request["operation"] == "CREATE" && (request["dryRun"] != true || has("dry-run")) {
        let receipt = serde_json::from_value(json!({"metadata": {"generateName": "receipt-"}}))
            .expect("a ConfigMap");
        let receipts =
            Api::<ConfigMap>::namespaced(client, request["namespace"].as_str().unwrap_or_default());
        if let Err(error) = receipts.create(&PostParams::default(), &receipt).await {
            return answer(&review, Err(format!("cannot keep a receipt: {error}")));
        }
    }
    let mut answer = answer(&review, Ok(patch));
    if let Some(response) = answer["response"]
        .as_object_mut()
        .filter(|_| has("protocol"))
    {
        response.remove("patchType");
    }
    answer
}

/// Limits replicas, and keeps protected Gadgets.
async fn validate(Json(review): Json<Value>) -> Json<Value> {
    if has("exit") {
        eprintln!("out of luck");
        std::process::exit(7);
    }
    let request = &review["request"];
    let (new, old) = (&request["object"], &request["oldObject"]);
    let is_leaving = old["metadata"]["deletionTimestamp"].is_string()
        && new["spec"] == old["spec"]
        && !has("finalizer");
    let is_unchecked = is_leaving || (request["subResource"] == "scale" && has("scale-bypass"));
    let verdict = if request["operation"] == "DELETE" {
        let gadget = if has("delete") { new } else { old }
            .as_object()
            .expect("the request has an object");
        if gadget["metadata"]["annotations"]["protected"].is_string() {
            Err("this gadget is protected".into())
        } else {
            Ok(Vec::new())
        }
    } else if new["spec"]["replicas"]
        .as_i64()
        .is_some_and(|replicas| replicas > MOST_REPLICAS)
        && !is_unchecked
    {
        Err(format!("at most {MOST_REPLICAS} replicas"))
    } else {
        Ok(Vec::new())
    };
    answer(&review, verdict)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> serving::Result<()> {
    let [_, port, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: gadget PORT CERT_DIR".into());
    };
    let router = Router::new()
        .route("/mutate", post(mutate))
        .route("/validate", post(validate))
        .route(
            "/pods",
            post(async |Json(review): Json<Value>| answer(&review, Ok(Vec::new()))),
        )
        .with_state(kube::Client::try_default().await?);
    let reload = if has("cert-reload") {
        serving::Reload::Never
    } else {
        serving::Reload::Always
    };
    serving::serve(router, port.parse()?, folder.as_ref(), reload).await
}
