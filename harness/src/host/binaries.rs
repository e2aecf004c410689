//! Finds kube-apiserver, etcd and their kin: in `KUBEBUILDER_ASSETS`, in the cache, or by a pinned download.

#[cfg(feature = "download")]
mod download;
mod pins;

use std::{env, path::PathBuf};

use self::pins::Package;
use crate::config::Version;

const ASSETS: &str = "KUBEBUILDER_ASSETS";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubectl,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{ASSETS} is set, but there is no {}; put it there, or unset the variable", .0.display())]
    MissingAsset(PathBuf),
    #[error(
        "no {tool} {version} is pinned for this platform (there are: {known}); {ASSETS} can name a folder that has it"
    )]
    NotPinned {
        tool: &'static str,
        version: Version,
        known: String,
    },
    #[error("there is no home folder for the cache; set ADMITKIT_CACHE")]
    NoCache,
    #[cfg(feature = "download")]
    #[error("cannot fetch {0} (offline? set {ASSETS}, or ADMITKIT_MIRROR)")]
    Download(&'static str, #[source] download::Error),
    #[cfg(not(feature = "download"))]
    #[error("{0} is not in the cache; set {ASSETS}, or turn on admitkit's `download` feature")]
    NotCached(&'static str),
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
        }
    }
}

fn setting(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

/// The folder for downloads and seeds.
pub(crate) fn cache() -> Option<PathBuf> {
    let shared = || setting("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    setting("ADMITKIT_CACHE").or_else(|| Some(shared()?.join("admitkit")))
}

pub(crate) async fn find(tool: Tool, version: Version) -> Result<PathBuf, Error> {
    if let Some(assets) = setting(ASSETS) {
        let path = assets.join(tool.name());
        if path.is_file() {
            return Ok(path);
        }
        // setup-envtest's folders have no controller-manager.
        if tool != Tool::ControllerManager {
            return Err(Error::MissingAsset(path));
        }
    }
    let package = Package::holding(tool, version, env::consts::OS, env::consts::ARCH)?;
    let folder = cache()
        .ok_or(Error::NoCache)?
        .join("bin")
        .join(package.stem());
    let path = folder.join(tool.name());
    if path.is_file() {
        return Ok(path);
    }
    #[cfg(feature = "download")]
    {
        let mirror = env::var("ADMITKIT_MIRROR")
            .ok()
            .filter(|mirror| !mirror.is_empty());
        download::fetch(&package, mirror.as_deref(), &folder)
            .await
            .map_err(|e| Error::Download(package.file, e))?;
        Ok(path)
    }
    #[cfg(not(feature = "download"))]
    Err(Error::NotCached(package.file))
}
