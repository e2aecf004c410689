//! An etcd on sockets in a private folder, since any local user could read one on loopback.

use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{api::PATIENCE, cluster::Error, object::Fields, process::Child, runtime::Poll};

const FLAGS: [&str; 12] = [
    "--data-dir=etcd",
    // etcd takes a socket's name from the URL's host and port, and so no absolute path.
    "--listen-client-urls=unix://etcd:0",
    "--advertise-client-urls=unix://etcd:0",
    "--listen-peer-urls=unix://peer:0",
    "--initial-advertise-peer-urls=unix://peer:0",
    "--initial-cluster=default=unix://peer:0",
    // The first election otherwise takes up to a second.
    "--heartbeat-interval=2",
    "--election-timeout=10",
    "--unsafe-no-fsync",
    // A seed is one transaction.
    "--max-txn-ops=1000000",
    "--max-request-bytes=1073741824",
    "--logger=zap",
];
/// The API server's keys, as a range.
const REGISTRY: (&str, &str) = ("/registry/", "/registry0");
/// What belongs to one run of the server.
const NOT_DUMPED: [&str; 4] = [
    "/registry/leases/",
    "/registry/masterleases/",
    "/registry/events/",
    "/registry/configmaps/kube-system/extension-apiserver-authentication",
];

/// Enough to keep etcd busy.
const CONCURRENT_READS: usize = 8;

pub struct Etcd {
    pub process: Child,
    gateway: reqwest::Client,
}

impl Etcd {
    pub fn start(program: &Path, folder: &Path) -> Result<Self, Error> {
        let mut command = Command::new(program);
        // etcd reads any ETCD_* variable as a flag.
        command
            .args(FLAGS)
            .current_dir(folder)
            .env_clear()
            .env("ETCD_UNSUPPORTED_ARCH", "arm64");
        // Its heap is small, so collecting it less often costs little memory.
        command.env("GOGC", "400");
        let process = Child::spawn("etcd", &mut command, &folder.join("etcd.log"))?;
        let client = reqwest::Client::builder()
            .unix_socket(folder.join("etcd:0"))
            .tls_certs_only([])
            .timeout(PATIENCE);
        Ok(Self {
            process,
            gateway: client.build().map_err(std::io::Error::other)?,
        })
    }

    async fn post(&self, path: &str, body: impl Into<reqwest::Body>) -> reqwest::Result<Value> {
        self.gateway
            .post(format!("http://etcd/v3/kv/{path}"))
            .body(body)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await
    }

    fn registry() -> Value {
        json!({"key": STANDARD.encode(REGISTRY.0), "range_end": STANDARD.encode(REGISTRY.1)})
    }

    /// The transaction that writes the present keys into an etcd, but only into one that has none yet.
    pub async fn dump(&self) -> Option<Vec<u8>> {
        let mut keys = Self::registry();
        keys["keys_only"] = true.into();
        let keys = self.post("range", keys.to_string()).await.ok()?;
        let is_dumped = |pair: &&Value| {
            let key = STANDARD.decode(pair.text("/key")).unwrap_or_default();
            !NOT_DUMPED
                .iter()
                .any(|prefix| key.starts_with(prefix.as_bytes()))
        };
        // The gateway passes on no answer of more than 4 MiB, so the values come one by one.
        let put = async |pair: &Value| {
            let range = json!({"key": pair["key"], "revision": keys["header"]["revision"]});
            let range = self.post("range", range.to_string()).await?;
            reqwest::Result::Ok(
                json!({"request_put": {"key": pair["key"], "value": range["kvs"][0]["value"]}}),
            )
        };
        let puts: Vec<_> = keys
            .items("/kvs")
            .iter()
            .filter(is_dumped)
            .map(put)
            .collect();
        let puts: Vec<_> = stream::iter(puts)
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await
            .ok()?;
        let mut is_empty = Self::registry();
        json_patch::merge(
            &mut is_empty,
            &json!({"target": "VERSION", "result": "EQUAL", "version": "0"}),
        );
        // With another `--etcd-prefix` nothing is found, and an empty seed would pass for a started server.
        (!puts.is_empty()).then(|| {
            json!({"compare": [is_empty], "success": puts})
                .to_string()
                .into_bytes()
        })
    }

    /// Writes a dump. False if the API server was faster or etcd refuses, and the start is then an ordinary one.
    pub async fn fill(&self, dump: Vec<u8>) -> Result<bool, Error> {
        let (poll, dump) = (Poll::within(PATIENCE), bytes::Bytes::from(dump));
        loop {
            match self.post("txn", dump.clone()).await {
                Ok(reply) => return Ok(reply["succeeded"] == true),
                Err(error) if error.is_connect() && poll.again().await => {}
                Err(_) => return Ok(false),
            }
            if let Some(exit) = self.process.watch().exited() {
                return Err(exit.into());
            }
        }
    }
}
