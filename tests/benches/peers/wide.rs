//! Inputs far from the usual ones.

use std::{
    fs,
    time::{Duration, Instant},
};

use admitkit_tests::{ROOT, tenant};
use admitkit_webhook::kinds;
use serde_json::{Value, json};

use crate::{
    Result, in_turns,
    launch::{Run, one_denial, stock_denial},
    reviews::{dry_run_review, load},
    row,
    workspace::{Workspace, cluster},
};

/// About 40 kB, as Cluster API's are.
fn large_crd(number: usize) -> Value {
    let fields = |count, field: &Value| {
        (0..count)
            .map(|index| (format!("field{index}"), field.clone()))
            .collect::<Value>()
    };
    let leaf = json!({"type": "string", "description": "What this field is for. ".repeat(8)});
    let spec = json!({"type": "object", "properties": fields(16, &json!({"type": "object", "properties": fields(10, &leaf)}))});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let (plural, group) = (
        format!("kind{number}s"),
        format!("group{}.example.com", number / 10),
    );
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": format!("Kind{number}")},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// One scenario with no seed yet, then with the one that this left, and the stock start.
async fn starts(workspace: &Workspace, crds: &[Value]) -> Result<[Duration; 3]> {
    let assets = tempfile::tempdir()?;
    for (program, name) in [
        (&workspace.etcd, "etcd"),
        (&workspace.api_server, "kube-apiserver"),
    ] {
        std::os::unix::fs::symlink(program, assets.path().join(name))?;
    }
    fs::write(
        workspace.path("more/crds.yaml"),
        serde_saphyr::to_string_multiple(crds)?,
    )?;
    let times = in_turns(3, async || {
        let cache = tempfile::tempdir()?;
        let run = async || -> Result<Duration> {
            let mut command = workspace.admitkit(&["test"]);
            command
                .env("KUBEBUILDER_ASSETS", assets.path())
                .env("ADMITKIT_CACHE", cache.path());
            Ok(Run::of(command)?.finish().await?.0)
        };
        Ok([
            run().await?,
            run().await?,
            stock_denial(workspace, false, crds).await?,
        ])
    })
    .await;
    fs::remove_file(workspace.path("more/crds.yaml"))?;
    times
}

pub async fn runs(workspace: &Workspace) -> Result<()> {
    workspace.set_scenarios(1, &one_denial()).await?;
    let [first, _, stock] = starts(workspace, &[]).await?;
    row("A first run, with no seed, against stock", first, stock);
    let [first, later, stock] =
        starts(workspace, &(0..200).map(large_crd).collect::<Vec<_>>()).await?;
    row("200 more CRDs of 40 kB, against stock", later, stock);
    row("Their first run", first, stock);

    let mut times = Vec::new();
    for count in [500, 50] {
        let patches = (1..count).map(
            |step| json!({"patch": "gcpmc/a", "merge": {"spec": {"additionalLabels": {"step": format!("s{step}")}}}}),
        );
        workspace
            .set_scenarios(
                1,
                &std::iter::once(json!({"create": cluster("a", false)}))
                    .chain(patches)
                    .collect(),
            )
            .await?;
        times.extend(
            in_turns(3, async || {
                Ok([Run::start(workspace, &["test"])?.finish().await?.0])
            })
            .await?,
        );
    }
    row("A scenario of 500 steps, against 50", times[0], times[1]);
    Ok(())
}

/// Dry-run creates, sent straight to a webhook that has a cluster.
pub async fn each_kind(workspace: &Workspace) -> Result<()> {
    const REVIEWS: u32 = 4000;
    let environment = workspace.project().start().await?;
    let (namespace, replica) = (
        tenant(&environment, "10.0.0.0/8").await?,
        &environment.replicas()[0],
    );
    let authority = reqwest::Certificate::from_pem(&fs::read(replica.fill("{caFile}"))?)?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([authority])
        .http1_only()
        .build()?;
    let mut cases = Vec::new();
    for fixture in ["gcp-cluster", "balancer", "subnet", "database", "machines"] {
        let text = fs::read_to_string(format!("{ROOT}/tests/scenarios/fixtures/{fixture}.yaml"))?;
        let step = namespace
            .create(&serde_saphyr::from_str::<Value>(&text)?)
            .dry_run()
            .await?;
        let mut object = step.assert_allowed().object().clone();
        object["metadata"]["namespace"] = namespace.name().into();
        let kind = kinds::named(object["kind"].as_str().unwrap_or_default())?;
        cases.push((kind, dry_run_review(&object, kind.resource.plural)));
    }
    let times: [Duration; 5] = in_turns(3, async || {
        let mut times = [Duration::ZERO; 5];
        for ((kind, review), time) in cases.iter().zip(&mut times) {
            let start = Instant::now();
            for path in kind.paths() {
                load(
                    &client,
                    &replica.fill(&format!("https://127.0.0.1:{{port}}{path}")),
                    review,
                    REVIEWS,
                )
                .await?;
            }
            *time = start.elapsed() / REVIEWS;
        }
        Ok(times)
    })
    .await?;
    for ((kind, _), time) in cases.iter().zip(times).skip(1) {
        row(
            &format!(
                "A {}'s hooks over HTTPS, against a GCPManagedCluster's",
                kind.resource.kind
            ),
            time,
            times[0],
        );
    }
    Ok(())
}
