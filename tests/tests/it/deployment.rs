//! `webhook/deploy`, the rights that it grants, and a cluster that has only one of the kinds.

use std::process::Command;

use admitkit::{Environment, Result};
use admitkit_tests::{ROOT, ipam, project, send};
use serde_json::{Value, json};

use crate::cluster::{eventually, probe};

#[tokio::test]
async fn one_kind_works_with_only_its_own_crds_and_rights() -> Result<()> {
    // The project's config builds the binary.
    project().start().await?.stop().await;
    let binary = format!("{ROOT}/target/debug/admitkit-webhook");
    let mut builder = Environment::builder();
    for set in ["crds", "rbac", "registrations"] {
        builder = builder.manifests_from([&binary, "manifests", set, "--kinds=subnet"]);
    }
    let command = [
        &binary,
        "--kinds=subnet",
        "--host=127.0.0.1",
        "--port={port}",
        "--health-port=0",
        "--cert-dir={certDir}",
    ];
    let builder = builder
        .command(command)
        .service_account("admitkit-system/admitkit-webhook");
    let environment = builder.start().await?;

    let namespace = environment.namespace().await?;
    let no_size = ipam("Subnet", "a", &json!({}));
    namespace
        .create(&no_size)
        .await?
        .assert_denied("cidr should be set explicitly");
    namespace
        .create(&ipam("Subnet", "a", &json!({"cidr": "10.0.0.0/8"})))
        .await?
        .assert_allowed();
    namespace.delete("subnet/a").await?.assert_allowed();
    let unserved = namespace.get("lb/a").await.unwrap_err().to_string();
    assert!(unserved.contains("serves no kind `lb`"), "{unserved}");
    Ok(())
}

#[tokio::test]
async fn a_replica_is_not_ready_while_it_lacks_a_right() -> Result<()> {
    const BINDING: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/admitkit-system\
                           /rolebindings/admitkit-webhook";
    let environment = project().start().await?;
    let client = environment.client().await?;
    let replica = &environment.replicas()[0];
    let binding = send(&client, "GET", BINDING, &Value::Null).await.unwrap();
    for (subjects, expected) in [
        (
            &Value::Null,
            "the account may not get leases in admitkit-system\n",
        ),
        (&binding["subjects"], "ok\n"),
    ] {
        send(&client, "PATCH", BINDING, &json!({"subjects": subjects}))
            .await
            .unwrap();
        eventually(60, expected, async || {
            probe(replica, "/readyz").await == expected
        })
        .await;
        assert_eq!(probe(replica, "/healthz").await, "ok\n");
    }
    Ok(())
}

/// The namespace warns of what its Pod Security level would refuse, and a warning fails this too.
#[test]
fn the_base_and_its_components_pass_a_server_side_dry_run() {
    let script = "set -e
        kubectl create --filename tests/cert-manager.yaml
        kubectl wait --for=condition=Established crd --all
        for folder in webhook/deploy tests/hardened; do
          kubectl apply --server-side --force-conflicts --dry-run=server --warnings-as-errors \
            --kustomize $folder
        done";
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch these, so a cargo that inherited them would build everything again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo.args([
        "run", "--quiet", "--bin", "admitkit", "--", "exec", "sh", "-c", script,
    ]);
    let output = cargo.current_dir(ROOT).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{printed}{}",
        String::from_utf8_lossy(&output.stderr)
    );

    for object in [
        "deployment.apps/admitkit-webhook",
        "poddisruptionbudget.policy/admitkit-webhook",
        "certificate.cert-manager.io/admitkit-webhook",
        "flowschema.flowcontrol.apiserver.k8s.io/admitkit-webhook",
        "networkpolicy.networking.k8s.io/admitkit-webhook",
        "certificate.cert-manager.io/admitkit-webhook-client",
    ] {
        assert!(
            printed.contains(&format!("{object} serverside-applied")),
            "{printed}"
        );
    }
    // Registered before a Pod is ready, the hooks would refuse every request for five kinds.
    assert!(!printed.contains("webhookconfiguration"), "{printed}");
}
