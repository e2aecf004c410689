//! The few controllers that `controllers: true` runs.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use serde_json::json;
use tokio::process::Command;

use crate::{
    cluster::{
        Error,
        client::{self, Access, Api, Request},
    },
    host::process::Child,
    k8s::object::Fields,
};

const FLAGS: [&str; 6] = [
    "--kubeconfig=controllers.kubeconfig",
    "--controllers=namespace,garbagecollector,serviceaccount,resourcequota,\
     validatingadmissionpolicy-status-controller",
    "--leader-elect=false",
    "--secure-port=0",
    // The default of 20 requests a second would pace a suite's clean-up.
    "--kube-api-qps=1000",
    "--kube-api-burst=1000",
];
const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

pub(super) struct Controllers {
    /// There is none unless the config asks for controllers.
    program: Option<PathBuf>,
    folder: PathBuf,
    process: OnceLock<Child>,
}

impl Controllers {
    pub fn new(program: Option<PathBuf>, folder: &Path) -> Self {
        Self {
            program,
            folder: folder.to_owned(),
            process: OnceLock::new(),
        }
    }

    /// The controller-manager, once it has been started.
    pub fn process(&self) -> Option<&Child> {
        self.process.get()
    }

    /// Starts them, if the config asks for them, and waits until they work.
    pub async fn start(&self, access: &Access, api: &Api) -> Result<(), Error> {
        let Some(program) = &self.program else {
            return Ok(());
        };
        let child = spawn(program, access, &self.folder)?;
        let child = self.process.get_or_init(|| child);
        tokio::select! {
            exit = child.watch().exit() => Err(exit.into()),
            working = until_working(api) => Ok(working?),
        }
    }
}

fn spawn(program: &Path, access: &Access, folder: &Path) -> Result<Child, Error> {
    access.write(&folder.join("controllers.kubeconfig"))?;
    let mut command = Command::new(program);
    command.current_dir(folder).args(FLAGS);
    let log = folder.join("controllers.log");
    Ok(Child::spawn("kube-controller-manager", &mut command, &log)?)
}

/// Waits until garbage is collected: an object whose owner never existed then goes at once.
async fn until_working(api: &Api) -> Result<(), client::Error> {
    let owner = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "none",
        "uid": "00000000-0000-0000-0000-000000000000",
    });
    let orphan = json!({"metadata": {"generateName": "admitkit-", "ownerReferences": [owner]}});
    let orphan = api.call(Request::post(CONFIG_MAPS, &orphan)).await?;
    let probe = Request::get(format!("{CONFIG_MAPS}/{}", orphan.name()));
    api.until("the garbage collector", probe, |reply| reply.code == 404)
        .await
        .map(drop)
}
