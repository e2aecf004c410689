//! Downloads a package, checks it, and puts its tools into the cache in one step.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use ring::digest::{Context, SHA256, SHA512};

use super::{
    package::{Package, Publisher},
    unpack::unpack,
};
use crate::host::{pki, process::Scratch, runtime};

const ENVTEST_RELEASES: &str =
    "https://github.com/kubernetes-sigs/controller-tools/releases/download";
/// A server that says nothing for this long is given up.
const SILENCE: Duration = Duration::from_mins(1);
/// Several times the largest package, so that a wrong server cannot fill the disk.
const MAX_BYTES: u64 = 512 << 20;
const BAR_TEMPLATE: &str = "{prefix:>12.green.bold} [{bar:30}] {bytes}/{total_bytes} {msg}";

/// Downloads run at once, and their bars must not draw over each other.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Request(#[from] reqwest::Error),
    #[error("cannot write to the cache at {} (ADMITKIT_CACHE moves it)", .0.display())]
    Write(PathBuf, #[source] io::Error),
    #[error("the download is corrupt: its checksum is not the pinned one")]
    Checksum,
    #[error("the download is far larger than any real one")]
    TooLarge,
    #[error("it is not setup-envtest's list")]
    Index(#[source] Box<serde_saphyr::Error>),
}

impl Error {
    /// Gives a failed write the folder that it happened in.
    fn writing(folder: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Write(folder.to_owned(), error)
    }
}

fn url(package: &Package, mirror: Option<&str>) -> String {
    let Package { file, version, .. } = package;
    match (mirror, package.publisher) {
        (Some(mirror), _) => format!("{mirror}/{file}"),
        (None, Publisher::Envtest) => format!("{ENVTEST_RELEASES}/envtest-v{version}/{file}"),
        (None, Publisher::CondaForge) => {
            let defaults = ChannelConfig::default_with_root_dir(PathBuf::new());
            let channel = Channel::from_name("conda-forge", &defaults);
            format!("{}{file}", channel.platform_url(Subdir::Linux64))
        }
    }
}

pub(super) async fn get(url: &str) -> reqwest::Result<reqwest::Response> {
    pki::install_provider();
    let client = reqwest::Client::builder()
        .connect_timeout(SILENCE)
        .read_timeout(SILENCE)
        .build()?;
    client.get(url).send().await?.error_for_status()
}

/// Makes `folder` hold the package's tools. It appears whole or not at all.
pub(super) async fn fetch(
    package: &Package,
    mirror: Option<&str>,
    folder: &Path,
) -> Result<(), Error> {
    let parent = folder.parent().unwrap_or(folder);
    // A second run waits here, and then finds the work done.
    let _lock = lock(parent, package)
        .await
        .map_err(Error::writing(parent))?;
    let mut tools = package.tools.iter();
    if tools.all(|tool| folder.join(tool.name()).is_file()) {
        return Ok(());
    }

    let scratch = Scratch::within(parent, ".partial-").map_err(Error::writing(parent))?;
    let archive = scratch.path().join(&package.file);
    let bar = progress_bar(package);
    let response = get(&url(package, mirror)).await?;
    save_checked(response, package, &archive, &bar).await?;

    bar.set_prefix("Unpacking");
    let tools = package.tools;
    let folder = folder.to_owned();
    let installed = runtime::blocking(move || {
        let unpacked = scratch.path().join("unpacked");
        fs::create_dir(&unpacked)?;
        unpack(&archive, tools, &unpacked)?;
        // A folder that is there already lacks a tool, so somebody has tampered with it.
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::rename(unpacked, folder)
    });
    installed.await.map_err(Error::writing(parent))
}

async fn lock(parent: &Path, package: &Package) -> io::Result<File> {
    fs::create_dir_all(parent)?;
    let file = File::create(parent.join(format!(".{}.lock", package.stem())))?;
    runtime::blocking(move || file.lock().map(|()| file)).await
}

fn progress_bar(package: &Package) -> ProgressBar {
    let style = ProgressStyle::with_template(BAR_TEMPLATE).expect("the template is a literal");
    let bar = ProgressBar::no_length()
        .with_style(style.progress_chars("=> "))
        .with_prefix("Downloading")
        .with_message(package.stem().to_owned())
        .with_finish(ProgressFinish::AndClear);
    // A log has no bar, and should still say what the wait is for.
    if BARS.is_hidden()
        && let Err(error) = writeln!(io::stderr(), " Downloading {}", package.stem())
    {
        tracing::debug!(%error, "standard error is closed");
    }
    BARS.add(bar)
}

async fn save_checked(
    mut response: reqwest::Response,
    package: &Package,
    path: &Path,
    bar: &ProgressBar,
) -> Result<(), Error> {
    bar.set_length(response.content_length().unwrap_or_default());
    let mut digest = Context::new(match package.publisher {
        Publisher::CondaForge => &SHA256,
        Publisher::Envtest => &SHA512,
    });
    let mut file = File::create(path).map_err(Error::writing(path))?;
    while let Some(chunk) = response.chunk().await? {
        bar.inc(chunk.len() as u64);
        if bar.position() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        digest.update(&chunk);
        file.write_all(&chunk).map_err(Error::writing(path))?;
    }
    if hex::encode(digest.finish()) != package.digest {
        return Err(Error::Checksum);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    };

    use super::*;

    const FILE: &str = "envtest-v1.35.0-darwin-arm64.tar.gz";

    /// Serves an archive with setup-envtest's layout, and counts the downloads.
    fn mirror() -> (Package, String, Arc<AtomicUsize>, runtime::Task) {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(
            Vec::new(),
            flate2::Compression::fast(),
        ));
        for name in ["etcd", "kube-apiserver", "kubectl"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(name.len() as u64);
            tar.append_data(
                &mut header,
                format!("controller-tools/envtest/{name}"),
                name.as_bytes(),
            )
            .unwrap();
        }
        let archive = tar.into_inner().unwrap().finish().unwrap();
        let digest = hex::encode(ring::digest::digest(&SHA512, &archive));
        let package = Package::new(FILE, &digest).unwrap();

        let downloads = Arc::new(AtomicUsize::new(0));
        let count = downloads.clone();
        let serve = axum::routing::get(move || async move {
            count.fetch_add(1, Ordering::SeqCst);
            archive
        });
        let router = axum::Router::new().route(&format!("/{FILE}"), serve);
        let (url, task) = crate::host::listen::serve_plain(router).unwrap();
        (package, url, downloads, task)
    }

    fn names(folder: &Path) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(folder)
            .unwrap()
            .map(|e| e.unwrap().file_name().into_string().unwrap())
            .collect();
        names.retain(|name| !name.contains(".lock"));
        names.sort();
        names
    }

    #[tokio::test]
    async fn two_runs_at_once_download_once() {
        let (package, url, downloads, _server) = mirror();
        let cache = tempfile::tempdir().unwrap();
        let folder = cache.path().join("tools");
        tokio::try_join!(
            fetch(&package, Some(&url), &folder),
            fetch(&package, Some(&url), &folder)
        )
        .unwrap();
        assert_eq!(downloads.load(Ordering::SeqCst), 1);
        assert_eq!(names(cache.path()), ["tools"]);
        assert_eq!(names(&folder), ["etcd", "kube-apiserver", "kubectl"]);
        assert_eq!(
            fs::read_to_string(folder.join("kubectl")).unwrap(),
            "kubectl"
        );
    }

    #[tokio::test]
    async fn a_corrupt_download_leaves_nothing() {
        let (package, url, _, _server) = mirror();
        let cache = tempfile::tempdir().unwrap();
        let package = Package {
            digest: "00".repeat(64),
            ..package
        };
        let result = fetch(&package, Some(&url), &cache.path().join("tools")).await;
        assert!(matches!(result, Err(Error::Checksum)), "{result:?}");
        assert_eq!(names(cache.path()), [""; 0]);
    }

    #[test]
    fn envtest_archives_come_from_their_release() {
        let package = Package::new(FILE, "").unwrap();
        assert_eq!(
            url(&package, None),
            format!("{ENVTEST_RELEASES}/envtest-v1.35.0/{FILE}")
        );
    }
}
