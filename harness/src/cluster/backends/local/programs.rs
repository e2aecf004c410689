//! The programs of a local control plane, and what identifies them.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    cluster::{Error, backends::Foundation},
    host::{
        binaries::{self, Tool},
        runtime::fingerprint,
    },
    project::config::Config,
};

pub(super) struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    /// Only if the config asks for controllers.
    pub controller_manager: Option<PathBuf>,
}

impl Programs {
    pub async fn find(config: &Config) -> Result<Self, Error> {
        // This one is missing on most platforms, which is better said before a download.
        let controller_manager = if config.controllers {
            Some(binaries::find(Tool::ControllerManager, config.kubernetes).await?)
        } else {
            None
        };
        let (etcd, api_server) = tokio::try_join!(
            binaries::find(etcd_for(config), config.kubernetes),
            binaries::find(Tool::ApiServer, config.kubernetes),
        )?;
        Ok(Self {
            etcd,
            api_server,
            controller_manager,
        })
    }

    /// A word that differs between any two control planes of which one could not stand for the
    /// other. Controllers do not count, since each run starts its own.
    pub fn key(&self, config: &Config, foundation: &Foundation) -> Result<String, Error> {
        let mut facts = vec![
            env!("CARGO_PKG_VERSION").to_owned(),
            format!("{foundation:?}"),
            file_identity(&self.etcd)?,
            file_identity(&self.api_server)?,
        ];
        for flag in &config.api_server_args {
            facts.push(flag.clone());
            // A running server has read the files that its flags name, as they were then.
            let value = flag
                .split_once('=')
                .map_or(flag.as_str(), |(_, value)| value);
            if Path::new(value).is_file() {
                facts.push(file_identity(Path::new(value))?);
            }
        }
        Ok(fingerprint(facts.join("\n")))
    }
}

/// A text that changes whenever the file does.
pub(super) fn file_identity(path: &Path) -> io::Result<String> {
    let file = fs::metadata(path)?;
    let (length, seconds, nanoseconds) = (file.len(), file.mtime(), file.mtime_nsec());
    Ok(format!(
        "{} {length} {seconds} {nanoseconds}",
        path.display()
    ))
}

/// Streaming lists need a newer etcd than the usual one, so turning them on by name picks that.
fn etcd_for(config: &Config) -> Tool {
    let mut settings = config
        .api_server_args
        .iter()
        .filter_map(|flag| flag.strip_prefix("--feature-gates="))
        .flat_map(|gates| gates.split(','));
    if settings.any(|setting| setting == "WatchList=true") {
        Tool::StreamingEtcd
    } else {
        Tool::Etcd
    }
}
