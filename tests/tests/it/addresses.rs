//! No way for a create to end loses an address.

use admitkit::{Builder, Environment, Namespace, Result};
use admitkit_tests::{CLAIMS, address, balancer, project, send, tenant};
use serde_json::{Value, json};

use crate::{eventually, list};

const POOL: &str = "10.0.0.1-10.0.0.9";

fn with_flag(flag: &str) -> Builder {
    project().command([
        "target/debug/admitkit-webhook",
        "--host=127.0.0.1",
        "--port={port}",
        "--health-port={port:health}",
        "--cert-dir={certDir}",
        flag,
    ])
}

async fn allocate(namespace: &Namespace, name: &str) -> Result<String> {
    Ok(address(
        &namespace.create(&balancer(name, &json!({}))).await?,
    ))
}

/// Gets past the mutating hook, and is then refused by the API server for its label.
async fn fail_elsewhere(namespace: &Namespace, name: &str) -> Result<()> {
    let mut invalid = balancer(name, &json!({}));
    invalid["metadata"]["labels"]["bad"] = "not a label".into();
    namespace
        .create(&invalid)
        .await?
        .assert_invalid("metadata.labels");
    Ok(())
}

async fn claims(environment: &Environment) -> Vec<Value> {
    list(environment, CLAIMS)
        .await
        .iter()
        .map(|lease| lease["metadata"]["name"].clone())
        .collect()
}

#[tokio::test]
async fn a_retry_reuses_its_claim_and_an_abandoned_one_is_freed_within_two_minutes() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, POOL).await?;
    fail_elsewhere(&namespace, "abandoned").await?;
    fail_elsewhere(&namespace, "retried").await?;
    assert_eq!(allocate(&namespace, "other").await?, "10.0.0.3");
    let claim = format!("{CLAIMS}/address-10.0.0.3");
    let client = environment.client().await?;
    let creates =
        send(&client, "GET", &claim, &Value::Null).await.unwrap()["metadata"]["annotations"]["admitkit/creates"]
            .clone();
    let with_failed_twin = json!({"metadata": {"annotations": {"admitkit/creates": format!("twin {}", creates.as_str().unwrap())}}});
    send(&client, "PATCH", &claim, &with_failed_twin)
        .await
        .unwrap();
    for replica in environment.replicas() {
        replica.restart().await?;
    }
    assert_eq!(allocate(&namespace, "retried").await?, "10.0.0.2");

    eventually(120, "the abandoned claim goes", async || {
        claims(&environment).await.len() == 2
    })
    .await;
    assert_eq!(allocate(&namespace, "late").await?, "10.0.0.1");

    // The create that never reached storage has run out too, so a delete must not bring it back to life.
    namespace.delete("lb/other").await?.assert_allowed();
    namespace
        .patch("lb/other", json!({"metadata": {"finalizers": null}}))
        .await?
        .assert_allowed();
    assert_eq!(allocate(&namespace, "last").await?, "10.0.0.3");
    Ok(())
}

#[tokio::test]
async fn dry_runs_and_conflicts_claim_nothing() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, POOL).await?;
    assert_eq!(allocate(&namespace, "a").await?, "10.0.0.1");
    for spec in [json!({}), json!({"public-address": "10.0.0.5"})] {
        namespace
            .create(&balancer("b", &spec))
            .dry_run()
            .await?
            .assert_allowed();
        assert_eq!(namespace.create(&balancer("a", &spec)).await?.code(), 409);
    }
    assert_eq!(claims(&environment).await, ["address-10.0.0.1"]);
    Ok(())
}

#[tokio::test]
async fn restarts_forget_nothing() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, POOL).await?;
    for name in ["a", "b", "c"] {
        allocate(&namespace, name).await?;
    }
    namespace.delete("lb/b").await?.assert_allowed();
    for replica in environment.replicas() {
        replica.kill().await;
    }
    namespace
        .patch("lb/b", json!({"metadata": {"finalizers": null}}))
        .await?
        .assert_allowed();
    namespace
        .patch("lb/c", json!({"spec": {"public-address": "10.0.0.4"}}))
        .await?
        .assert_allowed();
    for replica in environment.replicas() {
        replica.restart().await?;
    }
    assert_eq!(allocate(&namespace, "d").await?, "10.0.0.2");
    namespace
        .create(&balancer("e", &json!({"public-address": "10.0.0.4"})))
        .await?
        .assert_denied("holds this address");
    Ok(())
}

#[tokio::test]
async fn a_claim_goes_with_its_balancer_and_the_finalizer_can_be_removed_for_it() -> Result<()> {
    let environment = with_flag("--remove-finalizers")
        .manifests("../webhook/kind/finalizers.yaml")
        .start()
        .await?;
    let namespace = tenant(&environment, POOL).await?;
    allocate(&namespace, "a").await?;
    namespace.delete("lb/a").await?.assert_allowed();
    eventually(30, "the balancer and its claim go", async || {
        claims(&environment).await.is_empty()
    })
    .await;
    assert_eq!(namespace.get("lb/a").await?.code(), 404);
    Ok(())
}

#[tokio::test]
async fn metrics_count_a_pools_use_and_logs_hold_no_tunnel_key() -> Result<()> {
    let environment = with_flag("--log-level=trace").start().await?;
    let namespace = tenant(&environment, POOL).await?;
    let created = namespace
        .create(&balancer("a", &json!({"upstream-clusters": ["east"]})))
        .await?;
    let key = created.object()["spec"]["tunnel-key"].as_str().unwrap();
    assert_eq!((key.len(), &key[22..]), (24, "=="));
    namespace
        .delete("lb/a")
        .await?
        .assert_denied("upstream clusters");
    namespace
        .create(&balancer(
            "b",
            &json!({"tunnel-key": key, "endpoints": key}),
        ))
        .await?
        .assert_denied("spec.endpoints");

    let logs: String = environment
        .replicas()
        .iter()
        .map(admitkit::Replica::log)
        .collect();
    let refusals = logs
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|line| line["message"] == "refused");
    assert_eq!(refusals.count(), 2);
    assert!(!logs.contains(key), "{logs}");

    // Each replica has answered for this address, and so knows of it.
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = environment.replicas()[0].fill("http://127.0.0.1:{port:health}/metrics");
    let metrics = client.get(url).send().await.unwrap().text().await.unwrap();
    for line in [
        r#"pool_addresses{pool="edge"} 9.0"#,
        r#"pool_taken_addresses{pool="edge"} 1.0"#,
        "review_duration_seconds_bucket",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    Ok(())
}
