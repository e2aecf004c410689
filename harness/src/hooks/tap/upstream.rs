//! The tap's side of a webhook: calls its replicas in turn, as the API server calls a Service.

use std::{
    collections::HashMap,
    io::Read,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts};
use reqwest::{Client, Url};
use rustls::pki_types::CertificateDer;
use serde_json::Value;

use super::{answer::Answer, trust::Trust};
use crate::{
    cluster::client::JSON,
    hooks::destination::Destination,
    host::{causes::causes, listen::BoxError, runtime::lock},
};

/// This is under the 5 s after which Node and others close an idle connection, so that none is
/// reused just as it closes.
const IDLE_TIME: Duration = Duration::from_secs(1);
/// Go's client gives up on redirects after this many requests.
const MOST_REQUESTS: usize = 10;
/// Far more than the API server could store, and little enough to stop a compression bomb.
const LARGEST_UNPACKED_BODY: u64 = 64 << 20;

pub struct Upstream {
    /// The harness' authority, unless the webhook may have any certificate.
    authority: Option<CertificateDer<'static>>,
    /// Each destination has its own connections, as it has in the API server.
    clients: Mutex<HashMap<Destination, Client>>,
    /// The base URLs of the replicas in service.
    replicas: Mutex<Vec<Url>>,
    turn: AtomicUsize,
    is_starting: AtomicBool,
}

/// A request on its way to a hook.
pub struct Outgoing {
    method: Method,
    query: Option<String>,
    headers: HeaderMap,
    body: Bytes,
}

impl Outgoing {
    /// The request that the API server sent to the tap.
    pub fn relayed(head: Parts, body: Bytes) -> Self {
        Self {
            method: head.method,
            query: head.uri.query().map(str::to_owned),
            headers: end_to_end(head.headers),
            body,
        }
    }

    /// The request that the API server would send for this review.
    pub fn of_review(review: &Value) -> Self {
        let headers = [
            (header::CONTENT_TYPE, JSON),
            (header::ACCEPT, "application/json, */*"),
            (header::USER_AGENT, "kube-apiserver-admission"),
        ];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
        Self {
            method: Method::POST,
            query: None,
            headers: HeaderMap::from_iter(headers),
            body: review.to_string().into(),
        }
    }
}

/// The headers that a proxy passes on: those that do not describe one connection.
pub fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in [
        "connection",
        "content-length",
        "host",
        "keep-alive",
        "transfer-encoding",
    ] {
        headers.remove(name);
    }
    headers
}

impl Upstream {
    /// Without an authority, any certificate is accepted: the webhook has its own.
    pub fn new(authority: Option<CertificateDer<'static>>) -> Self {
        Self {
            authority,
            clients: Mutex::default(),
            replicas: Mutex::default(),
            turn: AtomicUsize::new(0),
            is_starting: AtomicBool::new(true),
        }
    }

    /// Puts a replica into the rotation.
    pub fn add(&self, base: &Url) {
        self.remove(base);
        lock(&self.replicas).push(base.clone());
    }

    pub fn remove(&self, base: &Url) {
        lock(&self.replicas).retain(|replica| replica != base);
    }

    /// From now until [`Self::finish_starting`], only steps are sent to it.
    pub fn begin_starting(&self) {
        self.is_starting.store(true, Ordering::SeqCst);
    }

    pub fn finish_starting(&self) {
        self.is_starting.store(false, Ordering::SeqCst);
    }

    pub fn is_starting(&self) -> bool {
        self.is_starting.load(Ordering::SeqCst)
    }

    /// Which certificates are accepted in calls that are meant for `destination`.
    pub fn trust(&self, destination: &Destination) -> Trust {
        match &self.authority {
            Some(authority) => Trust::known(authority, destination),
            None => Trust::Any,
        }
    }

    /// Calls the next replica. An error is why the connection gave no answer.
    pub async fn post(&self, meant: &Destination, request: Outgoing) -> Result<Answer, String> {
        let answer = self.follow(meant, request).await;
        answer.map_err(|error| causes(error.as_ref()))
    }

    /// Sends a request, and follows redirects as Go's client does.
    async fn follow(&self, meant: &Destination, mut request: Outgoing) -> Result<Answer, BoxError> {
        let replica = self.next_replica().ok_or("no replica is running")?;
        let client = self.client(meant, &replica)?;
        let first = meant.address().ok_or("its clientConfig leads nowhere")?;
        let mut address = first.clone();
        address.set_query(request.query.as_deref());
        for _ in 0..MOST_REQUESTS {
            let mut headers = request.headers.clone();
            let is_for_replica = address.origin() == first.origin();
            if is_for_replica && is_local(&replica) {
                let host = meant.host_header().unwrap_or_default();
                headers.insert(header::HOST, host.try_into()?);
            }
            let dialled = if is_for_replica {
                at_replica(&address, &replica)?
            } else {
                address.clone()
            };
            let sent = client.request(request.method.clone(), dialled);
            let sent = sent.headers(headers).body(request.body.clone());
            // The URL has the replica's port, which differs on every run.
            let response = sent.send().await.map_err(reqwest::Error::without_url)?;
            let Some(location) = redirection(&response) else {
                return read(response).await;
            };
            address = address.join(location)?;
            if !keeps_method(response.status()) {
                request.method = Method::GET;
                request.body = Bytes::new();
            }
        }
        Err(format!("stopped after {MOST_REQUESTS} redirects").into())
    }

    fn next_replica(&self) -> Option<Url> {
        let replicas = lock(&self.replicas);
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        Some(replicas[turn.checked_rem(replicas.len())?].clone())
    }

    /// The client for a destination. It finds the destination's name at the replicas' address.
    fn client(&self, meant: &Destination, replica: &Url) -> reqwest::Result<Client> {
        let mut clients = lock(&self.clients);
        if let Some(client) = clients.get(meant) {
            return Ok(client.clone());
        }
        let mut builder = Client::builder()
            .tls_backend_preconfigured(self.trust(meant).into_config())
            .no_proxy()
            .http1_only()
            .http1_title_case_headers()
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(IDLE_TIME);
        if let Some(name) = meant.address().as_ref().and_then(Url::domain)
            && is_local(replica)
        {
            builder = builder.resolve_to_addrs(name, &loopback_addresses(replica));
        }
        let client = builder.build()?;
        clients.insert(meant.clone(), client.clone());
        Ok(client)
    }
}

/// Where a replica on this machine listens. One elsewhere has no such address.
fn loopback_addresses(replica: &Url) -> Vec<SocketAddr> {
    let host = replica.host_str().unwrap_or_default();
    let addresses: Vec<IpAddr> = match host.trim_matches(['[', ']']) {
        "localhost" => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        other => other.parse().into_iter().collect(),
    };
    let local = addresses.into_iter().filter(IpAddr::is_loopback);
    local.map(|ip| SocketAddr::new(ip, 0)).collect()
}

/// A replica elsewhere may be behind a gateway that needs its real name.
fn is_local(replica: &Url) -> bool {
    !loopback_addresses(replica).is_empty()
}

/// What to dial so that `replica` gets a request for `address`. The address' name is kept where
/// possible, since TLS announces it.
fn at_replica(address: &Url, replica: &Url) -> Result<Url, BoxError> {
    let mut dialled = replica.clone();
    let base = replica.path().trim_end_matches('/');
    dialled.set_path(&format!("{base}{}", address.path()));
    dialled.set_query(address.query());
    if address.domain().is_some() && is_local(replica) {
        dialled.set_host(address.domain())?;
    }
    Ok(dialled)
}

fn redirection(response: &reqwest::Response) -> Option<&str> {
    if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
        return None;
    }
    response.headers().get(header::LOCATION)?.to_str().ok()
}

fn keeps_method(status: StatusCode) -> bool {
    status == StatusCode::TEMPORARY_REDIRECT || status == StatusCode::PERMANENT_REDIRECT
}

/// Reads a whole answer, and unpacks it as Go's client does.
async fn read(response: reqwest::Response) -> Result<Answer, BoxError> {
    let status = response.status();
    let mut headers = end_to_end(response.headers().clone());
    let mut body = response.bytes().await?;
    let encoding = headers.get(header::CONTENT_ENCODING);
    if encoding.is_some_and(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"gzip")) {
        let mut unpacked = Vec::new();
        let decoder = flate2::read::MultiGzDecoder::new(&*body);
        decoder
            .take(LARGEST_UNPACKED_BODY)
            .read_to_end(&mut unpacked)?;
        headers.remove(header::CONTENT_ENCODING);
        body = unpacked.into();
    }
    Ok(Answer {
        status,
        headers,
        body,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_replica_is_dialled_by_the_meant_name() {
        for (address, replica, dialled) in [
            (
                "https://s.n.svc/a?t=1",
                "https://127.0.0.1:9",
                "https://s.n.svc:9/a?t=1",
            ),
            (
                "https://s.n.svc:8/a",
                "http://localhost:9/base/",
                "http://s.n.svc:9/base/a",
            ),
            (
                "https://192.0.2.1/a",
                "https://[::1]:9",
                "https://[::1]:9/a",
            ),
            (
                "https://s.n.svc/a",
                "https://far.example",
                "https://far.example/a",
            ),
        ] {
            let found = at_replica(&address.parse().unwrap(), &replica.parse().unwrap());
            assert_eq!(found.unwrap().as_str(), dialled);
        }
    }
}
