//! Accepts the connections of both ports, and serves each until it ends or loses its seat.

use std::{convert::Infallible, io, pin::pin, sync::Arc, time::Duration};

use http::{Request, Version};
use http_body_util::Full;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{
    body::keep_until_sent,
    certificate::Certificate,
    clients::Clients,
    rejection::{Answer, Rejection},
    router::Router,
    seats::{Seat, Seats},
};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// This outlasts the 90 s after which the API server drops an idle connection itself, so that we
/// never close one just as it is reused.
const IDLE_TIME: Duration = Duration::from_secs(100);
/// While the server closes, this is enough to send a last answer.
const CLOSING_IDLE_TIME: Duration = Duration::from_millis(500);
/// Accepting fails when descriptors run out, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The bytes that a request can make us hold before its review has a turn, headers included.
const BUFFER: u16 = 16 << 10;
/// Go's client assumes this many until it is told, so fewer would refuse some of a first burst.
const STREAMS_PER_CONNECTION: u32 = 100;
/// Seats bound the requests over HTTP/1.1, and this bounds those over HTTP/2.
const MOST_STREAMS: usize = 768;

/// The HTTPS port.
pub struct ReviewPort {
    router: Arc<Router>,
    acceptor: TlsAcceptor,
    clients: Clients,
    streams: Arc<Semaphore>,
}

impl ReviewPort {
    pub fn new(router: Arc<Router>, certificate: Arc<Certificate>, clients: Clients) -> Arc<Self> {
        Arc::new(Self {
            router,
            acceptor: certificate.acceptor(clients.verifier.clone()),
            clients,
            streams: Arc::new(Semaphore::new(MOST_STREAMS)),
        })
    }

    /// Accepts for ever. Once `closing` is sent, connections finish what is under way and end.
    pub async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        mut seats: Seats,
        closing: &watch::Sender<()>,
    ) {
        loop {
            let stream = accept(&listener).await;
            let seat = seats.take().await;
            tokio::spawn(
                self.clone()
                    .serve_connection(stream, seat, closing.subscribe()),
            );
        }
    }

    async fn serve_connection(
        self: Arc<Self>,
        stream: TcpStream,
        seat: Arc<Seat>,
        mut closing: watch::Receiver<()>,
    ) {
        let stream = tokio::select! {
            stream = self.shake_hands(stream) => stream,
            () = seat.lost(IDLE_TIME) => None,
            _ = closing.changed() => None,
        };
        let Some(stream) = stream else {
            return;
        };
        // The protocol is fixed in advance, so that hyper does not wait for bytes that tell it.
        let protocol = match stream.get_ref().1.alpn_protocol() {
            Some(b"h2") => http2(),
            _ => http1(),
        };
        let service = service_fn(|request| self.clone().answer(request, seat.clone()));
        let mut connection = pin!(protocol.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            ended = &mut connection => return log_end(ended),
            () = seat.lost(IDLE_TIME) => return,
            _ = closing.changed() => connection.as_mut().graceful_shutdown(),
        }
        // An HTTP/2 client has to acknowledge the shutdown, and a silent one never does.
        tokio::select! {
            biased;
            ended = connection => log_end(ended),
            () = seat.lost(CLOSING_IDLE_TIME) => {}
        }
    }

    async fn shake_hands(&self, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        match timeout(HANDSHAKE_TIME, self.acceptor.accept(stream)).await {
            Ok(Ok(stream)) if self.clients.admit(stream.get_ref().1) => return Some(stream),
            Ok(Ok(_)) => tracing::warn!("a client's certificate has no name of --client-names"),
            // A probe may only open the port.
            Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                tracing::debug!("a client left before the TLS handshake");
            }
            Ok(Err(error)) => tracing::warn!(%error, "a TLS handshake failed"),
            Err(_) => tracing::warn!("a TLS handshake timed out"),
        }
        None
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        seat: Arc<Seat>,
    ) -> Result<Answer, Infallible> {
        let _open = seat.open_request();
        let on_arrival = || seat.whole_request();
        let stream = match request.version() {
            Version::HTTP_2 => self.streams.clone().try_acquire_owned().map(Some),
            _ => Ok(None),
        };
        let Ok(stream) = stream else {
            // A client can hold back a body for as long as it likes, but not the headers.
            let rejection = self.router.reject(&Rejection::TooManyStreams);
            return Ok(rejection.map(|_| Full::default()));
        };
        let answer = self.router.review_with(request, on_arrival).await;
        let Some(stream) = stream else {
            return Ok(answer);
        };
        // An answer that its client does not read takes memory too, so its stream still counts.
        Ok(answer.map(|body| {
            let bytes = body.into_inner().unwrap_or_default();
            Full::new(keep_until_sent(bytes, stream))
        }))
    }
}

/// The plain port, for probes and metrics.
pub struct OperationsPort {
    pub router: Arc<Router>,
    pub certificate: Arc<Certificate>,
}

impl OperationsPort {
    /// Accepts for ever.
    pub async fn serve(self, listener: TcpListener, mut seats: Seats) {
        let port = Arc::new(self);
        loop {
            let stream = accept(&listener).await;
            let seat = seats.take().await;
            tokio::spawn(port.clone().serve_connection(stream, seat));
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: TcpStream, seat: Arc<Seat>) {
        let service = service_fn(|request| self.clone().answer(request, seat.clone()));
        let protocol = http1();
        tokio::select! {
            biased;
            ended = protocol.serve_connection(TokioIo::new(stream), service) => log_end(ended),
            () = seat.lost(IDLE_TIME) => {}
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        seat: Arc<Seat>,
    ) -> Result<Answer, Infallible> {
        let _open = seat.open_request();
        self.router
            .note_certificate_expiry(self.certificate.expiry());
        Ok(self.router.operate(request.uri().path()).await)
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                if let Err(error) = stream.set_nodelay(true) {
                    tracing::debug!(%error, "a connection's answers may be delayed");
                }
                return stream;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

fn http1() -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new()).http1_only();
    builder.http1().max_buf_size(BUFFER.into());
    builder
}

fn http2() -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new()).http2_only();
    builder
        .http2()
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .max_header_list_size(u32::from(BUFFER) / 2)
        .initial_stream_window_size(u32::from(BUFFER))
        // Streams that wait for a turn must not be able to fill the window that all share.
        .initial_connection_window_size(2 * u32::from(BUFFER) * STREAMS_PER_CONNECTION);
    builder
}

fn log_end(ended: Result<(), impl std::fmt::Display>) {
    if let Err(error) = ended {
        tracing::debug!(%error, "a connection broke");
    }
}
