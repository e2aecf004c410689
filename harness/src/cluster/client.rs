//! Requests to the API server.
//!
//! A step's outcome is the status, body and warnings of exactly one request, so this sends plain
//! HTTP through kube's client, which would otherwise retry and drop the warnings.

mod access;
mod reply;
mod request;

use std::time::Duration;

use http::header;

pub(crate) use self::{
    access::Access,
    reply::Reply,
    request::{APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH, METADATA_LIST, Request},
};
use super::wait::Wait;
use crate::{host::runtime::Poll, k8s::resource::encode, transcript::TAG};

/// The user and the field manager of the harness' requests.
pub(crate) const USER: &str = "admitkit";
/// The tag of requests that hooks and policies let through.
pub(crate) const BYPASS: &str = "bypass";
/// The API server gives up on a request after 60 s.
const REQUEST_TIME: Duration = Duration::from_secs(65);
/// How long to wait for anything that a healthy cluster does within seconds, even under load.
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
    #[error("cannot read the API server's answer to {0}")]
    Read(String, #[source] serde_json::Error),
    #[error("the API server refused {request} with {code}: {message}")]
    Refused {
        request: String,
        code: u16,
        message: String,
    },
    #[error("gave up waiting for {0}")]
    Waited(String),
}

/// Who a request is sent as.
#[derive(Clone, Debug, Default)]
pub(crate) struct Impersonation {
    pub user: String,
    pub groups: Vec<String>,
    /// Reaches hooks and policies as an extra, by which the tap knows whose request it is.
    pub tag: String,
    pub uid: Option<String>,
    /// Further extras, each a key and one of its values.
    pub extra: Vec<(String, String)>,
}

impl Impersonation {
    /// The harness itself, with every right and past every hook.
    fn bypassing() -> Self {
        Self {
            user: USER.into(),
            groups: vec!["system:masters".into()],
            tag: BYPASS.into(),
            ..Self::default()
        }
    }

    fn headers(&self) -> Vec<(String, &str)> {
        let mut headers = vec![
            ("impersonate-user".to_owned(), self.user.as_str()),
            (extra_header(TAG), &self.tag),
        ];
        if let Some(uid) = &self.uid {
            headers.push(("impersonate-uid".to_owned(), uid));
        }
        for group in &self.groups {
            headers.push(("impersonate-group".to_owned(), group));
        }
        for (key, value) in &self.extra {
            headers.push((extra_header(key), value));
        }
        headers
    }
}

fn extra_header(key: &str) -> String {
    format!("impersonate-extra-{}", encode(key))
}

#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    /// How the harness' own requests get past the hooks, on a cluster where hooks see everyone.
    bypass: Option<Impersonation>,
}

impl Api {
    pub async fn new(access: &Access) -> Result<Self, Error> {
        Ok(Self {
            client: access.client().await?,
            bypass: None,
        })
    }

    /// Tags the harness' own requests, so that the tap and the policies let them through.
    pub fn bypassing(self) -> Self {
        Self {
            bypass: Some(Impersonation::bypassing()),
            ..self
        }
    }

    /// The client itself, for answers that stream.
    pub fn raw(&self) -> kube::Client {
        self.client.clone()
    }

    /// Sends the request exactly once.
    pub async fn send_as(
        &self,
        request: Request,
        who: Option<&Impersonation>,
    ) -> Result<Reply, Error> {
        let title = request.title();
        let (media, body) = request.body.unwrap_or((JSON, Vec::new()));
        let mut builder = http::Request::builder()
            .method(request.method)
            .uri(request.path)
            .header(header::ACCEPT, request.accept)
            .header(header::CONTENT_TYPE, media)
            .header(header::USER_AGENT, USER);
        for (name, value) in who.map(Impersonation::headers).unwrap_or_default() {
            builder = builder.header(name, value);
        }
        let request = builder
            .body(body.into())
            .map_err(|error| Error::Build(title.clone(), error))?;

        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok((head, body.collect_bytes().await?))
        };
        match tokio::time::timeout(REQUEST_TIME, exchange).await {
            Ok(Ok((head, body))) => {
                tracing::trace!(request = title, code = head.status.as_u16());
                Ok(Reply::new(title, &head, &body))
            }
            Ok(Err(error)) => Err(Error::Send(title, Box::new(error))),
            Err(_) => Err(Error::TimedOut(title)),
        }
    }

    /// Sends a request of the harness' own, past the hooks. It waits if the server is busy.
    pub async fn send(&self, request: Request) -> Result<Reply, Error> {
        let poll = Poll::within(PATIENCE);
        loop {
            let reply = self.send_as(request.clone(), self.bypass.as_ref()).await?;
            if reply.code != 429 || !poll.again().await {
                return Ok(reply);
            }
        }
    }

    /// Like [`Self::send`], but a refusal is an error.
    pub async fn call(&self, request: Request) -> Result<serde_json::Value, Error> {
        self.send(request).await?.ok()
    }

    /// The object at `path`, if there is one.
    pub async fn find(&self, path: &str) -> Result<Option<serde_json::Value>, Error> {
        self.send(Request::get(path)).await?.unless(&[404])
    }

    /// Repeats a request until its reply is as wanted. `what` names what is waited for.
    pub async fn until(
        &self,
        what: &str,
        request: Request,
        is_wanted: impl Fn(&Reply) -> bool,
    ) -> Result<Reply, Error> {
        let mut wait = Wait::until(what);
        loop {
            let reply = self.send(request.clone()).await?;
            if is_wanted(&reply) {
                return Ok(reply);
            }
            if wait.pause().await.is_err() {
                return Err(Error::Waited(match reply.ok() {
                    Ok(_) => what.to_owned(),
                    Err(refusal) => format!("{what} ({refusal})"),
                }));
            }
        }
    }
}
