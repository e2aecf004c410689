//! kube-apiserver and etcd as processes on this machine.

mod api_server;
mod controllers;
mod established;
mod etcd;
pub(crate) mod handover;
mod kept;
mod programs;
mod seed;

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::future::{join_all, select_all, try_join_all};
use serde_json::{Value, json};

use self::{
    api_server::ApiServer,
    controllers::Controllers,
    etcd::{Dump, DumpError, Etcd},
    programs::Programs,
    seed::{Seed, Seeds},
};
use super::{
    Contents, ControlPlane, Foundation, Launch, Launched, Reuse, first_answer, fully_started,
};
use crate::{
    cluster::{
        Error, Route,
        client::{self, Access, Api, Request},
    },
    host::process::{Child, Port, Tail},
    project::config::Config,
};

/// A larger seed takes longer to write than the API server takes to load.
const MAX_CONCURRENT_SEED_BYTES: usize = 2 << 20;

/// A control plane that this process has started.
struct LocalPlane {
    etcd: Etcd,
    server: Child,
    controllers: Controllers,
    seeds: Seeds,
    start: Start,
    /// The names of the CRDs that came from seeds.
    seeded_crds: BTreeSet<String>,
    has_plain_storage: bool,
    /// The certificate of the run's authority, as PEM.
    authority: String,
    _port: Port,
    /// Tells a keeper that has no plane for this run when the run has ended.
    _notice: Option<handover::Notice>,
}

/// What the API server found in etcd when it first looked.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    /// Nothing, so it has to make its built-in objects.
    Cold,
    BuiltIn,
    /// The built-in objects, and the project's namespaces, rights and policies.
    Base,
}

/// What differs between any two control planes of which one could not stand for the other.
pub(crate) async fn key(config: &Config, foundation: &Foundation) -> Result<String, Error> {
    Programs::find(config).await?.key(config, foundation)
}

/// Downloads the programs that the config needs, unless they are there.
pub(crate) async fn fetch_programs(config: &Config) -> Result<(), Error> {
    Programs::find(config).await.map(drop)
}

pub(super) async fn launch(launch: Launch<'_>) -> Result<Launched, Error> {
    let Launch { config, folder, .. } = launch;
    let programs = Programs::find(config).await?;
    let controllers = Controllers::new(programs.controller_manager.clone(), folder);
    let mut notice = None;
    if launch.reuse == Reuse::ReadyPlane && handover::is_any_keeper_running() {
        let key = programs.key(config, launch.foundation)?;
        if let Some(taken) = handover::take(&key).await {
            return Ok(kept::launched(taken, controllers, launch.foundation));
        }
        notice = handover::Notice::send(&config.root).await;
    }

    let etcd = Etcd::start(&programs.etcd, folder)?;
    let port = Port::reserve()?;
    let server = ApiServer::new(programs.api_server, config, folder, port.number);
    let access = server.write_credentials(launch.authority)?;
    let seeds = Seeds::new(&server.identity()?, launch.foundation);
    let (server, start) = start_server(&server, &etcd, &seeds).await?;
    let plane = LocalPlane {
        seeded_crds: seed_crds(&etcd, &seeds).await?,
        etcd,
        server,
        controllers,
        seeds,
        start,
        has_plain_storage: api_server::has_plain_storage(&config.api_server_args),
        authority: launch.authority.pem(),
        _port: port,
        _notice: notice,
    };
    Ok(Launched {
        access,
        routes: vec![Route::loopback()],
        plane: Box::new(plane),
    })
}

async fn start_server(
    server: &ApiServer<'_>,
    etcd: &Etcd,
    seeds: &Seeds,
) -> Result<(Child, Start), Error> {
    let (dump, start) = if let Some(dump) = seeds.base.load() {
        (dump, Start::Base)
    } else if let Some(dump) = seeds.built_in.load() {
        (dump, Start::BuiltIn)
    } else {
        etcd.admit_server()?;
        return Ok((server.spawn()?, Start::Cold));
    };
    // A small seed is in etcd before the API server first dials it, so both can run at once.
    let mut early = None;
    if dump.0.len() <= MAX_CONCURRENT_SEED_BYTES {
        early = Some(server.spawn()?);
    }
    let is_written = etcd.write(vec![dump]).await?;
    etcd.admit_server()?;
    let server = match early {
        Some(server) => server,
        None => server.spawn()?,
    };
    Ok((server, if is_written { start } else { Start::Cold }))
}

/// Writes each CRD that has a seed, and gives their names. If the server is running by then, it
/// learns of them through its watch.
async fn seed_crds(etcd: &Etcd, seeds: &Seeds) -> Result<BTreeSet<String>, Error> {
    let (names, dumps): (BTreeSet<_>, Vec<_>) = seeds
        .crds
        .iter()
        .filter_map(|(name, seed)| Some((name.clone(), seed.load()?)))
        .unzip();
    if !dumps.is_empty() && etcd.write(dumps).await? {
        Ok(names)
    } else {
        Ok(BTreeSet::new())
    }
}

impl LocalPlane {
    fn children(&self) -> impl Iterator<Item = &Child> {
        [&self.etcd.process, &self.server]
            .into_iter()
            .chain(self.controllers.process())
    }

    /// The seeds that this run did not start from, each with what it is to hold.
    async fn missing_seeds(&self) -> Result<Vec<(&Seed, Dump)>, DumpError> {
        let mut reads = Vec::new();
        for (name, seed) in &self.seeds.crds {
            if !self.seeded_crds.contains(name) {
                reads.push(async move { self.etcd.dump_crd(name).await.map(|dump| (seed, dump)) });
            }
        }
        let mut dumps = try_join_all(reads).await?;
        if self.start != Start::Base {
            dumps.push((&self.seeds.base, self.etcd.dump(&[]).await?));
        }
        Ok(dumps)
    }
}

/// A seed is only a short cut, so a failure to save one does not fail the run.
fn save(dumps: Result<Vec<(&Seed, Dump)>, DumpError>) {
    match dumps {
        Ok(dumps) if dumps.is_empty() => {}
        Ok(dumps) => seed::save(&dumps),
        Err(error) => tracing::warn!(?error, "cannot dump etcd for a seed"),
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
        Ok(Contents {
            has_base: self.start == Start::Base,
            crds: self.seeded_crds.clone(),
            was_kept_ready: false,
        })
    }

    async fn finish_starting(&self, api: &Api) -> Result<(), client::Error> {
        if self.start != Start::Cold {
            return Ok(());
        }
        fully_started(api).await?;
        // The project's CRDs have been installed meanwhile, and other projects share this seed.
        let names = self.seeds.crds.keys();
        let groups = names.filter_map(|name| Some(name.split_once('.')?.1));
        let groups: Vec<_> = groups.collect();
        let dump = self.etcd.dump(&groups).await;
        save(dump.map(|dump| vec![(&self.seeds.built_in, dump)]));
        Ok(())
    }

    async fn store_established(&self, api: &Api, crds: &[&Value]) -> Result<bool, Error> {
        if !self.has_plain_storage {
            return Ok(false);
        }
        match established::prepare(api, crds).await? {
            Some(crds) => {
                self.etcd
                    .write(crds.iter().map(Dump::of_crd).collect())
                    .await
            }
            None => Ok(false),
        }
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
        save(self.missing_seeds().await);
    }

    /// No seed can hold this run's authority, and the server might publish it only after a webhook
    /// has looked for it.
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
        self.controllers.start(access, api).await
    }

    fn processes(&self) -> Vec<&Child> {
        self.children().collect()
    }

    async fn stop(&self) {
        let kills: Vec<_> = self.children().map(Child::kill).collect();
        join_all(kills).await;
    }
}
