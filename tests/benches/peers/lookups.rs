//! Single requests through a real API server.

use std::time::{Duration, Instant};

use admitkit::{Environment, Namespace};
use admitkit_tests::{balancer, fill, ipam, send, tenant};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::{
    Result, in_turns, row,
    workspace::{CLUSTERS, Workspace, cluster},
};

const MANY: usize = 10_000;

async fn timed<T>(work: impl IntoFuture<Output = T>) -> (Duration, T) {
    let start = Instant::now();
    let result = work.await;
    (start.elapsed(), result)
}

/// An environment whose API server calls the webhook itself.
async fn without_tap(workspace: &Workspace) -> Result<Environment> {
    let environment = workspace.project().start().await?;
    let (replica, client) = (&environment.replicas()[0], environment.client().await?);
    let bundle = STANDARD.encode(std::fs::read(replica.fill("{caFile}"))?);
    for (kind, verb) in [("mutating", "mutate"), ("validating", "validate")] {
        let path = format!(
            "/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/admitkit-webhook"
        );
        let mut registration = send(&client, "GET", &path, &Value::Null).await?;
        let url = replica.fill(&format!(
            "https://127.0.0.1:{{port}}/{verb}-infrastructure-cluster-x-k8s-io-v1beta1-gcpmanagedcluster"
        ));
        registration["webhooks"][1]["clientConfig"] = json!({"url": url, "caBundle": bundle});
        send(&client, "PUT", &path, &registration).await?;
    }
    Ok(environment)
}

pub async fn tap(workspace: &Workspace) -> Result<()> {
    let (tapped, direct) = (
        workspace.project().start().await?,
        without_tap(workspace).await?,
    );
    let namespaces = [tapped.namespace().await?, direct.namespace().await?];
    let mut names = (0..).map(|number| format!("c-{number}"));
    let large = (0..1000)
        .map(|number| (format!("label-{number}"), "x".repeat(1000)))
        .collect();
    for (work, rounds, labels) in [
        (
            "A step through the tap, against one whose hooks are called directly",
            3000,
            json!({}),
        ),
        ("The same with an object of 1 MB", 30, large),
    ] {
        let [ours, baseline] = in_turns(rounds, async || {
            let mut object = cluster(&names.next().unwrap_or_default(), false);
            object["spec"]["additionalLabels"] = labels.clone();
            let (a, b) = (
                timed(namespaces[0].create(&object)).await,
                timed(namespaces[1].create(&object)).await,
            );
            a.1?.assert_allowed();
            b.1?.assert_allowed();
            Ok([a.0, b.0])
        })
        .await?;
        row(work, ours, baseline);
    }
    Ok(())
}

pub async fn fuzz(workspace: &Workspace) -> Result<()> {
    let environment = without_tap(workspace).await?;
    let (client, path, object) = (
        environment.client().await?,
        format!("{CLUSTERS}?dryRun=All"),
        cluster("a", false),
    );
    // Half of the fuzzer's cases for this kind are updates, which cost the API server more than creates.
    let mut changed = send(&client, "POST", CLUSTERS, &cluster("b", false)).await?;
    changed["spec"]["additionalLabels"] = json!({"team": "a"});
    changed["metadata"]["managedFields"].take();
    let stored = format!("{CLUSTERS}/b?dryRun=All");
    let worker = async |_| -> kube::Result<()> {
        for turn in 0..MANY / 16 {
            let (method, path, body) = if turn % 2 == 0 {
                ("POST", &path, &object)
            } else {
                ("PUT", &stored, &changed)
            };
            send(&client, method, path, body).await?;
        }
        Ok(())
    };

    // The same kind alone, and without the time to start.
    workspace
        .set_scenarios(1, &json!([{"create": object}]))
        .await?;
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(workspace.path("admitkit.yaml"))?)?;
    let generated = |set| json!({"command": [crate::workspace::binary("admitkit-webhook"), "manifests", set, "--kinds=GCPManagedCluster"]});
    let manifests = &config["manifests"];
    config["manifests"] = json!([
        manifests[0],
        format!("{}/rbac.yaml", manifests[1].as_str().unwrap_or_default()),
        generated("registrations")
    ]);
    std::fs::write(workspace.path("fuzz.yaml"), config.to_string())?;
    let run = async |cases: usize| -> Result<Duration> {
        let mut command = workspace.admitkit(&[
            "--config=fuzz.yaml",
            "fuzz",
            "--seed=1",
            &format!("--cases={cases}"),
        ]);
        let (time, output) = timed(command.output()).await;
        if output?.status.success() {
            Ok(time)
        } else {
            Err("the fuzzer failed".into())
        }
    };
    run(1).await?;
    let [ours, baseline] = in_turns(3, async || {
        let (baseline, result) = timed(try_join_all((0..16).map(worker))).await;
        result?;
        Ok([run(MANY + 1).await?.saturating_sub(run(1).await?), baseline])
    })
    .await?;
    row(
        "10,000 fuzz cases, against as many plain dry runs",
        ours,
        baseline,
    );
    Ok(())
}

/// A pool with `count` LoadBalancers at its start.
async fn occupied(
    workspace: &Workspace,
    pool: &str,
    count: usize,
) -> Result<(Environment, Namespace)> {
    let environment = workspace.project().start().await?;
    let namespace = tenant(&environment, pool).await?;
    let collection = format!(
        "/apis/epic.acnodal.io/v1/namespaces/{}/loadbalancers",
        namespace.name()
    );
    fill(
        &environment.client().await?,
        &collection,
        (0..count).map(|number| balancer(&format!("old-{number}"), &json!({}))),
    )
    .await?;
    Ok((environment, namespace))
}

pub async fn allocation(workspace: &Workspace) -> Result<()> {
    let few = occupied(workspace, "10.0.0.0/8", 10).await?;
    let (many, huge) = (
        occupied(workspace, "10.0.0.0/8", MANY).await?,
        occupied(workspace, "2001:db8::/32", 10).await?,
    );
    let [few, many, huge] = in_turns(200, async || {
        let mut times = [Duration::ZERO; 3];
        for ((_, namespace), time) in [&few, &many, &huge].into_iter().zip(&mut times) {
            let (taken, step) = timed(namespace.create(&balancer("new", &json!({})))).await;
            step?.assert_allowed();
            *time = taken;
            namespace.delete("lb/new").await?;
            namespace
                .patch("lb/new", json!({"metadata": {"finalizers": null}}))
                .await?;
        }
        Ok(times)
    })
    .await?;
    row(
        "An allocation among 10,000 LoadBalancers, against 10",
        many,
        few,
    );
    row(
        "An allocation in an IPv6 /32, against an IPv4 /8",
        huge,
        few,
    );
    Ok(())
}

pub async fn subnet_delete(workspace: &Workspace) -> Result<()> {
    let environment = workspace.project().start().await?;
    let namespaces = [
        environment.namespace().await?,
        environment.namespace().await?,
    ];
    for (namespace, count) in namespaces.iter().zip([MANY, 10]) {
        namespace
            .create(&ipam("Subnet", "a", &json!({"cidr": "10.0.0.0/8"})))
            .await?
            .assert_allowed();
        let collection = format!(
            "/apis/ipam.metal.ironcore.dev/v1alpha1/namespaces/{}/ips",
            namespace.name()
        );
        let ips = (0..count).map(|number| {
            ipam(
                "IP",
                &format!("ip-{number}"),
                &json!({"subnet": {"name": "a"}}),
            )
        });
        fill(&environment.client().await?, &collection, ips).await?;
    }
    let delete = async |namespace: &Namespace| -> Result<Duration> {
        let (time, step) = timed(namespace.delete("subnet/a").dry_run()).await;
        step?.assert_allowed();
        Ok(time)
    };
    let [many, few] = in_turns(9, async || {
        Ok([delete(&namespaces[0]).await?, delete(&namespaces[1]).await?])
    })
    .await?;
    row("A Subnet's delete among 10,000 IPs, against 10", many, few);
    Ok(())
}
