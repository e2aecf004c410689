//! An archive of tools, as its file's name describes it.

use std::env;

use super::Tool;
use crate::project::config::Version;

/// The start of each family's file names, and the tools that its packages hold.
const FAMILIES: [(&str, Publisher, &[Tool]); 4] = [
    ("etcd-", Publisher::CondaForge, &[Tool::Etcd]),
    (
        "kubernetes-server-",
        Publisher::CondaForge,
        &[Tool::ApiServer, Tool::ControllerManager],
    ),
    (
        "kubernetes-client-",
        Publisher::CondaForge,
        &[Tool::Kubectl],
    ),
    (
        "envtest-v",
        Publisher::Envtest,
        &[Tool::Etcd, Tool::ApiServer, Tool::Kubectl],
    ),
];
const ENDINGS: [&str; 3] = [".conda", ".tar.bz2", ".tar.gz"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Publisher {
    /// Its packages here are all for Linux on x86-64.
    CondaForge,
    /// The archives that setup-envtest uses.
    Envtest,
}

/// An operating system and a processor in Go's words, such as `darwin-arm64`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Platform(String);

impl Platform {
    pub fn current() -> Self {
        Self::new(env::consts::OS, env::consts::ARCH)
    }

    /// Takes Rust's words.
    pub fn new(os: &str, arch: &str) -> Self {
        let os = if os == "macos" { "darwin" } else { os };
        let arch = match arch {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        Self(format!("{os}-{arch}"))
    }

    /// The one platform whose packages come from conda-forge.
    pub fn of_conda_forge() -> Self {
        Self::new("linux", "x86_64")
    }
}

#[derive(Clone, Debug)]
pub(super) struct Package {
    pub file: String,
    /// The checksum in hex: SHA-256 from conda-forge, and SHA-512 for envtest's archives.
    pub digest: String,
    pub publisher: Publisher,
    /// Kubernetes' version, or etcd's in a package of etcd alone.
    pub version: String,
    pub platform: Platform,
    pub tools: &'static [Tool],
}

impl Package {
    /// The package with this file name, if the name is of a known family.
    pub fn new(file: &str, digest: &str) -> Option<Self> {
        // The name becomes a folder in the cache, and may come from a downloaded index.
        if file.contains('/') {
            return None;
        }
        let (prefix, publisher, tools) = FAMILIES
            .into_iter()
            .find(|(prefix, ..)| file.starts_with(prefix))?;
        let (version, rest) = file[prefix.len()..].split_once('-')?;
        let platform = match publisher {
            Publisher::CondaForge => Platform::of_conda_forge(),
            Publisher::Envtest => Platform(rest.strip_suffix(".tar.gz")?.to_owned()),
        };
        Some(Self {
            file: file.to_owned(),
            digest: digest.to_owned(),
            publisher,
            version: version.to_owned(),
            platform,
            tools,
        })
    }

    /// The file's name without its ending, which is also its folder's name in the cache.
    pub fn stem(&self) -> &str {
        let stem = ENDINGS.iter().find_map(|end| self.file.strip_suffix(end));
        stem.unwrap_or(&self.file)
    }

    pub fn holds(&self, tool: Tool) -> bool {
        self.tools.contains(&tool)
    }

    pub fn is_of(&self, version: Version) -> bool {
        version.accepts(&self.version)
    }

    /// Kubernetes' minor and patch numbers, by which releases are ordered.
    pub fn release(&self) -> Option<(u32, Option<u32>)> {
        let version: Version = self.version.parse().ok()?;
        Some((version.minor, version.patch))
    }
}
