//! Single requests through a real API server.

use std::{
    fs,
    time::{Duration, Instant},
};

use admitkit::{Environment, Namespace};
use admitkit_tests::{EPIC, IPAM, balancer, collection, fill, ipam, ips, send, tenant};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::{
    Result, in_turns, row,
    workspace::{CLUSTERS, Workspace, allowed_cluster, binary},
};

const MANY: usize = 10_000;
/// The fuzzer has this many cases in flight.
pub const IN_FLIGHT: usize = 16;

pub async fn timed<T>(work: impl IntoFuture<Output = T>) -> (Duration, T) {
    let start = Instant::now();
    let result = work.await;
    (start.elapsed(), result)
}

/// An environment whose API server calls the webhook itself.
///
/// The harness fails a run whose own hooks lead past the tap. So those get rules that match no
/// request, and a registration that is not the run's takes their place.
pub async fn without_tap(workspace: &Workspace) -> Result<Environment> {
    let environment = workspace.project().start().await?;
    let client = environment.client().await?;
    let replica = &environment.replicas()[0];
    let bundle = STANDARD.encode(fs::read(replica.fill("{caFile}"))?);
    for (phase, verb) in [("mutating", "mutate"), ("validating", "validate")] {
        let all = format!("/apis/admissionregistration.k8s.io/v1/{phase}webhookconfigurations");
        let path = format!("{all}/admitkit-webhook");
        let mut tapped = send(&client, "GET", &path, &Value::Null).await?;
        let mut direct_hooks = Vec::new();
        for hook in tapped["webhooks"].as_array_mut().into_iter().flatten() {
            if let Some(hook_path) = path_of(hook, verb) {
                let url = replica.fill("https://127.0.0.1:{port}") + &hook_path;
                let mut direct = hook.clone();
                direct["clientConfig"] = json!({"url": url, "caBundle": bundle});
                direct_hooks.push(direct);
                hook["rules"][0]["operations"] = json!(["CONNECT"]);
            }
        }
        let direct = json!({"metadata": {"name": "direct"}, "webhooks": direct_hooks});
        send(&client, "POST", &all, &direct).await?;
        send(&client, "PUT", &path, &tapped).await?;
    }
    Ok(environment)
}

/// The path at which the webhook serves a hook. The harness' own markers have none.
fn path_of(hook: &Value, verb: &str) -> Option<String> {
    let plural = &hook["rules"][0]["resources"][0];
    let kind = admitkit_webhook::kinds::ALL
        .iter()
        .find(|kind| plural == kind.resource.plural)?;
    kind.paths().find(|path| path[1..].starts_with(verb))
}

pub async fn tap(workspace: &Workspace) -> Result<()> {
    let environments = [
        workspace.project().start().await?,
        without_tap(workspace).await?,
    ];
    let tapped = environments[0].namespace().await?;
    let direct = environments[1].namespace().await?;
    let large = (0..1000).map(|number| (format!("label-{number}"), "x".repeat(1000)));
    let mut number = 0;
    for (work, rounds, labels) in [
        (
            "A step through the tap, against one whose hooks are called directly",
            3000,
            json!({}),
        ),
        ("The same with an object of 1 MB", 30, large.collect()),
    ] {
        let [ours, baseline] = in_turns(rounds, async || {
            number += 1;
            let mut object = allowed_cluster(&format!("c-{number}"));
            object["spec"]["additionalLabels"] = labels.clone();
            Ok([
                time_create(&tapped, &object).await?,
                time_create(&direct, &object).await?,
            ])
        })
        .await?;
        row(work, ours, baseline);
    }
    Ok(())
}

async fn time_create(namespace: &Namespace, object: &Value) -> Result<Duration> {
    let (time, step) = timed(namespace.create(object)).await;
    step?.assert_allowed();
    Ok(time)
}

pub async fn fuzz(workspace: &Workspace) -> Result<()> {
    let environment = without_tap(workspace).await?;
    let client = environment.client().await?;
    let created = allowed_cluster("a");
    let mut updated = send(&client, "POST", CLUSTERS, &allowed_cluster("b")).await?;
    updated["spec"]["additionalLabels"] = json!({"team": "a"});
    updated["metadata"]["managedFields"].take();

    workspace
        .set_scenarios(1, &json!([{"create": created}]))
        .await?;
    write_config_for_one_kind(workspace)?;
    // The first run writes the seed.
    time_fuzzer(workspace, 1).await?;
    let [ours, baseline] = in_turns(3, async || {
        let senders = (0..IN_FLIGHT).map(|_| send_dry_runs(&client, &created, &updated));
        let (baseline, sent) = timed(try_join_all(senders)).await;
        sent?;
        let whole_run = time_fuzzer(workspace, MANY + 1).await?;
        let start_and_stop = time_fuzzer(workspace, 1).await?;
        Ok([whole_run.saturating_sub(start_and_stop), baseline])
    })
    .await?;
    row(
        "10,000 fuzz cases, against as many plain dry runs",
        ours,
        baseline,
    );
    Ok(())
}

/// Half of the fuzzer's cases for this kind are updates, which cost the API server more.
async fn send_dry_runs(client: &kube::Client, created: &Value, updated: &Value) -> Result<()> {
    for _ in 0..MANY / IN_FLIGHT / 2 {
        send(client, "POST", &format!("{CLUSTERS}?dryRun=All"), created).await?;
        send(client, "PUT", &format!("{CLUSTERS}/b?dryRun=All"), updated).await?;
    }
    Ok(())
}

/// Writes `fuzz.yaml`, which registers only the hooks that the baseline calls.
pub fn write_config_for_one_kind(workspace: &Workspace) -> Result<()> {
    let mut config: Value = serde_json::from_slice(&fs::read(workspace.path("admitkit.yaml"))?)?;
    let crds = config["manifests"][0].take();
    let rbac = format!(
        "{}/rbac.yaml",
        config["manifests"][1].as_str().unwrap_or_default()
    );
    let print = [
        &binary("admitkit-webhook"),
        "manifests",
        "registrations",
        "--kinds=GCPManagedCluster",
    ];
    config["manifests"] = json!([crds, rbac, {"command": print}]);
    Ok(fs::write(workspace.path("fuzz.yaml"), config.to_string())?)
}

async fn time_fuzzer(workspace: &Workspace, cases: usize) -> Result<Duration> {
    let cases = format!("--cases={cases}");
    let mut fuzzer = workspace.admitkit(&["--config=fuzz.yaml", "fuzz", "--seed=1", &cases]);
    let (time, output) = timed(fuzzer.output()).await;
    if !output?.status.success() {
        return Err("the fuzzer failed".into());
    }
    Ok(time)
}

/// A pool with some LoadBalancers at its start.
struct OccupiedPool {
    _environment: Environment,
    client: kube::Client,
    balancers: String,
}

impl OccupiedPool {
    async fn new(workspace: &Workspace, pool: &str, count: usize) -> Result<Self> {
        let environment = without_tap(workspace).await?;
        let client = environment.client().await?;
        let balancers = collection(EPIC, &tenant(&environment, pool).await?, "loadbalancers");
        let old = (0..count).map(|number| balancer(&format!("old-{number}"), &json!({})));
        fill(&client, &balancers, old).await?;
        Ok(Self {
            _environment: environment,
            client,
            balancers,
        })
    }

    /// Times one create, and then removes its LoadBalancer.
    async fn time_allocation(&self) -> Result<Duration> {
        let new = balancer("new", &json!({}));
        let (time, created) = timed(send(&self.client, "POST", &self.balancers, &new)).await;
        created?;
        let path = format!("{}/new", self.balancers);
        let finalized = json!({"metadata": {"finalizers": null}});
        send(&self.client, "PATCH", &path, &finalized).await?;
        send(&self.client, "DELETE", &path, &Value::Null).await?;
        Ok(time)
    }
}

pub async fn allocation(workspace: &Workspace) -> Result<()> {
    let few = OccupiedPool::new(workspace, "10.0.0.0/8", 10).await?;
    let many = OccupiedPool::new(workspace, "10.0.0.0/8", MANY).await?;
    let huge = OccupiedPool::new(workspace, "2001:db8::/32", 10).await?;
    let [few, many, huge] = in_turns(200, async || {
        Ok([
            few.time_allocation().await?,
            many.time_allocation().await?,
            huge.time_allocation().await?,
        ])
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

/// A namespace with the Subnet `a`, and this many IPs that do not keep it from being deleted.
pub async fn subnet_among(environment: &Environment, count: usize) -> Result<Namespace> {
    let namespace = environment.namespace().await?;
    let client = environment.client().await?;
    let subnet = ipam("Subnet", "a", &json!({"cidr": "10.0.0.0/8"}));
    send(
        &client,
        "POST",
        &collection(IPAM, &namespace, "subnets"),
        &subnet,
    )
    .await?;
    fill(&client, &collection(IPAM, &namespace, "ips"), ips(count)).await?;
    Ok(namespace)
}

async fn time_delete(namespace: &Namespace) -> Result<Duration> {
    let (time, step) = timed(namespace.delete("subnet/a").dry_run()).await;
    step?.assert_allowed();
    Ok(time)
}

pub async fn subnet_delete(workspace: &Workspace) -> Result<()> {
    let environment = workspace.project().start().await?;
    let many = subnet_among(&environment, MANY).await?;
    let few = subnet_among(&environment, 10).await?;
    let [many, few] = in_turns(9, async || {
        Ok([time_delete(&many).await?, time_delete(&few).await?])
    })
    .await?;
    row("A Subnet's delete among 10,000 IPs, against 10", many, few);
    Ok(())
}
