//! Downloads a package, checks it, and unpacks its tools into the cache in one step.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use ring::digest::{Context, SHA256, SHA512};

use super::{Package, Tool};
use crate::{pki, process::Scratch, runtime};

const ENVTEST_RELEASES: &str =
    "https://github.com/kubernetes-sigs/controller-tools/releases/download";
const SILENCE: Duration = Duration::from_mins(1);
/// Several times the largest package, so that a wrong server cannot fill the disk.
const LARGEST: u64 = 512 << 20;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Request(#[from] reqwest::Error),
    #[error("cannot write to the cache at {} (ADMITKIT_CACHE moves it)", .0.display())]
    Write(PathBuf, #[source] io::Error),
    #[error("the download is corrupt: its checksum is not the pinned one")]
    Checksum,
}

fn url(package: &Package, mirror: Option<&str>) -> String {
    let file = package.file;
    match mirror {
        Some(mirror) => format!("{}/{file}", mirror.trim_end_matches('/')),
        None if file.starts_with("envtest-") => {
            format!("{ENVTEST_RELEASES}/envtest-v{}/{file}", package.version)
        }
        None => {
            let channel = Channel::from_name(
                "conda-forge",
                &ChannelConfig::default_with_root_dir(PathBuf::new()),
            );
            format!("{}{file}", channel.platform_url(Subdir::Linux64))
        }
    }
}

pub async fn fetch(package: &Package, mirror: Option<&str>, folder: &Path) -> Result<(), Error> {
    let parent = folder.parent().unwrap_or(folder);
    let write = |error| Error::Write(parent.to_owned(), error);
    fs::create_dir_all(parent).map_err(write)?;
    // A second run waits here, and then finds the work done.
    let lock = File::create(parent.join(format!(".{}.lock", package.stem()))).map_err(write)?;
    let _lock = runtime::blocking(move || lock.lock().map(|()| lock))
        .await
        .map_err(write)?;
    if package
        .tools
        .iter()
        .all(|tool| folder.join(tool.name()).is_file())
    {
        return Ok(());
    }

    let scratch = Scratch::within(parent, ".partial-").map_err(write)?;
    let archive = scratch.path().join(package.file);
    let style = ProgressStyle::with_template(
        "{prefix:>12.green.bold} [{bar:30}] {bytes}/{total_bytes} {msg}",
    );
    let bar = ProgressBar::no_length()
        .with_style(style.expect("a literal template").progress_chars("=> "));
    let bar = BARS.add(
        bar.with_prefix("Downloading")
            .with_message(package.stem())
            .with_finish(indicatif::ProgressFinish::AndClear),
    );
    if BARS.is_hidden() {
        let _ = writeln!(io::stderr(), " Downloading {}", package.stem());
    }

    pki::install_provider();
    let client = reqwest::Client::builder()
        .connect_timeout(SILENCE)
        .read_timeout(SILENCE)
        .build()?;
    let mut response = client
        .get(url(package, mirror))
        .send()
        .await?
        .error_for_status()?;
    bar.set_length(response.content_length().unwrap_or_default());
    let mut digest = Context::new(if package.digest.len() == 2 * SHA256.output_len() {
        &SHA256
    } else {
        &SHA512
    });
    let mut file = File::create(&archive).map_err(write)?;
    while let Some(chunk) = response.chunk().await?.filter(|_| bar.position() < LARGEST) {
        digest.update(&chunk);
        file.write_all(&chunk).map_err(write)?;
        bar.inc(chunk.len() as u64);
    }
    if hex::encode(digest.finish()) != package.digest {
        return Err(Error::Checksum);
    }

    bar.set_prefix("Unpacking");
    let (tools, folder) = (package.tools, folder.to_owned());
    let install = move || {
        let unpacked = scratch.path().join("unpacked");
        fs::create_dir(&unpacked)?;
        unpack(&archive, tools, &unpacked)?;
        // What is there lacks a tool, so someone has tampered with it.
        let _ = fs::remove_dir_all(&folder);
        fs::rename(unpacked, folder)
    };
    runtime::blocking(install).await.map_err(write)
}

fn unpack(archive: &Path, tools: &[Tool], folder: &Path) -> io::Result<()> {
    let file = BufReader::new(File::open(archive)?);
    match archive.extension().and_then(|ending| ending.to_str()) {
        Some("conda") => {
            let mut zip = zip::ZipArchive::new(file)?;
            let is_payload = |index: &usize| {
                zip.by_index_raw(*index)
                    .is_ok_and(|entry| entry.name_raw().starts_with(b"pkg-"))
            };
            let index = (0..3)
                .find(is_payload)
                .ok_or_else(|| io::Error::other("the package has no payload"))?;
            extract(zstd::Decoder::new(zip.by_index(index)?)?, tools, folder)
        }
        Some("bz2") => extract(bzip2::bufread::MultiBzDecoder::new(file), tools, folder),
        _ => extract(flate2::bufread::GzDecoder::new(file), tools, folder),
    }
}

fn extract(tar: impl Read, tools: &[Tool], folder: &Path) -> io::Result<()> {
    let mut missing: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let is_program = entry.header().entry_type().is_file()
            && !path.starts_with("info")
            && !path.starts_with("share");
        if let Some(index) = missing
            .iter()
            .position(|name| is_program && path.ends_with(name))
        {
            let mut file = File::options()
                .write(true)
                .create_new(true)
                .mode(0o755)
                .open(folder.join(missing.remove(index)))?;
            io::copy(
                &mut entry,
                &mut io::BufWriter::with_capacity(1 << 20, &mut file),
            )?;
            file.sync_all()?;
        }
        if missing.is_empty() {
            return Ok(());
        }
    }
    Err(io::Error::other(format!(
        "the package lacks {}",
        missing.join(" and ")
    )))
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
        let digest = hex::encode(ring::digest::digest(&SHA512, &archive)).leak();
        let package = Package {
            digest,
            ..Package::holding(Tool::Etcd, "1.35".parse().unwrap(), "macos", "aarch64").unwrap()
        };

        let downloads = Arc::new(AtomicUsize::new(0));
        let count = downloads.clone();
        let serve = move || async move {
            count.fetch_add(1, Ordering::SeqCst);
            archive
        };
        let (url, task) = crate::tap::serve_plain(
            axum::Router::new().route(&format!("/{FILE}"), axum::routing::get(serve)),
        )
        .unwrap();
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
        let ((package, url, downloads, _server), cache) = (mirror(), tempfile::tempdir().unwrap());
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
        let ((package, url, _, _server), cache) = (mirror(), tempfile::tempdir().unwrap());
        let package = Package {
            digest: "00".repeat(64).leak(),
            ..package
        };
        let result = fetch(&package, Some(&url), &cache.path().join("tools")).await;
        assert!(matches!(result, Err(Error::Checksum)), "{result:?}");
        assert_eq!(names(cache.path()), [""; 0]);
    }

    #[test]
    fn envtest_archives_come_from_their_release() {
        let package =
            Package::holding(Tool::Etcd, "1.35".parse().unwrap(), "macos", "aarch64").unwrap();
        assert_eq!(
            url(&package, None),
            format!("{ENVTEST_RELEASES}/envtest-v1.35.0/{FILE}")
        );
    }
}
