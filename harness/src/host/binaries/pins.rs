//! Which package holds which tool, and its checksum.

use super::{Error, Tool};
use crate::config::Version;

const PINS: &str = include_str!("pins.txt");

#[derive(Clone, Debug)]
pub struct Package {
    pub file: &'static str,
    /// In hex; its length tells SHA-256 from SHA-512.
    pub digest: &'static str,
    pub version: &'static str,
    pub tools: &'static [Tool],
}

impl Package {
    /// conda-forge's build where there is one, since it has the controller-manager; else setup-envtest's archive.
    pub fn holding(tool: Tool, version: Version, os: &str, arch: &str) -> Result<Self, Error> {
        let platform = format!("{os}-{arch}")
            .replace("macos", "darwin")
            .replace("x86_64", "amd64")
            .replace("aarch64", "arm64");
        let packages = PINS.lines().filter_map(|line| Self::parse(line, &platform));
        let releases = packages
            .clone()
            .filter(|package| package.tools.contains(&Tool::ApiServer));
        let not_pinned = || {
            let mut known: Vec<_> = packages
                .clone()
                .filter(|p| p.tools.contains(&tool) && p.tools != [Tool::Etcd])
                .map(|p| p.version)
                .collect();
            if tool == Tool::Etcd {
                known = releases.clone().map(|package| package.version).collect();
            }
            known.sort_unstable();
            known.dedup();
            Error::NotPinned {
                tool: tool.name(),
                version,
                known: if known.is_empty() {
                    "none".into()
                } else {
                    known.join(", ")
                },
            }
        };
        let release = releases
            .clone()
            .find(|package| version.accepts(package.version))
            .ok_or_else(not_pinned)?;
        let matches =
            |package: &Self| package.version == release.version || package.tools == [Tool::Etcd];
        let mut candidates =
            std::iter::once(release.clone()).chain(packages.clone().filter(matches));
        candidates
            .find(|package| package.tools.contains(&tool))
            .ok_or_else(not_pinned)
    }

    fn parse(line: &'static str, platform: &str) -> Option<Self> {
        let (file, digest) = line.split_once(' ')?;
        let families: [(_, &[_]); 4] = [
            ("etcd-", &[Tool::Etcd]),
            (
                "kubernetes-server-",
                &[Tool::ApiServer, Tool::ControllerManager],
            ),
            ("kubernetes-client-", &[Tool::Kubectl]),
            ("envtest-v", &[Tool::Etcd, Tool::ApiServer, Tool::Kubectl]),
        ];
        let (rest, tools) = families
            .into_iter()
            .find_map(|(prefix, tools)| Some((file.strip_prefix(prefix)?, tools)))?;
        let (version, rest) = rest.split_once('-')?;
        (rest.strip_suffix(".tar.gz").unwrap_or("linux-amd64") == platform).then_some(Self {
            file,
            digest,
            version,
            tools,
        })
    }

    pub fn stem(&self) -> &'static str {
        [".conda", ".tar.bz2", ".tar.gz"]
            .into_iter()
            .find_map(|ending| self.file.strip_suffix(ending))
            .unwrap_or(self.file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stem(tool: Tool, version: &str, os: &str, arch: &str) -> Result<&'static str, String> {
        Package::holding(tool, version.parse()?, os, arch)
            .map(|package| package.stem())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn picks_the_package_for_the_platform_and_version() {
        assert_eq!(
            stem(Tool::Etcd, "1.31", "linux", "x86_64").unwrap(),
            "etcd-3.4.16-ha8f183a_0"
        );
        assert_eq!(
            stem(Tool::Kubectl, "1.31", "linux", "x86_64").unwrap(),
            "kubernetes-client-1.31.4-h6d84b8b_0"
        );
        assert_eq!(
            stem(Tool::Etcd, "1.35", "linux", "x86_64").unwrap(),
            "envtest-v1.35.0-linux-amd64"
        );
        assert_eq!(
            stem(Tool::ApiServer, "1.34", "macos", "aarch64").unwrap(),
            "envtest-v1.34.1-darwin-arm64"
        );
    }

    #[test]
    fn names_what_there_is_when_nothing_fits() {
        assert!(
            stem(Tool::Etcd, "1.99", "linux", "x86_64")
                .unwrap_err()
                .contains("1.34.3")
        );
        assert!(
            stem(Tool::ControllerManager, "1.34", "macos", "aarch64")
                .unwrap_err()
                .contains("there are: none")
        );
    }
}
