//! What one tenant's load does to the webhook's memory, and to the other tenants.

use std::{cell::Cell, fs, time::Duration};

use admitkit::{Environment, Namespace};
use admitkit_tests::{EPIC, IPAM, balancer, collection, send, tenant};
use bytes::Bytes;
use futures::future::try_join_all;
use reqwest::Url;
use serde_json::{Value, json};

use crate::{
    Result, in_turns,
    lookups::{subnet_among, timed, without_tap},
    reviews::{client_of, dry_run_review, p99, send_allowed},
    row,
    workspace::{CLUSTERS, Workspace, allowed_cluster, memory},
};

const MEMORY_LIMIT_MIB: u64 = 128;
const BYSTANDER_CREATES: usize = 500;
const VALIDATE_MACHINES: &str = "/validate-cluster-x-k8s-io-v1alpha3-machinedeployment";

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

    /// The same while a tenant's `senders` each repeat one request.
    async fn bystander_p99_beside(
        &self,
        senders: usize,
        request: impl AsyncFn() -> Result<()>,
    ) -> Result<Duration> {
        let is_done = Cell::new(false);
        let load = try_join_all((0..senders).map(async |_| -> Result<()> {
            while !is_done.get() {
                request().await?;
            }
            Ok(())
        }));
        let bystander = async {
            let latency = self.bystander_p99().await;
            is_done.set(true);
            latency
        };
        Ok(tokio::try_join!(bystander, load)?.0)
    }

    async fn print_fairness(
        &self,
        load: &str,
        senders: usize,
        request: impl AsyncFn() -> Result<()>,
    ) -> Result<()> {
        let [busy, idle] = in_turns(3, async || {
            let busy = self.bystander_p99_beside(senders, &request).await?;
            Ok([busy, self.bystander_p99().await?])
        })
        .await?;
        let title = format!("Another kind's p99 beside {load}, {senders} at a time, against idle");
        row(&title, busy, idle);
        Ok(())
    }
}

pub async fn memory_peaks(workspace: &Workspace) -> Result<()> {
    let setting = Setting::new(workspace).await?;
    let replica = &setting.environment.replicas()[0];
    let small = json!({});

    // Short entries would make more parts, but the API server takes too long over six such objects.
    let endpoint = json!({"labels": {"a": "x".repeat(120)}});
    let large = json!({"endpoints": vec![endpoint; 20_000]});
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
    load_through_the_api_server(&setting).await?;
    load_at_the_port(&setting).await?;
    burst_of_deletes(&setting).await
}

async fn load_through_the_api_server(setting: &Setting) -> Result<()> {
    // This shows what a busy API server costs by itself, on the cores that everything shares.
    let path = collection("/api/v1", &setting.namespace, "configmaps") + "?dryRun=All";
    let map = json!({"metadata": {"name": "a"}});
    let send_map = async || Ok(send(&setting.client, "POST", &path, &map).await.map(drop)?);
    setting
        .print_fairness("ConfigMaps, which no hook sees", 4, send_map)
        .await?;

    let large = json!({"envoy-template": {"nodeID": "x".repeat(1_000_000)}});
    let send_large = async || Ok(setting.dry_run(&large).await.map(drop)?);
    setting
        .print_fairness("LoadBalancers of 1 MB", 1, send_large)
        .await?;

    let start = r#"{{$y := printf "%999s%999s" "" ""}}{{range 64}}{{$x := $y"#;
    let costly = [start, &"|js".repeat(650), "}}{{end}}a"].concat();
    setting
        .change_group(json!({"endpoint-template": {"dnsName": costly}}))
        .await?;
    let expand = async || match setting.dry_run(&json!({})).await {
        Err(error) if error.to_string().contains("printing calls") => Ok(()),
        other => Err(format!("the template did not run to its limit: {other:?}").into()),
    };
    setting
        .print_fairness("a DNS template that runs to its limit", 4, expand)
        .await
}

/// An object costs the API server far more than the webhook. This load is what an API server with
/// cores to spare could pass on.
async fn load_at_the_port(setting: &Setting) -> Result<()> {
    let replica = &setting.environment.replicas()[0];
    let client = client_of(replica)?;
    let url = replica.fill("https://127.0.0.1:{port}") + VALIDATE_MACHINES;
    for label_count in [1000, 9000, 100_000] {
        let labels: Value = (0..label_count)
            .map(|number| (format!("k{number}"), "v"))
            .collect();
        let machines = json!({
            "apiVersion": "cluster.x-k8s.io/v1alpha3",
            "kind": "MachineDeployment",
            "metadata": {"name": "a", "namespace": "tenant"},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}},
            },
        });
        let body = Bytes::from(dry_run_review(&machines, "machinedeployments").to_string());
        let load = format!("selectors in reviews of {} kB", body.len() / 1000);
        let url = Url::parse(&url)?;
        let review = async || send_allowed(&client, &url, &body).await;
        setting.print_fairness(&load, 16, review).await?;
    }
    Ok(())
}

async fn burst_of_deletes(setting: &Setting) -> Result<()> {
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
