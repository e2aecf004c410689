//! Turns HTTP requests into verdicts, health and metrics. It knows nothing of sockets.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Body;
use tokio::time::{Instant, timeout};

use crate::{
    addresses::Addresses,
    admission::refusal::Refusal,
    admission::review::Review,
    cluster::{Cluster, JSON},
    kinds::{Context, Hook, Kind},
    server::metrics::Metrics,
    server::options::Options,
};

/// The largest review, in bytes: two objects of the API server's 3 MiB, and the envelope.
pub const BODY_LIMIT: usize = 7 << 20;
const BODY_TIME: Duration = Duration::from_secs(10);
/// The API server's time limit for a hook, when the request does not state it.
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(10);
/// Well inside Prometheus' default scrape time-out.
const SCRAPE_TIME: Duration = Duration::from_secs(2);
const TEXT: &str = "text/plain; charset=utf-8";

type Answer = Response<Full<Bytes>>;
type Rejection = (StatusCode, String);

/// The chosen kinds' hooks, by path.
pub struct Router {
    routes: Vec<(String, &'static Kind, &'static Hook)>,
    client: Option<kube::Client>,
    addresses: Addresses,
    claims_addresses: bool,
    draining: AtomicBool,
    pub(super) metrics: Metrics,
}

impl Router {
    /// Without a client, whatever needs a lookup is refused.
    pub fn new(options: &Options, client: Option<kube::Client>) -> Self {
        let kinds = options.kinds();
        let hooks = kinds.iter().flat_map(|&kind| {
            kind.hooks
                .iter()
                .map(move |hook| (kind.path(hook.phase), kind, hook))
        });
        Self {
            routes: hooks.collect(),
            client,
            addresses: Addresses::new(options),
            claims_addresses: kinds.iter().any(|kind| kind.claims_addresses()),
            draining: AtomicBool::new(false),
            metrics: Metrics::new(),
        }
    }

    /// Follows the LoadBalancers and their claims, for ever. Addresses are given out only while this runs.
    pub async fn keep_up(self: Arc<Self>) {
        if let (true, Some(client)) = (self.claims_addresses, &self.client) {
            self.addresses.keep_up(client).await;
        }
    }

    pub(super) fn drain(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    /// Answers a request to a hook.
    pub async fn review<B>(&self, request: Request<B>) -> Answer
    where
        B: Body<Error: std::error::Error + Send + Sync + 'static>,
    {
        let version = request.version();
        let mut answer = self
            .try_review(request)
            .await
            .unwrap_or_else(|(status, message)| {
                self.metrics.malformed.inc();
                tracing::warn!(
                    status = status.as_u16(),
                    "rejected a request that is no review"
                );
                let mut answer = respond(status, TEXT, message + "\n");
                if status == StatusCode::METHOD_NOT_ALLOWED {
                    answer
                        .headers_mut()
                        .insert(header::ALLOW, HeaderValue::from_static("POST"));
                }
                answer
            });
        // The API server would otherwise keep using this connection after the Service has stopped pointing here.
        if self.draining.load(Ordering::Relaxed) && version < Version::HTTP_2 {
            answer
                .headers_mut()
                .insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        answer
    }

    async fn try_review<B>(&self, request: Request<B>) -> Result<Answer, Rejection>
    where
        B: Body<Error: std::error::Error + Send + Sync + 'static>,
    {
        let start = Instant::now();
        let (head, body) = request.into_parts();
        let Some((_, kind, hook)) = self
            .routes
            .iter()
            .find(|(path, ..)| path == head.uri.path())
        else {
            return Err((
                StatusCode::NOT_FOUND,
                "no hook is served at this path; see --kinds".into(),
            ));
        };
        if head.method != Method::POST {
            return Err((
                StatusCode::METHOD_NOT_ALLOWED,
                "a review must be a POST".into(),
            ));
        }
        let media = head
            .headers
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.to_str().ok()?.split(';').next());
        if !media.is_some_and(|media| media.trim().eq_ignore_ascii_case(JSON)) {
            return Err((
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("the content type must be {JSON}"),
            ));
        }
        let body = read(body).await?;
        let malformed = |error: &dyn std::fmt::Display| {
            (
                StatusCode::BAD_REQUEST,
                format!("the body is not an AdmissionReview request: {error}"),
            )
        };
        let text = str::from_utf8(&body).map_err(|error| malformed(&error))?;
        let review: Review = serde_json::from_str(text).map_err(|error| malformed(&error))?;
        let request = &review.request;

        // A fifth of the time is left for the refusal to travel, so that the user sees its cause.
        let deadline = start + time_limit(head.uri.query()) * 4 / 5;
        let mut context = Context {
            cluster: Cluster {
                client: self.client.as_ref(),
                deadline,
            },
            addresses: &self.addresses,
            namespace: &request.namespace,
            dry_run: request.dry_run == Some(true),
            warnings: Vec::new(),
        };
        let name = kind.resource.kind;
        let verdict = match &request.kind {
            Some(sent) if sent.kind != name => Err(Refusal::bad_request(format!(
                "this hook admits {name}, not {}",
                sent.kind
            ))),
            _ if hook.operations.contains(&request.operation) => {
                (kind.admit)(hook.phase, request, &mut context).await
            }
            _ => Ok(None),
        };

        let (phase, operation) = (hook.phase.name(), request.operation.name());
        let (uid, namespace, object) = (&*request.uid, &*request.namespace, &*request.name);
        // Messages quote fields, so they stay out of the log.
        match &verdict {
            Ok(_) => tracing::debug!(
                uid,
                kind = name,
                hook = phase,
                operation,
                namespace,
                name = object,
                "allowed"
            ),
            Err(Refusal { code, .. }) => {
                tracing::info!(
                    uid,
                    kind = name,
                    hook = phase,
                    operation,
                    namespace,
                    name = object,
                    code,
                    "refused"
                );
            }
        }
        self.metrics.reviewed(
            [
                name,
                phase,
                operation,
                if verdict.is_ok() {
                    "allowed"
                } else {
                    "refused"
                },
            ],
            start.elapsed(),
        );
        Ok(respond(
            StatusCode::OK,
            JSON,
            review.answer(&verdict, &context.warnings),
        ))
    }

    /// Answers `/healthz`, `/readyz` and `/metrics`.
    pub async fn operate(&self, path: &str) -> Answer {
        let is_loading = self.claims_addresses && !self.addresses.is_ready();
        match path {
            "/readyz" if self.draining.load(Ordering::Relaxed) => {
                respond(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n")
            }
            "/readyz" if is_loading => respond(
                StatusCode::SERVICE_UNAVAILABLE,
                TEXT,
                "LoadBalancers and their claims are not listed yet\n",
            ),
            "/healthz" | "/readyz" => respond(StatusCode::OK, TEXT, "ok\n"),
            "/metrics" => {
                let cluster = Cluster {
                    client: self.client.as_ref(),
                    deadline: Instant::now() + SCRAPE_TIME,
                };
                let pools = if self.addresses.is_ready() {
                    self.addresses.usage(cluster).await.ok()
                } else {
                    None
                };
                let media = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                respond(
                    StatusCode::OK,
                    media,
                    self.metrics.render(pools.unwrap_or_default()),
                )
            }
            _ => respond(
                StatusCode::NOT_FOUND,
                TEXT,
                "try /healthz, /readyz or /metrics\n",
            ),
        }
    }
}

async fn read<B: Body<Error: std::error::Error + Send + Sync + 'static>>(
    body: B,
) -> Result<Bytes, Rejection> {
    let too_large = || {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a review may have at most {} MiB", BODY_LIMIT >> 20),
        )
    };
    if body.size_hint().lower() > BODY_LIMIT as u64 {
        return Err(too_large());
    }
    match timeout(BODY_TIME, Limited::new(body, BODY_LIMIT).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err((
            StatusCode::BAD_REQUEST,
            format!("cannot read the body: {error}"),
        )),
        Err(_) => Err((
            StatusCode::REQUEST_TIMEOUT,
            format!("the body did not arrive within {BODY_TIME:?}"),
        )),
    }
}

/// The API server states its limit as `?timeout=10s`, in whole seconds and at most 30.
fn time_limit(query: Option<&str>) -> Duration {
    let seconds = query.and_then(|query| {
        query
            .strip_prefix("timeout=")?
            .strip_suffix('s')?
            .parse::<u64>()
            .ok()
    });
    seconds.map_or(DEFAULT_TIME_LIMIT, |seconds| {
        Duration::from_secs(seconds.clamp(1, 30))
    })
}

fn respond(status: StatusCode, media: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Full::new(body.into()));
    *answer.status_mut() = status;
    answer
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(media));
    answer
}
