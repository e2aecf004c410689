//! A cluster's address and one user's credentials.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use super::Error;
use crate::object::Fields;

/// The `cluster` and `user` entries of a kubeconfig.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Access {
    pub cluster: Value,
    pub user: Value,
}

fn unusable(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Configure(error.into())
}

impl Access {
    /// The named context of a kubeconfig, or its only one.
    pub fn from_kubeconfig(kubeconfig: &Kubeconfig, context: Option<&str>) -> Result<Self, Error> {
        let kubeconfig = serde_json::to_value(kubeconfig).map_err(unusable)?;
        let entry = |section: &str, name: &str| {
            let entries = kubeconfig.items(&format!("/{section}s"));
            let found = entries
                .iter()
                .find(|entry| entry["name"] == name)
                .map(|entry| entry[section].clone());
            found.ok_or_else(|| {
                let known =
                    crate::input::suggestion(name, entries.iter().map(|entry| entry.text("/name")));
                unusable(format!(
                    "it has no {section} named {name:?}{}",
                    known.map(|k| format!("; {k}")).unwrap_or_default()
                ))
            })
        };
        let context = entry(
            "context",
            context.unwrap_or(kubeconfig.text("/contexts/0/name")),
        )?;
        Ok(Self {
            cluster: entry("cluster", context.text("/cluster"))?,
            user: entry("user", context.text("/user"))?,
        })
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self {
            cluster: self.cluster.clone(),
            user: json!({"token": token}),
        }
    }

    pub fn server(&self) -> Option<reqwest::Url> {
        self.cluster.text("/server").parse().ok()
    }

    pub fn is_on_loopback(&self) -> bool {
        self.server().is_some_and(|url| {
            matches!(
                url.host_str(),
                Some("127.0.0.1" | "localhost" | "[::1]" | "0.0.0.0")
            )
        })
    }

    fn kubeconfig(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "admitkit", "cluster": self.cluster}],
            "users": [{"name": "admitkit", "user": self.user}],
            "contexts": [{"name": "admitkit", "context": {"cluster": "admitkit", "user": "admitkit"}}],
            "current-context": "admitkit",
        })
    }

    /// Writes a kubeconfig that only this user can read.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        write_private(path, &self.kubeconfig())
    }

    /// Does the same, with a namespace that clients use unless they are told another.
    pub fn write_for_namespace(&self, path: &Path, namespace: &str) -> io::Result<()> {
        let mut kubeconfig = self.kubeconfig();
        kubeconfig["contexts"][0]["context"]["namespace"] = namespace.into();
        write_private(path, &kubeconfig)
    }

    /// A client on the caller's runtime, which never retries.
    pub async fn client(&self) -> Result<kube::Client, Error> {
        crate::pki::install_provider();
        let kubeconfig = serde_json::from_value(self.kubeconfig()).map_err(unusable)?;
        let config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        let mut config = config.map_err(unusable)?;
        config.default_retry = false;
        // Unlike Go, kube would send even loopback through HTTPS_PROXY.
        if self.is_on_loopback() {
            config.proxy_url = None;
        }
        config.try_into().map_err(unusable)
    }
}

fn write_private(path: &Path, kubeconfig: &Value) -> io::Result<()> {
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)?;
    writeln!(file, "{}", crate::k8s::yaml::lines(kubeconfig).join("\n"))
}
