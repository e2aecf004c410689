//! The environment for the next run, which starts while the user is typing.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use crate::{
    environment::{Environment, Error, StartOptions},
    host::runtime::Task,
    project::Project,
};

/// How much of what a spare was made from may have changed since.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outdated {
    /// Only files in the scenario folder have changed, and a spare holds none of those.
    Nothing,
    /// The webhooks' sources may have changed, and so may the config and the manifests.
    Anything,
}

/// An environment that is starting or waiting.
pub struct Spare {
    /// What it is made from.
    pub project: Arc<Project>,
    start: Task<Result<Environment, Error>>,
    /// When the start ended, well or badly.
    settled: Arc<OnceLock<Instant>>,
}

impl Spare {
    /// Starts an environment in the background.
    pub fn start(project: Arc<Project>) -> Self {
        let settled = Arc::new(OnceLock::new());
        let starting = Environment::start(project.clone(), StartOptions::default());
        let start = Task::spawn({
            let settled = settled.clone();
            async move {
                let result = starting.await;
                settled.get_or_init(Instant::now);
                result
            }
        });
        Self {
            project,
            start,
            settled,
        }
    }

    /// Tells whether its builds and servers had all started by `time`.
    pub fn was_settled_at(&self, time: Instant) -> bool {
        self.settled.get().is_some_and(|settled| *settled < time)
    }

    /// Gives an environment for `project`: this one brought up to date, or else a new one.
    pub async fn take(
        self,
        project: &Arc<Project>,
        outdated: Outdated,
    ) -> Result<Environment, Error> {
        if outdated == Outdated::Anything && !self.project.is_same_as(project) {
            self.discard().await;
        } else if let Some(environment) = self.started().await {
            match outdated {
                Outdated::Nothing => environment.revive().await?,
                Outdated::Anything => environment.rebuild().await?,
            }
            return Ok(environment);
        }
        Environment::start(project.clone(), StartOptions::default()).await
    }

    /// Stops it, so that its servers' ports are free for the next one.
    pub async fn discard(self) {
        if let Some(environment) = self.started().await {
            environment.stop().await;
        }
    }

    /// Waits for the start. If that failed and the cause is still there, the next one reports it.
    async fn started(self) -> Option<Environment> {
        let result = self.start.join().await;
        result
            .inspect_err(|error| tracing::debug!(%error, "the spare did not start"))
            .ok()
    }
}
