//! Where a hook's `clientConfig` sends its calls.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use regex::Regex;
use reqwest::Url;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, Serialize};

use crate::k8s::registration::Hook;

/// The port of a Service reference that states none.
const DEFAULT_PORT: u16 = 443;

/// Each segment of a Service's path must be a DNS name in lower case.
static SERVICE_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let label = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?";
    Regex::new(&format!(r"^(?:/{label}(?:\.{label})*)*/?$")).expect("a literal pattern")
});

/// A hook's `clientConfig`. It has either a `url` or a `service`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Destination {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceReference>,
    /// PEM certificates in base64. It stays text, since manifests often hold a placeholder here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<String>,
}

/// A port and path of a Service.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct ServiceReference {
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(default = "default_port", deserialize_with = "port_or_default")]
    pub port: u16,
}

fn default_port() -> u16 {
    DEFAULT_PORT
}

fn port_or_default<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(DEFAULT_PORT))
}

impl ServiceReference {
    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    fn is_valid(&self) -> bool {
        let has_valid_path = SERVICE_PATH.is_match(self.path.as_deref().unwrap_or_default());
        !self.namespace.is_empty() && !self.name.is_empty() && self.port != 0 && has_valid_path
    }
}

impl Destination {
    /// A `clientConfig` that cannot be read leads nowhere. The API server refuses it too.
    pub fn of(hook: &Hook) -> Self {
        Self::deserialize(&hook.declaration["clientConfig"]).unwrap_or_else(|error| {
            tracing::debug!(hook = hook.name, %error, "unreadable clientConfig");
            Self::default()
        })
    }

    /// Whether the API server would store this. Its `caBundle` does not count, since that is often
    /// filled in as the manifests are installed.
    pub fn is_valid(&self) -> bool {
        match (&self.service, &self.url) {
            (Some(service), None) => service.is_valid(),
            (None, Some(url)) => Url::parse(url).is_ok_and(|url| {
                let extras = [
                    url.query(),
                    url.fragment(),
                    url.password(),
                    Some(url.username()),
                ];
                url.scheme() == "https" && extras.into_iter().flatten().all(str::is_empty)
            }),
            _ => false,
        }
    }

    /// The URL that the API server would call, unless this leads nowhere.
    pub fn address(&self) -> Option<Url> {
        let mut address = match (&self.service, &self.url) {
            (Some(service), None) => {
                let origin = format!("https://{}:{}", service.host(), service.port);
                let mut address = Url::parse(&origin).ok()?;
                address.set_path(service.path.as_deref().unwrap_or_default());
                address
            }
            (None, Some(url)) => Url::parse(url).ok()?,
            _ => return None,
        };
        // The API server's client cleans the path, which drops a trailing slash.
        let segments: Vec<_> = address.path_segments()?.filter(|s| !s.is_empty()).collect();
        address.set_path(&segments.join("/"));
        Some(address)
    }

    /// The `Host` header that the API server would send. It has a Service's port even if that is
    /// 443, which a parsed URL would leave out.
    pub fn host_header(&self) -> Option<String> {
        match &self.service {
            Some(service) => Some(format!("{}:{}", service.host(), service.port)),
            None => Some(self.address()?.authority().to_owned()),
        }
    }

    /// The certificates in its bundle. A placeholder has none.
    pub fn authorities(&self) -> Vec<CertificateDer<'static>> {
        let encoded = self.ca_bundle.as_deref().unwrap_or_default();
        let pem = STANDARD.decode(encoded.replace(['\r', '\n'], ""));
        CertificateDer::pem_slice_iter(&pem.unwrap_or_default())
            .flatten()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn destination(config: Value) -> Destination {
        serde_json::from_value(config).unwrap()
    }

    #[test]
    fn a_path_is_cleaned_as_the_api_server_cleans_it() {
        for (written, called) in [("/a/", "/a"), ("/a//b", "/a/b"), ("/", "/"), ("", "/")] {
            let service = json!({"namespace": "n", "name": "s", "path": written});
            let by_service = destination(json!({"service": service}));
            assert_eq!(by_service.address().unwrap().path(), called);
            let by_url = destination(json!({"url": format!("https://h{written}")}));
            assert_eq!(by_url.address().unwrap().path(), called);
        }
    }

    #[test]
    fn a_services_path_is_judged_as_the_api_server_judges_it() {
        let valid = ["", "/", "/a/b-c.d/"].map(|path| (path, true));
        let invalid = ["a", "/A", "/a_b", "/a//b", "/-a"].map(|path| (path, false));
        for (path, is_valid) in valid.into_iter().chain(invalid) {
            let service = json!({"namespace": "n", "name": "s", "path": path});
            assert_eq!(
                destination(json!({"service": service})).is_valid(),
                is_valid,
                "{path}"
            );
        }
    }

    #[test]
    fn a_services_host_always_has_its_port() {
        let service = json!({"namespace": "n", "name": "s", "port": null});
        let host = destination(json!({"service": service})).host_header();
        assert_eq!(host.as_deref(), Some("s.n.svc:443"));
    }

    #[test]
    fn a_placeholder_is_an_empty_bundle() {
        for bundle in ["${CA_BUNDLE}", "Cg=="] {
            let authorities = destination(json!({"caBundle": bundle})).authorities();
            assert!(authorities.is_empty());
        }
    }
}
