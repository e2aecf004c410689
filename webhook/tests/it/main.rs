//! The webhook without a cluster: its router in process, its binary on sockets, and its generated
//! files.

mod authority;
mod binary;
mod requests;

mod crowding;
mod generated;
mod models;
mod reviews;
mod router;
mod serving;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
