//! One process of a webhook.

use std::fmt;

use super::Environment;
use crate::{Result, environment, hooks::server, host::runtime};

/// One process of a webhook, for tests of crashes and restarts.
#[derive(Clone)]
pub struct Replica {
    environment: Environment,
    /// The position of its entry in the config's `webhooks`.
    webhook: usize,
    index: usize,
}

impl Replica {
    pub(super) fn new(environment: Environment, webhook: usize, index: usize) -> Self {
        Self {
            environment,
            webhook,
            index,
        }
    }

    fn server(&self) -> &server::Webhook {
        &self.environment.running.webhooks[self.webhook]
    }

    fn replica(&self) -> &server::Replica {
        &self.server().replicas[self.index]
    }

    /// Keeps the other tests of a shared environment from meeting a webhook that is down.
    async fn go_alone(&self) -> Result<()> {
        if let Some(lease) = self.environment.lease() {
            runtime::run(async move { lease.go_alone().await }).await?;
        }
        Ok(())
    }

    /// Sends it SIGKILL. The tap then calls only the others, as a Service would.
    pub async fn kill(&self) {
        if let Err(error) = self.go_alone().await {
            tracing::warn!(%error, "killing a replica that other tests may be using");
        }
        self.replica().kill(self.server()).await;
    }

    /// Starts it anew, and waits until it is ready.
    pub async fn restart(&self) -> Result<()> {
        self.go_alone().await?;
        let this = self.clone();
        let started = runtime::run(async move { this.replica().start(this.server()).await });
        Ok(started.await.map_err(environment::Error::from)?)
    }

    /// Fills in this process' placeholders, as in `"http://127.0.0.1:{port:health}/metrics"`.
    pub fn fill(&self, text: &str) -> String {
        self.replica().fill(text)
    }

    /// All that it has printed since it last started.
    pub fn log(&self) -> String {
        let process = self.replica().process();
        process.map(|process| process.log()).unwrap_or_default()
    }
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replica")
            .field("webhook", &self.webhook)
            .field("index", &self.index)
            .finish_non_exhaustive()
    }
}
