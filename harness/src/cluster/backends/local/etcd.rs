//! An etcd on sockets in a private folder, since any local user could read one on loopback.
//!
//! It is spoken to through its JSON gateway, where keys and values are in base64.

use std::{io, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    cluster::{Error, client::PATIENCE},
    host::{process::Child, runtime::Poll},
};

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
/// The API server's keys are those from this one up to the next, which is left out.
const REGISTRY_START: &str = "/registry/";
const REGISTRY_END: &str = "/registry0";
/// The prefixes of what belongs to one run of the server.
const NOT_DUMPED: [&str; 4] = [
    "/registry/leases/",
    "/registry/masterleases/",
    "/registry/events/",
    "/registry/configmaps/kube-system/extension-apiserver-authentication",
];
/// Enough to keep etcd busy.
const CONCURRENT_READS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(super) enum DumpError {
    #[error(transparent)]
    Request(#[from] reqwest::Error),
    /// An empty seed would pass for a started server.
    #[error("etcd has no keys below {REGISTRY_START}, as under another `--etcd-prefix`")]
    Empty,
}

/// The answer to a read. The gateway leaves out whatever is empty or false.
#[derive(Deserialize)]
struct Range {
    header: Header,
    #[serde(default)]
    kvs: Vec<KeyValue>,
}

#[derive(Deserialize)]
struct Header {
    revision: String,
}

#[derive(Deserialize)]
struct KeyValue {
    key: String,
    #[serde(default)]
    value: String,
}

/// The answer to a transaction.
#[derive(Deserialize)]
struct Transaction {
    #[serde(default)]
    succeeded: bool,
}

pub(super) struct Etcd {
    pub process: Child,
    gateway: reqwest::Client,
}

impl Etcd {
    pub fn start(program: &Path, folder: &Path) -> Result<Self, Error> {
        let mut command = Command::new(program);
        command.args(FLAGS).current_dir(folder);
        // etcd reads any ETCD_* variable as a flag.
        command.env_clear().env("ETCD_UNSUPPORTED_ARCH", "arm64");
        // Its heap is small, so collecting it less often costs little memory.
        command.env("GOGC", "400");
        let process = Child::spawn("etcd", &mut command, &folder.join("etcd.log"))?;
        let gateway = reqwest::Client::builder()
            .unix_socket(folder.join("etcd:0"))
            // It speaks no TLS, and loading the system's certificates takes time.
            .tls_certs_only([])
            .timeout(PATIENCE)
            .build()
            .map_err(io::Error::other)?;
        Ok(Self { process, gateway })
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        body: impl Into<reqwest::Body>,
    ) -> reqwest::Result<T> {
        let request = self.gateway.post(format!("http://etcd/v3/kv/{method}"));
        let response = request.body(body).send().await?;
        response.error_for_status()?.json().await
    }

    /// The transaction that writes the present keys into an etcd that has none yet.
    pub async fn dump(&self) -> Result<Vec<u8>, DumpError> {
        let start = STANDARD.encode(REGISTRY_START);
        let end = STANDARD.encode(REGISTRY_END);
        // The gateway passes on no answer of more than 4 MiB, so the values come one by one.
        let all_keys = json!({"key": start, "range_end": end, "keys_only": true});
        let listed: Range = self.call("range", all_keys.to_string()).await?;
        let reads: Vec<_> = listed
            .kvs
            .iter()
            .filter(|pair| is_dumped(&pair.key))
            .map(|pair| self.read_as_put(&pair.key, &listed.header.revision))
            .collect();
        let puts: Vec<_> = stream::iter(reads)
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await?;
        if puts.is_empty() {
            return Err(DumpError::Empty);
        }
        let is_empty = json!({
            "key": start, "range_end": end, "target": "VERSION", "result": "EQUAL", "version": "0",
        });
        let transaction = json!({"compare": [is_empty], "success": puts});
        Ok(transaction.to_string().into_bytes())
    }

    /// The operation that writes `key` as it was at `revision`.
    async fn read_as_put(&self, key: &str, revision: &str) -> reqwest::Result<Value> {
        let read = json!({"key": key, "revision": revision});
        let found: Range = self.call("range", read.to_string()).await?;
        let value = found.kvs.first().map(|pair| &pair.value);
        Ok(json!({"request_put": {"key": key, "value": value}}))
    }

    /// Writes a dump, and says whether that worked. If not, the start is an ordinary one.
    pub async fn fill(&self, dump: Vec<u8>) -> Result<bool, Error> {
        let poll = Poll::within(PATIENCE);
        let dump = Bytes::from(dump);
        loop {
            match self.call("txn", dump.clone()).await {
                Ok(Transaction { succeeded: true }) => return Ok(true),
                Ok(Transaction { succeeded: false }) => {
                    tracing::info!("the API server wrote to etcd before the seed did");
                    return Ok(false);
                }
                // etcd is not listening yet.
                Err(error) if error.is_connect() && poll.again().await => {}
                Err(error) => {
                    tracing::warn!(?error, "etcd refused the seed");
                    return Ok(false);
                }
            }
            if let Some(exit) = self.process.watch().exited() {
                return Err(exit.into());
            }
        }
    }
}

fn is_dumped(encoded_key: &str) -> bool {
    let key = STANDARD.decode(encoded_key).unwrap_or_default();
    !NOT_DUMPED
        .iter()
        .any(|prefix| key.starts_with(prefix.as_bytes()))
}
