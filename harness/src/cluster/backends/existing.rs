//! A kubeconfig context that the user names.

use std::{
    net::{IpAddr, UdpSocket},
    path::Path,
};

use kube::config::Kubeconfig;

use super::{Cluster, Error, Owned, Route, kind};
use crate::{
    api::{self, Access},
    config::Config,
};

pub async fn connect(config: &Config, folder: &Path) -> Result<Cluster, Error> {
    let kubeconfig = Kubeconfig::read().map_err(|error| api::Error::Configure(error.into()))?;
    let context = config.cluster.as_deref().unwrap_or_default();
    let access = Access::from_kubeconfig(&kubeconfig, Some(context))?;
    let routes = match (config.tap_address, context.strip_prefix("kind-")) {
        (Some(address), _) => vec![Route::direct(address)],
        (None, Some(name)) => kind::routes(name, folder).await,
        // A server on loopback is a process here, or a container whose port is published.
        (None, None) if access.is_on_loopback() => std::iter::once(Route::loopback())
            .chain(Route::from_container([]))
            .collect(),
        (None, None) => facing_address(&access)
            .map(Route::direct)
            .into_iter()
            .collect(),
    };
    Cluster::new(access, routes, Owned::Nothing).await
}

/// This machine's address on the way to the server. Connecting a UDP socket picks it, and sends nothing.
fn facing_address(access: &Access) -> Option<IpAddr> {
    let server = *access.server()?.socket_addrs(|| None).ok()?.first()?;
    let socket = UdpSocket::bind(if server.is_ipv4() {
        "0.0.0.0:0"
    } else {
        "[::]:0"
    })
    .ok()?;
    socket.connect(server).ok()?;
    Some(socket.local_addr().ok()?.ip())
}
