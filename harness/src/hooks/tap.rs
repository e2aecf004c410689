//! The tap: a TLS proxy between the API server and the webhooks, which records the calls of
//! tagged requests.

mod answer;
mod echo;
mod endpoint;
mod judge;
mod patch;
mod recording;
mod trust;
mod upstream;

use std::{
    collections::HashSet,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::Value;

use self::{answer::Answer, recording::Tapes, upstream::Outgoing};
pub(crate) use self::{
    endpoint::Endpoint,
    recording::{Recording, Sighting},
    trust::{Trust, presented_chain},
    upstream::{Upstream, end_to_end},
};
use super::destination::Destination;
use crate::{
    cluster::{self, client::BYPASS},
    host::{
        listen::{BoxError, Served, serve},
        pki::Authority,
        runtime::{lock, random_word},
    },
    k8s::{
        object::Fields,
        registration::{Hook, Phase},
    },
    project::scenario::{Fault, HookFault},
    transcript::{Call, TAG, Verdict},
};

const WRITES_REFUSAL: &str = "admitkit refuses this webhook's writes (`writes: false`)";
const INJECTED: &str = "injected by admitkit";

pub(crate) struct Tap {
    /// This starts every path. Only the API server is told it, so nobody else can use the tap.
    secret: String,
    /// A route's index is its id. Routes never change, so a stored registration always means the
    /// same, also when an older version of it is put back.
    routes: Mutex<Vec<(Arc<Route>, Arc<Upstream>)>>,
    tapes: Tapes,
    /// The names of the marker hooks that have been called.
    markers: Mutex<HashSet<String>>,
    /// The webhooks' own writes, if they are being observed.
    writes: Mutex<Vec<(Instant, String)>>,
}

/// All that the tap needs to know of a hook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    /// The name of the registration or CRD that declares the hook.
    pub owner: String,
    pub hook: String,
    pub phase: Phase,
    pub fails_closed: bool,
    pub timeout: Duration,
    /// Where its author meant its calls to go.
    pub destination: Destination,
}

/// An open port of the tap.
pub(crate) struct Listener {
    /// What every URL at this port starts with.
    pub base: String,
    /// The name or address that the API server dials.
    pub host: String,
    /// What every path starts with.
    pub prefix: String,
    pub served: Served,
}

/// The tag of the request that a review is for; empty if the harness did not send it.
fn tag_of(review: &Value) -> &str {
    review["request"]["userInfo"]["extra"][TAG].text("/0")
}

impl Route {
    pub fn new(hook: &Hook, destination: Destination) -> Self {
        Self {
            owner: hook.owner.clone(),
            hook: hook.name.clone(),
            phase: hook.phase,
            fails_closed: hook.fails_closed,
            timeout: hook.timeout,
            destination,
        }
    }

    /// The record of a call that is under way, which stands if the API server gives up on it.
    fn unanswered(&self, id: usize, request: Value) -> Call {
        Call {
            hook: self.hook.clone(),
            phase: self.phase,
            verdict: Verdict::Broke {
                cause: "no answer in time".into(),
                detail: String::new(),
                protocol: false,
            },
            warnings: Vec::new(),
            request,
            response: Value::Null,
            patched: None,
            lost: Vec::new(),
            injected: false,
            fails_closed: self.fails_closed,
            route: id,
            started: Instant::now(),
            duration: Duration::ZERO,
        }
    }
}

impl Tap {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            secret: random_word(32),
            routes: Mutex::default(),
            tapes: Tapes::default(),
            markers: Mutex::default(),
            writes: Mutex::default(),
        })
    }

    /// Opens a port. Its certificate is for the route's host, and for `alias`.
    pub fn listen(
        self: &Arc<Self>,
        route: &cluster::Route,
        alias: String,
        authority: &Authority,
    ) -> io::Result<Listener> {
        let host = route.host.clone();
        let identity = authority
            .server([alias, host.clone()])
            .map_err(io::Error::other)?;
        let tls = identity.acceptor().map_err(io::Error::other)?;
        let tap = Arc::downgrade(self);
        let service = hyper::service::service_fn(move |request| Self::handle(tap.clone(), request));
        let served = serve(route.listen, Some(tls), service)?;
        let address = match host.parse() {
            Ok(ip) => SocketAddr::new(ip, served.port).to_string(),
            Err(_) => format!("{host}:{}", served.port),
        };
        let prefix = format!("/{}", self.secret);
        Ok(Listener {
            base: format!("https://{address}{prefix}"),
            host,
            prefix,
            served,
        })
    }

    /// The endpoint that leads to a hook. An equal route always gets the same one, so that a
    /// server that writes its registration again changes nothing.
    pub fn add_route(&self, route: Route, upstream: &Arc<Upstream>) -> Endpoint {
        let mut routes = lock(&self.routes);
        let known = routes
            .iter()
            .position(|(known, server)| **known == route && Arc::ptr_eq(server, upstream));
        Endpoint::Hook(known.unwrap_or_else(|| {
            routes.push((Arc::new(route), upstream.clone()));
            routes.len() - 1
        }))
    }

    /// The route with this id, and the server behind it.
    pub fn route(&self, id: usize) -> Option<(Arc<Route>, Arc<Upstream>)> {
        lock(&self.routes).get(id).cloned()
    }

    /// Starts to record the calls of one request, which must carry the recording's tag.
    pub fn record(&self, fault: Option<HookFault>) -> Recording<'_> {
        self.tapes.start(fault, None)
    }

    /// Starts to answer the calls of one request as these earlier ones were, without any webhook.
    pub fn echo(&self, calls: &[Call]) -> Recording<'_> {
        self.tapes.start(None, Some(echo::Echo::of(calls)))
    }

    /// Whether the API server has called [`Endpoint::Marker`] with this name.
    pub fn has_seen(&self, marker: &str) -> bool {
        lock(&self.markers).contains(marker)
    }

    /// When each write of a webhook's was admitted, and what it was.
    pub fn take_writes(&self) -> Vec<(Instant, String)> {
        std::mem::take(&mut lock(&self.writes))
    }

    /// Sends a review straight to the hook of an earlier call.
    pub async fn replay(&self, earlier: &Call, review: Value) -> Call {
        let (route, upstream) = lock(&self.routes)[earlier.route].clone();
        let outgoing = Outgoing::of_review(&review);
        let mut call = route.unanswered(earlier.route, review);
        let exchange = upstream.post(&route.destination, outgoing);
        if let Ok(answer) = tokio::time::timeout(route.timeout, exchange).await {
            judge::judge(&mut call, &answer);
        }
        call
    }

    /// Answers one request of the API server. An error cuts its connection.
    async fn handle(
        tap: Weak<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, BoxError> {
        let tap = tap.upgrade().ok_or("the environment has stopped")?;
        let (head, body) = request.into_parts();
        let Some(endpoint) = tap.endpoint_at(head.uri.path()) else {
            return Ok(Answer::plain(StatusCode::NOT_FOUND, "").into());
        };
        let body = body.collect().await?.to_bytes();
        let review: Value = serde_json::from_slice(&body)?;
        let answer = match endpoint {
            Endpoint::Hook(id) => {
                let outgoing = Outgoing::relayed(head, body);
                tap.forward(id, outgoing, review).await?
            }
            Endpoint::Marker(name) => {
                if let Some(tape) = tap.tapes.find(tag_of(&review)) {
                    lock(&tape).note_sighting(&name, &review);
                }
                lock(&tap.markers).insert(name);
                Answer::allowing(&review)
            }
            Endpoint::RefuseWrites => Answer::refusing(&review, WRITES_REFUSAL),
            Endpoint::NoteWrites => {
                tap.note_write(&review["request"]);
                Answer::allowing(&review)
            }
        };
        Ok(answer.into())
    }

    /// The endpoint at a whole path, if that starts with the secret.
    pub fn endpoint_at(&self, path: &str) -> Option<Endpoint> {
        Endpoint::at(path.strip_prefix('/')?.strip_prefix(&self.secret)?)
    }

    fn note_write(&self, request: &Value) {
        if request["dryRun"] == true {
            return;
        }
        let operation = request.text("/operation");
        let resource = request.text("/resource/resource");
        lock(&self.writes).push((Instant::now(), format!("{operation} of {resource}")));
    }

    /// Passes a review on to its hook, and records the call if its request is tagged.
    async fn forward(
        &self,
        id: usize,
        outgoing: Outgoing,
        review: Value,
    ) -> Result<Answer, BoxError> {
        let (route, upstream) = self.route(id).ok_or("no such hook")?;
        let tag = tag_of(&review);
        let tape = self.tapes.find(tag);
        // A starting webhook may write objects that it also admits, and would wait for itself.
        let would_wait = tape.is_none() && upstream.is_starting();
        if route.phase != Phase::Conversion && (tag == BYPASS || would_wait) {
            return Ok(Answer::allowing(&review));
        }
        let Some(tape) = tape else {
            return Ok(upstream.post(&route.destination, outgoing).await?);
        };

        if let Some(answer) = lock(&tape).echo(id, &review) {
            return Ok(answer);
        }
        let (index, fault) = lock(&tape).begin(route.unanswered(id, review));
        let answer = match fault {
            None => upstream.post(&route.destination, outgoing).await,
            Some(Fault::Timeout) => std::future::pending().await,
            Some(Fault::Error) => Ok(Answer::plain(StatusCode::INTERNAL_SERVER_ERROR, INJECTED)),
            Some(Fault::Drop) => Err("dropped by admitkit".into()),
            Some(Fault::Garbage) => Ok(Answer::json(INJECTED)),
        };
        if let Some(call) = lock(&tape).call(index) {
            judge::judge(call, &answer);
        }
        Ok(answer?)
    }
}
