//! One copy of a webhook server, with its own ports and temporary folder.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use futures::future::OptionFuture;

use super::{Error, Webhook, command};
use crate::{
    config::{WebhookConfig, fill},
    process::{Child, Janitor, Port, Watch},
    runtime::{Poll, lock},
};

/// Enough for a JVM, or a `go run` that compiles first.
const START_TIME: Duration = Duration::from_mins(1);
const PROBE_TIME: Duration = Duration::from_secs(5);
/// A daemon leaves its process group, but keeps the `TMPDIR` that only this replica has. Without /proc none is found.
const KILL_DAEMONS: &str = r#"for _ in 1 2 3 4 5; do kill -9 $(grep -lzxF "TMPDIR=$1" /proc/[0-9]*/environ | cut -d/ -f3) || exit; done"#;

pub struct Replica {
    name: String,
    temp_dir: PathBuf,
    /// By placeholder.
    values: BTreeMap<String, String>,
    _ports: Vec<Port>,
    /// Where the tap finds it.
    pub base: String,
    child: Mutex<Option<Child>>,
    janitor: Mutex<Option<Janitor>>,
}

impl Replica {
    pub fn new(
        name: String,
        entry: &WebhookConfig,
        folder: &Path,
        index: usize,
    ) -> Result<Self, Error> {
        let temp_dir = folder.join(index.to_string());
        let mut replica = Self {
            name,
            temp_dir,
            values: BTreeMap::new(),
            _ports: Vec::new(),
            base: String::new(),
            child: Mutex::default(),
            janitor: Mutex::default(),
        };
        let certs = replica.cert_dir();
        let paths = [
            ("certFile", certs.join("tls.crt")),
            ("keyFile", certs.join("tls.key")),
            ("caFile", certs.join("ca.crt")),
            ("certDir", certs),
            ("kubeconfig", folder.join("kubeconfig")),
        ];
        replica.values.extend(
            paths.map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned())),
        );
        replica
            .values
            .extend(entry.port.map(|port| ("port".to_owned(), port.to_string())));
        let mut ports = Vec::new();
        for name in entry
            .placeholders()
            .into_iter()
            .filter(|name| name == "port" || name.starts_with("port:"))
        {
            if let std::collections::btree_map::Entry::Vacant(vacant) = replica.values.entry(name) {
                let port = Port::reserve()?;
                vacant.insert(port.number.to_string());
                ports.push(port);
            }
        }
        let base = replica.fill(entry.url.as_deref().unwrap_or("https://127.0.0.1:{port}"));
        Ok(Self {
            base,
            _ports: ports,
            ..replica
        })
    }

    /// Where controller-runtime looks by default, below `TMPDIR`.
    pub fn cert_dir(&self) -> PathBuf {
        self.temp_dir.join("k8s-webhook-server/serving-certs")
    }

    pub fn fill(&self, text: &str) -> String {
        fill(text, |name| self.values.get(name).cloned())
    }

    pub fn process(&self) -> Option<Watch> {
        lock(&self.child)
            .as_ref()
            .map(|child| child.watch().clone())
    }

    pub fn is_running(&self) -> bool {
        self.process()
            .is_some_and(|process| process.exited().is_none())
    }

    pub async fn start(&self, webhook: &Webhook) -> Result<(), Error> {
        self.kill(webhook).await;
        let entry = &webhook.entry;
        let address = entry
            .ready
            .as_ref()
            .map_or(self.base.clone(), |url| self.fill(url));
        let Some(mut command) = command(
            &webhook.root,
            entry.command.iter().map(|word| self.fill(&word.0)),
        ) else {
            if !self.is_ready(webhook).await {
                return Err(Error::NotRunning(address));
            }
            webhook.upstream.add(&self.base);
            return Ok(());
        };
        // Whatever listens there would be taken for the webhook.
        if let Some(port) = self.port().filter(|&port| !Port::is_free(port)) {
            return Err(Error::PortTaken(port));
        }
        // In a CI job that runs in a Pod, clients would prefer that Pod's cluster to KUBECONFIG.
        command
            .env_remove("KUBERNETES_SERVICE_HOST")
            .env_remove("KUBERNETES_SERVICE_PORT");
        command
            .env("KUBECONFIG", self.fill("{kubeconfig}"))
            .env("TMPDIR", &self.temp_dir)
            .envs(no_proxy());
        command.envs(
            entry
                .env
                .iter()
                .map(|(name, value)| (name, self.fill(&value.0))),
        );
        *lock(&self.janitor) = Some(Janitor::new(KILL_DAEMONS, &[self.temp_dir.as_os_str()])?);
        let child = Child::spawn(
            &self.name,
            &mut command,
            &self.temp_dir.with_extension("log"),
        )?;
        let process = child.watch().clone();
        *lock(&self.child) = Some(child);

        let poll = Poll::within(START_TIME);
        while !self.is_ready(webhook).await {
            if let Some(exit) = process.exited() {
                return Err(exit.into());
            }
            if !poll.again().await {
                return Err(Error::NotReady {
                    name: self.name.clone(),
                    address,
                    seconds: START_TIME.as_secs(),
                    tail: process.tail(),
                });
            }
        }
        webhook.upstream.add(&self.base);
        Ok(())
    }

    fn port(&self) -> Option<u16> {
        reqwest::Url::parse(&self.base)
            .ok()?
            .port_or_known_default()
    }

    /// A manager's `/readyz` may turn green before its webhook server listens, so the port is always checked too.
    async fn is_ready(&self, webhook: &Webhook) -> bool {
        let probes = async {
            let addresses = reqwest::Url::parse(&self.base)
                .ok()?
                .socket_addrs(|| None)
                .ok()?;
            tokio::net::TcpStream::connect(&addresses[..]).await.ok()?;
            if let Some(url) = &webhook.entry.ready {
                webhook
                    .upstream
                    .client
                    .get(self.fill(url))
                    .send()
                    .await
                    .ok()
                    .filter(|reply| reply.status().is_success())?;
            }
            Some(())
        };
        matches!(tokio::time::timeout(PROBE_TIME, probes).await, Ok(Some(())))
    }

    /// Takes it out of the tap's rotation, as a Service would, and kills it.
    pub async fn kill(&self, webhook: &Webhook) {
        webhook.upstream.remove(&self.base);
        let killed = lock(&self.child).as_ref().map(Child::kill);
        OptionFuture::from(killed).await;
        let janitor = lock(&self.janitor).take();
        OptionFuture::from(janitor.map(Janitor::run)).await;
    }
}

/// Go never sends loopback through a proxy, but other languages' clients do.
pub fn no_proxy() -> [(&'static str, String); 2] {
    let inherited = std::env::var("NO_PROXY")
        .or_else(|_| std::env::var("no_proxy"))
        .ok()
        .filter(|hosts| !hosts.is_empty());
    let hosts = inherited
        .into_iter()
        .chain(["127.0.0.1,localhost".to_owned()])
        .collect::<Vec<_>>()
        .join(",");
    ["NO_PROXY", "no_proxy"].map(|name| (name, hosts.clone()))
}
