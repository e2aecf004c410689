//! A kind cluster: the named one if it exists, else one made for this run.

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
};

use kube::config::Kubeconfig;
use tokio::process::Command;

use super::{Cluster, Error, Owned, Route, first_answer, fully_started};
use crate::{
    api::{self, Access},
    config::{Config, Version},
    process::{Child, Janitor},
    runtime::{lock, random_word},
};

const CONFIG_FILE: &str = "kind-config.yaml";
/// Node images that the kind project has published.
const NODES: [&str; 7] = [
    "1.29.14", "1.30.13", "1.31.14", "1.32.11", "1.33.7", "1.34.3", "1.35.0",
];
/// The second try is for a container that was still being created at the first.
const DELETE: &str = r#"for _ in 1 2; do kind delete cluster --name "$1" --kubeconfig /dev/null/none; sleep 3; done"#;

/// A cluster that this run made.
pub struct Made {
    name: String,
    folder: PathBuf,
    janitor: Mutex<Janitor>,
}

async fn kind(arguments: &[&str], folder: &Path) -> Result<String, Error> {
    let mut command = Command::new("kind");
    // kind would otherwise edit the user's kubeconfig and switch its current context.
    command
        .args(arguments)
        .env("KUBECONFIG", folder.join("kind.kubeconfig"));
    Child::run(
        format!("`kind {}`", arguments[..2].join(" ")),
        &mut command,
        &folder.join("kind.log"),
    )
    .await
    .map_err(Error::Kind)
}

fn node_image(version: Version) -> String {
    let known = NODES
        .into_iter()
        .find(|node| version.accepts(node))
        .map(str::to_owned);
    format!(
        "kindest/node:v{}",
        known.unwrap_or(format!(
            "1.{}.{}",
            version.minor,
            version.patch.unwrap_or(0)
        ))
    )
}

pub async fn start(config: &Config, folder: &Path) -> Result<Cluster, Error> {
    let clusters = kind(&["get", "clusters"], folder).await?;
    let (name, owned) = if let Some(name) = config
        .cluster
        .clone()
        .filter(|name| clusters.lines().any(|line| line == name))
    {
        (name, Owned::Nothing)
    } else {
        // Under the configured name, another run would borrow this cluster and then lose it.
        let name = format!("admitkit-{}", random_word(8));
        let janitor = Mutex::new(Janitor::new(DELETE, &[name.as_ref()])?);
        let image = config
            .image
            .clone()
            .unwrap_or_else(|| node_image(config.kubernetes));
        let file = config.root.join(CONFIG_FILE).to_string_lossy().into_owned();
        let mut arguments = vec!["create", "cluster", "--name", &name, "--image", &image];
        if Path::new(&file).is_file() {
            arguments.extend(["--config", &file]);
        }
        kind(&arguments, folder).await?;
        (
            name.clone(),
            Owned::Kind(
                Made {
                    name,
                    folder: folder.to_owned(),
                    janitor,
                }
                .into(),
            ),
        )
    };
    let file = folder.join("kind.kubeconfig");
    kind(&["export", "kubeconfig", "--name", &name], folder).await?;
    let kubeconfig =
        Kubeconfig::read_from(file).map_err(|error| api::Error::Configure(error.into()))?;
    let cluster = Cluster::new(
        Access::from_kubeconfig(&kubeconfig, None)?,
        routes(&name, folder).await,
        owned,
    )
    .await?;
    if cluster.is_ours {
        first_answer(&cluster.api).await?;
        fully_started(&cluster.api).await?;
    }
    Ok(cluster)
}

pub async fn routes(name: &str, folder: &Path) -> Vec<Route> {
    let mut printed = String::new();
    for engine in ["docker", "podman"] {
        let mut command = Command::new(engine);
        command.args([
            "inspect",
            "--format",
            "{{range .NetworkSettings.Networks}}{{.Gateway}} {{end}}",
            "--",
        ]);
        if let Ok(gateways) = Child::run(
            engine,
            command.arg(format!("{name}-control-plane")),
            &folder.join("engine.log"),
        )
        .await
        {
            printed = gateways;
            break;
        }
    }
    Route::from_container(
        printed
            .split_whitespace()
            .filter_map(|word| word.parse().ok()),
    )
}

impl Made {
    pub async fn stop(&self) {
        if kind(&["delete", "cluster", "--name", &self.name], &self.folder)
            .await
            .is_ok()
        {
            lock(&self.janitor).dismiss();
        }
    }
}
