//! A control plane that a keeper has started, and that this run has taken.

use std::{fs, sync::Mutex, time::Duration};

use async_trait::async_trait;
use rustix::process::{Pid, test_kill_process};
use tokio::net::UnixStream;

use super::{
    api_server,
    controllers::Controllers,
    handover::{Offer, Taken},
};
use crate::{
    cluster::{
        Error, Route,
        backends::{Contents, ControlPlane, Foundation, Launched},
        client::{Access, Api},
    },
    host::{process::Tail, runtime::lock},
};

/// Its processes are not our children, so their end has to be looked for.
const LIFE_CHECK_PERIOD: Duration = Duration::from_millis(100);

struct KeptPlane {
    offer: Offer,
    /// The plane lives for as long as this is open.
    connection: Mutex<Option<UnixStream>>,
    controllers: Controllers,
    contents: Contents,
}

pub(super) fn launched(
    taken: Taken,
    controllers: Controllers,
    foundation: &Foundation,
) -> Launched {
    Launched {
        access: taken.offer.access.clone(),
        routes: vec![Route::loopback()],
        plane: Box::new(KeptPlane {
            offer: taken.offer,
            connection: Mutex::new(Some(taken.connection)),
            controllers,
            contents: Contents {
                has_base: true,
                crds: foundation.crds.keys().cloned().collect(),
                was_kept_ready: true,
            },
        }),
    }
}

impl KeptPlane {
    async fn exit(&self) -> Error {
        let ids = self.offer.processes.iter().copied();
        let ids: Vec<_> = ids.filter_map(Pid::from_raw).collect();
        while ids.iter().all(|&id| test_kill_process(id).is_ok()) {
            tokio::time::sleep(LIFE_CHECK_PERIOD).await;
        }
        Error::Unhealthy(self.log_tail().await)
    }
}

#[async_trait]
impl ControlPlane for KeptPlane {
    fn has_controller_manager(&self) -> bool {
        false
    }

    fn is_in_this_machines_network(&self) -> bool {
        true
    }

    async fn ready(&self, _api: &Api) -> Result<Contents, Error> {
        Ok(self.contents.clone())
    }

    async fn ended(&self) -> Error {
        let Some(controllers) = self.controllers.process() else {
            return self.exit().await;
        };
        tokio::select! {
            error = self.exit() => error,
            exit = controllers.watch().exit() => exit.into(),
        }
    }

    async fn log_tail(&self) -> Option<Tail> {
        Tail::of_file(&self.offer.folder.join(api_server::LOG))
            .inspect_err(|error| tracing::warn!(%error, "cannot read the API server's log"))
            .ok()
    }

    async fn start_controllers(&self, access: &Access, api: &Api) -> Result<(), Error> {
        self.controllers.start(access, api).await
    }

    async fn stop(&self) {
        // The folder goes first: while etcd has its large files open, removing them costs nothing.
        if let Err(error) = fs::remove_dir_all(&self.offer.folder) {
            tracing::debug!(%error, "the plane's folder is left to its janitor");
        }
        lock(&self.connection).take();
        if let Some(controllers) = self.controllers.process() {
            controllers.kill().await;
        }
    }
}
