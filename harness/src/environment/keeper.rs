//! Holds a started control plane for a project, hands it to a run, and starts the next.

use std::{io::Write, os::unix::net::UnixStream, sync::Arc, time::Duration};

use tokio::{
    io::AsyncReadExt,
    time::{Instant, sleep_until, timeout},
};

use super::{Environment, Error, plan::Plan, start};
use crate::{
    cluster::backends::local::{
        self,
        handover::{Counter, Offer},
    },
    host::causes::causes,
    project::{Project, source::Problems},
};

/// Starting a plane takes all of a small machine, so a short run gets to finish first.
const HEAD_START: Duration = Duration::from_secs(1);

/// A plane that holds a project's foundation, and that nobody has used.
struct ReadyPlane {
    key: String,
    environment: Environment,
}

pub struct Keeper {
    /// There is none while the project has a mistake.
    plane: Option<ReadyPlane>,
    /// This is dropped after the plane, since `down` waits for its folder to go.
    counter: Arc<Counter>,
}

impl Keeper {
    /// Returns once the first plane is ready.
    pub async fn start(project: Project) -> Result<Self, Error> {
        let mut keeper = Self {
            plane: None,
            counter: Arc::new(Counter::open(&project.config.root)?),
        };
        keeper.hold_plane_for(project).await?;
        Ok(keeper)
    }

    /// Serves runs until none has come for `idle_time`. `read` reads the project as it is now.
    pub async fn serve(
        mut self,
        idle_time: Duration,
        read: impl AsyncFn() -> Result<Project, Problems>,
    ) -> Result<(), Error> {
        let counter = self.counter.clone();
        let mut deadline = Instant::now() + idle_time;
        loop {
            let (connection, key) = tokio::select! {
                biased;
                error = self.failure() => {
                    // A plane that keeps dying must not be started over and over. A run will ask.
                    tracing::warn!(%error, "the ready plane has failed");
                    self.withdraw();
                    continue;
                }
                request = counter.next_request() => request?,
                () = sleep_until(deadline) => return Ok(()),
            };
            counter.closed_during(self.answer(connection, &key)).await;
            let renewal = async { self.hold_plane_for(read().await?).await };
            if let Err(error) = counter.closed_during(Box::pin(renewal)).await {
                // Each run meets the same mistake, and reports it.
                tracing::warn!(cause = causes(&error), "cannot prepare a plane");
            }
            deadline = Instant::now() + idle_time;
        }
    }

    async fn failure(&self) -> crate::cluster::Error {
        match &self.plane {
            Some(plane) => plane.environment.cluster.failure().await,
            None => std::future::pending().await,
        }
    }

    /// Starts a plane for the project, unless the one that is ready will do.
    async fn hold_plane_for(&mut self, project: Project) -> Result<(), Error> {
        let foundation = Plan::new(&project).foundation();
        let key = local::key(&project.config, &foundation).await?;
        if self.plane.as_ref().is_some_and(|plane| plane.key == key) {
            return Ok(());
        }
        self.withdraw();
        let environment = Box::pin(start::start_plane(Arc::new(project))).await?;
        self.counter.link(&key)?;
        self.plane = Some(ReadyPlane { key, environment });
        Ok(())
    }

    /// Stops offering the plane. It ends when it is dropped, unless it has been handed over.
    fn withdraw(&mut self) -> Option<ReadyPlane> {
        let plane = self.plane.take()?;
        self.counter.unlink(&plane.key);
        Some(plane)
    }

    /// Hands the plane over if it is the one that is asked for, and gives that run a head start.
    async fn answer(&mut self, mut connection: tokio::net::UnixStream, key: &str) {
        let is_ready = self.plane.as_ref().is_some_and(|plane| plane.key == key);
        if is_ready && let Some(ReadyPlane { environment, .. }) = self.withdraw() {
            match connection
                .into_std()
                .and_then(|run| hand_over(&environment, run))
            {
                Ok(()) => _ = timeout(HEAD_START, environment.cluster.failure()).await,
                Err(error) => tracing::warn!(%error, "cannot hand the plane over"),
            }
        } else if key.is_empty() {
            // The read ends when the run does.
            _ = timeout(HEAD_START, connection.read_u8()).await;
        }
    }
}

/// Ties the plane to the run before the run hears of it, so that the keeper may die at any moment.
fn hand_over(environment: &Environment, mut run: UnixStream) -> std::io::Result<()> {
    run.set_nonblocking(false)?;
    run.write_all(b"\n")?;
    let processes = environment.cluster.processes();
    for process in &processes {
        process.pass_on(&run)?;
    }
    environment.scratch.pass_on(&run)?;
    let offer = Offer {
        access: environment.cluster.access.clone(),
        folder: environment.folder().to_owned(),
        processes: processes.iter().map(|process| process.id()).collect(),
    };
    let line = serde_json::to_string(&offer)? + "\n";
    run.write_all(line.as_bytes())
}
