//! The webhook's CPU, memory and latency, over HTTPS and without a cluster.

use std::{
    fs,
    time::{Duration, Instant},
};

use admitkit::Replica;
use admitkit_tests::review_of_create;
use bytes::Bytes;
use futures::future::try_join_all;
use reqwest::{Client, Url};
use serde_json::{Value, json};
use tokio::{
    net::TcpStream,
    process::Child,
    time::{sleep, timeout},
};

use crate::{
    Result, in_turns, row,
    stock::certificate,
    workspace::{Workspace, allowed_cluster, binary, free_port, memory, spawn},
};

const IN_FLIGHT: usize = 16;
const REVIEWS: u32 = 8000;
const OUR_FLAGS: &str =
    "--kinds=GCPManagedCluster --host=127.0.0.1 --port={port} --health-port=0 --cert-dir={certDir}";

/// A review of about 1.9 kB, with what the API server adds to an object.
fn typical_review() -> Value {
    let mut object = allowed_cluster("production");
    let subnets = (0..4).map(|number| {
        json!({
            "name": format!("subnet-{number}"),
            "region": "europe-west1",
            "cidrBlock": format!("10.{number}.0.0/16"),
            "purpose": "PRIVATE_RFC_1918",
        })
    });
    object["spec"]["network"]["subnets"] = subnets.collect();
    let network = json!({".": {}, "f:autoCreateSubnetworks": {}, "f:subnets": {}});
    let spec = json!({".": {}, "f:network": network, "f:project": {}, "f:region": {}});
    object["metadata"] = json!({
        "name": "production",
        "namespace": "default",
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
        "generation": 1,
        "creationTimestamp": "2020-01-01T00:00:00Z",
        "managedFields": [{
            "manager": "kubectl",
            "operation": "Update",
            "apiVersion": object["apiVersion"],
            "time": "2020-01-01T00:00:00Z",
            "fieldsType": "FieldsV1",
            "fieldsV1": {"f:spec": spec},
        }],
    });
    review_of_create(&object, "gcpmanagedclusters")
}

/// The review of an object's create as a dry run.
pub fn dry_run_review(object: &Value, plural: &str) -> Value {
    let mut review = review_of_create(object, plural);
    review["request"]["dryRun"] = true.into();
    review
}

pub fn p99(mut latencies: Vec<Duration>) -> Duration {
    latencies.sort();
    latencies[latencies.len() * 99 / 100]
}

/// Sends a review that must be allowed `count` times, and gives the 99th percentile of latency.
pub async fn load(client: &Client, url: &str, review: &Value, count: u32) -> Result<Duration> {
    let url = Url::parse(url)?;
    let body = Bytes::from(review.to_string());
    let share = count as usize / IN_FLIGHT;
    let senders = (0..IN_FLIGHT).map(|_| send_in_a_row(client, &url, &body, share));
    Ok(p99(try_join_all(senders).await?.concat()))
}

async fn send_in_a_row(
    client: &Client,
    url: &Url,
    body: &Bytes,
    count: usize,
) -> Result<Vec<Duration>> {
    let mut latencies = Vec::new();
    for _ in 0..count {
        let start = Instant::now();
        send_allowed(client, url, body).await?;
        latencies.push(start.elapsed());
    }
    Ok(latencies)
}

/// Sends a review that must be allowed.
pub async fn send_allowed(client: &Client, url: &Url, body: &Bytes) -> Result<()> {
    let request = client
        .post(url.clone())
        .header("content-type", "application/json");
    let answer = request.body(body.clone()).send().await?.text().await?;
    if !answer.contains(r#""allowed":true"#) {
        return Err(answer.into());
    }
    Ok(())
}

/// A client that speaks to a replica as the API server speaks to a Service.
pub fn client_of(replica: &Replica) -> Result<Client> {
    let authority = reqwest::Certificate::from_pem(&fs::read(replica.fill("{caFile}"))?)?;
    let builder = Client::builder().no_proxy().tls_certs_only([authority]);
    Ok(builder.http1_only().build()?)
}

/// Our webhook or its peer, serving GCPManagedCluster.
struct Server {
    process: Child,
    port: u16,
}

impl Server {
    async fn start(workspace: &Workspace, command: &str) -> Result<Self> {
        let port = free_port()?;
        let command = command
            .replace("{port}", &port.to_string())
            .replace("{certDir}", ".");
        let process = spawn(&command, &workspace.path(""))?;
        let listening = async {
            while TcpStream::connect(("127.0.0.1", port)).await.is_err() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(Duration::from_secs(30), listening).await?;
        Ok(Self { process, port })
    }

    fn id(&self) -> Result<u32> {
        Ok(self.process.id().ok_or("the server has died")?)
    }

    /// The time that all its threads have run.
    fn cpu(&self) -> Result<Duration> {
        let mut nanoseconds = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.id()?))? {
            let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += statistics
                .split(' ')
                .next()
                .unwrap_or_default()
                .parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanoseconds))
    }

    fn resident_kib(&self) -> Result<u64> {
        Ok(memory(self.id()?, "VmRSS").ok_or("the server has died")?)
    }

    /// The CPU for each review, and the 99th percentile of latency.
    async fn measure(&self, client: &Client, verb: &str) -> Result<(Duration, Duration)> {
        let path = format!("/{verb}-infrastructure-cluster-x-k8s-io-v1beta1-gcpmanagedcluster");
        let url = format!("https://127.0.0.1:{}{path}", self.port);
        let before = self.cpu()?;
        let latency = load(client, &url, &typical_review(), REVIEWS).await?;
        Ok((self.cpu()?.saturating_sub(before) / REVIEWS, latency))
    }
}

pub async fn compare(workspace: &Workspace, peer: Option<&str>) -> Result<()> {
    let Some(peer) = peer else {
        println!("| The webhook's CPU, memory and latency | | needs --peer-webhook | |");
        return Ok(());
    };
    let authority = reqwest::Certificate::from_pem(certificate(&workspace.path(""))?.as_bytes())?;
    let ours = format!("{} {OUR_FLAGS}", binary("admitkit-webhook"));
    let ours = Server::start(workspace, &ours).await?;
    let theirs = Server::start(workspace, peer).await?;

    for (protocol, builder) in [
        ("HTTP/1.1", Client::builder().http1_only()),
        ("HTTP/2", Client::builder().http2_prior_knowledge()),
    ] {
        let client = builder
            .no_proxy()
            .tls_certs_only([authority.clone()])
            .build()?;
        for verb in ["validate", "mutate"] {
            let [cpu, latency, peer_cpu, peer_latency] = in_turns(3, async || {
                let (cpu, latency) = ours.measure(&client, verb).await?;
                let (peer_cpu, peer_latency) = theirs.measure(&client, verb).await?;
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
    }

    let (ours, theirs) = (ours.resident_kib()?, theirs.resident_kib()?);
    let share = 100 * ours / theirs;
    println!(
        "| Resident memory afterwards | {} MiB | {} MiB | {share}% |",
        ours >> 10,
        theirs >> 10
    );
    Ok(())
}
