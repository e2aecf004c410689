//! The tap: a TLS proxy between the API server and the webhooks, which records the calls of tagged requests.

mod judge;
mod listen;
mod upstream;

use std::{
    collections::{HashMap, HashSet},
    io,
    net::SocketAddr,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::{Value, json};

use self::upstream::Answer;
pub(crate) use self::{listen::serve_plain, upstream::Upstream};
use crate::{
    api::{BYPASS, JSON},
    cluster::Route,
    manifest::{Hook, Phase},
    object::Fields,
    pki::Authority,
    runtime::{Task, lock, random_word},
    scenario::{Fault, HookFault},
    transcript::{Call, TAG, Verdict},
};

/// Why the API server's connection is cut instead of answered.
type Cut = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Tap {
    /// Starts every path. Only the API server is told it, so nobody else can use the tap.
    secret: String,
    hooks: Mutex<Vec<Arc<Routed>>>,
    recordings: Mutex<HashMap<String, Arc<Mutex<Tape>>>>,
    next_tag: AtomicU64,
    markers: Mutex<HashSet<String>>,
    /// The webhooks' own writes, if they are being observed.
    writes: Mutex<Vec<(Instant, String)>>,
}

struct Routed {
    hook: Hook,
    upstream: Arc<Upstream>,
}

#[derive(Default)]
struct Tape {
    fault: Option<HookFault>,
    calls: Vec<Call>,
}

/// One request's calls.
pub(crate) struct Recording<'a> {
    tap: &'a Tap,
    pub tag: String,
    tape: Arc<Mutex<Tape>>,
}

/// An open port of the tap.
pub(crate) struct Listener {
    /// What every URL by this route starts with.
    pub base: String,
    _task: Task,
}

impl Tap {
    pub fn new() -> Arc<Self> {
        let (hooks, recordings, next_tag, markers, writes) = Default::default();
        Arc::new(Self {
            secret: random_word(32),
            hooks,
            recordings,
            next_tag,
            markers,
            writes,
        })
    }

    pub fn listen(self: &Arc<Self>, route: &Route, authority: &Authority) -> io::Result<Listener> {
        let identity = authority
            .server([route.host.clone()])
            .map_err(io::Error::other)?;
        let tap = Arc::downgrade(self);
        let service = hyper::service::service_fn(move |request| Self::answer(tap.clone(), request));
        let (port, task) = listen::serve(
            route.listen,
            Some(identity.acceptor().map_err(io::Error::other)?),
            service,
        )?;
        let address = route
            .host
            .parse()
            .map_or(format!("{}:{port}", route.host), |ip| {
                SocketAddr::new(ip, port).to_string()
            });
        Ok(Listener {
            base: format!("https://{address}/{}", self.secret),
            _task: task,
        })
    }

    /// The path, below a listener's base, that leads to `hook`.
    pub fn route(&self, hook: Hook, upstream: Arc<Upstream>) -> String {
        let mut hooks = lock(&self.hooks);
        hooks.push(Arc::new(Routed { hook, upstream }));
        format!("/hook/{}", hooks.len() - 1)
    }

    pub fn record(&self, fault: Option<HookFault>) -> Recording<'_> {
        let tag = format!("step-{:08}", self.next_tag.fetch_add(1, Ordering::Relaxed));
        let tape = Arc::new(Mutex::new(Tape {
            fault,
            calls: Vec::new(),
        }));
        lock(&self.recordings).insert(tag.clone(), tape.clone());
        Recording {
            tap: self,
            tag,
            tape,
        }
    }

    /// Whether the API server has called `/marker/<name>`.
    pub fn has_seen(&self, marker: &str) -> bool {
        lock(&self.markers).contains(marker)
    }

    /// When each write of a webhook's was admitted, and what it was.
    pub fn take_writes(&self) -> Vec<(Instant, String)> {
        std::mem::take(&mut lock(&self.writes))
    }

    /// Sends a review straight to the hook of an earlier call.
    pub async fn replay(&self, call: &Call, review: Value) -> Call {
        let routed = lock(&self.hooks)[call.route].clone();
        let body = review.to_string().into();
        let mut call = Self::unanswered(&routed.hook, call.route, review);
        let limit = std::time::Duration::from_secs(
            routed.hook.declaration["timeoutSeconds"]
                .as_u64()
                .unwrap_or(10),
        );
        if let Ok(answer) = tokio::time::timeout(
            limit,
            routed.upstream.post(&routed.hook.target.path, "", body),
        )
        .await
        {
            judge::judge(&mut call, &answer);
        }
        call
    }

    /// The record of a call that is still under way, which stands if the API server gives up on it.
    fn unanswered(hook: &Hook, route: usize, request: Value) -> Call {
        Call {
            hook: hook.name.clone(),
            phase: hook.phase,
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
            fails_closed: hook.fails_closed,
            route,
            started: Instant::now(),
            duration: std::time::Duration::ZERO,
        }
    }

    async fn answer(
        tap: Weak<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Cut> {
        let tap = tap.upgrade().ok_or("the environment has stopped")?;
        let (head, body) = request.into_parts();
        let Some(path) = head
            .uri
            .path()
            .strip_prefix('/')
            .and_then(|path| path.strip_prefix(&tap.secret))
        else {
            return Answer::plain(StatusCode::NOT_FOUND, "").into_response();
        };
        let body = body.collect().await?.to_bytes();
        let review: Value = serde_json::from_slice(&body)?;
        let answer = match path.trim_start_matches('/').split_once('/') {
            Some(("hook", route)) => {
                tap.forward(
                    route.parse()?,
                    head.uri.query().unwrap_or_default(),
                    body,
                    review,
                )
                .await?
            }
            Some(("marker", name)) => {
                lock(&tap.markers).insert(name.to_owned());
                verdict(&review, None)
            }
            Some(("writes", "refuse")) => verdict(
                &review,
                Some("admitkit refuses this webhook's writes (`writes: false`)"),
            ),
            Some(("writes", _)) => {
                let request = &review["request"];
                if request["dryRun"] != true {
                    let write = format!(
                        "{} of {}",
                        request.text("/operation"),
                        request.text("/resource/resource")
                    );
                    lock(&tap.writes).push((Instant::now(), write));
                }
                verdict(&review, None)
            }
            _ => Answer::plain(StatusCode::NOT_FOUND, ""),
        };
        answer.into_response()
    }

    async fn forward(
        &self,
        route: usize,
        query: &str,
        body: Bytes,
        review: Value,
    ) -> Result<Answer, Cut> {
        let routed = lock(&self.hooks)
            .get(route)
            .cloned()
            .ok_or("no such hook")?;
        let Routed { hook, upstream } = &*routed;
        let tag = review["request"]["userInfo"]["extra"][TAG][0]
            .as_str()
            .unwrap_or_default();
        let tape = lock(&self.recordings).get(tag).cloned();
        // A starting webhook may write objects that it also admits, and would wait for itself.
        if hook.phase != Phase::Conversion
            && (tag == BYPASS || (tape.is_none() && upstream.is_starting()))
        {
            return Ok(verdict(&review, None));
        }
        let Some(tape) = tape else {
            return Ok(upstream.post(&hook.target.path, query, body).await?);
        };

        let (index, fault) = {
            let mut tape = lock(&tape);
            let fault = tape
                .fault
                .as_ref()
                .filter(|fault| fault.hook == hook.name)
                .map(|fault| fault.with);
            tape.calls.push(Call {
                injected: fault.is_some(),
                ..Self::unanswered(hook, route, review)
            });
            (tape.calls.len() - 1, fault)
        };
        let answer = match fault {
            None => upstream.post(&hook.target.path, query, body).await,
            Some(Fault::Timeout) => std::future::pending().await,
            Some(Fault::Error) => Ok(Answer::plain(
                StatusCode::INTERNAL_SERVER_ERROR,
                "injected by admitkit",
            )),
            Some(Fault::Drop) => Err("dropped by admitkit".into()),
            Some(Fault::Garbage) => Ok(Answer::json("injected by admitkit")),
        };
        if let Some(call) = lock(&tape).calls.get_mut(index) {
            judge::judge(call, &answer);
        }
        Ok(answer?)
    }
}

/// The tap's own answer to a review.
fn verdict(review: &Value, refusal: Option<&str>) -> Answer {
    let mut response = json!({"uid": review["request"]["uid"], "allowed": refusal.is_none()});
    if let Some(message) = refusal {
        response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message});
    }
    Answer::json(
        json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}).to_string(),
    )
}

impl Answer {
    fn json(body: impl Into<Bytes>) -> Self {
        Self {
            status: StatusCode::OK,
            media: Some(http::HeaderValue::from_static(JSON)),
            body: body.into(),
        }
    }

    fn plain(status: StatusCode, body: &'static str) -> Self {
        Self {
            status,
            media: Some(http::HeaderValue::from_static("text/plain")),
            body: body.into(),
        }
    }

    fn into_response(self) -> Result<Response<Full<Bytes>>, Cut> {
        let response = self
            .media
            .into_iter()
            .fold(Response::builder(), |r, media| {
                r.header(http::header::CONTENT_TYPE, media)
            });
        Ok(response.status(self.status).body(Full::new(self.body))?)
    }
}

impl Recording<'_> {
    pub fn finish(self) -> Vec<Call> {
        let mut calls = std::mem::take(&mut lock(&self.tape).calls);
        calls
            .iter_mut()
            .filter(|call| call.duration.is_zero())
            .for_each(|call| call.duration = call.started.elapsed());
        calls
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        lock(&self.tap.recordings).remove(&self.tag);
    }
}
