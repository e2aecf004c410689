//! The backends. They differ in how they start and stop, how they reach the tap, and whether the cluster is ours.

mod backends;
pub(crate) mod client;

use std::{
    io,
    net::{IpAddr, Ipv4Addr},
    path::Path,
    time::Duration,
};

use tokio::time::Instant;

#[cfg(feature = "k3s")]
use self::backends::k3s;
use self::backends::{existing, kind, local};
use crate::{
    api::{self, Access, Api, Request},
    binaries,
    config::{Backend, Config, Version},
    object::Fields,
    pki::{self, Authority},
    process::{Exit, RunError, SpawnError, Tail},
};

const HEALTH_PERIOD: Duration = Duration::from_secs(2);
/// Longer than any pause that a loaded machine has caused, and shorter than a request's own time-out.
const LONGEST_OUTAGE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Binaries(#[from] binaries::Error),
    #[error(transparent)]
    Api(#[from] api::Error),
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error(transparent)]
    Exit(#[from] Exit),
    #[error("cannot issue certificates")]
    Certify(#[from] pki::Error),
    #[error("cannot prepare the control plane's files")]
    Prepare(#[from] io::Error),
    #[error(
        "the API server is {found}, but `kubernetes` is {wanted}; change that, KUBEBUILDER_ASSETS or the image"
    )]
    Version { found: String, wanted: Version },
    #[error("the API server or its etcd has stopped answering{}", .0.as_ref().map(ToString::to_string).unwrap_or_default())]
    Unhealthy(Option<Tail>),
    #[error("kind failed; it needs the `kind` program, a container engine and the node image")]
    Kind(#[source] RunError),
    #[cfg(feature = "k3s")]
    #[error(transparent)]
    K3s(#[from] k3s::Error),
    #[cfg(not(feature = "k3s"))]
    #[error("the k3s backend needs admitkit's `k3s` feature")]
    NoK3s,
}

/// One way by which the API server might reach the tap.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub listen: IpAddr,
    /// The name or address that the API server dials.
    pub host: String,
}

pub(crate) struct Cluster {
    pub access: Access,
    pub api: Api,
    /// As the server states it.
    pub version: String,
    /// Made for this run, so nobody else uses it.
    pub is_ours: bool,
    /// Started from a seed that already holds the run's foundation.
    pub is_preloaded: bool,
    pub routes: Vec<Route>,
    owned: Owned,
}

enum Owned {
    Local(Box<local::ControlPlane>),
    #[cfg(feature = "k3s")]
    K3s(Box<k3s::Container>),
    Kind(Box<kind::Made>),
    Nothing,
}

impl Route {
    fn direct(address: IpAddr) -> Self {
        Self {
            listen: address,
            host: address.to_string(),
        }
    }

    fn loopback() -> Self {
        Self::direct(Ipv4Addr::LOCALHOST.into())
    }

    /// From a container: the bridge's gateway on Linux, and the names by which Docker Desktop and Podman reach loopback.
    fn from_container(gateways: impl IntoIterator<Item = IpAddr>) -> Vec<Self> {
        let names = ["host.docker.internal", "host.containers.internal"].map(|host| Self {
            host: host.into(),
            ..Self::loopback()
        });
        gateways
            .into_iter()
            .map(Self::direct)
            .chain(names)
            .collect()
    }
}

impl Cluster {
    /// `foundation` identifies what [`Self::remember`] would save.
    pub async fn start(
        config: &Config,
        folder: &Path,
        authority: &Authority,
        foundation: &str,
    ) -> Result<Self, Error> {
        let cluster = match config.backend {
            Backend::Local => local::start(config, folder, authority, foundation).await?,
            #[cfg(feature = "k3s")]
            Backend::K3s => k3s::start(config).await?,
            #[cfg(not(feature = "k3s"))]
            Backend::K3s => return Err(Error::NoK3s),
            Backend::Kind => kind::start(config, folder).await?,
            Backend::Existing => existing::connect(config, folder).await?,
        };
        // A borrowed cluster is whatever version it is.
        let found = cluster
            .api
            .call(Request::get("/version"))
            .await?
            .text("/gitVersion")
            .to_owned();
        if cluster.is_ours && config.image.is_none() && !config.kubernetes.accepts(&found) {
            return Err(Error::Version {
                found,
                wanted: config.kubernetes,
            });
        }
        Ok(Self {
            version: found,
            ..cluster
        })
    }

    async fn new(access: Access, routes: Vec<Route>, owned: Owned) -> Result<Self, Error> {
        let is_ours = !matches!(owned, Owned::Nothing);
        Ok(Self {
            api: Api::connect(&access, is_ours).await?,
            access,
            version: String::new(),
            is_ours,
            is_preloaded: false,
            routes,
            owned,
        })
    }

    /// Whether the full controller-manager runs, which aggregates roles among other things.
    pub fn is_complete(&self) -> bool {
        !matches!(self.owned, Owned::Local(_))
    }

    /// Saves what the cluster holds now, so that the next run with this foundation starts with it.
    pub async fn remember(&self) {
        if let Owned::Local(plane) = &self.owned {
            plane.remember().await;
        }
    }

    /// Stores what a start from a seed still lacks. Any write that comes too early waits 100 ms, so this comes late.
    pub async fn complete_seed(&self) -> Result<(), api::Error> {
        match &self.owned {
            Owned::Local(plane) => plane.publish_authority(&self.api).await,
            _ => Ok(()),
        }
    }

    /// Starts `local`'s optional controllers. They read discovery once, so this follows the CRDs.
    pub async fn start_controllers(&self) -> Result<(), Error> {
        match &self.owned {
            Owned::Local(plane) => plane.start_controllers(self).await,
            _ => Ok(()),
        }
    }

    /// Resolves when the control plane has died or hangs.
    pub async fn failure(&self) -> Error {
        let hang = async {
            let mut healthy = Instant::now();
            while healthy.elapsed() < LONGEST_OUTAGE {
                tokio::time::sleep(HEALTH_PERIOD).await;
                let check = tokio::time::timeout(
                    2 * HEALTH_PERIOD,
                    self.api.send(Request::get("/livez/etcd")),
                );
                if matches!(check.await, Ok(Ok(reply)) if reply.code < 500) {
                    healthy = Instant::now();
                }
            }
        };
        if let Owned::Local(plane) = &self.owned {
            tokio::select! {
                exit = plane.exit() => exit.into(),
                () = hang => Error::Unhealthy(Some(plane.tail())),
            }
        } else {
            hang.await;
            Error::Unhealthy(None)
        }
    }

    pub async fn stop(&self) {
        match &self.owned {
            Owned::Local(plane) => plane.stop().await,
            #[cfg(feature = "k3s")]
            Owned::K3s(container) => container.stop().await,
            Owned::Kind(cluster) => cluster.stop().await,
            Owned::Nothing => {}
        }
    }
}

/// Waits until the server has finished starting, and has made the objects that it makes in the background.
async fn fully_started(api: &Api) -> Result<(), api::Error> {
    let namespaces = ["default", "kube-system", "kube-public", "kube-node-lease"]
        .map(|name| format!("/api/v1/namespaces/{name}"));
    for path in ["/readyz", "/api/v1/namespaces/default/services/kubernetes"]
        .map(str::to_owned)
        .into_iter()
        .chain(namespaces)
    {
        api.until(&path, Request::get(&path), api::Reply::is_ok)
            .await?;
    }
    Ok(())
}

/// Waits until the server answers at all.
async fn first_answer(api: &Api) -> Result<(), api::Error> {
    let poll = crate::runtime::Poll::within(api::PATIENCE);
    loop {
        match api.send(Request::get("/version")).await {
            Err(api::Error::Send(..)) if poll.again().await => {}
            result => return result.map(drop),
        }
    }
}
