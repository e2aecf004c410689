//! setup-envtest's list of releases, for a Kubernetes version that came out after this program.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    download::{self, Error},
    package::{Package, Platform},
};
use crate::project::config::Version;

const FOLDER: &str = "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD";
const FILE: &str = "envtest-releases.yaml";
/// A hundred times its present size.
const MAX_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
struct Index {
    /// Each release's archives, by their file names.
    releases: BTreeMap<String, BTreeMap<String, Archive>>,
}

#[derive(Deserialize)]
struct Archive {
    hash: String,
}

/// The newest archive of `version`, if any has been published.
pub(super) async fn look_up(
    version: Version,
    platform: &Platform,
    mirror: Option<&str>,
) -> Result<Option<Package>, Error> {
    let mut response = download::get(&format!("{}/{FILE}", mirror.unwrap_or(FOLDER))).await?;
    let mut text = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        text.extend(chunk);
        if text.len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
    }
    newest(&text, version, platform)
}

fn newest(text: &[u8], version: Version, platform: &Platform) -> Result<Option<Package>, Error> {
    let index: Index =
        serde_saphyr::from_slice(text).map_err(|error| Error::Index(error.into()))?;
    let archives = index.releases.values().flatten();
    Ok(archives
        .filter_map(|(file, archive)| Package::new(file, &archive.hash))
        .filter(|package| package.is_of(version) && package.platform == *platform)
        .max_by_key(Package::release))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_newest_patch_release_for_the_platform() {
        let index = "
releases:
  v1.90.2: {envtest-v1.90.2-linux-arm64.tar.gz: {hash: a, selfLink: elsewhere}}
  v1.90.10: {envtest-v1.90.10-linux-arm64.tar.gz: {hash: b}}
  v1.90.11: {envtest-v1.90.11-darwin-arm64.tar.gz: {hash: c}}
  v1.90.12-rc.0: {envtest-v1.90.12-rc.0-linux-arm64.tar.gz: {hash: d}}";
        let platform = Platform::new("linux", "aarch64");
        for (version, expected) in [("1.90", Some("b")), ("1.90.2", Some("a")), ("1.91", None)] {
            let found = newest(index.as_bytes(), version.parse().unwrap(), &platform).unwrap();
            assert_eq!(found.map(|package| package.digest).as_deref(), expected);
        }
    }
}
