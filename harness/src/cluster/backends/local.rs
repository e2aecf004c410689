//! kube-apiserver and etcd as child processes.

mod api_server;
mod controllers;
mod etcd;
mod seed;

use std::{path::PathBuf, sync::OnceLock};

use async_trait::async_trait;
use futures::future::{join_all, select_all};
use serde_json::json;

use self::{
    api_server::ApiServer,
    etcd::Etcd,
    seed::{Seed, Seeds},
};
use super::{Contents, ControlPlane, Launch, Launched, first_answer, fully_started};
use crate::{
    cluster::{
        Error, Route,
        client::{self, Access, Api, Request},
    },
    host::{
        binaries::{self, Tool},
        process::{Child, Port, Tail},
    },
    project::config::Config,
};

/// A larger seed takes longer to write than the API server takes to load.
const MAX_CONCURRENT_SEED_BYTES: usize = 2 << 20;

/// The processes of a control plane on this machine.
struct LocalPlane {
    etcd: Etcd,
    server: Child,
    /// The controller-manager's program, if the config asks for controllers.
    controller_manager: Option<PathBuf>,
    controllers: OnceLock<Child>,
    folder: PathBuf,
    seeds: Seeds,
    start: Start,
    /// The certificate of the run's authority, as PEM.
    authority: String,
    _port: Port,
}

/// What the API server found in etcd when it first looked.
#[derive(Clone, Copy)]
enum Start {
    /// Nothing, so it has to make its built-in objects.
    Cold,
    Seeded(Contents),
}

pub(super) async fn launch(launch: Launch<'_>) -> Result<Launched, Error> {
    let Launch { config, folder, .. } = launch;
    // This one is missing on most platforms, which is better said before a download.
    let controller_manager = if config.controllers {
        Some(binaries::find(Tool::ControllerManager, config.kubernetes).await?)
    } else {
        None
    };
    let (etcd, server) = tokio::try_join!(
        binaries::find(etcd_for(config), config.kubernetes),
        binaries::find(Tool::ApiServer, config.kubernetes),
    )?;

    let etcd = Etcd::start(&etcd, folder)?;
    let port = Port::reserve()?;
    let server = ApiServer::new(server, config, folder, port.number);
    let access = server.write_credentials(launch.authority)?;
    let seeds = Seeds::new(&server.identity()?, launch.foundation);
    let (server, start) = start_server(&server, &etcd, seeds.best_match()).await?;

    let plane = LocalPlane {
        etcd,
        server,
        controller_manager,
        controllers: OnceLock::new(),
        folder: folder.to_owned(),
        seeds,
        start,
        authority: launch.authority.pem(),
        _port: port,
    };
    Ok(Launched {
        access,
        routes: vec![Route::loopback()],
        plane: Box::new(plane),
    })
}

/// Streaming lists need a newer etcd than the usual one, so turning them on by name picks that.
fn etcd_for(config: &Config) -> Tool {
    let mut settings = config
        .api_server_args
        .iter()
        .filter_map(|flag| flag.strip_prefix("--feature-gates="))
        .flat_map(|gates| gates.split(','));
    if settings.any(|setting| setting == "WatchList=true") {
        Tool::StreamingEtcd
    } else {
        Tool::Etcd
    }
}

async fn start_server(
    server: &ApiServer<'_>,
    etcd: &Etcd,
    stored: Option<(Vec<u8>, Contents)>,
) -> Result<(Child, Start), Error> {
    let Some((dump, contents)) = stored else {
        return Ok((server.spawn()?, Start::Cold));
    };
    let (server, is_filled) = if dump.len() <= MAX_CONCURRENT_SEED_BYTES {
        // A small seed is in etcd before the API server first reads it, so both can run at once.
        let server = server.spawn()?;
        (server, etcd.fill(dump).await?)
    } else {
        let is_filled = etcd.fill(dump).await?;
        (server.spawn()?, is_filled)
    };
    let start = if is_filled {
        Start::Seeded(contents)
    } else {
        Start::Cold
    };
    Ok((server, start))
}

impl LocalPlane {
    fn children(&self) -> impl Iterator<Item = &Child> {
        [&self.etcd.process, &self.server]
            .into_iter()
            .chain(self.controllers.get())
    }

    /// A seed is only a short cut, so a failure to save one does not fail the run.
    async fn save(&self, seed: &Seed) {
        match self.etcd.dump().await {
            Ok(dump) => seed.save(dump),
            Err(error) => tracing::warn!(?error, "cannot dump etcd for a seed"),
        }
    }
}

#[async_trait]
impl ControlPlane for LocalPlane {
    fn has_controller_manager(&self) -> bool {
        false
    }

    fn is_in_this_machines_network(&self) -> bool {
        true
    }

    async fn ready(&self, api: &Api) -> Result<Contents, Error> {
        first_answer(api).await?;
        if let Start::Seeded(contents) = self.start {
            return Ok(contents);
        }
        fully_started(api).await?;
        self.save(&self.seeds.built_in).await;
        Ok(Contents::BuiltIn)
    }

    async fn ended(&self) -> Error {
        let exits = self.children().map(|child| Box::pin(child.watch().exit()));
        let (exit, _, _) = select_all(exits).await;
        exit.into()
    }

    async fn log_tail(&self) -> Option<Tail> {
        Some(self.server.watch().tail())
    }

    async fn remember(&self) {
        self.save(&self.seeds.foundation).await;
    }

    /// Publishes the run's authority, which the server might do only after a webhook has looked.
    async fn complete_seed(&self, api: &Api) -> Result<(), client::Error> {
        let published = json!({
            "metadata": {"name": "extension-apiserver-authentication"},
            "data": {"client-ca-file": self.authority},
        });
        let create = Request::post("/api/v1/namespaces/kube-system/configmaps", &published);
        // The server may have been first. A policy that lacks its parameter refuses this too, as
        // it does the server's own write.
        if let Err(error) = api.send(create).await?.ok() {
            tracing::debug!(%error, "the authority was not published");
        }
        Ok(())
    }

    async fn start_controllers(&self, access: &Access, api: &Api) -> Result<(), Error> {
        let Some(program) = &self.controller_manager else {
            return Ok(());
        };
        let child = controllers::spawn(program, access, &self.folder)?;
        let child = self.controllers.get_or_init(|| child);
        tokio::select! {
            exit = child.watch().exit() => Err(exit.into()),
            working = controllers::until_working(api) => Ok(working?),
        }
    }

    async fn stop(&self) {
        let kills: Vec<_> = self.children().map(Child::kill).collect();
        join_all(kills).await;
    }
}
