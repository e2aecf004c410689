//! Where the container engine is.

use std::{
    env,
    path::{Path, PathBuf},
};

use reqwest::Url;

/// The variable by which Docker's clients, testcontainers among them, are told of an engine.
pub(crate) const HOST_VARIABLE: &str = "DOCKER_HOST";
/// The socket that all clients try when nothing else is said.
const DEFAULT_SOCKET: &str = "/var/run/docker.sock";
/// The sockets of engines that testcontainers does not look for, each below a variable's folder.
const OTHER_SOCKETS: [(&str, &str); 7] = [
    ("XDG_RUNTIME_DIR", "podman/podman.sock"),
    ("TMPDIR", "podman/podman-machine-default-api.sock"),
    ("HOME", ".local/share/containers/podman/machine/podman.sock"),
    ("COLIMA_HOME", "default/docker.sock"),
    ("HOME", ".colima/default/docker.sock"),
    ("HOME", ".config/colima/default/docker.sock"),
    ("HOME", ".rd/docker.sock"),
];
const ROOTFUL_PODMAN_SOCKET: &str = "/run/podman/podman.sock";

fn named_by_variable() -> Option<String> {
    env::var(HOST_VARIABLE).ok().filter(|host| !host.is_empty())
}

/// The engine of the current `docker context`, unless that is the default one.
#[cfg(feature = "k3s")]
fn named_by_context() -> Option<String> {
    testcontainers::bollard::context::resolve_host("")
        .inspect_err(|error| tracing::warn!(%error, "cannot read the Docker context"))
        .ok()
        .filter(|host| !host.is_empty())
}

#[cfg(not(feature = "k3s"))]
fn named_by_context() -> Option<String> {
    None
}

/// The user's engine, if testcontainers would miss it unless [`HOST_VARIABLE`] named it.
pub(crate) fn overlooked() -> Option<String> {
    if named_by_variable().is_some() {
        return None;
    }
    if let Some(host) = named_by_context() {
        return Some(host);
    }
    if Path::new(DEFAULT_SOCKET).exists() {
        return None;
    }
    let socket = other_sockets(|name| env::var_os(name).map(PathBuf::from)).find(|s| s.exists())?;
    Some(format!("unix://{}", socket.display()))
}

fn other_sockets(variable: impl Fn(&str) -> Option<PathBuf>) -> impl Iterator<Item = PathBuf> {
    OTHER_SOCKETS
        .into_iter()
        .filter_map(move |(name, below)| Some(variable(name)?.join(below)))
        .chain([ROOTFUL_PODMAN_SOCKET.into()])
}

/// The engine's URL, if it is on another machine. Its loopback then is not ours.
pub(super) fn remote() -> Option<Url> {
    on_another_machine(&named_by_variable().or_else(named_by_context)?)
}

fn on_another_machine(engine: &str) -> Option<Url> {
    let url: Url = engine.parse().ok()?;
    let is_here = matches!(
        url.host_str(),
        None | Some("" | "localhost" | "127.0.0.1" | "[::1]")
    );
    (!is_here).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_engine_with_another_host_is_remote() {
        for engine in [
            "unix:///run/docker.sock",
            "tcp://localhost:2375",
            "nonsense",
        ] {
            assert_eq!(on_another_machine(engine), None, "{engine}");
        }
        for engine in ["tcp://builder:2376", "ssh://me@builder"] {
            let url = on_another_machine(engine).unwrap();
            assert_eq!(url.host_str(), Some("builder"));
        }
    }

    #[test]
    fn looks_for_sockets_only_below_variables_that_are_set() {
        let sockets: Vec<_> =
            other_sockets(|name| (name == "XDG_RUNTIME_DIR").then(|| "/run/user/7".into()))
                .collect();
        let expected = ["/run/user/7/podman/podman.sock", ROOTFUL_PODMAN_SOCKET];
        assert_eq!(sockets, expected.map(PathBuf::from));
    }
}
