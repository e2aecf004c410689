//! Serves HTTP on a port that the system picks.

use std::{
    error::Error,
    io,
    net::{IpAddr, Ipv4Addr},
};

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use tokio::{net::TcpSocket, task::JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::runtime::{RUNTIME, Task};

type BoxError = Box<dyn Error + Send + Sync>;
/// A thousand requests at once must not overflow the queue of connections.
const BACKLOG: u32 = 4096;

/// The port, and the task that serves it and its connections.
pub fn serve<S, B>(address: IpAddr, tls: Option<TlsAcceptor>, service: S) -> io::Result<(u16, Task)>
where
    S: hyper::service::Service<
            Request<Incoming>,
            Response = Response<B>,
            Error: Into<BoxError>,
            Future: Send + 'static,
        >,
    S: Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let _runtime = RUNTIME.enter();
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.bind((address, 0).into())?;
    let listener = socket.listen(BACKLOG)?;
    let port = listener.local_addr()?.port();
    let task = Task::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            let Ok((stream, _)) = listener.accept().await else {
                tokio::task::yield_now().await;
                continue;
            };
            let (tls, service) = (tls.clone(), service.clone());
            connections.spawn(async move {
                stream.set_nodelay(true)?;
                let builder = auto::Builder::new(TokioExecutor::new());
                match tls {
                    Some(tls) => {
                        builder
                            .serve_connection(TokioIo::new(tls.accept(stream).await?), service)
                            .await
                    }
                    None => {
                        builder
                            .serve_connection(TokioIo::new(stream), service)
                            .await
                    }
                }
            });
        }
    });
    Ok((port, task))
}

/// Serves a tower service on loopback, and gives its URL.
pub fn serve_plain<S, B>(service: S) -> io::Result<(String, Task)>
where
    S: tower_service::Service<
            Request<Incoming>,
            Response = Response<B>,
            Error: Into<BoxError>,
            Future: Send + 'static,
        >,
    S: Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let (port, task) = serve(
        Ipv4Addr::LOCALHOST.into(),
        None,
        TowerToHyperService::new(service),
    )?;
    Ok((format!("http://127.0.0.1:{port}"), task))
}
