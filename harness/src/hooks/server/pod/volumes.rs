//! A Pod's volumes, as folders that follow their Secrets and ConfigMaps.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use k8s_openapi::api::core::v1::{self as core, DownwardAPIVolumeFile, KeyToPath};
use tokio::sync::Notify;

use super::{
    fields,
    sources::{Source, Sources},
};
use crate::{
    hooks::server::{
        Error,
        projection::{self, Files},
    },
    host::runtime::{Task, lock},
};

pub struct Volume {
    pub name: String,
    folder: PathBuf,
    parts: Vec<Part>,
    sources: Arc<Sources>,
    /// What the folder holds. Servers reload on each change, so an equal version is not written.
    written: Mutex<Option<Files>>,
}

/// Some of a volume's files. Only a projected volume has several parts.
enum Part {
    Object {
        source: Source,
        /// The keys to take. Without any, all are taken.
        items: Vec<KeyToPath>,
        is_optional: bool,
    },
    Fields(Vec<DownwardAPIVolumeFile>),
    Token {
        path: String,
    },
}

impl Part {
    fn object(source: Source, items: Option<Vec<KeyToPath>>, optional: Option<bool>) -> Self {
        Self::Object {
            source,
            items: items.unwrap_or_default(),
            is_optional: optional == Some(true),
        }
    }

    /// Any other kind of volume, such as a claim or a host's path, has no parts and starts empty.
    fn all_of(volume: core::Volume) -> Vec<Self> {
        let mut parts = Vec::new();
        if let Some(secret) = volume.secret {
            let source = Source::Secret(secret.secret_name.unwrap_or_default());
            parts.push(Self::object(source, secret.items, secret.optional));
        }
        if let Some(map) = volume.config_map {
            parts.push(Self::object(
                Source::ConfigMap(map.name),
                map.items,
                map.optional,
            ));
        }
        parts.extend(
            volume
                .downward_api
                .and_then(|api| api.items)
                .map(Self::Fields),
        );
        for part in volume
            .projected
            .and_then(|all| all.sources)
            .unwrap_or_default()
        {
            if let Some(secret) = part.secret {
                let source = Source::Secret(secret.name);
                parts.push(Self::object(source, secret.items, secret.optional));
            }
            if let Some(map) = part.config_map {
                parts.push(Self::object(
                    Source::ConfigMap(map.name),
                    map.items,
                    map.optional,
                ));
            }
            parts.extend(
                part.downward_api
                    .and_then(|api| api.items)
                    .map(Self::Fields),
            );
            parts.extend(
                part.service_account_token
                    .map(|token| Self::Token { path: token.path }),
            );
        }
        parts
    }
}

impl Volume {
    pub fn new(volume: &core::Volume, parent: &Path, sources: &Arc<Sources>) -> Self {
        Self {
            name: volume.name.clone(),
            folder: parent.join(&volume.name),
            parts: Part::all_of(volume.clone()),
            sources: sources.clone(),
            written: Mutex::default(),
        }
    }

    pub fn is_scratch(&self) -> bool {
        self.parts.is_empty()
    }

    /// Brings the folder up to date.
    pub async fn write(&self) -> Result<(), Error> {
        if self.is_scratch() {
            return Ok(projection::create_open_folder(&self.folder)?);
        }
        let mut files = Files::new();
        for part in &self.parts {
            files.extend(self.read(part).await?);
        }
        let mut written = lock(&self.written);
        if written.as_ref() != Some(&files) {
            projection::project(&self.folder, &files)?;
            *written = Some(files);
        }
        Ok(())
    }

    /// Writes the folder again whenever one of its objects, or the certificate, has changed.
    pub fn keep_current(self) -> Task {
        let mut certificate = self.sources.certificate.clone();
        let stale = Arc::new(Notify::new());
        let mut watches = Vec::new();
        for part in &self.parts {
            if let Part::Object { source, .. } = part {
                let stale = stale.clone();
                watches.push(self.sources.follow(source, move || stale.notify_one()));
            }
        }
        Task::spawn(async move {
            let _watches = watches;
            loop {
                tokio::select! {
                    () = stale.notified() => {}
                    Ok(()) = certificate.changed() => {}
                }
                // The kubelet, too, leaves a volume as it is when its source has gone.
                if let Err(error) = self.write().await {
                    tracing::warn!(volume = self.name, %error, "cannot update a volume");
                }
            }
        })
    }

    async fn read(&self, part: &Part) -> Result<Files, Error> {
        match part {
            Part::Object {
                source,
                items,
                is_optional,
            } => {
                let data = self.sources.data(source, *is_optional).await?;
                let mut keys = items.iter().map(|item| &item.key);
                match keys.find(|key| !is_optional && !data.contains_key(*key)) {
                    Some(key) => Err(Error::PodLacks(format!("the key `{key}` of {source}"))),
                    None => Ok(select(data, items)),
                }
            }
            Part::Fields(items) => Ok(items.iter().map(|item| self.field_file(item)).collect()),
            Part::Token { path } => Ok(Files::from([(
                path.clone(),
                self.sources.grant.token.clone().into(),
            )])),
        }
    }

    fn field_file(&self, item: &DownwardAPIVolumeFile) -> (String, Vec<u8>) {
        let Sources { pod, container, .. } = &*self.sources;
        let text = match (&item.field_ref, &item.resource_field_ref) {
            (Some(field), _) => Some(fields::field(pod, &field.field_path)),
            (_, Some(resource)) => fields::resource(container, resource),
            (None, None) => None,
        };
        (item.path.clone(), text.unwrap_or_default().into())
    }
}

/// The files that a volume's `items` make of an object's data.
fn select(data: Files, items: &[KeyToPath]) -> Files {
    if items.is_empty() {
        return data;
    }
    let files = items
        .iter()
        .filter_map(|item| Some((item.path.clone(), data.get(&item.key)?.clone())));
    files.collect()
}
