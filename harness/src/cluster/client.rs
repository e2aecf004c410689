//! Requests to the API server, as JSON and with their status and warnings intact.

mod access;
mod discovery;

use std::time::Duration;

use http::{Method, header};
use serde_json::{Value, json};

pub(crate) use self::{
    access::Access,
    discovery::{Discovery, Resource},
};
use crate::{object::Fields, runtime::Poll, transcript::TAG};

pub(crate) const JSON: &str = "application/json";
pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
pub(crate) const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub(crate) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// The user and the field manager of the harness' requests.
pub(crate) const USER: &str = "admitkit";
/// The tag of requests that hooks and policies let through.
pub(crate) const BYPASS: &str = "bypass";
/// The API server gives up on a request after 60 s.
const REQUEST_TIME: Duration = Duration::from_secs(65);
/// For anything that a healthy cluster does within seconds, even on a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the kubeconfig is not usable")]
    Configure(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot build the request {0}")]
    Build(String, #[source] http::Error),
    #[error("the API server did not answer {0}")]
    Send(String, #[source] Box<kube::Error>),
    #[error("the API server did not answer {0} within {REQUEST_TIME:?}")]
    TimedOut(String),
    #[error("the API server refused {request} with {code}: {message}")]
    Refused {
        request: String,
        code: u16,
        message: String,
    },
    #[error("gave up waiting for {0}")]
    Waited(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Impersonation {
    pub user: String,
    pub groups: Vec<String>,
    pub tag: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub body: Option<(&'static str, Vec<u8>)>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    request: String,
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    /// How the harness' own requests get past the hooks, on a cluster where the hooks see everyone.
    plumbing: Option<Impersonation>,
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

    pub fn post(path: impl Into<String>, body: &Value) -> Self {
        Self::new(Method::POST, path).body(JSON, body)
    }

    pub fn put(path: impl Into<String>, body: &Value) -> Self {
        Self::new(Method::PUT, path).body(JSON, body)
    }

    pub fn merge(path: impl Into<String>, patch: &Value) -> Self {
        Self::new(Method::PATCH, path).body(MERGE_PATCH, patch)
    }

    pub fn apply(path: impl Into<String>, object: &Value) -> Self {
        Self::new(Method::PATCH, path)
            .body(APPLY_PATCH, object)
            .with("fieldManager", USER)
            .with("force", "true")
    }

    pub fn body(self, media: &'static str, body: &Value) -> Self {
        Self {
            body: Some((media, body.to_string().into_bytes())),
            ..self
        }
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        let separator = if self.path.contains('?') { '&' } else { '?' };
        self.path = format!("{}{separator}{key}={}", self.path, encode(value));
        self
    }
}

/// Text as one path segment or query value.
pub(crate) fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        self.code < 300
    }

    pub fn ok(self) -> Result<Value, Error> {
        if self.is_ok() {
            return Ok(self.body);
        }
        Err(Error::Refused {
            request: self.request,
            code: self.code,
            message: self.body.text("/message").to_owned(),
        })
    }

    /// None for the codes that only mean that someone else was first.
    pub fn unless(self, codes: &[u16]) -> Result<Option<Value>, Error> {
        if codes.contains(&self.code) {
            Ok(None)
        } else {
            self.ok().map(Some)
        }
    }
}

impl Api {
    pub async fn connect(access: &Access, is_ours: bool) -> Result<Self, Error> {
        let plumbing = Impersonation {
            user: USER.into(),
            groups: vec!["system:masters".into()],
            tag: BYPASS.into(),
        };
        Ok(Self {
            client: access.client().await?,
            plumbing: is_ours.then_some(plumbing),
        })
    }

    /// Sends the request exactly once.
    pub async fn send_as(
        &self,
        request: Request,
        who: Option<&Impersonation>,
    ) -> Result<Reply, Error> {
        let name = format!(
            "{} {}",
            request.method,
            request.path.split('?').next().unwrap_or_default()
        );
        let mut builder = http::Request::builder()
            .method(request.method)
            .uri(request.path);
        builder = builder
            .header(header::ACCEPT, request.accept)
            .header(header::USER_AGENT, USER);
        if let Some(Impersonation { user, groups, tag }) = who {
            builder = builder
                .header("impersonate-user", user)
                .header(format!("impersonate-extra-{}", encode(TAG)), tag);
            builder = groups.iter().fold(builder, |builder, group| {
                builder.header("impersonate-group", group)
            });
        }
        let (media, body) = request.body.unwrap_or((JSON, Vec::new()));
        let request = builder
            .header(header::CONTENT_TYPE, media)
            .body(body.into())
            .map_err(|e| Error::Build(name.clone(), e))?;
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok((head, body.collect_bytes().await?))
        };
        let (head, bytes) = match tokio::time::timeout(REQUEST_TIME, exchange).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => return Err(Error::Send(name, Box::new(error))),
            Err(_) => return Err(Error::TimedOut(name)),
        };
        let body = serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| json!({"message": String::from_utf8_lossy(&bytes).trim()}));
        let warnings = head
            .headers
            .get_all(header::WARNING)
            .iter()
            .map(|value| warning_text(value.as_bytes()))
            .collect();
        Ok(Reply {
            request: name,
            code: head.status.as_u16(),
            body,
            warnings,
        })
    }

    /// Sends a request of the harness' own, past the hooks, and waits its turn if the server is busy.
    pub async fn send(&self, request: Request) -> Result<Reply, Error> {
        let poll = Poll::within(PATIENCE);
        loop {
            let reply = self
                .send_as(request.clone(), self.plumbing.as_ref())
                .await?;
            if reply.code != 429 || !poll.again().await {
                return Ok(reply);
            }
        }
    }

    pub async fn call(&self, request: Request) -> Result<Value, Error> {
        self.send(request).await?.ok()
    }

    pub async fn find(&self, path: &str) -> Result<Option<Value>, Error> {
        self.send(Request::get(path)).await?.unless(&[404])
    }

    /// Repeats a request until its reply is `wanted`.
    pub async fn until(
        &self,
        what: &str,
        request: Request,
        wanted: impl Fn(&Reply) -> bool,
    ) -> Result<Reply, Error> {
        let poll = Poll::within(PATIENCE);
        loop {
            let reply = self.send(request.clone()).await?;
            if wanted(&reply) {
                return Ok(reply);
            }
            if !poll.again().await {
                let last = reply
                    .ok()
                    .err()
                    .map(|error| format!(" ({error})"))
                    .unwrap_or_default();
                return Err(Error::Waited(format!("{what}{last}")));
            }
        }
    }
}

/// The text of `299 - "text"`.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    let quoted = header
        .split_once('"')
        .and_then(|(_, rest)| rest.strip_suffix('"'))
        .unwrap_or(&header);
    quoted
        .split("\\\\")
        .map(|part| part.replace("\\\"", "\""))
        .collect::<Vec<_>>()
        .join("\\")
}
