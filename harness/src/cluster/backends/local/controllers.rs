//! The few controllers that `controllers: true` runs.

use std::path::Path;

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

pub(super) fn spawn(program: &Path, access: &Access, folder: &Path) -> Result<Child, Error> {
    access.write(&folder.join("controllers.kubeconfig"))?;
    let mut command = Command::new(program);
    command.current_dir(folder).args(FLAGS);
    let log = folder.join("controllers.log");
    Ok(Child::spawn("kube-controller-manager", &mut command, &log)?)
}

/// Waits until garbage is collected: an object whose owner never existed then goes at once.
pub(super) async fn until_working(api: &Api) -> Result<(), client::Error> {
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
