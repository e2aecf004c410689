//! A running API server, whichever backend provides it.

pub(crate) mod backends;
pub(crate) mod barriers;
pub(crate) mod catalog;
pub(crate) mod client;
pub(crate) mod concurrency;
pub(crate) mod discovery;
pub(crate) mod inventory;
pub(crate) mod isolation;
pub(crate) mod removal;
mod route;
pub(crate) mod wait;

use std::{io, time::Duration};

use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

pub(crate) use self::route::Route;
use self::{
    backends::{Contents, ControlPlane, Launch, Launched},
    client::{Access, Api, Request},
};
use crate::{
    host::{
        binaries, pki,
        process::{Child, Exit, SpawnError, Tail},
    },
    project::config::{Config, Version},
};

/// How often a running cluster is asked whether it is well.
const HEALTH_PERIOD: Duration = Duration::from_secs(2);
/// How long one such question may take.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(4);
/// Longer than any pause that a loaded machine has caused, and shorter than a request's time-out.
const LONGEST_OUTAGE: Duration = Duration::from_secs(15);

/// Why a cluster did not start, or went down.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Binaries(#[from] binaries::Error),
    #[error(transparent)]
    Api(#[from] client::Error),
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error(transparent)]
    Exit(#[from] Exit),
    #[error("cannot issue certificates")]
    Certify(#[from] pki::Error),
    #[error("cannot prepare the control plane's files")]
    Prepare(#[from] io::Error),
    #[error(
        "the API server is {found}, but `kubernetes` is {wanted}; \
         change that, KUBEBUILDER_ASSETS or the image"
    )]
    Version { found: String, wanted: Version },
    #[error(
        "the API server or its etcd has stopped answering{}",
        .0.as_ref().map(Tail::to_string).unwrap_or_default()
    )]
    Unhealthy(Option<Tail>),
    /// A failure that only one backend has. Its type is in that backend's file.
    #[error(transparent)]
    Backend(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    fn backend(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Backend(error.into())
    }
}

/// An API server that answers, and an admin's way to it.
pub(crate) struct Cluster {
    pub access: Access,
    pub api: Api,
    /// The version as the server states it, such as `v1.34.1+k3s1`.
    pub version: String,
    /// Whether it was made for this run, so that nobody else uses it.
    pub is_ours: bool,
    /// How much of the run's foundation it had from the start.
    pub contents: Contents,
    /// The ways by which it might reach the tap, the likeliest first.
    pub routes: Vec<Route>,
    plane: Box<dyn ControlPlane>,
}

impl Cluster {
    /// Starts or joins the cluster that the config asks for, and waits until it takes requests.
    pub async fn start(launch: Launch<'_>) -> Result<Self, Error> {
        let config = launch.config;
        let cluster = Self::connect(backends::launch(launch).await?, config).await?;
        // A borrowed cluster is whatever version it is, and so is an image that the user chose.
        let is_version_chosen = cluster.is_ours && config.image.is_none();
        if is_version_chosen && !config.kubernetes.accepts(&cluster.version) {
            cluster.stop().await;
            return Err(Error::Version {
                found: cluster.version,
                wanted: config.kubernetes,
            });
        }
        Ok(cluster)
    }

    async fn connect(launched: Launched, config: &Config) -> Result<Self, Error> {
        let Launched {
            access,
            routes,
            plane,
        } = launched;
        let is_ours = plane.is_ours();
        let mut api = Api::new(&access).await?;
        if is_ours {
            api = api.bypassing();
        }
        let contents = tokio::select! {
            error = plane.ended() => return Err(error),
            ready = plane.ready(&api) => ready?,
        };
        // The address that the user names replaces all guesses.
        let routes = config
            .tap_address
            .filter(|_| !plane.is_in_this_machines_network())
            .map_or(routes, |address| vec![Route::direct(address)]);
        Ok(Self {
            version: server_version(&api).await?,
            contents,
            access,
            api,
            is_ours,
            routes,
            plane,
        })
    }

    /// Whether its loopback is surely ours, so that its route to the tap needs no probe.
    pub fn shares_loopback(&self) -> bool {
        self.plane.is_in_this_machines_network()
    }

    /// Whether a whole controller-manager runs, which aggregates roles among other things.
    pub fn is_complete(&self) -> bool {
        self.plane.has_controller_manager()
    }

    /// Waits until the server has made its built-in objects. Only CRDs may be stored before that.
    pub async fn finish_starting(&self) -> Result<(), client::Error> {
        self.plane.finish_starting(&self.api).await
    }

    /// Stores new CRDs as long established, and says whether it could. If not, it has stored none.
    pub async fn store_established(&self, crds: &[&Value]) -> Result<bool, Error> {
        self.plane.store_established(&self.api, crds).await
    }

    /// The control plane's processes, if they are our children.
    pub fn processes(&self) -> Vec<&Child> {
        self.plane.processes()
    }

    /// Saves what the cluster holds now, so that the next run with this foundation starts with it.
    pub async fn remember(&self) {
        self.plane.remember().await;
    }

    /// Stores what a start from a seed still lacks.
    ///
    /// A write that comes too early waits 100 ms in the API server, so callers do this late.
    pub async fn complete_seed(&self) -> Result<(), client::Error> {
        self.plane.complete_seed(&self.api).await
    }

    /// Starts the optional controllers. They read discovery once, so this follows the CRDs.
    pub async fn start_controllers(&self) -> Result<(), Error> {
        self.plane.start_controllers(&self.access, &self.api).await
    }

    /// Resolves when the control plane has died or hangs.
    pub async fn failure(&self) -> Error {
        tokio::select! {
            error = self.plane.ended() => error,
            () = self.outage() => Error::Unhealthy(self.plane.log_tail().await),
        }
    }

    /// Resolves when the server has given no good answer for too long.
    async fn outage(&self) {
        let mut last_healthy = Instant::now();
        while last_healthy.elapsed() < LONGEST_OUTAGE {
            tokio::time::sleep(HEALTH_PERIOD).await;
            let check = self.api.send(Request::get("/livez/etcd"));
            match tokio::time::timeout(HEALTH_TIMEOUT, check).await {
                // A refusal for lack of rights is an answer too.
                Ok(Ok(reply)) if reply.code < 500 => last_healthy = Instant::now(),
                answer => tracing::debug!(?answer, "the API server failed a health check"),
            }
        }
    }

    /// Removes a cluster that was made for this run, and leaves any other alone.
    pub async fn stop(&self) {
        self.plane.stop().await;
    }
}

async fn server_version(api: &Api) -> Result<String, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Info {
        git_version: String,
    }

    let answer = api.call(Request::get("/version")).await?;
    let info: Info = serde_json::from_value(answer)
        .map_err(|error| Error::backend(format!("the server is no API server: {error}")))?;
    Ok(info.git_version)
}
