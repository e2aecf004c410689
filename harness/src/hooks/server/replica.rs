//! One copy of a webhook server, with its own ports and folders.

use std::{fs, io, sync::Mutex, time::Duration};

use http::HeaderMap;
use reqwest::Url;
use rustix::process::Signal;
use tokio::sync::OnceCell;

use super::{
    Error, Webhook,
    launch::{self, Launch, Recipe},
    log::Log,
    placeholders::Placeholders,
    pod::Pod,
    port_owner,
    readiness::{self, Chain, Obstacle, Probe},
};
use crate::{
    cluster::wait::Wait,
    host::{
        process::{Child, Janitor, Port, Watch},
        runtime::{blocking, lock},
    },
};

pub struct Replica {
    pub(super) name: String,
    index: usize,
    pub(super) placeholders: Placeholders,
    pub(super) log: Log,
    /// Where the tap finds it.
    pub base: Url,
    pod: OnceCell<Pod>,
    child: Mutex<Option<Child>>,
    janitor: Mutex<Option<Janitor>>,
    /// The certificates that it presented last.
    pub(super) chain: Mutex<Chain>,
    /// What it lacks of its Pod, which may explain why it fails.
    shortfall: Mutex<Option<String>>,
}

impl Replica {
    pub(super) fn new(
        name: String,
        index: usize,
        url: Option<&str>,
        placeholders: Placeholders,
        log: Log,
    ) -> io::Result<Self> {
        let base = placeholders.reserve_and_fill(url.unwrap_or("https://127.0.0.1:{port}"))?;
        Ok(Self {
            name,
            index,
            base: base.parse().map_err(io::Error::other)?,
            placeholders,
            log,
            pod: OnceCell::new(),
            child: Mutex::default(),
            janitor: Mutex::default(),
            chain: Mutex::default(),
            shortfall: Mutex::default(),
        })
    }

    /// `text` with this replica's placeholders filled in.
    pub fn fill(&self, text: &str) -> String {
        self.placeholders.fill(text)
    }

    pub fn process(&self) -> Option<Watch> {
        let child = lock(&self.child);
        child.as_ref().map(|child| child.watch().clone())
    }

    pub fn is_running(&self) -> bool {
        self.process()
            .is_some_and(|process| process.exited().is_none())
    }

    fn port(&self) -> u16 {
        self.base.port_or_known_default().unwrap_or_default()
    }

    /// Starts it anew, waits until it answers, and puts it into the tap's rotation.
    pub async fn start(&self, webhook: &Webhook) -> Result<(), Error> {
        self.kill(webhook).await;
        let probe = self.probe(webhook)?;
        if webhook.entry.is_started() {
            self.spawn(webhook).await?;
            let mut wait = webhook.wait_for(&format!("{} to answer", self.name));
            while let Err(obstacle) = self.try_out(probe.as_ref()).await {
                self.check_patience(webhook, &mut wait, obstacle).await?;
            }
            fs::write(Recipe::started_mark(&self.placeholders), "")?;
            self.check_port_owner(webhook).await?;
        } else if let Err(obstacle) = self.try_out(probe.as_ref()).await {
            return Err(Error::NotRunning(self.address(), obstacle));
        }
        webhook.upstream.add(&self.base);
        Ok(())
    }

    fn address(&self) -> String {
        self.base.as_str().trim_end_matches('/').to_owned()
    }

    async fn spawn(&self, webhook: &Webhook) -> Result<(), Error> {
        // Whatever listens there would be taken for the webhook.
        if !Port::is_free(self.port()) {
            return Err(Error::PortTaken(self.port()));
        }
        let pod = self.pod(webhook).await?;
        launch::furnish_temp_dir(&self.placeholders, pod.map_or(&[], |pod| &pod.mounts))?;
        let profile = lock(&webhook.profile).clone();
        let recipe = Recipe {
            entry: &webhook.entry,
            profile: &profile,
            root: &webhook.root,
            placeholders: &self.placeholders,
            pod,
            api_port: webhook.granted()?.proxy.port(),
        };
        let Launch {
            mut command,
            janitor,
            shortfall,
        } = recipe.launch().await?;
        *lock(&self.janitor) = Some(janitor);
        *lock(&self.shortfall) = shortfall;
        *lock(&self.child) = Some(Child::spawn(&self.name, &mut command, &self.log.path)?);
        Ok(())
    }

    /// Its Pod, if it has `from`. Like a real one, that outlives a restart.
    async fn pod(&self, webhook: &Webhook) -> Result<Option<&Pod>, Error> {
        let Some(workload) = &webhook.entry.workload else {
            return Ok(None);
        };
        let (entry, grant) = (&webhook.entry, webhook.granted()?);
        let folder = self.placeholders.volumes_dir();
        let certificate = webhook.certificate.subscribe();
        let prepare = || Pod::prepare(entry, workload, self.index, &folder, grant, &certificate);
        self.pod.get_or_try_init(prepare).await.map(Some)
    }

    fn probe(&self, webhook: &Webhook) -> io::Result<Option<Probe>> {
        let probe = match (&webhook.entry.ready, &webhook.entry.workload) {
            (Some(url), _) => {
                Probe::http(self.placeholders.reserve_and_fill(url)?, HeaderMap::new()).map(Some)
            }
            (None, Some(workload)) => Probe::of_container(workload, self.port()),
            (None, None) => Ok(None),
        };
        probe.map_err(io::Error::other)
    }

    /// A manager's `/readyz` may turn green before its webhook server listens, so both are tried.
    pub(super) async fn try_out(&self, probe: Option<&Probe>) -> Result<(), Obstacle> {
        let chain = readiness::connect(&self.base).await?;
        *lock(&self.chain) = chain;
        match probe {
            Some(probe) => probe.send().await,
            None => Ok(()),
        }
    }

    /// Pauses before the next try, unless the process has ended or its time is up.
    pub(super) async fn check_patience(
        &self,
        webhook: &Webhook,
        wait: &mut Wait,
        obstacle: Obstacle,
    ) -> Result<(), Error> {
        let owner = format!("{} {}", webhook.root.display(), self.name);
        let error = if let Some(exit) = self.process().and_then(|process| process.exited()) {
            Error::Ended {
                name: self.name.clone(),
                status: exit.status,
                last_words: self.log.last_words(&owner).into(),
            }
        } else if wait.pause().await.is_ok() {
            return Ok(());
        } else {
            Error::NotReady {
                name: self.name.clone(),
                address: self.address(),
                time: webhook.entry.start_time(),
                obstacle,
                last_words: self.log.own_words(&owner).into(),
            }
        };
        Err(match lock(&self.shortfall).clone() {
            Some(shortfall) => Error::WithoutMounts(Box::new(error), shortfall),
            None => error,
        })
    }

    /// Another process may have taken the port while this one was starting. A certificate from the
    /// harness rules that out, and a container is no child of ours.
    async fn check_port_owner(&self, webhook: &Webhook) -> Result<(), Error> {
        if webhook.entry.command.is_empty() || webhook.has_issued(&lock(&self.chain)) {
            return Ok(());
        }
        let (port, temp_dir) = (self.port(), self.placeholders.temp_dir());
        match blocking(move || port_owner::stranger(port, &temp_dir)).await {
            Some(stranger) => Err(Error::Stranger { port, stranger }),
            None => Ok(()),
        }
    }

    /// Asks it to end, and kills it once `grace` is over.
    pub(super) async fn terminate(&self, webhook: &Webhook, grace: Duration) {
        if let Some(process) = self.process().filter(|_| !grace.is_zero()) {
            webhook.upstream.remove(&self.base);
            if let Some(child) = &*lock(&self.child) {
                child.signal(Signal::TERM);
            }
            if tokio::time::timeout(grace, process.exit()).await.is_err() {
                tracing::warn!(server = self.name, "still running after its grace period");
            }
        }
        self.kill(webhook).await;
    }

    /// Takes it out of the tap's rotation, as a Service would, and kills it.
    pub async fn kill(&self, webhook: &Webhook) {
        webhook.upstream.remove(&self.base);
        let killed = lock(&self.child).as_ref().map(Child::kill);
        if let Some(killed) = killed {
            killed.await;
        }
        let janitor = lock(&self.janitor).take();
        if let Some(janitor) = janitor {
            janitor.run().await;
        }
    }

    /// Says whether it still runs, with its last lines.
    pub(super) fn state(&self) -> Option<String> {
        let tail = self.log.tail();
        Some(match self.process()?.exited() {
            Some(exit) => format!("{} ended ({}){tail}", self.name, exit.status),
            None => format!("{} is running{tail}", self.name),
        })
    }
}
