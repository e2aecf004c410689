//! Turns HTTP requests into verdicts, health and metrics. It knows nothing of sockets.

use std::{fmt::Display, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode, Version, header, request::Parts};
use hyper::body::Body;
use tokio::time::Instant;

use super::{
    body,
    health::{Health, Needs},
    judge::{Case, Judge, Route},
    metrics::Metrics,
    options::Options,
    rejection::{Answer, Rejection, respond, text},
    worker::Worker,
};
use crate::{
    addresses::upkeep::Finalizers,
    cluster::{connection::JSON, lookups::Api},
    kinds::load_balancer,
    sharing::budget::Size,
};

/// The API server's time limit for a hook, when the request does not state it.
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(10);
/// This is well inside Prometheus' default scrape time-out.
const SCRAPE_TIME: Duration = Duration::from_secs(2);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The chosen kinds' hooks, by path.
pub struct Router {
    routes: Vec<(String, Route)>,
    judge: Arc<Judge>,
    /// Each class of size has a thread, so that no review waits for one that is much larger.
    medium_worker: Worker,
    large_worker: Worker,
    health: Health,
    needs: Needs,
    claims_addresses: bool,
    finalizers: Finalizers,
}

impl Router {
    /// Without a client, whatever needs a lookup is refused.
    pub fn new(options: &Options, client: Option<kube::Client>) -> Self {
        let kinds = options.kinds();
        let mut routes = Vec::new();
        for &kind in &kinds {
            for hook in kind.hooks {
                routes.push((kind.path(hook.phase), Route { kind, hook }));
            }
        }
        let judge = Judge {
            api: Api::new(client),
            addresses: load_balancer::allocator(&options.pool_namespace, &options.claim_namespace),
            metrics: Metrics::new(),
        };
        Self {
            routes,
            judge: Arc::new(judge),
            medium_worker: Worker::default(),
            large_worker: Worker::default(),
            health: Health::default(),
            needs: Needs {
                rights: kinds.iter().flat_map(|kind| kind.rights).copied().collect(),
                pool_namespace: options.pool_namespace.clone(),
                claim_namespace: options.claim_namespace.clone(),
            },
            claims_addresses: kinds.iter().any(|kind| kind.claims_addresses()),
            finalizers: options.finalizers(),
        }
    }

    /// Does the background work, for ever. Addresses are given out only while this runs.
    pub async fn keep_up(self: Arc<Self>) {
        let _guard = self.health.guard_upkeep();
        let Judge { api, addresses, .. } = &*self.judge;
        let rights = self.health.watch_rights(api, &self.needs);
        if self.claims_addresses {
            tokio::join!(rights, addresses.keep_up(api, self.finalizers));
        } else {
            rights.await;
        }
    }

    pub(super) fn drain(&self) {
        self.health.drain();
    }

    pub(super) fn note_certificate_expiry(&self, timestamp: i64) {
        self.judge.metrics.set_certificate_expiry(timestamp);
    }

    /// Answers a request to a hook.
    pub async fn review(
        &self,
        request: Request<impl Body<Data = Bytes, Error: Display>>,
    ) -> Answer {
        self.review_with(request, || ()).await
    }

    /// Answers a request, and keeps the result of `on_arrival` from when its body is in.
    pub(super) async fn review_with<Guard>(
        &self,
        request: Request<impl Body<Data = Bytes, Error: Display>>,
        on_arrival: impl FnOnce() -> Guard,
    ) -> Answer {
        let version = request.version();
        let judged = match self.receive(request).await {
            Ok(case) => {
                let _guard = on_arrival();
                self.judge(case).await
            }
            Err(rejection) => Err(rejection),
        };
        let mut answer = match judged {
            Ok(body) => respond(StatusCode::OK, JSON, body),
            Err(rejection) => self.reject(&rejection),
        };
        // The API server would otherwise keep this connection after the Service has left this Pod.
        if self.health.is_draining() && version < Version::HTTP_2 {
            answer
                .headers_mut()
                .insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        answer
    }

    pub(super) fn reject(&self, rejection: &Rejection) -> Answer {
        let status = rejection.status();
        self.judge.metrics.count_rejection(status);
        tracing::warn!(
            status = status.as_u16(),
            "answered a request without a verdict"
        );
        rejection.answer()
    }

    async fn receive(
        &self,
        request: Request<impl Body<Data = Bytes, Error: Display>>,
    ) -> Result<Case, Rejection> {
        let arrival = Instant::now();
        let (head, body) = request.into_parts();
        let route = self.route(&head)?;
        // A fifth of the time is left for a refusal to travel, so that the user sees its cause.
        let deadline = arrival + time_limit(head.uri.query()) * 4 / 5;
        drop(head);

        let allowance = self.judge.api.allowance();
        let body = body::read(body, &allowance, deadline).await?;
        Ok(Case {
            route,
            body,
            allowance,
            arrival,
            deadline,
        })
    }

    fn route(&self, head: &Parts) -> Result<Route, Rejection> {
        let Some((_, route)) = self.routes.iter().find(|(path, _)| path == head.uri.path()) else {
            return Err(Rejection::UnknownPath);
        };
        if head.method != Method::POST {
            return Err(Rejection::WrongMethod);
        }
        if !media_type(head).is_some_and(|media| media.eq_ignore_ascii_case(JSON)) {
            return Err(Rejection::WrongContentType);
        }
        Ok(*route)
    }

    async fn judge(&self, case: Case) -> Result<Bytes, Rejection> {
        let worker = match case.allowance.size() {
            Size::Small => return self.judge.answer(case).await,
            Size::Medium => &self.medium_worker,
            Size::Large => &self.large_worker,
        };
        let judge = self.judge.clone();
        worker.run(async move { judge.answer(case).await }).await
    }

    /// Answers `/healthz`, `/readyz` and `/metrics`.
    pub async fn operate(&self, path: &str) -> Answer {
        let fault = match path {
            "/healthz" => self.health.why_dead(),
            "/readyz" => self.why_unready(),
            "/metrics" => return respond(StatusCode::OK, OPEN_METRICS, self.scrape().await.into()),
            _ => return text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
        };
        match fault {
            Some(fault) => text(StatusCode::SERVICE_UNAVAILABLE, &fault),
            None => text(StatusCode::OK, "ok"),
        }
    }

    fn why_unready(&self) -> Option<String> {
        let is_loading = self.claims_addresses && !self.judge.addresses.is_ready();
        let loading = is_loading.then_some("LoadBalancers and their claims are not listed yet");
        self.health.why_unready().or(loading.map(str::to_owned))
    }

    async fn scrape(&self) -> String {
        let mut pools = Vec::new();
        if self.judge.addresses.is_ready() {
            match self
                .judge
                .addresses
                .usage(&self.judge.api.within(SCRAPE_TIME))
                .await
            {
                Ok(usage) => pools = usage,
                Err(error) => tracing::debug!(%error, "this scrape has no pools"),
            }
        }
        self.judge.metrics.render(pools)
    }
}

/// The content type, without parameters such as the charset.
fn media_type(head: &Parts) -> Option<&str> {
    let content_type = head.headers.get(header::CONTENT_TYPE)?.to_str().ok()?;
    content_type.split(';').next().map(str::trim)
}

/// The API server states its limit as `?timeout=10s`, in whole seconds and at most 30.
fn time_limit(query: Option<&str>) -> Duration {
    let stated = query.and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s'));
    match stated.map(str::parse::<u64>) {
        Some(Ok(seconds)) => Duration::from_secs(seconds.clamp(1, 30)),
        _ => DEFAULT_TIME_LIMIT,
    }
}
