//! The user's webhook servers: builds them, runs their replicas, and knows when they are ready.

mod container;
mod launch;
mod log;
mod placeholders;
mod pod;
mod port_owner;
mod projection;
mod readiness;
mod replica;
mod rights;
mod sandbox;

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    process::ExitStatus,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures::future::{join_all, try_join_all};
use rustls::pki_types::CertificateDer;
use serde_json::Value;
use tokio::sync::watch;

pub(crate) use self::{launch::no_proxy, log::Redact, replica::Replica};
use self::{
    log::{LastWords, Log},
    placeholders::{CA_FILE, CERT_FILE, KEY_FILE, Placeholders},
    projection::Files,
    readiness::Obstacle,
};
use super::{
    destination::Destination,
    proxy::{Creations, Proxy},
    tap::{Trust, Upstream},
};
use crate::{
    cluster::{
        client::{self, Access, Api},
        wait::Wait,
    },
    host::{
        pki::Authority,
        process::{Child, SpawnError},
        runtime::lock,
    },
    k8s::registration::Hook,
    project::config::{Config, Profile, WebhookConfig},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error(transparent)]
    Api(#[from] client::Error),
    #[error("cannot prepare the webhook's files")]
    Prepare(#[from] io::Error),
    #[error("{name} ended ({status}){last_words}")]
    Ended {
        name: String,
        status: ExitStatus,
        last_words: Box<LastWords>,
    },
    #[error("{name} did not become ready at {address} within {time:?}: {obstacle}{last_words}")]
    NotReady {
        name: String,
        address: String,
        time: Duration,
        obstacle: Obstacle,
        last_words: Box<LastWords>,
    },
    #[error("`{name}` would never be called: {obstacle}; and {reason}")]
    NeverCalled {
        name: String,
        obstacle: Obstacle,
        reason: &'static str,
    },
    #[error("{0}\n{1}")]
    WithoutMounts(Box<Error>, String),
    #[error("nothing is ready at {0} ({1}); start the webhook first, or give it a `command`")]
    NotRunning(String, Obstacle),
    #[error("port {0} is taken; stop what listens there, or pass {{port}} to the webhook")]
    PortTaken(u16),
    #[error("port {port} is taken by {stranger}, not by the webhook; stop that, or use {{port}}")]
    Stranger { port: u16, stranger: String },
    #[error("the webhook's Pod needs {0}, which the cluster lacks; add it to `manifests`")]
    PodLacks(String),
}

/// What a server needs from the cluster before it can start.
pub(crate) struct Grant {
    /// Its way to the API server, through the proxy.
    pub access: Access,
    pub proxy: Proxy,
    pub token: String,
    /// The certificate of the proxy's issuer, as PEM.
    pub authority: String,
    /// This has an admin's rights, with which the harness does a kubelet's work.
    pub api: Api,
    /// This is told of each Secret that the server is given.
    pub learn_secret: Box<dyn Fn(&Value) + Send + Sync>,
}

/// One entry of `webhooks`.
pub(crate) struct Webhook {
    pub entry: WebhookConfig,
    pub upstream: Arc<Upstream>,
    pub replicas: Vec<Replica>,
    /// The project's folder.
    root: PathBuf,
    kubeconfig: PathBuf,
    build_log: Log,
    /// The names that its certificate is for.
    hosts: BTreeSet<String>,
    authority: CertificateDer<'static>,
    /// The certificate that the harness has issued to it.
    certificate: watch::Sender<Files>,
    grant: OnceLock<Arc<Grant>>,
    profile: Mutex<Profile>,
}

/// How far each replica's log had come at some moment.
pub(crate) struct LogMark(Vec<u64>);

impl Webhook {
    /// Prepares the entry at `index`, in a folder of its own within `folder`.
    pub fn new(
        config: &Config,
        index: usize,
        hooks: &[Hook],
        folder: &Path,
        authority: &Authority,
        redact: &Redact,
    ) -> Result<Self, Error> {
        let entry = config.webhooks[index].clone();
        let folder = folder.join(format!("webhook-{index}"));
        std::fs::create_dir_all(&folder)?;
        let kubeconfig = folder.join("kubeconfig");
        let count = if entry.in_process {
            0
        } else {
            entry.replicas()
        };
        let mut replicas = Vec::new();
        for number in 0..count {
            let own = folder.join(number.to_string());
            let log = Log::new(own.with_extension("log"), redact.clone());
            let placeholders = Placeholders::new(&entry, own, kubeconfig.clone());
            let (name, url) = (replica_name(config, index, number), entry.url.as_deref());
            replicas.push(Replica::new(name, number, url, placeholders, log)?);
        }
        let trusted = entry.url.is_none().then(|| authority.der());
        let webhook = Self {
            upstream: Arc::new(Upstream::new(trusted)),
            replicas,
            root: config.root.clone(),
            kubeconfig,
            build_log: Log::new(folder.join("build.log"), redact.clone()),
            hosts: service_hosts(hooks),
            authority: authority.der(),
            certificate: watch::Sender::default(),
            grant: OnceLock::new(),
            profile: Mutex::default(),
            entry,
        };
        webhook.rotate_certificate(authority)?;
        Ok(webhook)
    }

    /// What reports call it: its program, or else its workload.
    pub fn title(&self) -> &str {
        let program = self.entry.command.first().map(|word| &word.0);
        program
            .or(self.entry.from.as_ref())
            .map_or("webhook", String::as_str)
    }

    pub async fn build(&self) -> Result<(), Error> {
        let words: Vec<_> = self.entry.build.iter().map(|word| word.0.clone()).collect();
        if words.is_empty() {
            return Ok(());
        }
        let name = format!("the build (`{}`)", words.join(" "));
        let mut command = launch::command(&self.root, Vec::new(), &words);
        let child = Child::spawn(&name, &mut command, &self.build_log.path)?;
        let status = child.watch().exit().await.status;
        if status.success() {
            return Ok(());
        }
        let owner = format!("{} build", self.root.display());
        Err(Error::Ended {
            name,
            status,
            last_words: self.build_log.last_words(&owner).into(),
        })
    }

    /// Gives it its credentials. This comes once, before it starts.
    pub fn grant(&self, grant: Grant) -> io::Result<()> {
        let grant = self.grant.get_or_init(|| Arc::new(grant));
        grant.access.write(&self.kubeconfig)
    }

    fn granted(&self) -> io::Result<&Arc<Grant>> {
        let grant = self.grant.get();
        grant.ok_or_else(|| io::Error::other("it has no account yet"))
    }

    /// How long it has written nothing to the cluster, if it is one that can.
    pub fn quiet_time(&self) -> Option<Duration> {
        Some(self.grant.get()?.proxy.quiet_time())
    }

    /// Whether it is writing a registration, a policy or a CRD just now.
    pub fn is_registering(&self) -> bool {
        self.grant
            .get()
            .is_some_and(|grant| grant.proxy.is_registering())
    }

    /// Whether it has an account, and that has the right to write some hook.
    pub async fn may_register(&self) -> bool {
        match self.grant.get() {
            Some(grant) => rights::may_register(grant).await,
            None => false,
        }
    }

    /// Whether it has sent the API server any request.
    pub fn has_called_cluster(&self) -> bool {
        self.grant.get().is_some_and(|grant| grant.proxy.was_used())
    }

    /// What it has made in the cluster, if it is one that can write.
    pub fn creations(&self) -> Option<&Creations> {
        Some(self.grant.get()?.proxy.creations())
    }

    /// Sets what it gets on top of its own settings, from its next start on.
    pub fn set_profile(&self, profile: Profile) {
        *lock(&self.profile) = profile;
    }

    /// Whether [`Self::start`] has something to do. A server that the user runs is tried once.
    pub fn needs_start(&self) -> bool {
        let has_stopped = self.entry.is_started() && !self.replicas.iter().all(Replica::is_running);
        has_stopped || self.upstream.is_starting()
    }

    /// Starts every replica that is not running, and waits until each answers.
    pub async fn start(&self) -> Result<(), Error> {
        let stopped = self.replicas.iter().filter(|replica| !replica.is_running());
        try_join_all(stopped.map(|replica| replica.start(self))).await?;
        Ok(())
    }

    /// Waits until `hooks` gives the server's hooks, and each would accept every replica's
    /// certificate. Until then it gives what is still missing.
    pub async fn await_hooks(
        &self,
        hooks: impl Fn() -> Result<Vec<Hook>, Obstacle>,
    ) -> Result<(), Error> {
        for replica in &self.replicas {
            let mut wait = self.wait_for(&format!("the hooks of {}", replica.name));
            while let Err(obstacle) = hooks().and_then(|hooks| self.check_trust(replica, &hooks)) {
                replica.check_patience(self, &mut wait, obstacle).await?;
                // It may have loaded another certificate meanwhile.
                if let Err(obstacle) = replica.try_out(None).await {
                    tracing::debug!(obstacle, "a replica has stopped answering");
                }
            }
        }
        self.upstream.finish_starting();
        Ok(())
    }

    fn wait_for(&self, what: &str) -> Wait {
        Wait::until(what).at_most(self.entry.start_time())
    }

    fn check_trust(&self, replica: &Replica, hooks: &[Hook]) -> Result<(), Obstacle> {
        let chain = lock(&replica.chain);
        if self.has_issued(&chain) {
            return Ok(());
        }
        for hook in hooks {
            let trust = self.upstream.trust(&Destination::of(hook));
            trust.check(&chain).map_err(|error| {
                format!(
                    "its certificate is neither {{certFile}} nor trusted by the caBundle of {} \
                     ({error}); to accept any, state its `url`",
                    hook.name
                )
            })?;
        }
        Ok(())
    }

    fn has_issued(&self, chain: &[CertificateDer<'_>]) -> bool {
        let trust = Trust::known(&self.authority, &Destination::default());
        trust.check(chain).is_ok()
    }

    /// Whether it serves the certificate that the harness issued, and not one of its own.
    pub fn serves_issued_certificate(&self) -> bool {
        let first = self.replicas.first();
        first.is_some_and(|replica| self.has_issued(&lock(&replica.chain)))
    }

    /// Stops every replica, after its grace period.
    pub async fn stop(&self) {
        if !self.entry.is_started() {
            return;
        }
        let grace = Duration::from_secs(self.entry.grace_seconds.into());
        join_all(self.replicas.iter().map(|one| one.terminate(self, grace))).await;
        self.upstream.begin_starting();
    }

    /// Gives every replica a new certificate, as a Secret volume would, and returns it.
    pub fn rotate_certificate(&self, authority: &Authority) -> io::Result<Vec<u8>> {
        let identity = authority.server(self.hosts.iter().cloned());
        let identity = identity.map_err(io::Error::other)?;
        let files = Files::from([
            (CERT_FILE.into(), identity.certificate.pem().into()),
            (KEY_FILE.into(), identity.key.serialize_pem().into()),
            (CA_FILE.into(), authority.pem().into()),
        ]);
        for replica in &self.replicas {
            projection::project(&replica.placeholders.cert_dir(), &files)?;
        }
        self.certificate.send_replace(files);
        Ok(identity.certificate.der().to_vec())
    }

    /// What its processes have to say about a broken call: those that have ended, or else all.
    pub fn diagnosis(&self) -> Vec<String> {
        let are_all_running = self.replicas.iter().all(Replica::is_running);
        let suspects = self
            .replicas
            .iter()
            .filter(|one| are_all_running || !one.is_running());
        suspects.filter_map(Replica::state).collect()
    }

    pub fn mark_log(&self) -> LogMark {
        LogMark(self.replicas.iter().map(|one| one.log.end()).collect())
    }

    /// Each replica's name, with what it has printed since the mark, redacted.
    pub fn log_since(&self, mark: &LogMark) -> Vec<(&str, String)> {
        let started = self
            .replicas
            .iter()
            .zip(&mark.0)
            .filter(|_| self.entry.is_started());
        started
            .map(|(one, &position)| (&*one.name, one.log.lines_since(position)))
            .collect()
    }
}

/// A replica's name in messages. It has numbers only where there is more than one.
fn replica_name(config: &Config, index: usize, replica: usize) -> String {
    let webhook = match config.webhooks.len() {
        1 => "webhook".to_owned(),
        _ => format!("webhook {}", index + 1),
    };
    match config.webhooks[index].replicas() {
        1 => webhook,
        _ => format!("replica {} of {webhook}", replica + 1),
    }
}

/// The names of the hooks' Services. A certificate can hold only ASCII.
fn service_hosts(hooks: &[Hook]) -> BTreeSet<String> {
    let services = hooks
        .iter()
        .filter_map(|hook| Destination::of(hook).service);
    services
        .map(|service| service.host())
        .filter(|host| host.is_ascii())
        .collect()
}
