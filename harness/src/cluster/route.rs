//! The ways by which an API server might reach the tap on this machine.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
};

use reqwest::Url;

/// The names under which Docker Desktop, Podman's machine and Colima offer this machine's loopback.
const LOOPBACK_ALIASES: [&str; 3] = [DOCKER_ALIAS, PODMAN_ALIAS, "host.lima.internal"];
const DOCKER_ALIAS: &str = "host.docker.internal";
const PODMAN_ALIAS: &str = "host.containers.internal";
/// An address for documentation, which no network has, so the way to it is the default route.
const ANYWHERE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)), 9);

/// One way by which the API server might reach the tap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    /// The address on which the tap listens.
    pub listen: IpAddr,
    /// The name or address that the API server dials.
    pub host: String,
}

impl Route {
    /// The API server dials the very address on which the tap listens.
    pub(super) fn direct(address: IpAddr) -> Self {
        Self {
            listen: address,
            host: address.to_string(),
        }
    }

    pub(super) fn loopback() -> Self {
        Self::direct(Ipv4Addr::LOCALHOST.into())
    }

    /// The routes from a container on this machine: its networks' gateways, which work on Linux,
    /// and then the aliases of engines that run in a virtual machine.
    pub(super) fn from_container(gateways: impl IntoIterator<Item = IpAddr>) -> Vec<Self> {
        let aliases = LOOPBACK_ALIASES.map(|alias| Self {
            host: alias.to_owned(),
            ..Self::loopback()
        });
        let gateways = gateways.into_iter().map(Self::direct);
        gateways.chain(aliases).collect()
    }

    /// The further routes from a rootless container, from which loopback is out of reach.
    pub(super) fn from_rootless_container() -> Vec<Self> {
        let Some(direct) = Self::towards(ANYWHERE) else {
            return Vec::new();
        };
        // Under pasta the container has this machine's address, so only the alias leads out.
        let by_alias = Self {
            host: PODMAN_ALIAS.to_owned(),
            ..direct
        };
        vec![by_alias, direct]
    }

    /// The route from the machine that `url` names.
    pub(super) fn from_remote(url: &Url) -> Option<Self> {
        Self::towards(resolve(url)?)
    }

    fn towards(peer: SocketAddr) -> Option<Self> {
        facing_address(peer)
            .inspect_err(|error| tracing::debug!(%peer, %error, "no route leads there"))
            .ok()
            .map(Self::direct)
    }
}

/// The first address of the machine that `url` names.
pub(super) fn resolve(url: &Url) -> Option<SocketAddr> {
    // Only the machine matters, so any port will do where the URL has none.
    let addresses = url
        .socket_addrs(|| Some(ANYWHERE.port()))
        .inspect_err(|error| tracing::debug!(%url, %error, "cannot resolve the host"));
    addresses.ok()?.first().copied()
}

/// This machine's address on the way to `peer`. Connecting a UDP socket picks it and sends nothing.
fn facing_address(peer: SocketAddr) -> io::Result<IpAddr> {
    let any: IpAddr = match peer {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(peer)?;
    Ok(socket.local_addr()?.ip())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_tries_its_gateway_before_the_aliases_of_loopback() {
        let routes = Route::from_container(["172.17.0.1".parse().unwrap()]);
        let routes: Vec<_> = routes
            .iter()
            .map(|route| format!("{} on {}", route.host, route.listen))
            .collect();
        let expected = [
            "172.17.0.1 on 172.17.0.1",
            "host.docker.internal on 127.0.0.1",
            "host.containers.internal on 127.0.0.1",
            "host.lima.internal on 127.0.0.1",
        ];
        assert_eq!(routes, expected);
    }

    #[test]
    fn a_remote_machine_dials_the_address_that_faces_it() {
        let url = "https://127.0.0.1".parse().unwrap();
        assert_eq!(Route::from_remote(&url), Some(Route::loopback()));
    }
}
