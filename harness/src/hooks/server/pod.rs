//! Does a kubelet's work for one replica: gives it the variables and files that its Pod would have.

mod fields;
mod sources;
mod variables;
mod volumes;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;
use tokio::sync::watch;

use self::sources::Sources;
pub use self::variables::{Variables, expand};
use super::{
    Error, Grant,
    placeholders::CA_FILE,
    projection::{self, Files},
};
use crate::{
    cluster::client::Request,
    host::runtime::Task,
    k8s::resource::encode,
    project::{
        config::WebhookConfig,
        workload::{Workload, command},
    },
};

/// Where in-cluster clients look for their credentials.
const ACCOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// No volume can have this name, since it has a dot.
const ACCOUNT_FOLDER: &str = "kube.account";

pub struct Pod {
    pub workload: Arc<Workload>,
    sources: Arc<Sources>,
    /// They are sorted by their targets, so that an outer one comes before those within it.
    pub mounts: Vec<Mount>,
    /// These keep the volumes current.
    _updaters: Vec<Task>,
}

/// A file or folder of this machine, and where the server expects it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    /// Whether it starts empty, and is the server's to write to.
    pub is_scratch: bool,
}

impl Pod {
    /// Writes the volumes into `folder`. `certificate` stands in for a Secret that nobody makes.
    pub async fn prepare(
        entry: &WebhookConfig,
        workload: &Arc<Workload>,
        replica: usize,
        folder: &Path,
        grant: &Arc<Grant>,
        certificate: &watch::Receiver<Files>,
    ) -> Result<Self, Error> {
        let (namespace, name) = (encode(&workload.namespace), workload.pod_name(replica));
        let path = format!("/api/v1/namespaces/{namespace}/pods/{}", encode(&name));
        let stored: Value = grant.api.call(Request::get(path)).await?;
        let sources = Arc::new(Sources {
            grant: grant.clone(),
            pod: stored,
            container: workload.container.clone(),
            certificate: certificate.clone(),
        });

        let mut mounts = BTreeMap::new();
        if has_account_files(entry, workload) {
            let mount = write_account(&folder.join(ACCOUNT_FOLDER), grant, workload)?;
            mounts.insert(mount.target.clone(), mount);
        }
        let mut updaters = Vec::new();
        let mut filled = Vec::new();
        for volume in &workload.volumes {
            let volume = volumes::Volume::new(volume, folder, &sources);
            volume.write().await?;
            if !volume.is_scratch() {
                filled.push(volume.name.clone());
                updaters.push(volume.keep_current());
            }
        }
        for mount in workload.container.volume_mounts.iter().flatten() {
            let mut source = folder.join(&mount.name);
            source.extend(mount.sub_path.iter().filter(|path| !path.is_empty()));
            if !source.exists() {
                projection::create_open_folder(&source)?;
            }
            let target = Path::new("/").join(&mount.mount_path);
            let mount = Mount {
                source,
                target: target.clone(),
                is_scratch: !filled.contains(&mount.name),
            };
            mounts.insert(target, mount);
        }
        Ok(Self {
            workload: workload.clone(),
            sources,
            mounts: mounts.into_values().collect(),
            _updaters: updaters,
        })
    }

    /// The container's variables, with `own` in place of those that have the same names.
    pub async fn variables(&self, own: Variables) -> Result<Variables, Error> {
        variables::resolve(&self.workload.container, &self.sources, own).await
    }

    /// Whether in-cluster clients would find credentials among its mounts.
    pub fn has_account(&self) -> bool {
        let account = Path::new(ACCOUNT_PATH);
        self.mounts.iter().any(|mount| mount.target == account)
    }

    /// The words that follow the entry's own `command`. That stands for the container's, but
    /// the flags in the container's still count.
    pub fn arguments(&self) -> impl Iterator<Item = &String> {
        let container = &self.workload.container;
        let (_, flags) = command::split(container.command.as_deref().unwrap_or_default());
        flags.iter().chain(container.args.iter().flatten())
    }
}

fn has_account_files(entry: &WebhookConfig, workload: &Workload) -> bool {
    let automount = workload.pod.automount_service_account_token;
    entry.account_files.or(automount).unwrap_or(true)
}

fn write_account(folder: &Path, grant: &Grant, workload: &Workload) -> Result<Mount, Error> {
    let files = Files::from([
        ("token".into(), grant.token.clone().into()),
        ("namespace".into(), workload.namespace.clone().into()),
        (CA_FILE.into(), grant.authority.clone().into()),
    ]);
    projection::project(folder, &files)?;
    Ok(Mount {
        source: folder.to_owned(),
        target: ACCOUNT_PATH.into(),
        is_scratch: false,
    })
}
