//! Prometheus metrics.

use std::{sync::atomic::AtomicU64, time::Duration};

use http::StatusCode;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use crate::{
    addresses::prefix::NamedPool,
    admission::review::{Operation, Verdict},
    kinds::{kind::Kind, rules::Phase},
};

type Label = (&'static str, &'static str);
type PoolGauge = Family<[(&'static str, String); 1], Gauge<f64, AtomicU64>>;

pub struct Metrics {
    reviews: Family<[Label; 4], Counter>,
    durations: Family<[Label; 2], Histogram, fn() -> Histogram>,
    malformed: Counter,
    shed: Counter,
    pool_sizes: PoolGauge,
    pool_takings: PoolGauge,
    certificate_expiry: Gauge,
    registry: Registry,
}

/// Its buckets run from 50 µs, for a review without lookups, to past the default time limit.
fn duration_histogram() -> Histogram {
    Histogram::new(exponential_buckets(50e-6, 4.0, 10))
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("admitkit_webhook");
        let durations = Family::new_with_constructor(duration_histogram as fn() -> Histogram);
        registry.register(
            "review_duration_seconds",
            "Time to a verdict",
            durations.clone(),
        );
        Self {
            reviews: register(&mut registry, "reviews", "Reviews answered"),
            durations,
            malformed: register(
                &mut registry,
                "malformed_requests",
                "Requests that were no review",
            ),
            shed: register(
                &mut registry,
                "shed_requests",
                "Requests that found no room in time",
            ),
            pool_sizes: register(&mut registry, "pool_addresses", "Addresses in a pool"),
            pool_takings: register(
                &mut registry,
                "pool_taken_addresses",
                "Addresses that are stored or claimed",
            ),
            certificate_expiry: register(
                &mut registry,
                "certificate_expiry_timestamp_seconds",
                "When the served certificate expires",
            ),
            registry,
        }
    }

    pub fn count_review(
        &self,
        kind: &Kind,
        phase: Phase,
        operation: Operation,
        verdict: &Verdict,
        took: Duration,
    ) {
        let kind = ("kind", kind.resource.kind);
        let hook = ("hook", phase.name());
        let operation = ("operation", operation.name());
        let verdict = (
            "verdict",
            if verdict.is_ok() {
                "allowed"
            } else {
                "refused"
            },
        );
        self.reviews
            .get_or_create(&[kind, hook, operation, verdict])
            .inc();
        self.durations
            .get_or_create(&[kind, hook])
            .observe(took.as_secs_f64());
    }

    pub fn count_rejection(&self, status: StatusCode) {
        if status.is_client_error() {
            self.malformed.inc();
        } else {
            self.shed.inc();
        }
    }

    pub fn set_certificate_expiry(&self, timestamp: i64) {
        self.certificate_expiry.set(timestamp);
    }

    /// The text of a scrape, with these pools and the number of their addresses that are taken.
    #[expect(clippy::cast_precision_loss, reason = "Prometheus has only floats")]
    pub fn render(&self, pools: Vec<(NamedPool, u128)>) -> String {
        // A pool that has gone must not keep its last figures.
        self.pool_sizes.clear();
        self.pool_takings.clear();
        for (NamedPool { name, addresses }, taken) in pools {
            let labels = [("pool", name)];
            // All of IPv6 has one address more than a u128 can count.
            let size = (addresses.last.0 - addresses.first.0) as f64 + 1.0;
            self.pool_sizes.get_or_create(&labels).set(size);
            self.pool_takings.get_or_create(&labels).set(taken as f64);
        }
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a String takes any text");
        text
    }
}
