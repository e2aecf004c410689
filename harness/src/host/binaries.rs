//! Finds kube-apiserver, etcd and their kin: in `KUBEBUILDER_ASSETS`, in the cache, or by download.

#[cfg(feature = "download")]
mod download;
#[cfg(feature = "download")]
mod index;
mod package;
mod pins;
#[cfg(feature = "download")]
mod unpack;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use self::package::{Package, Platform};
pub(crate) use self::pins::is_newer_than_pins;
use crate::project::config::Version;

/// The variable that names a folder of programs, as it does for Go's envtest.
const ASSETS: &str = "KUBEBUILDER_ASSETS";

/// A program that a run may need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Etcd,
    /// An etcd that is new enough for the API server's streaming lists.
    StreamingEtcd,
    ApiServer,
    ControllerManager,
    Kubectl,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "{ASSETS} is set, but there is no {}; put it there, or unset the variable",
        .0.display()
    )]
    MissingAsset(PathBuf),
    #[error(
        "no {tool} {version} is pinned for this platform (there are: {known}); \
         {ASSETS} can name a folder that has it"
    )]
    NotPinned {
        tool: &'static str,
        version: Version,
        known: String,
    },
    #[error(
        "`controllers: true` needs kube-controller-manager {version}, which is only published for \
         Linux on x86-64, as {known}; use `--backend k3s`, or put one in {ASSETS}"
    )]
    NoControllerManager { version: Version, known: String },
    #[error("there is no home folder for the cache; set ADMITKIT_CACHE")]
    NoCache,
    #[cfg(feature = "download")]
    #[error("cannot fetch {0} (offline? set {ASSETS}, or ADMITKIT_MIRROR)")]
    Download(String, #[source] download::Error),
    #[cfg(not(feature = "download"))]
    #[error("{0} is not in the cache; set {ASSETS}, or turn on admitkit's `download` feature")]
    NotCached(String),
}

impl Tool {
    /// The name of its file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd | Self::StreamingEtcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
        }
    }
}

/// The folder that a variable names. An empty one names none.
fn folder_in(variable: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(variable)?).ok()
}

/// The folder for downloads and seeds.
pub(crate) fn cache() -> Option<PathBuf> {
    if let Some(folder) = folder_in("ADMITKIT_CACHE") {
        return Some(folder);
    }
    let shared = folder_in("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(shared.join("admitkit"))
}

/// The path of `tool` for a Kubernetes version, which is downloaded if need be.
pub(crate) async fn find(tool: Tool, version: Version) -> Result<PathBuf, Error> {
    if let Some(assets) = folder_in(ASSETS) {
        let path = assets.join(tool.name());
        if path.is_file() {
            return Ok(path);
        }
        // setup-envtest's folders have no controller-manager.
        if tool != Tool::ControllerManager {
            return Err(Error::MissingAsset(path));
        }
    }
    let programs = cache().ok_or(Error::NoCache)?.join("bin");
    let platform = Platform::current();
    let package = if is_newer_than_pins(version) && tool != Tool::ControllerManager {
        if let Some(path) = fetched_earlier(tool, version, &platform, &programs) {
            return Ok(path);
        }
        look_up(tool, version, &platform).await?
    } else {
        pins::package_with(tool, version, &platform)?
    };
    let folder = programs.join(package.stem());
    let path = folder.join(tool.name());
    if !path.is_file() {
        fetch(&package, &folder).await?;
    }
    Ok(path)
}

/// A kubectl that suits a Kubernetes version, or none where the user's own has to do.
pub(crate) async fn kubectl(version: Version) -> Result<Option<PathBuf>, Error> {
    // Any patch release's kubectl works with every other's server.
    let minor = Version {
        patch: None,
        ..version
    };
    match find(Tool::Kubectl, minor).await {
        Ok(path) => Ok(Some(path)),
        Err(error)
            if is_newer_than_pins(minor)
                || matches!(error, Error::MissingAsset(_) | Error::NotPinned { .. }) =>
        {
            tracing::info!(%error, "there is no kubectl but the one on PATH");
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// A tool of a release that is not pinned, if the cache has it. No index is needed then.
fn fetched_earlier(
    tool: Tool,
    version: Version,
    platform: &Platform,
    programs: &Path,
) -> Option<PathBuf> {
    let stems = fs::read_dir(programs).ok()?.flatten();
    let (_, folder) = stems
        .filter_map(|entry| {
            let file = format!("{}.tar.gz", entry.file_name().display());
            Some((Package::new(&file, "")?, entry.path()))
        })
        .filter(|(package, _)| package.is_of(version) && package.platform == *platform)
        .max_by_key(|(package, _)| package.release())?;
    Some(folder.join(tool.name())).filter(|path| path.is_file())
}

/// The package of a release that is newer than the pins, from setup-envtest's own index.
#[cfg(feature = "download")]
async fn look_up(tool: Tool, version: Version, platform: &Platform) -> Result<Package, Error> {
    let found = index::look_up(version, platform, mirror().as_deref()).await;
    let found = found.map_err(|error| {
        Error::Download(format!("the list of releases, to look up {version}"), error)
    })?;
    found.map_or_else(|| pins::package_with(tool, version, platform), Ok)
}

#[cfg(feature = "download")]
async fn fetch(package: &Package, folder: &Path) -> Result<(), Error> {
    download::fetch(package, mirror().as_deref(), folder)
        .await
        .map_err(|error| Error::Download(package.file.clone(), error))
}

/// The URL of a folder that holds every file that would be fetched, with no slash at its end.
#[cfg(feature = "download")]
fn mirror() -> Option<String> {
    let mirror = env::var("ADMITKIT_MIRROR").ok()?;
    Some(mirror.trim_end_matches('/').to_owned()).filter(|mirror| !mirror.is_empty())
}

#[cfg(not(feature = "download"))]
#[expect(clippy::unused_async, reason = "it stands for one that downloads")]
async fn look_up(tool: Tool, version: Version, _: &Platform) -> Result<Package, Error> {
    Err(Error::NotCached(format!("{} {version}", tool.name())))
}

#[cfg(not(feature = "download"))]
#[expect(clippy::unused_async, reason = "it stands for one that downloads")]
async fn fetch(package: &Package, _: &Path) -> Result<(), Error> {
    Err(Error::NotCached(package.file.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unpinned_release_is_found_in_the_cache_at_its_newest_patch() {
        let programs = tempfile::tempdir().unwrap();
        for release in [
            "1.90.2-linux",
            "1.90.10-linux",
            "1.90.11-darwin",
            "1.91.0-linux",
        ] {
            let folder = programs.path().join(format!("envtest-v{release}-arm64"));
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("etcd"), "").unwrap();
        }
        let platform = Platform::new("linux", "aarch64");
        let version = "1.90".parse().unwrap();
        let found = fetched_earlier(Tool::Etcd, version, &platform, programs.path()).unwrap();
        assert!(found.ends_with("envtest-v1.90.10-linux-arm64/etcd"));
    }
}
