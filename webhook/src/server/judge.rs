//! Turns the body of a review into the body of its answer.

use bytes::Bytes;
use tokio::time::Instant;

use super::{body, metrics::Metrics, rejection::Rejection};
use crate::{
    addresses::allocator::Allocator,
    admission::{
        json,
        object::LONGEST_NAME,
        refusal::Refusal,
        review::{Request, Review, Verdict},
    },
    cluster::lookups::Api,
    kinds::{
        kind::{Hook, Kind},
        rules::Context,
    },
    sharing::budget::Allowance,
};

/// The rules of a review with up to this many bytes take too little time to be worth a queue.
const LARGEST_QUICK: usize = 4 << 10;

/// What a path leads to.
#[derive(Clone, Copy)]
pub struct Route {
    pub kind: &'static Kind,
    pub hook: &'static Hook,
}

/// A review that has arrived whole.
pub struct Case {
    pub route: Route,
    pub body: Vec<u8>,
    pub allowance: Allowance,
    pub arrival: Instant,
    /// Lookups end at this time.
    pub deadline: Instant,
}

/// What every review is judged with.
pub struct Judge {
    pub api: Api,
    pub addresses: Allocator,
    pub metrics: Metrics,
}

impl Judge {
    pub async fn answer(&self, case: Case) -> Result<Bytes, Rejection> {
        let text = json::shorten_strings(String::from_utf8(case.body).map_err(malformed)?);
        let review: Review = serde_json::from_str(&text).map_err(malformed)?;
        let request = &review.request;
        let mut context = Context {
            request,
            cluster: self.api.until(case.deadline, case.allowance),
            addresses: &self.addresses,
            warnings: Vec::new(),
        };
        if text.len() > LARGEST_QUICK {
            context.cluster.give_way(&request.namespace).await;
        }
        let verdict = decide(case.route, &mut context).await;

        log(case.route, request, &verdict);
        let Route { kind, hook } = case.route;
        let took = case.arrival.elapsed();
        self.metrics
            .count_review(kind, hook.phase, request.operation, &verdict, took);

        let answer = review.answer(&verdict, &context.warnings);
        Ok(body::hold(answer, context.cluster.allowance))
    }
}

fn malformed(error: impl std::error::Error) -> Rejection {
    Rejection::Malformed(error.to_string())
}

async fn decide(Route { kind, hook }: Route, context: &mut Context<'_>) -> Verdict {
    let admitted = kind.resource.kind;
    if let Some(sent) = &context.request.kind
        && sent.kind != admitted
    {
        let message = format!("this hook admits {admitted}, not {}", sent.kind);
        return Err(Refusal::bad_request(message));
    }
    // A registration may be wider than ours, as that of a later release is during an upgrade.
    if !hook.operations.contains(&context.request.operation) {
        return Ok(None);
    }
    (kind.admit)(hook.phase, context).await
}

/// Messages quote fields, which may be secret, so they stay out of the log.
fn log(route: Route, request: &Request, verdict: &Verdict) {
    let kind = route.kind.resource.kind;
    let hook = route.hook.phase.name();
    let operation = request.operation.name();
    let [uid, namespace, name] = [&request.uid, &request.namespace, &request.name].map(|text| {
        // A name reaches a mutating hook unchecked.
        &text[..text.floor_char_boundary(LONGEST_NAME)]
    });
    match verdict {
        Ok(_) => tracing::debug!(uid, kind, hook, operation, namespace, name, "allowed"),
        Err(Refusal { code, .. }) => {
            tracing::info!(uid, kind, hook, operation, namespace, name, code, "refused");
        }
    }
}
