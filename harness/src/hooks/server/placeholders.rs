//! One replica's folders and ports, which its placeholders stand for.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use crate::{
    host::{process::Port, runtime::lock},
    project::config::{
        WebhookConfig,
        placeholder::{self, Placeholder},
    },
};

pub const CERT_FILE: &str = "tls.crt";
pub const KEY_FILE: &str = "tls.key";
pub const CA_FILE: &str = "ca.crt";
/// Where controller-runtime looks for its certificate by default, below `TMPDIR`.
const DEFAULT_CERT_DIR: &str = "k8s-webhook-server/serving-certs";
/// The name under which `{port}` is reserved. No `{port:NAME}` can have it.
const HOOK_PORT: &str = "";

pub struct Placeholders {
    /// The replica's own folder, which holds all but the kubeconfig.
    pub folder: PathBuf,
    pub kubeconfig: PathBuf,
    fixed_port: Option<u16>,
    /// Each entry of `files`, as a path within [`Self::files_dir`].
    files: BTreeMap<String, String>,
    ports: Mutex<BTreeMap<String, Port>>,
}

impl Placeholders {
    pub fn new(entry: &WebhookConfig, folder: PathBuf, kubeconfig: PathBuf) -> Self {
        // A copy keeps its file's name, by which some servers tell the format.
        let files = entry.files.iter().map(|(name, path)| {
            let file = path.file_name().unwrap_or_default().display();
            (name.clone(), format!("{name}/{file}"))
        });
        Self {
            folder,
            kubeconfig,
            fixed_port: entry.port,
            files: files.collect(),
            ports: Mutex::default(),
        }
    }

    pub fn temp_dir(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    pub fn cert_dir(&self) -> PathBuf {
        self.folder.join("certs")
    }

    /// Where a server that is told nothing looks for its certificate.
    pub fn default_cert_dir(&self) -> PathBuf {
        self.temp_dir().join(DEFAULT_CERT_DIR)
    }

    pub fn files_dir(&self) -> PathBuf {
        self.folder.join("files")
    }

    pub fn volumes_dir(&self) -> PathBuf {
        self.folder.join("volumes")
    }

    /// Fills a copy of each of the entry's `files`. They are read anew, since they may be edited
    /// under `--watch`.
    pub fn copy_files(&self, entry: &WebhookConfig, root: &Path) -> io::Result<()> {
        for (source, copy) in entry.files.values().zip(self.files.values()) {
            let text = self.reserve_and_fill(&std::fs::read_to_string(root.join(source))?)?;
            super::projection::write_open_file(&self.files_dir(), copy, text.as_bytes())?;
        }
        Ok(())
    }

    /// Fills `text`, after reserving each port that it is the first to mention.
    pub fn reserve_and_fill(&self, text: &str) -> io::Result<String> {
        for found in placeholder::words(text).filter_map(Placeholder::named) {
            let name = match found {
                Placeholder::Port if self.fixed_port.is_none() => HOOK_PORT,
                Placeholder::NamedPort(name) => name,
                _ => continue,
            };
            let mut ports = lock(&self.ports);
            if !ports.contains_key(name) {
                ports.insert(name.to_owned(), Port::reserve()?);
            }
        }
        Ok(self.fill(text))
    }

    pub fn fill(&self, text: &str) -> String {
        placeholder::fill(text, |found| self.value(found))
    }

    fn value(&self, placeholder: Placeholder) -> Option<String> {
        let path = match placeholder {
            Placeholder::Port => {
                let port = self.fixed_port.map(|port| port.to_string());
                return port.or_else(|| self.reserved(HOOK_PORT));
            }
            Placeholder::NamedPort(name) => return self.reserved(name),
            Placeholder::CertDir => self.cert_dir(),
            Placeholder::CertFile => self.cert_dir().join(CERT_FILE),
            Placeholder::KeyFile => self.cert_dir().join(KEY_FILE),
            Placeholder::CaFile => self.cert_dir().join(CA_FILE),
            Placeholder::Kubeconfig => self.kubeconfig.clone(),
            Placeholder::File(name) => self.files_dir().join(self.files.get(name)?),
            Placeholder::Volume(name) => self.volumes_dir().join(name),
        };
        Some(path.display().to_string())
    }

    fn reserved(&self, name: &str) -> Option<String> {
        Some(lock(&self.ports).get(name)?.number.to_string())
    }
}
