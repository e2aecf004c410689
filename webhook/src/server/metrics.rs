//! Prometheus metrics.

use std::{sync::atomic::AtomicU64, time::Duration};

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::addresses::prefix::NamedPool;

type Label = (&'static str, &'static str);
type PoolGauge = Family<[(&'static str, String); 1], Gauge<f64, AtomicU64>>;

pub struct Metrics {
    registry: Registry,
    reviews: Family<[Label; 4], Counter>,
    latency: Family<[Label; 2], Histogram, fn() -> Histogram>,
    pool_size: PoolGauge,
    pool_taken: PoolGauge,
    pub malformed: Counter,
    pub certificate_expiry: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        // From 50 µs, for a review without lookups, to 13 s, past the API server's default time limit.
        let latency: fn() -> Histogram = || Histogram::new(exponential_buckets(50e-6, 4.0, 10));
        let mut this = Self {
            registry: Registry::with_prefix("admitkit_webhook"),
            reviews: Family::default(),
            latency: Family::new_with_constructor(latency),
            pool_size: Family::default(),
            pool_taken: Family::default(),
            malformed: Counter::default(),
            certificate_expiry: Gauge::default(),
        };
        let registry = &mut this.registry;
        registry.register("reviews", "Reviews answered", this.reviews.clone());
        registry.register(
            "review_duration_seconds",
            "Time to a verdict",
            this.latency.clone(),
        );
        registry.register(
            "malformed_requests",
            "Requests that were no review",
            this.malformed.clone(),
        );
        registry.register(
            "pool_addresses",
            "Addresses in a pool",
            this.pool_size.clone(),
        );
        registry.register(
            "pool_taken_addresses",
            "Addresses that are stored or claimed",
            this.pool_taken.clone(),
        );
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When the served certificate expires",
            this.certificate_expiry.clone(),
        );
        this
    }

    pub fn reviewed(&self, [kind, hook, operation, verdict]: [&'static str; 4], took: Duration) {
        let (kind, hook) = (("kind", kind), ("hook", hook));
        self.reviews
            .get_or_create(&[kind, hook, ("operation", operation), ("verdict", verdict)])
            .inc();
        self.latency
            .get_or_create(&[kind, hook])
            .observe(took.as_secs_f64());
    }

    #[expect(clippy::cast_precision_loss, reason = "Prometheus has only floats")]
    pub fn render(&self, pools: Vec<(NamedPool, u128)>) -> String {
        self.pool_size.clear();
        self.pool_taken.clear();
        for (NamedPool { name, addresses }, taken) in pools {
            let labels = [("pool", name)];
            self.pool_size
                .get_or_create(&labels)
                .set((addresses.last.0 - addresses.first.0) as f64 + 1.0);
            self.pool_taken.get_or_create(&labels).set(taken as f64);
        }
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a String takes any text");
        text
    }
}
