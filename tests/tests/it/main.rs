//! The webhook's promises, against a real API server and with two replicas.

mod addresses;
mod deployment;
mod later_hooks;
mod races;
mod subnets;
mod watches;

use std::time::Duration;

use serde_json::Value;

/// Waits for something that the webhook does in its own time, which must be within `seconds`.
async fn eventually(seconds: u64, what: &str, mut has_happened: impl AsyncFnMut() -> bool) {
    let mut probes = tokio::time::interval(Duration::from_millis(100));
    let wait = async {
        while !has_happened().await {
            probes.tick().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(seconds), wait)
        .await
        .unwrap_or_else(|_| panic!("not within {seconds} s: {what}"));
}

async fn list(environment: &admitkit::Environment, path: &str) -> Vec<Value> {
    let list = admitkit_tests::send(
        &environment.client().await.unwrap(),
        "GET",
        path,
        &Value::Null,
    )
    .await
    .unwrap();
    list["items"].as_array().unwrap().clone()
}
