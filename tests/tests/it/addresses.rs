//! No way for a create to end loses an address.

use admitkit::{Builder, Namespace, Replica, Result};
use admitkit_tests::{CLAIMS, balancer, project, send, tenant};
use serde_json::{Value, json};

use crate::cluster::{HELD, POOL, allocate, at, claims, eventually, probe};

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

/// Gets past the mutating hook, and is then refused by the API server for its label.
///
/// That leaves a pick, just as a review does that is forged to the mutating hook.
async fn fail_elsewhere(namespace: &Namespace, name: &str) -> Result<()> {
    let mut invalid = balancer(name, &json!({}));
    invalid["metadata"]["labels"]["bad"] = "not a label".into();
    namespace
        .create(&invalid)
        .await?
        .assert_invalid("metadata.labels");
    Ok(())
}

/// Does the work of EPIC's controller, after which a deleted LoadBalancer is gone.
async fn finalize(namespace: &Namespace, object: &str) -> Result<()> {
    namespace
        .patch(object, json!({"metadata": {"finalizers": null}}))
        .await?
        .assert_allowed();
    Ok(())
}

/// Adds to a claim a second create of its name, which never reached storage.
async fn add_failed_twin(client: &kube::Client, lease: &str) {
    let path = format!("{CLAIMS}/{lease}");
    let stored = send(client, "GET", &path, &Value::Null).await.unwrap();
    let creates = stored["metadata"]["annotations"]["admitkit/creates"]
        .as_str()
        .unwrap();
    let annotations = json!({"admitkit/creates": format!("twin {creates}")});
    send(
        client,
        "PATCH",
        &path,
        &json!({"metadata": {"annotations": annotations}}),
    )
    .await
    .unwrap();
}

#[tokio::test]
async fn a_retry_reuses_its_claim_and_an_abandoned_one_is_freed_within_two_minutes() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, POOL).await?;
    fail_elsewhere(&namespace, "abandoned").await?;
    fail_elsewhere(&namespace, "retried").await?;
    assert_eq!(allocate(&namespace, "other").await?, "10.0.0.3");
    add_failed_twin(&environment.client().await?, "address-10.0.0.3").await;
    for replica in environment.replicas() {
        replica.restart().await?;
    }
    assert_eq!(allocate(&namespace, "retried").await?, "10.0.0.2");

    eventually(120, "the abandoned claim goes", async || {
        claims(&environment).await.len() == 2
    })
    .await;
    assert_eq!(allocate(&namespace, "late").await?, "10.0.0.1");

    // The twin has run out too, so a delete must not bring it back to life.
    namespace.delete("lb/other").await?.assert_allowed();
    finalize(&namespace, "lb/other").await?;
    assert_eq!(allocate(&namespace, "last").await?, "10.0.0.3");
    Ok(())
}

#[tokio::test]
async fn picks_cannot_tie_up_a_pool() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, "10.0.0.1-10.0.0.2").await?;
    fail_elsewhere(&namespace, "forged-1").await?;
    fail_elsewhere(&namespace, "forged-2").await?;
    assert_eq!(allocate(&namespace, "a").await?, "10.0.0.1");
    assert_eq!(allocate(&namespace, "b").await?, "10.0.0.2");
    namespace
        .create(&balancer("c", &json!({})))
        .await?
        .assert_denied("pool full");
    Ok(())
}

#[tokio::test]
async fn the_claims_of_the_first_release_still_count() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, POOL).await?;
    let client = environment.client().await?;
    // One address is picked, and the other's create is on its way to storage.
    let leases: Vec<Value> = serde_json::from_str(include_str!("claims-0.1.0.json")).unwrap();
    for lease in &leases {
        send(&client, "POST", CLAIMS, lease).await.unwrap();
    }
    namespace
        .create(&balancer("a", &at("10.0.0.2")))
        .await?
        .assert_denied(HELD);
    assert_eq!(allocate(&namespace, "a").await?, "10.0.0.3");
    namespace
        .patch("lb/a", json!({"spec": at("10.0.0.2")}))
        .await?
        .assert_denied(HELD);
    Ok(())
}

#[tokio::test]
async fn dry_runs_and_conflicts_claim_nothing() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, POOL).await?;
    assert_eq!(allocate(&namespace, "a").await?, "10.0.0.1");
    for spec in [json!({}), at("10.0.0.5")] {
        namespace
            .create(&balancer("b", &spec))
            .dry_run()
            .await?
            .assert_allowed();
        namespace
            .patch("lb/a", json!({"spec": spec}))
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
    finalize(&namespace, "lb/b").await?;
    namespace
        .patch("lb/c", json!({"spec": at("10.0.0.4")}))
        .bypass()
        .await?
        .assert_allowed();
    for replica in environment.replicas() {
        replica.restart().await?;
    }
    assert_eq!(allocate(&namespace, "d").await?, "10.0.0.2");
    namespace
        .create(&balancer("e", &at("10.0.0.4")))
        .await?
        .assert_denied(HELD);
    Ok(())
}

#[tokio::test]
async fn a_claim_goes_with_its_balancer_and_the_finalizer_can_be_removed_for_it() -> Result<()> {
    let builder = with_flag("--remove-finalizers").manifests("../webhook/kind/finalizers.yaml");
    let environment = builder.start().await?;
    let namespace = tenant(&environment, POOL).await?;
    allocate(&namespace, "a").await?;
    namespace.delete("lb/a").await?.assert_allowed();
    eventually(30, "the claim goes", async || {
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
    let quoted_in_a_refusal = balancer("b", &json!({"tunnel-key": key, "endpoints": key}));
    namespace
        .create(&quoted_in_a_refusal)
        .await?
        .assert_denied("spec.endpoints");

    let logs: String = environment.replicas().iter().map(Replica::log).collect();
    let lines = logs
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(lines.filter(|line| line["message"] == "refused").count(), 2);
    assert!(!logs.contains(key), "{logs}");

    // Each replica has answered for this address, and so knows of it.
    let metrics = probe(&environment.replicas()[0], "/metrics").await;
    for line in [
        r#"pool_addresses{pool="edge"} 9.0"#,
        r#"pool_taken_addresses{pool="edge"} 1.0"#,
        "review_duration_seconds_bucket",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    Ok(())
}
