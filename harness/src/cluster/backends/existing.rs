//! A kubeconfig context that the user names.

use kube::config::Kubeconfig;

use super::{Borrowed, Launch, Launched, kind};
use crate::cluster::{
    Error, Route,
    client::{self, Access},
};

/// kind names each cluster's context so.
const KIND_PREFIX: &str = "kind-";

pub(super) async fn launch(launch: Launch<'_>) -> Result<Launched, Error> {
    let kubeconfig = Kubeconfig::read().map_err(|error| client::Error::Configure(error.into()))?;
    // The config's checks have made sure that it names a context.
    let context = launch.config.cluster.as_deref().unwrap_or_default();
    let access = Access::from_kubeconfig(&kubeconfig, Some(context))?;
    let routes = if let Some(name) = context.strip_prefix(KIND_PREFIX) {
        kind::routes(name, &access, launch.folder).await
    } else if access.is_on_loopback() {
        // The server is a process here, or a container whose port is published.
        [vec![Route::loopback()], Route::from_container([])].concat()
    } else {
        Vec::from_iter(access.server().as_ref().and_then(Route::from_remote))
    };
    Ok(Launched {
        access,
        routes,
        plane: Box::new(Borrowed),
    })
}
