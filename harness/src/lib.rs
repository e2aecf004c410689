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

mod cluster;
mod environment;
#[cfg(feature = "cli")]
mod findings;
mod hooks;
mod host;
mod k8s;
mod library;
mod project;
mod runner;
mod transcript;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

pub use library::error::{Error, Result};
pub use library::{Builder, Environment, Namespace, NamespaceBuilder, Replica, Request, Step};
pub use project::config::Backend;
pub use project::scenario::{Fault, FieldValidation, Outcome};
