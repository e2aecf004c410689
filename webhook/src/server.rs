//! Listens, serves connections, and drains them.

mod certificate;
pub(crate) mod metrics;
pub mod options;
mod router;

use std::{
    convert::Infallible,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto,
        graceful::{GracefulShutdown, Watcher},
    },
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use self::certificate::Certificate;
pub use self::router::{BODY_LIMIT, Router};
use crate::server::options::Options;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// For a request's headers, counted from the last answer. It outlasts the 90 s after which the API server drops an
/// idle connection itself, so that we never close one just as it is reused.
const IDLE_TIME: Duration = Duration::from_secs(100);
/// The longest that the API server waits for a hook.
const FINISH_TIME: Duration = Duration::from_secs(30);
/// Accepting fails when descriptors run out, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Why the server could not start.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("cannot watch for signals")]
    WatchSignals(#[source] io::Error),
    #[error("cannot listen on port {0}")]
    Listen(u16, #[source] io::Error),
    #[error("cannot load the certificate")]
    LoadCertificate(#[from] certificate::Error),
    #[error("cannot find the cluster, which LoadBalancer and Subnet need")]
    FindCluster(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// A server whose ports are open.
pub struct Server {
    reviews: TcpListener,
    operations: TcpListener,
    certificate: Arc<Certificate>,
    router: Arc<Router>,
    drain: Duration,
}

impl Server {
    /// Loads the certificate and opens both ports.
    pub async fn bind(options: &Options) -> Result<Self, Error> {
        let certificate = Arc::new(Certificate::load(&options.cert_dir)?);
        let needs_cluster = options.kinds().iter().any(|kind| !kind.needs.is_empty());
        let client = if needs_cluster {
            Some(connect().await.map_err(Error::FindCluster)?)
        } else {
            None
        };
        Ok(Self {
            reviews: listen(options.host, options.port).await?,
            operations: listen(options.host, options.health_port).await?,
            certificate,
            router: Arc::new(Router::new(options, client)),
            drain: Duration::from_secs(options.drain_seconds),
        })
    }

    /// Serves until `stop`, then drains.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self {
            reviews,
            operations,
            certificate,
            router,
            drain,
        } = self;
        let port =
            |listener: &TcpListener| listener.local_addr().ok().map(|address| address.port());
        tracing::info!(
            port = port(&reviews),
            health_port = port(&operations),
            "serving"
        );
        let acceptor = certificate.clone().acceptor();
        let mut background = JoinSet::new();
        background.spawn(router.clone().keep_up());
        background.spawn(serve_operations(operations, router.clone(), certificate));

        let connections = GracefulShutdown::new();
        let serve = async {
            loop {
                let stream = accept(&reviews).await;
                tokio::spawn(serve_reviews(
                    stream,
                    acceptor.clone(),
                    router.clone(),
                    connections.watcher(),
                ));
            }
        };
        let drained = async {
            stop.await;
            tracing::info!("draining");
            router.drain();
            sleep(drain).await;
        };
        tokio::select! {
            () = serve => {}
            () = drained => {}
        }
        drop(reviews);
        tracing::info!("closing");
        let _ = timeout(FINISH_TIME, connections.shutdown()).await;
    }
}

async fn connect() -> Result<kube::Client, Box<dyn std::error::Error + Send + Sync>> {
    let mut config = kube::Config::infer().await?;
    // Unlike Go, kube would send even loopback through HTTPS_PROXY.
    if matches!(
        config.cluster_url.host(),
        Some("127.0.0.1" | "localhost" | "[::1]")
    ) {
        config.proxy_url = None;
    }
    // kube's retries would outlast a review, and hide why its lookup failed.
    config.default_retry = false;
    Ok(config.try_into()?)
}

async fn listen(host: Option<IpAddr>, port: u16) -> Result<TcpListener, Error> {
    // The first of these that the machine has: IPv6's wildcard takes IPv4 too.
    let hosts = host.map_or(
        vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        |host| vec![host],
    );
    let addresses: Vec<_> = hosts
        .into_iter()
        .map(|host| SocketAddr::new(host, port))
        .collect();
    TcpListener::bind(addresses.as_slice())
        .await
        .map_err(|error| Error::Listen(port, error))
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let _ = stream.set_nodelay(true);
                return stream;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// The protocol is fixed in advance, since hyper would wait without limit for the bytes that tell it.
fn protocol(http2: bool) -> auto::Builder<TokioExecutor> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIME);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(IDLE_TIME);
    if http2 {
        builder.http2_only()
    } else {
        builder.http1_only()
    }
}

async fn serve_reviews(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    router: Arc<Router>,
    watcher: Watcher,
) {
    let stream = match timeout(HANDSHAKE_TIME, acceptor.accept(stream)).await {
        Ok(Ok(stream)) => stream,
        // A probe that only opens the port is not worth a line.
        Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => return,
        Ok(Err(error)) => return tracing::warn!(%error, "a TLS handshake failed"),
        Err(_) => return tracing::warn!("a TLS handshake timed out"),
    };
    let protocol = protocol(stream.get_ref().1.alpn_protocol() == Some(b"h2"));
    let service = service_fn(move |request| {
        let router = router.clone();
        async move { Ok::<_, Infallible>(router.review(request).await) }
    });
    let _ = watcher
        .watch(protocol.serve_connection(TokioIo::new(stream), service))
        .await;
}

async fn serve_operations(
    listener: TcpListener,
    router: Arc<Router>,
    certificate: Arc<Certificate>,
) {
    loop {
        let stream = accept(&listener).await;
        let (router, certificate) = (router.clone(), certificate.clone());
        let service = service_fn(move |request: http::Request<_>| {
            let router = router.clone();
            router.metrics.certificate_expiry.set(certificate.expiry());
            async move { Ok::<_, Infallible>(router.operate(request.uri().path()).await) }
        });
        tokio::spawn(async move {
            protocol(false)
                .serve_connection(TokioIo::new(stream), service)
                .await
        });
    }
}
