//! What several tests ask of the cluster and of the replicas.

use std::time::Duration;

use admitkit::{Environment, Namespace, Replica, Result};
use admitkit_tests::{CLAIMS, address, balancer, send};
use serde_json::{Value, json};
use tokio::time::{interval, timeout};

pub const POOL: &str = "10.0.0.1-10.0.0.9";
/// The refusal of an address that is taken.
pub const HELD: &str = "another LoadBalancer holds this address";

/// A spec, or a patch's, that sets the address.
pub fn at(address: &str) -> Value {
    json!({"public-address": address})
}

/// Creates a LoadBalancer, and gives the address that it got.
pub async fn allocate(namespace: &Namespace, name: &str) -> Result<String> {
    Ok(address(
        &namespace.create(&balancer(name, &json!({}))).await?,
    ))
}

/// Waits for something that the webhook does in its own time, which must be within `seconds`.
pub async fn eventually(seconds: u64, what: &str, mut has_happened: impl AsyncFnMut() -> bool) {
    let mut probes = interval(Duration::from_millis(100));
    let wait = async {
        while !has_happened().await {
            probes.tick().await;
        }
    };
    let waited = timeout(Duration::from_secs(seconds), wait).await;
    assert!(waited.is_ok(), "not within {seconds} s: {what}");
}

pub async fn list(environment: &Environment, path: &str) -> Vec<Value> {
    let client = environment.client().await.unwrap();
    let list = send(&client, "GET", path, &Value::Null).await.unwrap();
    list["items"].as_array().unwrap().clone()
}

/// The names of the Leases that claim addresses.
pub async fn claims(environment: &Environment) -> Vec<Value> {
    let leases = list(environment, CLAIMS).await;
    leases
        .iter()
        .map(|lease| lease["metadata"]["name"].clone())
        .collect()
}

/// What a replica's plain port says at `path`.
pub async fn probe(replica: &Replica, path: &str) -> String {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = replica.fill("http://127.0.0.1:{port:health}") + path;
    client.get(url).send().await.unwrap().text().await.unwrap()
}
