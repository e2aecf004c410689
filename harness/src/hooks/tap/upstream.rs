//! The tap's side of a webhook: its replicas, in turn, over HTTP/1.1 as the API server speaks it to a Service.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};

use crate::{api::JSON, causes::causes, runtime::lock};

/// Under the 5 s after which Node and others close an idle connection, so that none is reused as it closes.
const IDLE_TIME: Duration = Duration::from_secs(1);

pub struct Upstream {
    pub client: reqwest::Client,
    /// The base URLs of the replicas in service.
    replicas: Mutex<Vec<String>>,
    turn: AtomicUsize,
    is_starting: AtomicBool,
}

pub struct Answer {
    pub status: StatusCode,
    pub media: Option<HeaderValue>,
    pub body: Bytes,
}

impl Upstream {
    /// Without an authority, any certificate is accepted: the webhook has its own.
    pub fn new(authority: Option<&str>) -> reqwest::Result<Self> {
        let roots = authority
            .map(|pem| reqwest::Certificate::from_pem(pem.as_bytes()))
            .transpose()?;
        let client = reqwest::Client::builder()
            .tls_danger_accept_invalid_certs(roots.is_none())
            .tls_certs_only(roots)
            .no_proxy()
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(IDLE_TIME)
            .build()?;
        Ok(Self {
            client,
            replicas: Mutex::default(),
            turn: AtomicUsize::new(0),
            is_starting: AtomicBool::new(true),
        })
    }

    pub fn add(&self, base: &str) {
        self.remove(base);
        lock(&self.replicas).push(base.to_owned());
    }

    pub fn remove(&self, base: &str) {
        lock(&self.replicas).retain(|replica| replica != base);
    }

    pub fn set_starting(&self, is_starting: bool) {
        self.is_starting.store(is_starting, Ordering::SeqCst);
    }

    pub fn is_starting(&self) -> bool {
        self.is_starting.load(Ordering::SeqCst)
    }

    pub async fn post(&self, path: &str, query: &str, body: Bytes) -> Result<Answer, String> {
        let url = {
            let replicas = lock(&self.replicas);
            let turn = self
                .turn
                .fetch_add(1, Ordering::Relaxed)
                .checked_rem(replicas.len())
                .ok_or("no replica is running")?;
            let separator = if query.is_empty() { "" } else { "?" };
            format!(
                "{}/{}{separator}{query}",
                replicas[turn].trim_end_matches('/'),
                path.trim_start_matches('/')
            )
        };
        let exchange = async {
            let request = self
                .client
                .post(url)
                .header(header::CONTENT_TYPE, JSON)
                .header(header::ACCEPT, "application/json, */*");
            let response = request.body(body).send().await?;
            let (status, media) = (
                response.status(),
                response.headers().get(header::CONTENT_TYPE).cloned(),
            );
            Ok(Answer {
                status,
                media,
                body: response.bytes().await?,
            })
        };
        exchange
            .await
            .map_err(|error: reqwest::Error| causes(&error))
    }
}
