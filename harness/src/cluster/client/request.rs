//! A request to the API server, before it is sent.

use http::Method;
use serde::Serialize;
use serde_json::json;

use super::USER;
use crate::k8s::resource::encode;

pub const JSON: &str = "application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const APPLY_PATCH: &str = "application/apply-patch+yaml";
/// Asks for a list with only each item's metadata.
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// With the query, if there is one.
    pub path: String,
    pub accept: &'static str,
    /// The media type and the bytes.
    pub body: Option<(&'static str, Vec<u8>)>,
}

impl Request {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self {
            method,
            path: path.into(),
            accept: JSON,
            body: None,
        }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post(path: impl Into<String>, body: &impl Serialize) -> Self {
        Self::new(Method::POST, path).body(JSON, body)
    }

    pub fn put(path: impl Into<String>, body: &impl Serialize) -> Self {
        Self::new(Method::PUT, path).body(JSON, body)
    }

    pub fn delete(path: impl Into<String>) -> Self {
        Self::new(Method::DELETE, path).body(JSON, &json!({}))
    }

    /// A JSON merge patch.
    pub fn merge(path: impl Into<String>, patch: &impl Serialize) -> Self {
        Self::new(Method::PATCH, path).body(MERGE_PATCH, patch)
    }

    pub fn json_patch(path: impl Into<String>, operations: &impl Serialize) -> Self {
        Self::new(Method::PATCH, path).body(JSON_PATCH, operations)
    }

    /// A server-side apply that takes over any field that another manager owns.
    pub fn apply(path: impl Into<String>, object: &impl Serialize) -> Self {
        Self::new(Method::PATCH, path)
            .body(APPLY_PATCH, object)
            .with("fieldManager", USER)
            .with("force", "true")
    }

    pub fn body(self, media: &'static str, body: &impl Serialize) -> Self {
        let bytes = serde_json::to_vec(body).expect("Kubernetes objects have only text as keys");
        Self {
            body: Some((media, bytes)),
            ..self
        }
    }

    pub fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// Has the request admitted and validated, but not stored.
    pub fn dry_run(self) -> Self {
        self.with("dryRun", "All")
    }

    /// Adds a parameter to the query.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        let separator = if self.path.contains('?') { '&' } else { '?' };
        self.path = format!("{}{separator}{key}={}", self.path, encode(value));
        self
    }

    /// How errors name it.
    pub(super) fn title(&self) -> String {
        let path = self.path.split('?').next().unwrap_or_default();
        format!("{} {path}", self.method)
    }
}
