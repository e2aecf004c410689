//! A kind cluster: the named one if it exists, or else one made for this run.

use std::{
    ffi::OsString,
    fs,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Mutex,
};

use async_trait::async_trait;
use kube::config::Kubeconfig;
use serde_json::json;
use tokio::process::Command;

use super::{Borrowed, ControlPlane, Launch, Launched, engine, release_for};
use crate::{
    cluster::{
        Error, Route,
        client::{self, Access},
        route,
    },
    host::{
        process::{Child, Janitor, RunError},
        runtime::{lock, random_word},
    },
};

/// A new cluster is made from this file, if the project has it.
const CONFIG_FILE: &str = "kind-config.yaml";
/// The file, in the run's folder, that kind takes for the user's kubeconfig.
const KUBECONFIG_FILE: &str = "kind.kubeconfig";
/// Node images that the kind project has published.
const NODES: [&str; 9] = [
    "1.29.14", "1.30.13", "1.31.14", "1.32.11", "1.33.7", "1.34.3", "1.35.0", "1.36.4", "1.37.0",
];
/// The second try is for a container that was still being created at the first.
const DELETE_SCRIPT: &str = r#"for _ in 1 2; do
    kind delete cluster --name "$1" --kubeconfig /dev/null/none; sleep 3
done"#;

#[derive(Debug, thiserror::Error)]
enum KindError {
    #[error("kind failed; it needs the `kind` program, a container engine and the node image")]
    Run(#[source] RunError),
    #[error(
        "the engine is on {0}, where this cluster listens on loopback only; set \
         `networking.apiServerAddress` to that machine's address in the cluster's kind config"
    )]
    RemoteLoopback(String),
}

/// A cluster that this run made.
struct MadeCluster {
    name: String,
    folder: PathBuf,
    janitor: Mutex<Janitor>,
}

pub(super) async fn launch(launch: Launch<'_>) -> Result<Launched, Error> {
    let folder = launch.folder;
    let clusters = run(kind(folder).args(["get", "clusters"]), folder).await?;
    let (name, plane): (_, Box<dyn ControlPlane>) = match &launch.config.cluster {
        Some(name) if clusters.lines().any(|line| line == name) => {
            (name.clone(), Box::new(Borrowed))
        }
        _ => {
            let made = MadeCluster::create(launch).await?;
            (made.name.clone(), Box::new(made))
        }
    };

    let export = ["export", "kubeconfig", "--name", &name];
    run(kind(folder).args(export), folder).await?;
    let kubeconfig = Kubeconfig::read_from(folder.join(KUBECONFIG_FILE))
        .map_err(|error| client::Error::Configure(error.into()))?;
    let access = Access::from_kubeconfig(&kubeconfig, None)?;
    if let Some(engine) = engine::remote()
        && access.is_on_loopback()
    {
        let host = engine.host_str().unwrap_or_default().to_owned();
        return Err(Error::backend(KindError::RemoteLoopback(host)));
    }
    Ok(Launched {
        routes: routes(&name, &access, folder).await,
        access,
        plane,
    })
}

impl MadeCluster {
    async fn create(launch: Launch<'_>) -> Result<Self, Error> {
        let Launch { config, folder, .. } = launch;
        // Under the configured name, another run would borrow this cluster and then lose it.
        let name = format!("admitkit-{}", random_word(8));
        let janitor = Janitor::new(DELETE_SCRIPT, &[name.as_ref()])?;
        let image = match &config.image {
            Some(image) => image.clone(),
            None => format!("kindest/node:v{}", release_for(config.kubernetes, &NODES)),
        };
        let mut command = kind(folder);
        command.args(["create", "cluster", "--name", &name, "--image", &image]);
        if let Some(file) = cluster_config(launch)? {
            command.arg("--config").arg(file);
        }
        run(&mut command, folder).await?;
        Ok(Self {
            name,
            folder: folder.to_owned(),
            janitor: Mutex::new(janitor),
        })
    }
}

#[async_trait]
impl ControlPlane for MadeCluster {
    async fn stop(&self) {
        let mut command = kind(&self.folder);
        command.args(["delete", "cluster", "--name", &self.name]);
        match run(&mut command, &self.folder).await {
            Ok(_) => lock(&self.janitor).dismiss(),
            Err(error) => tracing::warn!(?error, "the cluster is left to its janitor"),
        }
    }
}

/// The project's kind config, or one that makes a remote engine's cluster reachable.
fn cluster_config(launch: Launch<'_>) -> Result<Option<PathBuf>, Error> {
    let own = launch.config.root.join(CONFIG_FILE);
    if own.is_file() {
        return Ok(Some(own));
    }
    let Some(engine) = engine::remote().as_ref().and_then(route::resolve) else {
        return Ok(None);
    };
    let config = json!({
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "networking": {"apiServerAddress": engine.ip()},
    });
    let written = launch.folder.join(CONFIG_FILE);
    fs::write(&written, config.to_string())?;
    Ok(Some(written))
}

fn kind(folder: &Path) -> Command {
    let mut command = Command::new("kind");
    // kind would otherwise edit the user's kubeconfig and switch its current context.
    command.env("KUBECONFIG", folder.join(KUBECONFIG_FILE));
    command
}

/// Runs kind, and gives what it printed.
async fn run(command: &mut Command, folder: &Path) -> Result<String, Error> {
    let verb: Vec<_> = command
        .as_std()
        .get_args()
        .take(2)
        .map(OsString::from)
        .collect();
    let name = format!("`kind {}`", verb.join(" ".as_ref()).display());
    Child::run(name, command, &folder.join("kind.log"))
        .await
        .map_err(|error| Error::backend(KindError::Run(error)))
}

/// The ways from the named cluster's node to this machine.
pub(super) async fn routes(name: &str, access: &Access, folder: &Path) -> Vec<Route> {
    if engine::remote().is_some() {
        return Vec::from_iter(access.server().as_ref().and_then(Route::from_remote));
    }
    // kind takes the first of these that works, so the node is with one of them.
    for program in ["docker", "podman"] {
        match routes_under(program, name, folder).await {
            Ok(routes) => return routes,
            Err(error) => tracing::debug!(program, ?error, "this engine lacks the node"),
        }
    }
    Route::from_container([])
}

async fn routes_under(program: &str, name: &str, folder: &Path) -> Result<Vec<Route>, RunError> {
    let log = folder.join("engine.log");
    let mut inspect = Command::new(program);
    inspect.args(["inspect", "--format"]);
    inspect.arg("{{range .NetworkSettings.Networks}}{{.Gateway}} {{end}}");
    inspect.args(["--", &format!("{name}-control-plane")]);
    let printed = Child::run(program, &mut inspect, &log).await?;
    // An engine's warnings are among the words.
    let gateways = printed.split_whitespace().flat_map(str::parse::<IpAddr>);
    let mut routes = Route::from_container(gateways);

    let info = Child::run(program, Command::new(program).arg("info"), &log).await?;
    if is_rootless(&info) {
        routes.extend(Route::from_rootless_container());
    }
    Ok(routes)
}

/// Docker lists the bare word among its security options, and Podman gives it a value.
fn is_rootless(info: &str) -> bool {
    info.lines()
        .any(|line| matches!(line.trim(), "rootless" | "rootless: true"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_a_rootless_engine_by_its_info() {
        assert!(is_rootless(" Security Options:\n  seccomp\n  rootless\n"));
        assert!(is_rootless("  security:\n    rootless: true\n"));
        assert!(!is_rootless("  security:\n    rootless: false\n"));
    }
}
