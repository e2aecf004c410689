//! One admission webhook server for five resource kinds.
//!
//! Each module uses only those that are declared above it. The rules are in [`kinds`].

pub mod error;

pub mod admission;

pub mod values;

mod sharing;

mod cluster;

mod addresses;

pub mod kinds;

pub mod manifests;

pub mod server;

// The benchmark gives its baselines the same client.
pub use self::cluster::client::direct_client;
