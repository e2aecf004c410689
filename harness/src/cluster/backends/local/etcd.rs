//! An etcd on sockets in a private folder, since any local user could read one on loopback.
//!
//! It is spoken to through its JSON gateway, where keys and values are in base64.

use std::{
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    cluster::{Error, client::PATIENCE},
    host::{process::Child, runtime::Poll},
    k8s::object::Fields,
};

const FLAGS: [&str; 12] = [
    "--data-dir=etcd",
    // etcd takes a socket's name from the URL's host and port, and so no absolute path.
    "--listen-client-urls=unix://own:0",
    "--advertise-client-urls=unix://own:0",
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
/// The socket that etcd listens on.
const SOCKET: &str = "own:0";
/// The name by which the API server dials that socket.
const SERVERS_SOCKET: &str = "etcd:0";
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
/// Each CRD's key is this and its name.
const CRD_PREFIX: &str = "/registry/apiextensions.k8s.io/customresourcedefinitions/";
/// The first key after all those of CRDs.
const AFTER_CRDS: &str = "/registry/apiextensions.k8s.io/customresourcedefinitions0";
/// Each APIService's key is this, a version, a dot and a group.
const API_SERVICE_PREFIX: &str = "/registry/apiregistration.k8s.io/apiservices/";
/// So many ordinary objects come to a few hundred kB.
const PAGE_KEYS: usize = 256;

/// Some keys and their values: the operations of a transaction, in JSON, with commas between.
/// Dumps are joined and sent as they are, since parsing megabytes would delay the start.
pub(super) struct Dump(pub Vec<u8>);

impl Dump {
    /// The server stores a CRD as JSON, and reads that in each version of their API.
    pub fn of_crd(crd: &Value) -> Self {
        let key = STANDARD.encode(format!("{CRD_PREFIX}{}", crd.name()));
        Self(put(&key, &STANDARD.encode(crd.to_string())).into_bytes())
    }

    fn of(pairs: &[KeyValue]) -> Result<Self, DumpError> {
        if pairs.is_empty() {
            return Err(DumpError::Empty);
        }
        let puts: Vec<_> = pairs
            .iter()
            .map(|pair| put(&pair.key, &pair.value))
            .collect();
        Ok(Self(puts.join(",").into_bytes()))
    }
}

fn put(key: &str, value: &str) -> String {
    json!({"request_put": {"key": key, "value": value}}).to_string()
}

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
    /// Whether the limit has cut it short.
    #[serde(default)]
    more: bool,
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

impl KeyValue {
    fn plain_key(&self) -> String {
        let key = STANDARD.decode(&self.key).unwrap_or_default();
        String::from_utf8_lossy(&key).into_owned()
    }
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
    folder: PathBuf,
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
            .unix_socket(folder.join(SOCKET))
            // It speaks no TLS, and loading the system's certificates takes time.
            .tls_certs_only([])
            .timeout(PATIENCE)
            .build()
            .map_err(io::Error::other)?;
        Ok(Self {
            process,
            gateway,
            folder: folder.to_owned(),
        })
    }

    /// Lets the API server in. Until then it can neither see half a seed nor write before one.
    pub fn admit_server(&self) -> io::Result<()> {
        symlink(SOCKET, self.folder.join(SERVERS_SOCKET))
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

    /// Dumps all but the CRDs, and the APIServices of the groups that are to be left out.
    pub async fn dump(&self, groups_left_out: &[&str]) -> Result<Dump, DumpError> {
        // Both ranges are read at the revision of the first page.
        let mut revision = None;
        let mut pairs = self.read(REGISTRY_START, CRD_PREFIX, &mut revision).await?;
        pairs.extend(self.read(AFTER_CRDS, REGISTRY_END, &mut revision).await?);
        pairs.retain(|pair| is_dumped(&pair.plain_key(), groups_left_out));
        Dump::of(&pairs)
    }

    pub async fn dump_crd(&self, name: &str) -> Result<Dump, DumpError> {
        let read = json!({"key": STANDARD.encode(format!("{CRD_PREFIX}{name}"))});
        let found: Range = self.call("range", read.to_string()).await?;
        Dump::of(&found.kvs)
    }

    /// The keys from `start` up to `end`, which is left out.
    async fn read(
        &self,
        start: &str,
        end: &str,
        revision: &mut Option<String>,
    ) -> reqwest::Result<Vec<KeyValue>> {
        let mut pairs = Vec::new();
        let mut start = start.to_owned();
        let mut limit = PAGE_KEYS;
        loop {
            let read = json!({
                "key": STANDARD.encode(&start),
                "range_end": STANDARD.encode(end),
                "revision": revision,
                "limit": limit,
            });
            let page: Range = match self.call("range", read.to_string()).await {
                Ok(page) => page,
                // The gateway passes on no answer of more than 4 MiB. One object is never as large.
                Err(error) if error.is_status() && limit > 1 => {
                    limit /= 4;
                    continue;
                }
                Err(error) => return Err(error),
            };
            revision.get_or_insert(page.header.revision);
            pairs.extend(page.kvs);
            match pairs.last() {
                Some(last) if page.more => start = last.plain_key() + "\0",
                _ => return Ok(pairs),
            }
        }
    }

    /// Writes dumps, all or none, and says whether that worked.
    pub async fn write(&self, dumps: Vec<Dump>) -> Result<bool, Error> {
        let puts: Vec<_> = dumps.into_iter().map(|dump| dump.0).collect();
        let mut transaction = br#"{"success": ["#.to_vec();
        transaction.extend(puts.join(&b','));
        transaction.extend(b"]}");
        let transaction = Bytes::from(transaction);

        let poll = Poll::within(PATIENCE);
        loop {
            match self.call("txn", transaction.clone()).await {
                Ok(Transaction { succeeded }) => return Ok(succeeded),
                Err(error) if may_have_no_verdict(&error) => {
                    if !poll.again().await {
                        return Err(Error::backend(error));
                    }
                }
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

/// etcd may not be listening yet. Or it has timed the request out, as it does after 5 s on a stalled
/// machine, and may still apply it. Writing the same keys again does no harm.
fn may_have_no_verdict(error: &reqwest::Error) -> bool {
    error.is_connect()
        || error.is_timeout()
        || error.status() == Some(http::StatusCode::SERVICE_UNAVAILABLE)
}

fn is_dumped(key: &str, groups_left_out: &[&str]) -> bool {
    if let Some((_version, group)) = key
        .strip_prefix(API_SERVICE_PREFIX)
        .and_then(|name| name.split_once('.'))
    {
        return !groups_left_out.contains(&group);
    }
    !NOT_DUMPED.iter().any(|prefix| key.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dump_lacks_what_is_one_runs_or_one_projects() {
        let keys = [
            "/registry/namespaces/default",
            "/registry/apiregistration.k8s.io/apiservices/v1.apps",
            "/registry/apiregistration.k8s.io/apiservices/v1.example.com",
            "/registry/events/default/kubernetes.1",
        ];
        let dumped = keys.map(|key| is_dumped(key, &["example.com"]));
        assert_eq!(dumped, [true, true, false, false]);
    }
}
