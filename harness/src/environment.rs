//! A cluster with the project installed and its webhooks ready.
//!
//! `start` takes a cluster through the stages of a `plan`, which `install` carries out. This is the
//! only place that starts and stops things.

pub(crate) mod account;
mod adapter;
mod crds;
mod entrance;
mod identity;
pub(crate) mod install;
pub(crate) mod keeper;
mod plan;
pub(crate) mod profiles;
mod registrar;
mod servers;
mod start;
mod storage;
mod store;
mod undo;
pub(crate) mod upkeep;
mod write_guard;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::{BoxFuture, join_all};
use serde_json::Value;
use tokio::sync::{OnceCell, RwLock};

use self::{adapter::Adapter, registrar::Ledger};
pub(crate) use self::{
    servers::Serve,
    start::StartOptions,
    storage::Storage,
    store::status_patch,
    undo::{Undo, clear, side_effects, undo},
};
use crate::{
    cluster::{
        self, Cluster,
        barriers::{self, Markers, Write},
        client::{self, Access, Api, Impersonation},
        discovery::Discovery,
        isolation::{self, Isolation, Origin},
    },
    hooks::{
        guard,
        registry::{Registered, Registry},
        server::{self, Webhook},
        tap::Tap,
    },
    host::{
        pki::{self, Authority},
        process::Scratch,
        runtime::{RUNTIME, Task, lock},
    },
    project::{
        Project,
        scenario::User,
        source::{Place, Problems},
    },
    transcript::Redactor,
};

/// A dying process closes its sockets a moment before its exit is known.
const EXIT_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Input(#[from] Problems),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    Install(#[from] install::Error),
    #[error(transparent)]
    Webhook(#[from] server::Error),
    #[error(transparent)]
    Guard(#[from] guard::Error),
    #[error(transparent)]
    Api(#[from] client::Error),
    #[error("cannot take back what the scenario `{0}` did")]
    Undo(String, #[source] client::Error),
    #[error("cannot prepare the run's folder")]
    Prepare(#[from] io::Error),
    #[error("cannot issue certificates")]
    Certify(#[from] pki::Error),
}

impl From<isolation::Error> for Error {
    fn from(error: isolation::Error) -> Self {
        Self::Install(error.into())
    }
}

impl Error {
    /// Whether the cause is in the user's files.
    pub fn is_input(&self) -> bool {
        matches!(
            self,
            Self::Input(_) | Self::Install(install::Error::Manifest(_))
        )
    }

    fn is_failed_request(&self) -> bool {
        matches!(
            self,
            Self::Api(_)
                | Self::Install(
                    install::Error::Api(_) | install::Error::Cluster(cluster::Error::Api(_))
                )
                | Self::Guard(guard::Error::Api(_))
        )
    }
}

pub(crate) struct Environment {
    pub project: Arc<Project>,
    pub tap: Arc<Tap>,
    /// The hooks that are in effect now.
    pub hooks: Arc<Registry>,
    /// One server for each entry of `webhooks`.
    pub webhooks: Vec<Webhook>,
    pub cluster: Cluster,
    pub isolation: Arc<dyn Isolation>,
    pub markers: Markers,
    pub authority: Arc<Authority>,
    /// A redactor that knows the secrets of the manifests.
    pub redactor: Redactor,
    /// A redactor that knows every scenario's secrets too, since all share the servers' logs.
    pub log_redactor: Arc<Mutex<Redactor>>,
    /// The titles of the manifests whose groups the cluster does not serve.
    pub left_out: Mutex<Vec<String>>,
    /// Each scenario holds this for reading, and one that runs alone holds it for writing.
    pub gate: RwLock<()>,
    /// What finished scenarios made. It is removed before a scenario runs alone.
    pub leftovers: Mutex<Vec<Undo>>,
    /// How long the start took.
    pub startup: Duration,
    adapter: Arc<Adapter>,
    ledger: Arc<Mutex<Ledger>>,
    /// Held while the servers' changes to hooks and CRDs are being proven.
    catching_up: tokio::sync::Mutex<()>,
    /// The name of the profile that the servers run with.
    profile: RwLock<Option<String>>,
    /// Set once it has stopped, to what could not be removed.
    stopped: OnceCell<Vec<String>>,
    /// The in-process service, which ends when this is dropped.
    service: Option<Task>,
    /// This comes last, so that it is removed after all that writes to it has been dropped.
    scratch: Scratch,
}

impl Environment {
    /// The future is boxed, since it is large and would be part of every caller's.
    pub fn start(
        project: Arc<Project>,
        options: StartOptions,
    ) -> BoxFuture<'static, Result<Self, Error>> {
        Box::pin(start::start(project, options))
    }

    pub fn api(&self) -> &Api {
        &self.cluster.api
    }

    /// The kinds that the cluster is known to serve.
    pub fn discovery(&self) -> Arc<Discovery> {
        self.markers.catalog.current()
    }

    /// A private folder that goes with the run.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Routes the hooks of an object that a step sends, and confines them to this run.
    pub fn adapt(&self, object: &mut Value) -> Result<(), Error> {
        let (place, discovery) = (Place::default(), self.discovery());
        Ok(self
            .adapter
            .adapt(object, Origin::Step, &place, &discovery)?)
    }

    /// Waits until the API server acts on a write.
    pub async fn settle(&self, write: Write<'_>) -> Result<(), Error> {
        upkeep::adopt(self, write).await?;
        Ok(barriers::settle(&self.markers, write).await?)
    }

    /// The index of the entry of `webhooks` that stands behind a hook.
    pub fn server_of(&self, hook: &Registered) -> Option<usize> {
        self.adapter.server_of(hook, None).ok()
    }

    /// Does `work`, unless the control plane dies or hangs first. That is then the cause given.
    pub async fn guarded<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut failure = std::pin::pin!(self.cluster.failure());
        let result = tokio::select! {
            error = &mut failure => return Err(error.into()),
            result = work => result,
        };
        if result.as_ref().is_err_and(Error::is_failed_request)
            && let Ok(error) = tokio::time::timeout(EXIT_DELAY, failure).await
        {
            return Err(error.into());
        }
        result
    }

    /// Builds the webhooks again, and replaces their processes.
    pub async fn rebuild(&self) -> Result<(), Error> {
        // A running program's file cannot be written to.
        self.stop_servers().await;
        servers::build(&self.webhooks).await?;
        self.revive().await
    }

    /// Starts the replicas that have died.
    pub async fn revive(&self) -> Result<(), Error> {
        servers::start(self).await?;
        upkeep::catch_up(self).await
    }

    /// Who a step asks as.
    pub fn identity(&self, user: Option<&User>, tag: String) -> Impersonation {
        identity::impersonation(self.isolation.as_ref(), user, tag)
    }

    /// An admin's access, for requests that the hooks see.
    pub fn access(&self) -> Access {
        if self.isolation.is_guest() {
            let identity = self.identity(None, String::new());
            self.cluster.access.impersonating(&identity)
        } else {
            self.cluster.access.clone()
        }
    }

    /// The path of a file with [`Self::access`].
    pub fn kubeconfig(&self) -> io::Result<PathBuf> {
        let path = self.folder().join("kubeconfig");
        if !path.exists() {
            // Two tests may ask at once, and neither must read half a file.
            let staged = tempfile::NamedTempFile::new_in(self.folder())?;
            self.access().write(staged.path())?;
            staged.persist(&path)?;
        }
        Ok(path)
    }

    /// Stops everything, and gives what could not be removed from a shared cluster.
    pub async fn stop(&self) -> &[String] {
        let stop = self.stopped.get_or_init(async || {
            let left = self.leave_cluster().await;
            // A server that ends gracefully may want to release its Lease.
            if self.has_graceful_server() {
                self.stop_servers().await;
            }
            tokio::join!(self.stop_servers(), self.cluster.stop());
            self.scratch.remove();
            left
        });
        stop.await
    }

    fn has_graceful_server(&self) -> bool {
        self.webhooks
            .iter()
            .any(|server| server.entry.grace_seconds > 0)
    }

    async fn stop_servers(&self) {
        join_all(self.webhooks.iter().map(Webhook::stop)).await;
    }

    /// A cluster of our own goes as a whole, but a guest has to clean up.
    async fn leave_cluster(&self) -> Vec<String> {
        if !self.isolation.is_guest() {
            return Vec::new();
        }
        let leftovers = std::mem::take(&mut *lock(&self.leftovers));
        if let Err(error) = undo(self, leftovers).await {
            tracing::warn!(%error, "cannot undo the last scenarios, so the sweep has to");
        }
        // A running server might make again what the sweep removes.
        self.stop_servers().await;
        let left = self.isolation.end().await;
        left.unwrap_or_else(|error| vec![format!("all of this run ({error})")])
    }

    /// Stops from any thread. A runtime's own threads may not block on it, so another does.
    fn stop_blocking(&self) {
        std::thread::scope(|scope| {
            let stopping = scope.spawn(|| RUNTIME.block_on(self.stop()));
            if stopping.join().is_err() {
                tracing::error!("stopping the environment has panicked");
            }
        });
    }
}

impl Drop for Environment {
    /// Processes and folders go by themselves, but a shared cluster or a container has to be asked.
    fn drop(&mut self) {
        let goes_by_itself =
            self.cluster.is_ours && !self.cluster.is_complete() && !self.has_graceful_server();
        if self.stopped.initialized() || goes_by_itself {
            return;
        }
        let runtime = tokio::runtime::Handle::try_current().map(|handle| handle.runtime_flavor());
        if matches!(runtime, Ok(tokio::runtime::RuntimeFlavor::MultiThread)) {
            tokio::task::block_in_place(|| self.stop_blocking());
        } else {
            self.stop_blocking();
        }
    }
}
