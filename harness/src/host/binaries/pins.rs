//! The packages whose checksums this program knows.

use std::sync::LazyLock;

use super::{
    Error, Tool,
    package::{Package, Platform, Publisher},
};
use crate::project::config::Version;

/// conda-forge's etcd is too old for streaming lists. This release of envtest has etcd 3.5.
const RELEASE_WITH_STREAMING_ETCD: &str = "1.33.0";

/// In the order of preference: conda-forge's come first, since they have the controller-manager.
static PINS: LazyLock<Vec<Package>> = LazyLock::new(|| {
    let lines = include_str!("pins.txt").lines();
    lines
        .filter_map(|line| line.split_once(' '))
        .filter_map(|(file, digest)| Package::new(file, digest))
        .collect()
});

/// Whether `version` came out after this program.
pub(crate) fn is_newer_than_pins(version: Version) -> bool {
    let mut releases = PINS.iter().filter_map(Package::release);
    releases.all(|(minor, _)| minor < version.minor)
}

fn pinned(tool: Tool, platform: &Platform) -> impl Iterator<Item = &'static Package> {
    PINS.iter()
        .filter(move |package| package.platform == *platform && package.holds(tool))
}

/// The package that has `tool` for a Kubernetes version.
pub(super) fn package_with(
    tool: Tool,
    version: Version,
    platform: &Platform,
) -> Result<Package, Error> {
    let server = pinned(Tool::ApiServer, platform).find(|package| package.is_of(version));
    let package = server.and_then(|server| companion(tool, server));
    package.cloned().ok_or_else(|| match tool {
        Tool::ControllerManager => Error::NoControllerManager {
            version,
            known: versions_with(tool, &Platform::of_conda_forge()),
        },
        _ => Error::NotPinned {
            tool: Tool::ApiServer.name(),
            version,
            known: versions_with(Tool::ApiServer, platform),
        },
    })
}

/// The package that has the `tool` to go with an API server's package.
fn companion(tool: Tool, server: &'static Package) -> Option<&'static Package> {
    let platform = &server.platform;
    match (server.publisher, tool) {
        (Publisher::Envtest, Tool::StreamingEtcd) => Some(server),
        _ if server.holds(tool) => Some(server),
        (Publisher::Envtest, _) => None,
        (Publisher::CondaForge, Tool::Etcd) => pinned(tool, platform).next(),
        (Publisher::CondaForge, Tool::StreamingEtcd) => pinned(Tool::Etcd, platform)
            .find(|package| package.version == RELEASE_WITH_STREAMING_ETCD),
        (Publisher::CondaForge, _) => {
            pinned(tool, platform).find(|package| package.version == server.version)
        }
    }
}

fn versions_with(tool: Tool, platform: &Platform) -> String {
    let mut versions: Vec<_> = pinned(tool, platform)
        .map(|package| package.version.as_str())
        .collect();
    versions.sort_unstable();
    versions.dedup();
    if versions.is_empty() {
        return "none".to_owned();
    }
    versions.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The package's stem, or the error.
    fn choice(tool: Tool, version: &str, os: &str, arch: &str) -> String {
        match package_with(tool, version.parse().unwrap(), &Platform::new(os, arch)) {
            Ok(package) => package.stem().to_owned(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn picks_the_package_for_the_platform_and_version() {
        for (tool, version, expected) in [
            (Tool::Etcd, "1.31", "etcd-3.4.16-ha8f183a_0"),
            (Tool::Kubectl, "1.31", "kubernetes-client-1.31.4-h6d84b8b_0"),
            (Tool::Etcd, "1.35", "envtest-v1.35.0-linux-amd64"),
            (Tool::StreamingEtcd, "1.34", "envtest-v1.33.0-linux-amd64"),
            (Tool::StreamingEtcd, "1.35", "envtest-v1.35.0-linux-amd64"),
        ] {
            assert_eq!(choice(tool, version, "linux", "x86_64"), expected);
        }
        let on_a_mac = choice(Tool::ApiServer, "1.34", "macos", "aarch64");
        assert_eq!(on_a_mac, "envtest-v1.34.1-darwin-arm64");
    }

    #[test]
    fn names_what_there_is_when_nothing_fits() {
        let error = choice(Tool::Etcd, "1.34.99", "linux", "x86_64");
        assert!(error.contains("1.34.1, 1.34.3"), "{error}");
        let error = choice(Tool::ControllerManager, "1.34", "macos", "aarch64");
        assert!(error.contains("Linux on x86-64, as 1.29.4"), "{error}");
    }

    #[test]
    fn only_a_later_minor_release_is_newer_than_the_pins() {
        assert!(!is_newer_than_pins("1.36.99".parse().unwrap()));
        assert!(is_newer_than_pins("1.90".parse().unwrap()));
    }
}
