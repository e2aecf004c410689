//! The webhook's CPU, memory and latency, over HTTPS and without a cluster.

use std::{
    fs,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::process::Child;

use crate::{
    Result, in_turns, row,
    stock::certificate,
    workspace::{Workspace, binary, cluster, free_port, memory, spawn},
};

const IN_FLIGHT: usize = 16;
const REVIEWS: u32 = 32_000;

struct Server {
    process: Child,
    port: u16,
}

/// About 1.9 kB, with what the API server adds to an object.
fn typical_review() -> Value {
    let mut object = cluster("production", false);
    object["spec"]["network"]["subnets"] = (0..4).map(|n| json!({"name": format!("subnet-{n}"), "region": "europe-west1", "cidrBlock": format!("10.{n}.0.0/16"), "purpose": "PRIVATE_RFC_1918"})).collect();
    let fields = json!({"f:spec": {".": {}, "f:network": {".": {}, "f:autoCreateSubnetworks": {}, "f:subnets": {}}, "f:project": {}, "f:region": {}}});
    let managed = json!([{"manager": "kubectl", "operation": "Update", "apiVersion": object["apiVersion"], "time": "2020-01-01T00:00:00Z", "fieldsType": "FieldsV1", "fieldsV1": fields}]);
    let uid = "705ab4f5-6393-11e8-b7cc-42010a800002";
    object["metadata"] = json!({"name": "production", "namespace": "default", "uid": uid, "generation": 1, "creationTimestamp": "2020-01-01T00:00:00Z", "managedFields": managed});
    review(&object, "gcpmanagedclusters", false)
}

/// The review of an object's create.
pub fn review(object: &Value, plural: &str, dry_run: bool) -> Value {
    let (group, version) = object["apiVersion"]
        .as_str()
        .and_then(|text| text.split_once('/'))
        .unwrap_or_default();
    let kind = json!({"group": group, "version": version, "kind": object["kind"]});
    let (resource, metadata) = (
        json!({"group": group, "version": version, "resource": plural}),
        &object["metadata"],
    );
    let request = json!({
        "uid": metadata["uid"], "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
        "name": metadata["name"], "namespace": metadata["namespace"], "operation": "CREATE",
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
        "object": object, "oldObject": null, "dryRun": dry_run, "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

/// Sends a review that must be allowed `count` times, and gives the 99th percentile of latency.
pub async fn load(
    client: &reqwest::Client,
    url: &str,
    review: &Value,
    count: u32,
) -> Result<Duration> {
    let (url, body) = (
        reqwest::Url::parse(url)?,
        bytes::Bytes::from(review.to_string()),
    );
    let worker = async |_| -> Result<Vec<Duration>> {
        let mut latencies = Vec::new();
        for _ in 0..count as usize / IN_FLIGHT {
            let start = Instant::now();
            let request = client
                .post(url.clone())
                .header("content-type", "application/json");
            let answer = request.body(body.clone()).send().await?.text().await?;
            latencies.push(
                answer
                    .contains(r#""allowed":true"#)
                    .then(|| start.elapsed())
                    .ok_or(answer)?,
            );
        }
        Ok(latencies)
    };
    let mut latencies = try_join_all((0..IN_FLIGHT).map(worker)).await?.concat();
    latencies.sort();
    Ok(latencies[latencies.len() * 99 / 100])
}

impl Server {
    async fn start(workspace: &Workspace, line: &str) -> Result<Self> {
        let port = free_port()?;
        let process = spawn(
            &line
                .replace("{port}", &port.to_string())
                .replace("{certDir}", "."),
            &workspace.path(""),
        )?;
        let listening = async {
            while tokio::net::TcpStream::connect(("127.0.0.1", port))
                .await
                .is_err()
            {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), listening).await?;
        Ok(Self { process, port })
    }

    /// The time that all its threads have run.
    fn cpu(&self) -> Result<Duration> {
        let mut nanoseconds = 0;
        for thread in fs::read_dir(format!(
            "/proc/{}/task",
            self.process.id().ok_or("it has died")?
        ))? {
            nanoseconds += fs::read_to_string(thread?.path().join("schedstat"))?
                .split(' ')
                .next()
                .unwrap_or_default()
                .parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanoseconds))
    }

    /// CPU for each review, and the 99th percentile of latency.
    async fn load(&self, client: &reqwest::Client, verb: &str) -> Result<[Duration; 2]> {
        let url = format!(
            "https://127.0.0.1:{}/{verb}-infrastructure-cluster-x-k8s-io-v1beta1-gcpmanagedcluster",
            self.port
        );
        let before = self.cpu()?;
        let latency = load(client, &url, &typical_review(), REVIEWS).await?;
        Ok([self.cpu()?.saturating_sub(before) / REVIEWS, latency])
    }
}

pub async fn compare(workspace: &Workspace, peer: Option<&str>) -> Result<()> {
    let Some(peer) = peer else {
        println!("| The webhook's CPU, memory and latency | | needs --peer-webhook | |");
        return Ok(());
    };
    let authority = reqwest::Certificate::from_pem(certificate(&workspace.path(""))?.as_bytes())?;
    let flags = "--kinds=GCPManagedCluster --host=127.0.0.1 --port={port} --health-port=0 --cert-dir={certDir}";
    let ours = Server::start(
        workspace,
        &format!("{} {flags}", binary("admitkit-webhook")),
    )
    .await?;
    let theirs = Server::start(workspace, peer).await?;
    for (protocol, verb) in [
        ("HTTP/1.1", "validate"),
        ("HTTP/1.1", "mutate"),
        ("HTTP/2", "validate"),
        ("HTTP/2", "mutate"),
    ] {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([authority.clone()]);
        let client = if protocol == "HTTP/2" {
            builder.http2_prior_knowledge()
        } else {
            builder.http1_only()
        }
        .build()?;
        let [cpu, latency, peer_cpu, peer_latency] = in_turns(3, async || {
            let ([cpu, latency], [peer_cpu, peer_latency]) = (
                ours.load(&client, verb).await?,
                theirs.load(&client, verb).await?,
            );
            Ok([cpu, latency, peer_cpu, peer_latency])
        })
        .await?;
        row(
            &format!("CPU to {verb} over {protocol}, against the peer"),
            cpu,
            peer_cpu,
        );
        row("Its p99 latency", latency, peer_latency);
    }
    let [ours, theirs] = [ours, theirs].map(|server| {
        server
            .process
            .id()
            .and_then(|id| memory(id, "VmRSS"))
            .unwrap_or_default()
    });
    println!(
        "| Resident memory afterwards | {} MiB | {} MiB | {}% |",
        ours >> 10,
        theirs >> 10,
        100 * ours / theirs.max(1)
    );
    Ok(())
}
