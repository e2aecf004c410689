//! A k3s server without an agent, in a container. Only the agent needs privileges, so the container has none.

use std::sync::Mutex;

use kube::config::Kubeconfig;
use testcontainers::{
    ContainerAsync, GenericImage, ImageExt, TestcontainersError,
    bollard::{self, models::PortBinding},
    core::{IntoContainerPort, client::docker_client_instance},
    runners::AsyncRunner,
};
use tokio::task::block_in_place;

use super::{Cluster, Owned, Route, first_answer, fully_started};
use crate::{
    api::{self, Access},
    config::{Config, Version},
    process::{Janitor, Tail},
    runtime::{Poll, RUNTIME, lock, random_word},
};

const RELEASES: [&str; 8] = [
    "1.29.15", "1.30.0", "1.31.0", "1.32.9", "1.33.4", "1.34.1", "1.35.0", "1.36.1",
];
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
/// testcontainers has no reaper. The second try is for a container that was still being created at the first.
const REMOVE: &str =
    r#"for _ in 1 2; do docker rm -f -v "$1" || podman rm -f -v "$1"; sleep 3; done"#;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "no container engine answers; start Docker or Podman, set DOCKER_HOST, or use `--backend local`"
    )]
    NoEngine(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error(
        "cannot start {0}; pull or load it, name another with `image:`, or use `--backend local`"
    )]
    Start(String, #[source] Box<TestcontainersError>),
    #[error("cannot inspect the k3s container")]
    Inspect(#[from] Box<TestcontainersError>),
    #[error("k3s wrote no kubeconfig{0}")]
    NoKubeconfig(Tail),
}

pub struct Container {
    running: Mutex<Option<ContainerAsync<GenericImage>>>,
    janitor: Mutex<Janitor>,
}

fn image(version: Version) -> String {
    let known = RELEASES
        .into_iter()
        .find(|release| version.accepts(release))
        .map(str::to_owned);
    format!(
        "rancher/k3s:v{}-k3s1",
        known.unwrap_or(format!(
            "1.{}.{}",
            version.minor,
            version.patch.unwrap_or(0)
        ))
    )
}

pub async fn start(config: &Config) -> Result<Cluster, super::Error> {
    let engine = docker_client_instance()
        .await
        .map_err(|error| Error::NoEngine(error.into()))?;
    engine
        .ping()
        .await
        .map_err(|error| Error::NoEngine(error.into()))?;

    let reference = config
        .image
        .clone()
        .unwrap_or_else(|| image(config.kubernetes));
    let (repository, tag) = reference
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((&reference, "latest"));
    let name = format!("admitkit-k3s-{}", random_word(12));
    let janitor = Janitor::new(REMOVE, &[name.as_ref()])?;
    let flags = config
        .api_server_args
        .iter()
        .map(|flag| format!("--kube-apiserver-arg={}", flag.trim_start_matches('-')));
    let request = GenericImage::new(repository, tag)
        .with_exposed_port(PORT.tcp())
        .with_container_name(&name)
        .with_cmd(COMMAND.map(str::to_owned).into_iter().chain(flags))
        .with_host_config_modifier(|host| {
            let loopback = PortBinding {
                host_ip: Some("127.0.0.1".into()),
                host_port: None,
            };
            host.publish_all_ports = Some(false);
            host.port_bindings = Some([(format!("{PORT}/tcp"), Some(vec![loopback]))].into());
        });
    let running = request
        .start()
        .await
        .map_err(|error| Error::Start(reference.clone(), error.into()))?;

    let mut access = Access::from_kubeconfig(&kubeconfig(&running).await?, None)?;
    let port = running
        .get_host_port_ipv4(PORT)
        .await
        .map_err(|error| Error::Inspect(error.into()))?;
    access.cluster["server"] = format!("https://127.0.0.1:{port}").into();
    let routes = Route::from_container(gateways(&engine, &name).await);
    let container = Container {
        running: Mutex::new(Some(running)),
        janitor: Mutex::new(janitor),
    };
    let cluster = Cluster::new(access, routes, Owned::K3s(container.into())).await?;
    first_answer(&cluster.api).await?;
    fully_started(&cluster.api).await?;
    Ok(cluster)
}

async fn kubeconfig(container: &ContainerAsync<GenericImage>) -> Result<Kubeconfig, Error> {
    let poll = Poll::within(api::PATIENCE);
    while container.is_running().await.map_err(Box::new)? && poll.again().await {
        // testcontainers' copy cannot move between threads.
        let text =
            block_in_place(|| RUNTIME.block_on(container.copy_file_from(KUBECONFIG, Vec::new())))
                .unwrap_or_default();
        // The file may be half written; its key comes last.
        if let Ok(kubeconfig) = Kubeconfig::from_yaml(&String::from_utf8_lossy(&text))
            && text.ends_with(b"\n")
            && kubeconfig
                .auth_infos
                .iter()
                .flat_map(|user| &user.auth_info)
                .any(|user| user.client_key_data.is_some())
        {
            return Ok(kubeconfig);
        }
    }
    let log = container.stderr_to_vec().await.unwrap_or_default();
    Err(Error::NoKubeconfig(Tail::of(&log)))
}

async fn gateways(engine: &bollard::Docker, name: &str) -> Vec<std::net::IpAddr> {
    let networks = engine
        .inspect_container(name, None)
        .await
        .ok()
        .and_then(|container| container.network_settings?.networks);
    networks
        .into_iter()
        .flatten()
        .filter_map(|(_, network)| network.gateway?.parse().ok())
        .collect()
}

impl Container {
    pub async fn stop(&self) {
        let Some(running) = lock(&self.running).take() else {
            return;
        };
        if running.rm().await.is_ok() {
            lock(&self.janitor).dismiss();
        }
    }
}
