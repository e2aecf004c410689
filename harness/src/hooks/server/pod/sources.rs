//! Where a Pod's variables and files come from: Secrets, ConfigMaps and the Pod itself.

use std::{fmt, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Container, Secret};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;

use crate::{
    hooks::{
        changes,
        server::{
            Error, Grant,
            placeholders::{CA_FILE, CERT_FILE, KEY_FILE},
            projection::Files,
        },
    },
    host::runtime::Task,
    k8s::{object::Fields, resource::encode},
};

/// The ConfigMap in which a controller publishes the API server's authority.
const AUTHORITY: &str = "kube-root-ca.crt";
/// cert-manager's names for the parts of a certificate, and those of kube-webhook-certgen.
const CERTIFICATE_KEYS: [(&str, &str); 3] =
    [(CERT_FILE, "cert"), (KEY_FILE, "key"), (CA_FILE, "ca")];

/// An object in the Pod's namespace, by its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Secret(String),
    ConfigMap(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(name) => write!(f, "Secret/{name}"),
            Self::ConfigMap(name) => write!(f, "ConfigMap/{name}"),
        }
    }
}

pub struct Sources {
    pub grant: Arc<Grant>,
    /// The stored Pod.
    pub pod: Value,
    pub container: Container,
    /// The certificate that the harness has issued to the server.
    pub certificate: watch::Receiver<Files>,
}

impl Sources {
    /// The path of a source's collection, and its encoded name.
    fn locate(&self, source: &Source) -> (String, String) {
        let (plural, name) = match source {
            Source::Secret(name) => ("secrets", name),
            Source::ConfigMap(name) => ("configmaps", name),
        };
        let namespace = encode(self.pod.namespace());
        (
            format!("/api/v1/namespaces/{namespace}/{plural}"),
            encode(name),
        )
    }

    /// The data in which the Pod looks for keys. A Secret that it cannot do without, and that the
    /// manifests lack, is its certificate, which cert-manager or a Helm hook would have issued.
    pub async fn data(&self, source: &Source, is_optional: bool) -> Result<Files, Error> {
        match (self.read(source).await?, source) {
            (Some(data), _) => Ok(data),
            (None, _) if is_optional => Ok(Files::new()),
            (None, Source::Secret(_)) => Ok(self.issued_certificate()),
            (None, Source::ConfigMap(_)) => Err(Error::PodLacks(source.to_string())),
        }
    }

    fn issued_certificate(&self) -> Files {
        let mut files = self.certificate.borrow().clone();
        for (name, alias) in CERTIFICATE_KEYS {
            files.insert(alias.to_owned(), files[name].clone());
        }
        files
    }

    /// A source's data, unless it does not exist.
    pub async fn read(&self, source: &Source) -> Result<Option<Files>, Error> {
        // The API server that this Pod talks to is the proxy.
        if matches!(source, Source::ConfigMap(name) if name == AUTHORITY) {
            let authority = self.grant.authority.clone().into();
            return Ok(Some(Files::from([(CA_FILE.into(), authority)])));
        }
        let (collection, name) = self.locate(source);
        let Some(object) = self.grant.api.find(&format!("{collection}/{name}")).await? else {
            return Ok(None);
        };
        let mut files = Files::new();
        if let Source::Secret(_) = source {
            (self.grant.learn_secret)(&object);
            let secret = Secret::deserialize(&object).map_err(std::io::Error::other)?;
            files.extend(secret.data.into_iter().flatten().map(|(k, v)| (k, v.0)));
        } else {
            let map = ConfigMap::deserialize(&object).map_err(std::io::Error::other)?;
            files.extend(map.data.into_iter().flatten().map(|(k, v)| (k, v.into())));
            files.extend(map.binary_data.into_iter().flatten().map(|(k, v)| (k, v.0)));
        }
        Ok(Some(files))
    }

    /// Calls `changed` whenever the source may have changed.
    pub fn follow(&self, source: &Source, changed: impl Fn() + Send + Sync + 'static) -> Task {
        let (collection, name) = self.locate(source);
        let list = format!("{collection}?fieldSelector=metadata.name%3D{name}");
        changes::follow(self.grant.api.raw(), list, move |_| changed())
    }
}
