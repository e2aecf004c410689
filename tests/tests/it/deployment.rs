//! `webhook/deploy`, and a cluster that has only one of the kinds.

use admitkit::{Environment, Result};
use admitkit_tests::{ROOT, ipam};
use serde_json::json;

#[tokio::test]
async fn one_kind_works_with_only_its_own_crds_and_rights() -> Result<()> {
    // The project's config builds the binary.
    admitkit_tests::project().start().await?.stop().await;
    let binary = format!("{ROOT}/target/debug/admitkit-webhook");
    let generated = |builder: admitkit::Builder, set| {
        builder.manifests_from([&binary, "manifests", set, "--kinds=subnet"])
    };
    let command = [
        &binary,
        "--kinds=subnet",
        "--host=127.0.0.1",
        "--port={port}",
        "--health-port=0",
        "--cert-dir={certDir}",
    ];
    let builder = ["crds", "rbac", "registrations"]
        .into_iter()
        .fold(Environment::builder(), generated);
    let environment = builder
        .command(command)
        .service_account("admitkit-system/admitkit-webhook")
        .start()
        .await?;

    let namespace = environment.namespace().await?;
    namespace
        .create(&ipam("Subnet", "a", &json!({})))
        .await?
        .assert_denied("cidr should be set explicitly");
    namespace
        .create(&ipam("Subnet", "a", &json!({"cidr": "10.0.0.0/8"})))
        .await?
        .assert_allowed();
    namespace.delete("subnet/a").await?.assert_allowed();
    assert!(
        namespace
            .get("lb/a")
            .await
            .unwrap_err()
            .to_string()
            .contains("serves no kind `lb`")
    );
    Ok(())
}

/// The namespace enforces the `restricted` Pod Security level and warns of it, so a warning fails this too.
#[test]
fn the_rendered_base_passes_a_server_side_dry_run() {
    let script = "kubectl create --filename tests/cert-manager.yaml && kubectl wait --for=condition=Established crd --all \
                  && kubectl delete --filename webhook/deploy/registrations.yaml \
                  && kubectl apply --server-side --force-conflicts --dry-run=server --warnings-as-errors --kustomize webhook/deploy";
    let mut cargo = std::process::Command::new(env!("CARGO"));
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let output = cargo
        .args([
            "run", "--quiet", "--bin", "admitkit", "--", "exec", "sh", "-c", script,
        ])
        .current_dir(ROOT)
        .output()
        .unwrap();
    let (printed, complaints) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    assert!(output.status.success(), "{printed}{complaints}");
    for kind in [
        "deployment.apps",
        "poddisruptionbudget.policy",
        "certificate.cert-manager.io",
        "flowschema.flowcontrol.apiserver.k8s.io",
    ] {
        assert!(
            printed.contains(&format!(
                "{kind}/admitkit-webhook serverside-applied (server dry run)"
            )),
            "{printed}"
        );
    }
}
