//! Tests Kubernetes admission webhooks against a real API server that starts in about a second.
//!
//! An [`Environment`] is a control plane with your manifests installed and your webhook behind them. Each test takes
//! a [`Namespace`], sends requests, and looks at the [`Step`] that each one gives.
//!
//! ```no_run
//! # fn router(_: kube::Client) -> axum::Router { axum::Router::new() }
//! # async fn example() -> admitkit::Result<()> {
//! let env = admitkit::Environment::builder().manifests("deploy").serve(router).start().await?;
//! let widget = serde_json::json!({
//!     "apiVersion": "example.com/v1",
//!     "kind": "Widget",
//!     "metadata": {"name": "a", "labels": {"forbidden": "yes"}},
//! });
//! let step = env.namespace().await?.create(&widget).await?;
//! step.assert_denied("forbidden label");
//! println!("{}", step.transcript());
//! # Ok(())
//! # }
//! ```
//!
//! The features `download` (fetches kube-apiserver and etcd), `suite` (scenario files as cargo tests) and `k3s` can be
//! had one by one with `default-features = false`. Your crate then chooses `k8s-openapi`'s version feature.

// The CLI uses parts of these modules that the library alone does not.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

// Each group uses only the groups above it.

mod causes;
mod config;
mod event;
mod input;
mod manifest;
mod object;
mod scenario;
mod transcript;
mod yaml;

mod binaries;
mod pki;
mod process;
mod runtime;

mod api;
mod cluster;
mod project;

mod install;
mod tap;
mod webhook;

mod environment;

mod runner;

#[cfg(feature = "cli")]
mod audit;
mod check;
#[cfg(feature = "cli")]
mod coverage;
#[cfg(feature = "cli")]
mod finding;
#[cfg(feature = "cli")]
mod fuzz;
mod snapshot;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod error;
mod library;
#[cfg(feature = "cli")]
mod report;

pub use config::Backend;
pub use error::{Error, Result};
pub use library::{Builder, Environment, Namespace, Replica, Request, Step};
pub use scenario::{Fault, Outcome};
