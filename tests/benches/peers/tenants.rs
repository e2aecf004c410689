//! What one tenant's load does to the webhook's memory, and to the other tenants.

use std::{cell::Cell, fs, time::Duration};

use admitkit::{Environment, Namespace};
use admitkit_tests::{EPIC, IPAM, balancer, collection, send, tenant};
use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};

use crate::{
    Result, in_turns,
    lookups::{subnet_among, timed, without_tap},
    reviews::p99,
    row,
    workspace::{CLUSTERS, Workspace, allowed_cluster, memory},
};

const MEMORY_LIMIT_MIB: u64 = 128;
const BYSTANDER_CREATES: usize = 500;

/// One replica that the API server calls itself, and a tenant of it.
struct Setting {
    environment: Environment,
    client: kube::Client,
    namespace: Namespace,
}

impl Setting {
    async fn new(workspace: &Workspace) -> Result<Self> {
        let environment = without_tap(workspace).await?;
        Ok(Self {
            client: environment.client().await?,
            namespace: tenant(&environment, "10.0.0.0/8").await?,
            environment,
        })
    }

    async fn change_group(&self, spec: Value) -> Result<()> {
        let path = collection(EPIC, &self.namespace, "lbservicegroups") + "/web";
        send(&self.client, "PATCH", &path, &json!({"spec": spec})).await?;
        Ok(())
    }

    async fn dry_run(&self, spec: &Value) -> kube::Result<Value> {
        let path = collection(EPIC, &self.namespace, "loadbalancers") + "?dryRun=All";
        send(&self.client, "POST", &path, &balancer("a", spec)).await
    }

    /// Prints the replica's peak of resident memory since it started.
    fn print_peak(&self, work: &str) -> Result<()> {
        let port_flag = self.environment.replicas()[0].fill("\0--port={port}\0");
        let is_replica = fs::read_dir("/proc")?.flatten().filter(|process| {
            let command = fs::read_to_string(process.path().join("cmdline"));
            command.is_ok_and(|command| command.contains(&port_flag))
        });
        let peaks = is_replica
            .filter_map(|process| memory(process.file_name().to_str()?.parse().ok()?, "VmHWM"));
        let peak = peaks.max().ok_or("the replica has died")? >> 10;
        let share = 100 * peak / MEMORY_LIMIT_MIB;
        println!("| Peak memory, {work} | {peak} MiB | {MEMORY_LIMIT_MIB} MiB | {share}% |");
        Ok(())
    }

    /// The 99th percentile of another team's creates of another kind, one at a time.
    async fn bystander_p99(&self) -> Result<Duration> {
        let (path, object) = (format!("{CLUSTERS}?dryRun=All"), allowed_cluster("a"));
        let mut latencies = Vec::new();
        for _ in 0..BYSTANDER_CREATES {
            let (latency, created) = timed(send(&self.client, "POST", &path, &object)).await;
            created?;
            latencies.push(latency);
        }
        Ok(p99(latencies))
    }

    /// The same while the tenant has `senders` dry runs under way, which may be refused.
    async fn bystander_p99_beside(&self, senders: usize, spec: &Value) -> Result<Duration> {
        let is_done = Cell::new(false);
        let load = join_all((0..senders).map(async |_| {
            while !is_done.get() {
                let _allowed_or_not = self.dry_run(spec).await;
            }
        }));
        let bystander = async {
            let latency = self.bystander_p99().await;
            is_done.set(true);
            latency
        };
        tokio::join!(bystander, load).0
    }
}

pub async fn memory_peaks(workspace: &Workspace) -> Result<()> {
    let setting = Setting::new(workspace).await?;
    let replica = &setting.environment.replicas()[0];
    let small = json!({});

    let large = json!({"endpoints": vec![json!({"labels": {"a": ""}}); 140_000]});
    try_join_all((0..6).map(|_| setting.dry_run(&large))).await?;
    setting.print_peak("6 dry runs of 2.8 MB at once")?;

    replica.restart().await?;
    let template = json!({"envoyResources": {"secrets": vec![json!({"name": ""}); 60_000]}});
    setting
        .change_group(json!({"envoy-template": template}))
        .await?;
    try_join_all((0..10).map(|_| setting.dry_run(&small))).await?;
    setting.print_peak("10 dry runs at once in a group of 0.7 MB")?;

    setting
        .change_group(json!({"envoy-template": null}))
        .await?;
    let path = collection(EPIC, &setting.namespace, "loadbalancers");
    let spec = json!({"envoy-template": {"nodeID": "x".repeat(1_400_000)}});
    for number in 0..200 {
        send(
            &setting.client,
            "POST",
            &path,
            &balancer(&format!("lb-{number}"), &spec),
        )
        .await?;
    }
    replica.restart().await?;
    setting.print_peak("a start among 200 LoadBalancers of 1.4 MB")
}

pub async fn fairness(workspace: &Workspace) -> Result<()> {
    let setting = Setting::new(workspace).await?;
    let start = r#"{{$y := printf "%999s%999s" "" ""}}{{range 64}}{{$x := $y"#;
    let costly = [start, &"|js".repeat(650), "}}{{end}}a"].concat();
    let large = json!({"envoy-template": {"nodeID": "x".repeat(1_000_000)}});
    for (load, template, senders, spec) in [
        (
            "4 senders of the costliest DNS template",
            costly.as_str(),
            4,
            json!({}),
        ),
        ("a sender of 1 MB LoadBalancers", "a", 1, large),
    ] {
        setting
            .change_group(json!({"endpoint-template": {"dnsName": template}}))
            .await?;
        let [busy, idle] = in_turns(3, async || {
            let busy = setting.bystander_p99_beside(senders, &spec).await?;
            Ok([busy, setting.bystander_p99().await?])
        })
        .await?;
        row(
            &format!("Another kind's p99 beside {load}, against idle"),
            busy,
            idle,
        );
    }

    let namespace = subnet_among(&setting.environment, 5000).await?;
    let path = collection(IPAM, &namespace, "subnets") + "/a?dryRun=All";
    let [burst, one] = in_turns(5, async || {
        let burst = time_deletes(&setting.client, &path, 100).await?;
        Ok([burst, time_deletes(&setting.client, &path, 1).await?])
    })
    .await?;
    row(
        "100 Subnet deletes at once among 5,000 IPs, against one",
        burst,
        one,
    );
    Ok(())
}

async fn time_deletes(client: &kube::Client, path: &str, count: usize) -> Result<Duration> {
    let deletes = (0..count).map(|_| send(client, "DELETE", path, &Value::Null));
    let (time, deleted) = timed(try_join_all(deletes)).await;
    deleted?;
    Ok(time)
}
