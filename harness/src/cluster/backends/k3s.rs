//! A k3s server without an agent, in a container.
//!
//! Only the agent needs privileges, so the container has none.

use std::{net::IpAddr, sync::Mutex, time::Duration};

use async_trait::async_trait;
use futures::StreamExt;
use kube::config::Kubeconfig;
use testcontainers::{
    ContainerAsync, GenericImage, ImageExt, TestcontainersError,
    bollard::{
        Docker, errors::Error as EngineError, models::PortBinding,
        query_parameters::LogsOptionsBuilder,
    },
    core::{IntoContainerPort, client::docker_client_instance},
    runners::AsyncRunner,
};
use tokio::task::block_in_place;

use super::{ControlPlane, Launch, Launched, engine, release_for};
use crate::{
    cluster::{
        Error, Route,
        client::{Access, PATIENCE},
    },
    host::{
        process::{Janitor, Tail},
        runtime::{Poll, RUNTIME, lock, random_word},
    },
    project::config::Config,
};

/// Releases whose image is known to exist.
const RELEASES: [&str; 8] = [
    "1.29.15", "1.30.0", "1.31.0", "1.32.9", "1.33.4", "1.34.1", "1.35.0", "1.36.1",
];
/// Releases whose kine stalls the API server's watch cache, on which every barrier waits.
const STALLING_RELEASES: [&str; 3] = ["1.32.10", "1.33.6", "1.34.2"];
const PORT: u16 = 6443;
const KUBECONFIG: &str = "/etc/rancher/k3s/k3s.yaml";
const COMMAND: [&str; 9] = [
    "server",
    "--disable-agent",
    "--disable-scheduler",
    "--disable-cloud-controller",
    "--disable-network-policy",
    "--disable-helm-controller",
    "--disable=traefik,servicelb,metrics-server,local-storage,coredns",
    "--flannel-backend=none",
    // Webhook calls would otherwise go through a tunnel to the agent that is not there.
    "--egress-selector-mode=disabled",
];
/// These make Pods and write to workloads between two steps, which never happens on `local`.
const WORKLOAD_CONTROLLERS: [&str; 9] = [
    "cronjob-controller",
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "horizontal-pod-autoscaler-controller",
    "job-controller",
    "replicaset-controller",
    "replicationcontroller-controller",
    "statefulset-controller",
];
/// testcontainers has no reaper. The second try is for a container that was still being created.
const REMOVE_SCRIPT: &str =
    r#"for _ in 1 2; do docker rm -f -v "$1" || podman rm -f -v "$1"; sleep 3; done"#;
/// Enough of the log to hold a Go panic's reason, which comes before its stack trace.
const LOG_LINES: &str = "200";
/// How often the engine is asked whether the container still runs.
const LOOK_PERIOD: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
enum K3sError {
    #[error(
        "no container engine answers; start Docker or Podman, set DOCKER_HOST, \
         or use `--backend local`"
    )]
    NoEngine(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("the container engine is at {0}; set DOCKER_HOST to that")]
    OverlookedEngine(String),
    #[error("k3s {0} stalls its watch cache; choose another patch release")]
    StallingRelease(String),
    #[error(
        "cannot start {0}; pull or load it, name another with `image:`, or use `--backend local`"
    )]
    Start(String, #[source] Box<TestcontainersError>),
    #[error("cannot inspect the k3s container")]
    Inspect(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("k3s wrote no kubeconfig{0}")]
    NoKubeconfig(Tail),
    #[error("k3s ended{0}")]
    Ended(Tail),
}

impl From<K3sError> for Error {
    fn from(error: K3sError) -> Self {
        Self::backend(error)
    }
}

/// A started container, which is removed with this value.
struct Container {
    engine: Docker,
    name: String,
    /// Empty once it has been removed.
    handle: tokio::sync::Mutex<Option<ContainerAsync<GenericImage>>>,
    janitor: Mutex<Janitor>,
}

pub(super) async fn launch(launch: Launch<'_>) -> Result<Launched, Error> {
    let config = launch.config;
    let image = image(config)?;
    let engine = connect().await?;
    let remote = engine::remote();
    let remote_host = remote.as_ref().and_then(|url| url.host_str());

    let name = format!("admitkit-k3s-{}", random_word(12));
    let janitor = Janitor::new(REMOVE_SCRIPT, &[name.as_ref()])?;
    // On another machine the port must be open to the network, where certificates guard it.
    let published_on = if remote.is_some() {
        "0.0.0.0"
    } else {
        "127.0.0.1"
    };
    let (repository, tag) = repository_and_tag(&image);
    let handle = GenericImage::new(repository, tag)
        .with_exposed_port(PORT.tcp())
        .with_container_name(&name)
        .with_cmd(command(config, remote_host))
        .with_host_config_modifier(move |host| {
            let binding = PortBinding {
                host_ip: Some(published_on.to_owned()),
                host_port: None,
            };
            host.publish_all_ports = Some(false);
            host.port_bindings = Some([(format!("{PORT}/tcp"), Some(vec![binding]))].into());
        })
        .start()
        .await
        .map_err(|error| K3sError::Start(image.clone(), error.into()))?;
    let mut container = Container {
        engine,
        name,
        handle: None.into(),
        janitor: Mutex::new(janitor),
    };

    let access = tokio::select! {
        biased;
        error = container.ended() => Err(error),
        access = container.access(&handle, remote_host.unwrap_or("127.0.0.1")) => access,
    }?;
    *container.handle.get_mut() = Some(handle);
    let routes = match &remote {
        Some(url) => Vec::from_iter(Route::from_remote(url)),
        None => container
            .local_routes()
            .await
            .map_err(|error| K3sError::Inspect(error.into()))?,
    };
    Ok(Launched {
        access,
        routes,
        plane: Box::new(container),
    })
}

async fn connect() -> Result<Docker, K3sError> {
    let reach = async {
        let engine = docker_client_instance().await?;
        engine.ping().await?;
        Ok(engine)
    };
    // Only the process's environment can tell testcontainers, and a library may not change that.
    reach.await.map_err(|error| match engine::overlooked() {
        Some(host) => K3sError::OverlookedEngine(host),
        None => K3sError::NoEngine(error),
    })
}

fn image(config: &Config) -> Result<String, K3sError> {
    if let Some(image) = &config.image {
        return Ok(image.clone());
    }
    let release = release_for(config.kubernetes, &RELEASES);
    if STALLING_RELEASES.contains(&release.as_str()) {
        return Err(K3sError::StallingRelease(release));
    }
    Ok(format!("rancher/k3s:v{release}-k3s1"))
}

/// A colon before a slash belongs to a registry's port.
fn repository_and_tag(image: &str) -> (&str, &str) {
    match image.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => (repository, tag),
        _ => (image, "latest"),
    }
}

fn command(config: &Config, remote_host: Option<&str>) -> Vec<String> {
    let mut words = Vec::from(COMMAND.map(str::to_owned));
    if !config.controllers {
        let off = WORKLOAD_CONTROLLERS.join(",-");
        // k3s itself adds the token cleaner to the default set.
        words.push(format!(
            "--kube-controller-manager-arg=controllers=*,tokencleaner,-{off}"
        ));
    }
    if let Some(host) = remote_host {
        words.push(format!("--tls-san={}", host.trim_matches(['[', ']'])));
    }
    for flag in &config.api_server_args {
        let flag = flag.trim_start_matches('-');
        words.push(format!("--kube-apiserver-arg={flag}"));
    }
    words
}

/// The kubeconfig in `file`, unless k3s is still writing it. Its key comes last.
fn whole_kubeconfig(file: &[u8]) -> Option<Kubeconfig> {
    let text = str::from_utf8(file).ok()?;
    let kubeconfig = Kubeconfig::from_yaml(text).ok()?;
    let mut users = kubeconfig
        .auth_infos
        .iter()
        .flat_map(|user| &user.auth_info);
    let has_key = users.any(|user| user.client_key_data.is_some());
    (has_key && text.ends_with('\n')).then_some(kubeconfig)
}

impl Container {
    /// The admin's access through the published port on `host`.
    async fn access(
        &self,
        handle: &ContainerAsync<GenericImage>,
        host: &str,
    ) -> Result<Access, Error> {
        let mut kubeconfig = self.kubeconfig(handle).await?;
        let port = match handle.get_host_port_ipv4(PORT).await {
            Ok(port) => port,
            // A container that has ended publishes nothing, and its log says more.
            Err(_) if !self.is_running().await => return Err(self.ended().await),
            Err(error) => return Err(K3sError::Inspect(error.into()).into()),
        };
        for cluster in kubeconfig.clusters.iter_mut().flat_map(|c| &mut c.cluster) {
            cluster.server = Some(format!("https://{host}:{port}"));
        }
        Ok(Access::from_kubeconfig(&kubeconfig, None)?)
    }

    async fn kubeconfig(&self, handle: &ContainerAsync<GenericImage>) -> Result<Kubeconfig, Error> {
        let poll = Poll::within(PATIENCE);
        while poll.again().await {
            // testcontainers' copy cannot move between threads.
            let copy = || RUNTIME.block_on(handle.copy_file_from(KUBECONFIG, Vec::new()));
            match block_in_place(copy).as_deref().map(whole_kubeconfig) {
                Ok(Some(kubeconfig)) => return Ok(kubeconfig),
                Ok(None) => tracing::trace!("k3s is still writing its kubeconfig"),
                Err(error) => tracing::trace!(%error, "k3s has no kubeconfig yet"),
            }
        }
        Err(K3sError::NoKubeconfig(self.tail().await).into())
    }

    async fn local_routes(&self) -> Result<Vec<Route>, EngineError> {
        let details = self.engine.inspect_container(&self.name, None).await?;
        let networks = details.network_settings.and_then(|all| all.networks);
        let gateways = networks
            .unwrap_or_default()
            .into_values()
            .filter_map(|network| network.gateway?.parse::<IpAddr>().ok());
        let mut routes = Route::from_container(gateways);

        let options = self.engine.info().await?.security_options;
        if options.iter().flatten().any(|it| it == "name=rootless") {
            routes.extend(Route::from_rootless_container());
        }
        Ok(routes)
    }

    /// An engine that cannot say is given the benefit of the doubt: health checks go on.
    async fn is_running(&self) -> bool {
        match self.engine.inspect_container(&self.name, None).await {
            Ok(details) => details.state.and_then(|state| state.running) != Some(false),
            Err(error) => {
                tracing::debug!(%error, "cannot inspect the k3s container");
                true
            }
        }
    }

    async fn tail(&self) -> Tail {
        let options = LogsOptionsBuilder::new()
            .stdout(true)
            .stderr(true)
            .tail(LOG_LINES);
        let mut chunks = self.engine.logs(&self.name, Some(options.build()));
        let mut log = Vec::new();
        while let Some(chunk) = chunks.next().await {
            match chunk {
                Ok(chunk) => log.extend(chunk.into_bytes()),
                Err(error) => tracing::warn!(%error, "cannot read k3s's log"),
            }
        }
        Tail::of(&log)
    }
}

#[async_trait]
impl ControlPlane for Container {
    async fn ended(&self) -> Error {
        // Each step of a run waits on this anew, and most are over before the first look.
        loop {
            tokio::time::sleep(LOOK_PERIOD).await;
            if !self.is_running().await {
                return K3sError::Ended(self.tail().await).into();
            }
        }
    }

    async fn log_tail(&self) -> Option<Tail> {
        Some(self.tail().await)
    }

    async fn stop(&self) {
        let Some(handle) = self.handle.lock().await.take() else {
            return;
        };
        match handle.rm().await {
            Ok(()) => lock(&self.janitor).dismiss(),
            Err(error) => tracing::warn!(%error, "the container is left to its janitor"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registrys_port_is_no_tag() {
        assert_eq!(repository_and_tag("r:5000/k3s"), ("r:5000/k3s", "latest"));
        assert_eq!(repository_and_tag("r:5000/k3s:v1"), ("r:5000/k3s", "v1"));
    }

    #[test]
    fn workload_controllers_run_only_when_asked_for() {
        let mut config = Config::default();
        assert!(command(&config, None).concat().contains(",-job-controller"));
        config.controllers = true;
        assert_eq!(command(&config, None), COMMAND);
    }

    #[test]
    fn refuses_a_release_that_stalls() {
        let config = Config {
            kubernetes: "1.34.2".parse().unwrap(),
            ..Config::default()
        };
        assert!(matches!(image(&config), Err(K3sError::StallingRelease(_))));
    }
}
