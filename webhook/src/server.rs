//! Opens the two ports, serves them, and drains them.

mod body;
mod certificate;
mod clients;
mod connection;
mod health;
mod judge;
mod metrics;
pub mod options;
mod rejection;
mod router;
mod seats;
mod worker;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use rustix::process::{Resource, getrlimit};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};

pub use self::{body::BODY_LIMIT, router::Router};
use self::{
    certificate::Certificate,
    clients::Clients,
    connection::{OperationsPort, ReviewPort},
    options::Options,
    seats::Seats,
};
use crate::cluster::client;

/// The longest that the API server waits for a hook.
const FINISH_TIME: Duration = Duration::from_secs(30);
/// Over HTTP/1.1 the API server opens a connection for each request in flight, all at once.
const BACKLOG: u32 = 1024;
/// The seats are shares of this many descriptors, or of fewer if the process has fewer.
const MOST_DESCRIPTORS: u64 = 1024;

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
    #[error("cannot load --client-ca-file")]
    LoadClientAuthority(#[from] clients::Error),
    #[error("cannot find the cluster, which LoadBalancer and Subnet need")]
    FindCluster(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// A server whose ports are open.
pub struct Server {
    reviews: TcpListener,
    operations: TcpListener,
    certificate: Arc<Certificate>,
    clients: Clients,
    router: Arc<Router>,
    drain_time: Duration,
}

impl Server {
    /// Loads the certificates and opens both ports.
    pub async fn bind(options: &Options) -> Result<Self, Error> {
        let certificate = Arc::new(Certificate::load(&options.cert_dir)?);
        let clients = Clients::load(options)?;
        let needs_cluster = options.kinds().iter().any(|kind| !kind.rights.is_empty());
        let client = if needs_cluster {
            Some(client::connect().await.map_err(Error::FindCluster)?)
        } else {
            None
        };
        Ok(Self {
            reviews: listen(options.host, options.port)?,
            operations: listen(options.host, options.health_port)?,
            certificate,
            clients,
            router: Arc::new(Router::new(options, client)),
            drain_time: Duration::from_secs(options.drain_seconds),
        })
    }

    /// Serves until `stop`, then drains.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        tracing::info!(
            port = port_of(&self.reviews),
            health_port = port_of(&self.operations),
            "serving"
        );
        // The rest is for the API client, the watches and the certificate's files.
        let descriptors = usable_descriptors();
        let review_seats = Seats::new(descriptors * 5 / 8, Duration::from_secs(1));
        let operations_seats = Seats::new(descriptors / 16, Duration::from_millis(50));

        let operations = OperationsPort {
            router: self.router.clone(),
            certificate: self.certificate.clone(),
        };
        let mut background = JoinSet::new();
        background.spawn(self.router.clone().keep_up());
        background.spawn(operations.serve(self.operations, operations_seats));

        // Each connection holds a receiver of this, and so tells when it has ended.
        let closing = watch::Sender::new(());
        let reviews = ReviewPort::new(self.router.clone(), self.certificate, self.clients);
        let drained = async {
            stop.await;
            tracing::info!("draining");
            self.router.drain();
            sleep(self.drain_time).await;
        };
        tokio::select! {
            () = reviews.serve(self.reviews, review_seats, &closing) => {}
            () = drained => {}
        }

        closing.send_replace(());
        tracing::info!("closing");
        if timeout(FINISH_TIME, closing.closed()).await.is_ok() {
            tracing::info!("every connection has ended");
        } else {
            tracing::warn!("leaving reviews that the API server has given up on");
        }
    }
}

fn port_of(listener: &TcpListener) -> Option<u16> {
    listener.local_addr().ok().map(|address| address.port())
}

fn usable_descriptors() -> usize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    usize::try_from(limit.min(MOST_DESCRIPTORS)).expect("the number is small")
}

fn listen(host: Option<IpAddr>, port: u16) -> Result<TcpListener, Error> {
    let listener = match host {
        Some(host) => listen_at(host, port),
        // IPv6's wildcard takes IPv4 too, but some machines have no IPv6.
        None => listen_at(Ipv6Addr::UNSPECIFIED.into(), port).or_else(|error| {
            tracing::debug!(%error, "listening on IPv4 alone");
            listen_at(Ipv4Addr::UNSPECIFIED.into(), port)
        }),
    };
    listener.map_err(|error| Error::Listen(port, error))
}

fn listen_at(host: IpAddr, port: u16) -> io::Result<TcpListener> {
    let socket = match host {
        IpAddr::V4(_) => TcpSocket::new_v4()?,
        IpAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::new(host, port))?;
    socket.listen(BACKLOG)
}
