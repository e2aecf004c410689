//! Tries whether a server is ready to be called.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;
use rustls::pki_types::CertificateDer;
use tokio::net::TcpStream;

use crate::{
    hooks::tap::{Trust, presented_chain},
    host::causes::causes,
    project::workload::Workload,
};

/// A server that has bound its port, but does not serve yet, leaves a probe unanswered.
const PROBE_TIME: Duration = Duration::from_secs(5);

/// The certificates that a server presents. Plain HTTP has none.
pub type Chain = Vec<CertificateDer<'static>>;

/// A server's own way to say that it is ready.
pub enum Probe {
    Http {
        url: String,
        headers: HeaderMap,
        client: reqwest::Client,
    },
    /// Another port must accept connections.
    Tcp(u16),
}

/// Why a server is not ready, worded to follow "it is not ready:".
pub type Obstacle = String;

async fn in_time<T>(
    what: &str,
    work: impl Future<Output = Result<T, Obstacle>>,
) -> Result<T, Obstacle> {
    let result = tokio::time::timeout(PROBE_TIME, work).await;
    result.unwrap_or_else(|_| Err(format!("{what} got no answer")))
}

/// Connects as the tap will. A server may listen long before it has a certificate.
pub async fn connect(base: &Url) -> Result<Chain, Obstacle> {
    in_time("a connection", async {
        let addresses = base
            .socket_addrs(|| None)
            .map_err(|error| error.to_string())?;
        let stream = TcpStream::connect(&addresses[..]).await;
        let stream = stream.map_err(|_| "nothing listens there".to_owned())?;
        if base.scheme() != "https" {
            return Ok(Chain::new());
        }
        let chain = presented_chain(stream, base).await;
        chain.map_err(|error| format!("the TLS handshake fails ({error})"))
    })
    .await
}

impl Probe {
    /// Like the kubelet's, it does not check the certificate.
    pub fn http(url: String, headers: HeaderMap) -> reqwest::Result<Self> {
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(Trust::Any.into_config())
            .no_proxy()
            .build()?;
        Ok(Self::Http {
            url,
            headers,
            client,
        })
    }

    /// The container's readiness probe, if it is one that can be sent from here. If it is for the
    /// port of the hooks, it goes to `hook_port`, wherever that has moved.
    pub fn of_container(workload: &Workload, hook_port: u16) -> reqwest::Result<Option<Self>> {
        let probe = workload
            .container
            .readiness_probe
            .clone()
            .unwrap_or_default();
        let http = probe.http_get.as_ref().map(|http| &http.port);
        let stated = http.or(probe.tcp_socket.as_ref().map(|tcp| &tcp.port));
        let port = match stated.and_then(|port| workload.port_number(port)) {
            None => return Ok(None),
            Some(port) if Some(port) == workload.port => hook_port,
            Some(port) => port,
        };
        let Some(http) = probe.http_get else {
            return Ok(Some(Self::Tcp(port)));
        };
        let scheme = http.scheme.as_deref().unwrap_or("http").to_lowercase();
        let path = http
            .path
            .as_deref()
            .unwrap_or_default()
            .trim_start_matches('/');
        // The API server refuses a Pod with a header that is not valid.
        let headers = http.http_headers.iter().flatten().filter_map(|header| {
            let name = HeaderName::try_from(&header.name).ok()?;
            Some((name, HeaderValue::try_from(&header.value).ok()?))
        });
        let url = format!("{scheme}://127.0.0.1:{port}/{path}");
        Self::http(url, headers.collect()).map(Some)
    }

    pub async fn send(&self) -> Result<(), Obstacle> {
        match self {
            Self::Tcp(port) => match TcpStream::connect(("127.0.0.1", *port)).await {
                Ok(_) => Ok(()),
                Err(_) => Err(format!(
                    "nothing listens on port {port}, which its probe names"
                )),
            },
            Self::Http {
                url,
                headers,
                client,
            } => {
                let request = client.get(url).headers(headers.clone());
                let reply = in_time(url, async { request.send().await.map_err(|e| causes(&e)) });
                match reply.await?.status() {
                    status if status.is_success() => Ok(()),
                    status => Err(format!("{url} answers {status}")),
                }
            }
        }
    }
}
