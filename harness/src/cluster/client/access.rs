//! A cluster's address and one user's credentials.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    client::ConfigExt,
    config::{
        AuthInfo, Cluster, Context, KubeConfigOptions, Kubeconfig, NamedAuthInfo, NamedCluster,
        NamedContext,
    },
};
use serde::{Deserialize, Serialize};
use tower::{BoxError, ServiceBuilder};

use super::{Error, Impersonation, USER};
use crate::{host::pki, k8s::yaml, project::source, transcript::TAG};

/// The `cluster` and `user` entries of a kubeconfig.
#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    pub cluster: Cluster,
    pub user: AuthInfo,
}

impl Access {
    /// The access to a server on a port of loopback, whose authority is given as PEM.
    pub fn on_loopback(port: u16, authority: &str, user: AuthInfo) -> Self {
        let cluster = Cluster {
            server: Some(format!("https://127.0.0.1:{port}")),
            certificate_authority_data: Some(STANDARD.encode(authority)),
            ..Cluster::default()
        };
        Self { cluster, user }
    }

    /// The named context of a kubeconfig, or its only one.
    pub fn from_kubeconfig(kubeconfig: &Kubeconfig, context: Option<&str>) -> Result<Self, Error> {
        let first = kubeconfig.contexts.first().map(|first| first.name.as_str());
        let name = context.or(first).unwrap_or_default();
        let contexts = kubeconfig.contexts.iter();
        let context = entry(
            "context",
            name,
            contexts.map(|one| (&one.name, &one.context)),
        )?;

        let clusters = kubeconfig
            .clusters
            .iter()
            .map(|one| (&one.name, &one.cluster));
        let users = kubeconfig
            .auth_infos
            .iter()
            .map(|one| (&one.name, &one.auth_info));
        Ok(Self {
            cluster: entry("cluster", &context.cluster, clusters)?,
            user: entry("user", &context.user.unwrap_or_default(), users)?,
        })
    }

    /// The same credentials, asking as someone else. kubectl sends the tag and extras, but kube
    /// does not.
    pub fn impersonating(&self, who: &Impersonation) -> Self {
        let mut extra: HashMap<_, Vec<_>> = HashMap::new();
        if !who.tag.is_empty() {
            extra.insert(TAG.to_owned(), vec![who.tag.clone()]);
        }
        for (key, value) in &who.extra {
            extra.entry(key.clone()).or_default().push(value.clone());
        }
        let mut access = self.clone();
        access.user.impersonate = Some(who.user.clone());
        access.user.impersonate_groups = Some(who.groups.clone());
        access.user.impersonate_user_extra = Some(extra);
        access
    }

    pub fn server(&self) -> Option<reqwest::Url> {
        self.cluster.server.as_ref()?.parse().ok()
    }

    pub fn is_on_loopback(&self) -> bool {
        let server = self.server();
        let host = server.as_ref().and_then(reqwest::Url::host_str);
        matches!(host, Some("127.0.0.1" | "localhost" | "[::1]" | "0.0.0.0"))
    }

    /// Writes a kubeconfig that only this user can read.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        write_private(path, &self.kubeconfig(None))
    }

    /// Does the same, with a namespace that clients use unless they are told another.
    pub fn write_for_namespace(&self, path: &Path, namespace: &str) -> io::Result<()> {
        write_private(path, &self.kubeconfig(Some(namespace)))
    }

    /// A client on the caller's runtime, which never retries.
    pub async fn client(&self) -> Result<kube::Client, Error> {
        pki::install_provider();
        let options = KubeConfigOptions::default();
        let config = kube::Config::from_custom_kubeconfig(self.kubeconfig(None), &options).await;
        let mut config = config.map_err(unusable)?;
        config.default_retry = false;
        if self.is_on_loopback() {
            loopback_client(&config).map_err(unusable)
        } else {
            config.try_into().map_err(unusable)
        }
    }

    /// A kubeconfig with one context. That, its cluster and its user all have the same name.
    fn kubeconfig(&self, namespace: Option<&str>) -> Kubeconfig {
        let context = Context {
            cluster: USER.into(),
            user: Some(USER.into()),
            namespace: namespace.map(str::to_owned),
            ..Context::default()
        };
        Kubeconfig {
            api_version: Some("v1".into()),
            kind: Some("Config".into()),
            current_context: Some(USER.into()),
            clusters: vec![NamedCluster {
                name: USER.into(),
                cluster: Some(self.cluster.clone()),
                ..NamedCluster::default()
            }],
            auth_infos: vec![NamedAuthInfo {
                name: USER.into(),
                auth_info: Some(self.user.clone()),
                ..NamedAuthInfo::default()
            }],
            contexts: vec![NamedContext {
                name: USER.into(),
                context: Some(context),
                ..NamedContext::default()
            }],
            ..Kubeconfig::default()
        }
    }
}

/// kube's own client leaves Nagle's algorithm on, so the first request of each connection waits
/// 40 ms for a delayed acknowledgement. Unlike Go, it would also send loopback through HTTPS_PROXY.
fn loopback_client(config: &kube::Config) -> Result<kube::Client, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let tls = config.rustls_https_connector_with_connector(tcp)?;
    let pool = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(tls);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}

/// The content of the entry with this name, in one section of a kubeconfig.
fn entry<'a, T: Clone + Default + 'a>(
    section: &str,
    name: &str,
    entries: impl Iterator<Item = (&'a String, &'a Option<T>)> + Clone,
) -> Result<T, Error> {
    if let Some((_, content)) = entries.clone().find(|(known, _)| *known == name) {
        return Ok(content.clone().unwrap_or_default());
    }
    let message = format!("it has no {section} named {name:?}");
    Err(
        match source::suggestion(name, entries.map(|(known, _)| known)) {
            Some(help) => unusable(format!("{message}; {help}")),
            None => unusable(message),
        },
    )
}

fn unusable(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Configure(error.into())
}

fn write_private(path: &Path, kubeconfig: &Kubeconfig) -> io::Result<()> {
    let lines = yaml::lines(&serde_json::to_value(kubeconfig)?);
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)?;
    writeln!(file, "{}", lines.join("\n"))
}
