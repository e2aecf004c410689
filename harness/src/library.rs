//! The Rust front: environments for users' own tests.

mod builder;
pub(crate) mod error;
mod namespace;
mod step;
#[cfg(feature = "suite")]
mod suite;

use std::{path::PathBuf, sync::Arc};

pub use self::{
    builder::Builder,
    namespace::{Namespace, Request},
    step::Step,
};
use crate::{
    Result,
    config::NamespaceTemplate,
    environment::{self, Environment as RunningEnvironment},
    runtime, webhook,
};

/// A control plane with manifests installed and webhooks ready.
///
/// Clones share it. It runs on threads of its own, so it outlives any one test's runtime. It stops with the last
/// clone, and at the latest with the process, however that ends.
#[derive(Clone)]
pub struct Environment(Arc<RunningEnvironment>);

impl Environment {
    /// Starts from nothing: no manifests, no webhook, the `local` backend.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A fresh namespace, for one test's requests.
    pub async fn namespace(&self) -> Result<Namespace> {
        self.labelled_namespace::<&str>([]).await
    }

    /// A fresh namespace with labels, for hooks that select by them.
    pub async fn labelled_namespace<S: Into<String>>(
        &self,
        labels: impl IntoIterator<Item = (S, S)>,
    ) -> Result<Namespace> {
        let labels = labels
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        Namespace::open(
            self.0.clone(),
            NamespaceTemplate {
                labels,
                ..NamespaceTemplate::default()
            },
        )
        .await
    }

    /// An admin's client, on the caller's runtime. Hooks see its requests, but nothing records them.
    pub async fn client(&self) -> Result<kube::Client> {
        Ok(self
            .0
            .access()
            .client()
            .await
            .map_err(environment::Error::from)?)
    }

    /// A file with the same access as [`Self::client`].
    pub fn kubeconfig(&self) -> Result<PathBuf> {
        Ok(self.0.kubeconfig().map_err(environment::Error::from)?)
    }

    /// The webhooks' processes, in the order of the config.
    pub fn replicas(&self) -> Vec<Replica> {
        let of = |(webhook, server): (usize, &webhook::Webhook)| {
            (0..server.replicas.len()).map(move |index| Replica {
                environment: self.0.clone(),
                webhook,
                index,
            })
        };
        self.0.webhooks.iter().enumerate().flat_map(of).collect()
    }

    /// Stops it now, for every clone, and waits until its processes and files are gone.
    pub async fn stop(self) {
        runtime::run(async move { _ = self.0.stop().await }).await;
    }
}

/// One process of a webhook, for tests of crashes and restarts.
#[derive(Clone)]
pub struct Replica {
    environment: Arc<RunningEnvironment>,
    webhook: usize,
    index: usize,
}

impl Replica {
    fn parts(&self) -> (&webhook::Replica, &webhook::Webhook) {
        let webhook = &self.environment.webhooks[self.webhook];
        (&webhook.replicas[self.index], webhook)
    }

    /// Sends it SIGKILL. The tap then calls only the others, as a Service would.
    pub async fn kill(&self) {
        let (replica, webhook) = self.parts();
        replica.kill(webhook).await;
    }

    /// Starts it anew, and waits until it is ready.
    pub async fn restart(&self) -> Result<()> {
        let this = self.clone();
        let start = async move { this.parts().0.start(this.parts().1).await };
        Ok(runtime::run(start)
            .await
            .map_err(environment::Error::from)?)
    }

    /// `text` with this process' placeholders filled in, as in `"http://127.0.0.1:{port:health}/metrics"`.
    pub fn fill(&self, text: &str) -> String {
        self.parts().0.fill(text)
    }

    /// All that it has printed since it last started.
    pub fn log(&self) -> String {
        self.parts()
            .0
            .process()
            .map(|process| process.log())
            .unwrap_or_default()
    }
}
