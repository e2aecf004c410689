//! Serves HTTP on a port that the system picks.

use std::{
    error::Error,
    io,
    net::{IpAddr, Ipv4Addr},
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::{Request, Response};
use hyper::{
    body::{Body, Incoming},
    service::Service,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::AlertDescription;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use super::runtime::{RUNTIME, Task};

pub type BoxError = Box<dyn Error + Send + Sync>;

/// A thousand requests at once must not overflow the queue of connections.
const BACKLOG: u32 = 4096;
/// Accepting fails when this process has no file descriptor left, and some must close first.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// A port that is served, with its connections, until this is dropped.
pub struct Served {
    pub port: u16,
    /// This is set once a client has refused the certificate.
    distrust: Arc<OnceLock<()>>,
    task: Task,
}

impl Served {
    /// Whether a Go client has ended a handshake because it does not trust the certificate.
    pub fn was_distrusted(&self) -> bool {
        self.distrust.get().is_some()
    }
}

pub fn serve<S, B>(address: IpAddr, tls: Option<TlsAcceptor>, service: S) -> io::Result<Served>
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let listener = bind(address)?;
    let port = listener.local_addr()?.port();
    let distrust = Arc::new(OnceLock::new());
    let noted = distrust.clone();
    let task = Task::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            let stream = accept(&listener).await;
            let connection = converse(stream, tls.clone(), service.clone());
            let distrust = noted.clone();
            connections.spawn(async move {
                if let Err(error) = connection.await {
                    tracing::debug!(port, %error, "a connection ended early");
                    if is_distrust(&error) {
                        distrust.get_or_init(|| ());
                    }
                }
            });
        }
    });
    Ok(Served {
        port,
        distrust,
        task,
    })
}

/// Serves a tower service on loopback, and gives its URL.
pub fn serve_plain<S, B>(service: S) -> io::Result<(String, Task)>
where
    S: tower::Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let service = TowerToHyperService::new(service);
    let served = serve(Ipv4Addr::LOCALHOST.into(), None, service)?;
    Ok((format!("http://127.0.0.1:{}", served.port), served.task))
}

fn bind(address: IpAddr) -> io::Result<TcpListener> {
    let _runtime = RUNTIME.enter();
    let socket = match address {
        IpAddr::V4(_) => TcpSocket::new_v4()?,
        IpAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.bind((address, 0).into())?;
    socket.listen(BACKLOG)
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}

/// Serves one connection to its end.
async fn converse<S, B>(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    service: S,
) -> Result<(), BoxError>
where
    S: Service<Request<Incoming>, Response = Response<B>>,
    S::Error: Into<BoxError>,
    S::Future: Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    stream.set_nodelay(true)?;
    let http = auto::Builder::new(TokioExecutor::new());
    match tls {
        Some(tls) => {
            let stream = TokioIo::new(tls.accept(stream).await?);
            http.serve_connection(stream, service).await
        }
        None => http.serve_connection(TokioIo::new(stream), service).await,
    }
}

/// Go sends this one alert for every certificate that it cannot verify.
fn is_distrust(error: &BoxError) -> bool {
    let cause = error.downcast_ref().and_then(io::Error::get_ref);
    matches!(
        cause.and_then(|cause| cause.downcast_ref()),
        Some(rustls::Error::AlertReceived(
            AlertDescription::BadCertificate
        ))
    )
}
