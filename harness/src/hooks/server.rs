//! The user's webhook servers: building them, running their replicas, and knowing when they are ready.

mod certificates;
mod replica;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::{join_all, try_join_all};
use tokio::process::Command;

pub(crate) use self::replica::{Replica, no_proxy};
use crate::{
    api::Access,
    config::{Config, WebhookConfig},
    input::Text,
    manifest::Hook,
    pki::Authority,
    process::{Child, Exit, RunError, SpawnError, Tail, program_path},
    tap::Upstream,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Build(#[from] RunError),
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error(transparent)]
    Exit(#[from] Exit),
    #[error("cannot prepare the webhook's files")]
    Prepare(#[from] io::Error),
    #[error("port {0} is taken; stop what listens there, or pass {{port}} to the webhook")]
    PortTaken(u16),
    #[error("{name} did not become ready at {address} within {seconds} s{tail}")]
    NotReady {
        name: String,
        address: String,
        seconds: u64,
        tail: Tail,
    },
    #[error("nothing is ready at {0}; start the webhook first, or give it a `command`")]
    NotRunning(String),
}

pub(crate) struct Webhook {
    pub entry: WebhookConfig,
    pub upstream: Arc<Upstream>,
    pub replicas: Vec<Replica>,
    /// The names that its certificate is for.
    hosts: Vec<String>,
    root: PathBuf,
    folder: PathBuf,
}

fn command(root: &Path, words: impl IntoIterator<Item = String>) -> Option<Command> {
    let mut words = words.into_iter();
    let mut command = Command::new(program_path(root, &words.next()?));
    command.args(words).current_dir(root);
    // Under `cargo run` and `cargo test` these describe the calling package. Build scripts watch them, so a nested
    // cargo would rebuild what the outer one has just built, and the outer one again next time.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_MANIFEST_", "CARGO_PKG_", "OUT_DIR"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    Some(command)
}

impl Webhook {
    pub fn new(
        config: &Config,
        index: usize,
        hooks: &[Hook],
        folder: &Path,
        authority: &Authority,
    ) -> Result<Self, Error> {
        let entry = config.webhooks[index].clone();
        let folder = folder.join(format!("webhook-{index}"));
        let services = hooks.iter().filter_map(|hook| hook.target.service.as_ref());
        let hosts: std::collections::BTreeSet<_> = services
            .map(|(namespace, name)| format!("{name}.{namespace}.svc"))
            .collect();
        let upstream = Upstream::new(entry.url.is_none().then(|| authority.pem()).as_deref())
            .map_err(io::Error::other)?;
        let name = |replica: usize| {
            let number = if config.webhooks.len() > 1 {
                format!(" {}", index + 1)
            } else {
                String::new()
            };
            if entry.replicas() > 1 {
                format!("replica {} of webhook{number}", replica + 1)
            } else {
                format!("webhook{number}")
            }
        };
        let count = if entry.in_process {
            0
        } else {
            entry.replicas()
        };
        let replicas = (0..count)
            .map(|replica| Replica::new(name(replica), &entry, &folder, replica))
            .collect::<Result<_, _>>()?;
        let hosts = hosts.into_iter().filter(|host| host.is_ascii()).collect();
        let webhook = Self {
            entry,
            upstream: Arc::new(upstream),
            replicas,
            hosts,
            root: config.root.clone(),
            folder,
        };
        std::fs::create_dir_all(&webhook.folder)?;
        webhook.rotate_certificate(authority)?;
        Ok(webhook)
    }

    pub async fn build(&self) -> Result<(), Error> {
        let words: Vec<_> = self
            .entry
            .build
            .iter()
            .map(|Text(word)| word.clone())
            .collect();
        if let Some(mut command) = command(&self.root, words.clone()) {
            Child::run(
                format!("the build (`{}`)", words.join(" ")),
                &mut command,
                &self.folder.join("build.log"),
            )
            .await?;
        }
        Ok(())
    }

    pub fn grant(&self, access: &Access) -> io::Result<()> {
        access.write(&self.folder.join("kubeconfig"))
    }

    /// Starts every replica that is not running.
    pub async fn start(&self) -> Result<(), Error> {
        let stopped = self.replicas.iter().filter(|replica| {
            !replica.is_running() && (self.upstream.is_starting() || !self.entry.command.is_empty())
        });
        try_join_all(stopped.map(|replica| replica.start(self))).await?;
        self.upstream.set_starting(false);
        Ok(())
    }

    pub async fn stop(&self) {
        join_all(self.replicas.iter().map(|replica| replica.kill(self))).await;
    }

    /// Gives every replica a new certificate, as a Secret volume would, and returns it.
    pub fn rotate_certificate(&self, authority: &Authority) -> io::Result<Vec<u8>> {
        let identity = authority
            .server(self.hosts.clone())
            .map_err(io::Error::other)?;
        for replica in &self.replicas {
            certificates::project(&replica.cert_dir(), &identity, &authority.pem())?;
        }
        Ok(identity.certificate.der().to_vec())
    }

    /// What its processes have to say about a broken call.
    pub fn diagnosis(&self) -> Vec<String> {
        let processes: Vec<_> = self.replicas.iter().filter_map(Replica::process).collect();
        let exits: Vec<_> = processes
            .iter()
            .filter_map(crate::process::Watch::exited)
            .map(|exit| exit.to_string())
            .collect();
        if exits.is_empty() {
            processes
                .iter()
                .map(|p| format!("{} is running{}", p.name(), p.tail()))
                .collect()
        } else {
            exits
        }
    }
}
