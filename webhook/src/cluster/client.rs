//! The client by which the server asks its cluster.

use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::ConfigExt;
use tower::{BoxError, ServiceBuilder};

/// A client for the Pod's own cluster, or for the one in `KUBECONFIG`. It never retries, since
/// kube's retries would outlast a review, and hide why its lookup failed.
pub async fn connect() -> Result<kube::Client, BoxError> {
    let mut config = kube::Config::infer().await?;
    config.default_retry = false;
    // Unlike Go, kube would send even loopback through HTTPS_PROXY.
    let host = config.cluster_url.host();
    let is_loopback = matches!(host, Some("127.0.0.1" | "localhost" | "[::1]"));
    if config.proxy_url.is_some() && !is_loopback {
        return Ok(config.try_into()?);
    }
    Ok(direct_client(&config)?)
}

/// A client that uses no proxy and, like Go's, sends each write at once.
pub fn direct_client(config: &kube::Config) -> Result<kube::Client, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    // kube leaves Nagle's algorithm on, so each connection's first lookup would wait 40 ms.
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
