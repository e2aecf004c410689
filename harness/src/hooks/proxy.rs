//! A server's way to the API server. It passes everything on as it is, but for the writes of
//! registrations, policies and CRDs, which it adapts as those of the manifests are adapted.

mod activity;
mod creations;
mod routed_write;

use std::{
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use kube::client::Body;
use serde_json::{Value, json};

pub use self::creations::Creations;
use self::{activity::Activity, routed_write::Target};
use super::tap::end_to_end;
use crate::{
    cluster::client::{Api, JSON},
    host::{
        listen::{BoxError, Served, serve},
        pki::Authority,
        runtime::fingerprint,
    },
};

/// The API server refuses a request at 3 MiB, and is left to say so itself.
const LARGEST_REQUEST: usize = 32 << 20;

/// Decides what becomes of the registrations, policies and CRDs that one server writes.
pub trait Registrar: Send + Sync {
    /// Says why the server may not change or delete this object, if it may not.
    fn permit(&self, stored: &Value) -> Result<(), String>;

    /// Makes an object fit to be stored, or says why it cannot be.
    fn adapt(&self, object: &mut Value) -> Result<(), String>;

    /// Learns of a write that has succeeded.
    fn note_stored(&self, object: &Value);

    /// Learns that this object has been deleted.
    fn note_deleted(&self, object: &Value);
}

/// The proxy of one server. It ends when this is dropped.
pub struct Proxy {
    served: Served,
    relay: Arc<Relay>,
}

struct Relay {
    /// This client has no credentials, so each request has only the rights that it brings.
    anonymous: kube::Client,
    admin: Api,
    /// The digest of the only token that is passed on.
    token_digest: String,
    registrar: Box<dyn Registrar>,
    /// All of the server's writes, apart from the renewals of its Leases.
    writes: Activity,
    /// Those of registrations, policies and CRDs.
    routed_writes: Activity,
    creations: Creations,
    was_used: AtomicBool,
}

impl Proxy {
    /// Opens a port on loopback for the holder of `token`.
    pub fn open(
        anonymous: kube::Client,
        admin: Api,
        token: &str,
        registrar: Box<dyn Registrar>,
        authority: &Authority,
    ) -> io::Result<Self> {
        let relay = Arc::new(Relay {
            anonymous,
            admin,
            token_digest: fingerprint(token),
            registrar,
            writes: Activity::new(),
            routed_writes: Activity::new(),
            creations: Creations::default(),
            was_used: AtomicBool::new(false),
        });
        let identity = authority.server([]).map_err(io::Error::other)?;
        let tls = identity.acceptor().map_err(io::Error::other)?;
        let shared = relay.clone();
        let service = hyper::service::service_fn(move |request| shared.clone().handle(request));
        let served = serve(Ipv4Addr::LOCALHOST.into(), Some(tls), service)?;
        Ok(Self { served, relay })
    }

    pub fn port(&self) -> u16 {
        self.served.port
    }

    /// The client behind the proxy, which has no credentials.
    pub fn onward_client(&self) -> &kube::Client {
        &self.relay.anonymous
    }

    /// Whether the server has sent any request.
    pub fn was_used(&self) -> bool {
        self.relay.was_used.load(Ordering::Relaxed)
    }

    pub fn creations(&self) -> &Creations {
        &self.relay.creations
    }

    /// How long the server has not written anything, apart from the renewals of its Leases.
    pub fn quiet_time(&self) -> Duration {
        self.relay.writes.quiet_time().unwrap_or_default()
    }

    /// Whether a write of a registration, a policy or a CRD is under way.
    pub fn is_registering(&self) -> bool {
        self.relay.routed_writes.quiet_time().is_none()
    }
}

impl Relay {
    /// Answers one request of the server. An error cuts its connection.
    async fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, BoxError> {
        let (mut head, body) = request.into_parts();
        // On a cluster behind a VPN, an open relay would let this machine's other users in.
        if bearer_token(&head.headers).is_none_or(|sent| fingerprint(sent) != self.token_digest) {
            let message = "admitkit passes on only the requests that have the webhook's own token";
            return Ok(refusal(StatusCode::UNAUTHORIZED, message));
        }
        self.was_used.store(true, Ordering::Relaxed);
        head.headers = end_to_end(head.headers);
        let body = Limited::new(body, LARGEST_REQUEST)
            .collect()
            .await?
            .to_bytes();
        let request = Request::from_parts(head, body);

        let is_lease = request
            .uri()
            .path()
            .starts_with("/apis/coordination.k8s.io/");
        let is_write = request.method() != Method::GET && !is_lease;
        let _write = is_write.then(|| self.writes.begin());
        let Some(target) = Target::of(&request) else {
            return self.pass(request).await;
        };
        let _routed_write = self.routed_writes.begin();
        routed_write::perform(&self, &target, request).await
    }

    /// Sends a request as it is. The answer's body streams, as a watch needs.
    async fn pass(&self, request: Request<Bytes>) -> Result<Response<Body>, BoxError> {
        let uri = request.uri().clone();
        let mut response = self.anonymous.send(request.map(Body::from)).await?;
        if response.status() == StatusCode::CREATED {
            self.creations.note(uri.path());
        }
        for name in [header::CONNECTION, header::TRANSFER_ENCODING] {
            response.headers_mut().remove(name);
        }
        Ok(response)
    }
}

/// Reads the token as the API server does. Python's client writes `bearer` in lower case.
fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let credentials = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let mut words = credentials.trim().split(' ');
    let (scheme, token) = (words.next()?, words.next()?);
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

fn json_response(status: StatusCode, body: &Value) -> Response<Body> {
    let mut response = Response::new(Body::from(body.to_string().into_bytes()));
    *response.status_mut() = status;
    let media = header::HeaderValue::from_static(JSON);
    response.headers_mut().insert(header::CONTENT_TYPE, media);
    response
}

/// A refusal in the API server's own form, which clients know how to show.
fn refusal(status: StatusCode, message: &str) -> Response<Body> {
    let body = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "reason": status.canonical_reason(),
        "code": status.as_u16(),
        "message": message,
    });
    json_response(status, &body)
}
