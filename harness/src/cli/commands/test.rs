//! `admitkit test`.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Exit,
    arguments::{Cluster, Test},
    run::{self, Events, Work},
};
use crate::{
    check::check,
    coverage::{Coverage, dead_rules},
    environment::{Environment, Error},
    event::{Case, End, Event, Status},
    input::{Problem, shown},
    project::Project,
    report::{Reporter, say},
    runner::runs_alone,
    runtime::lock,
    scenario::Scenario,
    snapshot::Snapshots,
};

pub struct Suite<'a> {
    options: &'a Test,
    all: Vec<Scenario>,
    pub chosen: Vec<Scenario>,
    /// Only the first version of a matrix writes snapshots, and the others must agree with it.
    may_update: AtomicBool,
}

pub async fn test(cluster: &Cluster, options: &Test) -> Result<Exit, Exit> {
    let reporter = Reporter::new(&options.selection.report, options.selection.verbose);
    let (project, scenarios) = run::load(cluster, &reporter).await?;
    let suite = Suite::new(&project, scenarios, options)?;
    if suite.chosen.is_empty() {
        say("Skipped", "this shard has no scenario");
        reporter.finish()?;
        return Ok(Exit::Passed);
    }
    run::on_each_version(cluster, project, reporter, &suite).await
}

impl<'a> Suite<'a> {
    pub fn new(project: &Project, all: Vec<Scenario>, options: &'a Test) -> Result<Self, Problem> {
        let chosen = run::select(project, &all, &options.selection)?
            .into_iter()
            .enumerate();
        let chosen = chosen
            .filter(|(index, _)| options.shard.is_none_or(|shard| shard.has(*index)))
            .map(|(_, scenario)| scenario);
        Ok(Self {
            options,
            chosen: chosen.collect(),
            all,
            may_update: AtomicBool::new(options.update),
        })
    }

    fn orphans(&self, snapshots: &Snapshots) -> Vec<String> {
        let describe =
            |path: std::path::PathBuf| match self.options.prune.then(|| Snapshots::remove(&path)) {
                None => format!("{} has no scenario; --prune deletes it", shown(&path)),
                Some(Ok(())) => format!("{} had no scenario, and is deleted", shown(&path)),
                Some(Err(error)) => format!(
                    "{} has no scenario, but cannot be deleted: {error}",
                    shown(&path)
                ),
            };
        snapshots
            .orphans(&self.all)
            .into_iter()
            .map(describe)
            .collect()
    }
}

impl Work for Suite<'_> {
    fn cases(&self) -> (&'static str, usize) {
        ("scenario", self.chosen.len())
    }

    async fn run(&self, environment: &Arc<Environment>, events: &Events) -> Result<End, Error> {
        let project = &environment.project;
        let snapshots = Snapshots::new(
            &project.config,
            self.may_update.swap(false, Ordering::Relaxed),
        );
        let coverage = Mutex::new(Coverage::new(project));
        let report = async |case: Case, namespace: &str| {
            let is_paused = case.status == Status::Failed && self.options.pause_on_failure;
            case.steps
                .iter()
                .for_each(|record| lock(&coverage).add(record));
            let _ = events.send(Event::Finished(case));
            if is_paused {
                let _ = events.send(Event::Paused {
                    namespace: namespace.to_owned(),
                    kubeconfig: environment.kubeconfig()?,
                });
                enter().await;
            }
            Ok::<_, Error>(())
        };
        // Those that run alone go first, while there is nothing to clear away for them.
        let (alone, together): (Vec<_>, Vec<_>) = self
            .chosen
            .iter()
            .partition(|scenario| runs_alone(environment, scenario));
        let jobs = if self.options.pause_on_failure {
            1
        } else {
            self.options.jobs.get()
        };
        for (scenarios, jobs) in [(alone, 1), (together, jobs)] {
            let run = async |scenario| check(environment, &snapshots, scenario, &report).await?;
            stream::iter(scenarios)
                .map(|scenario| run(scenario))
                .buffer_unordered(jobs)
                .try_collect::<()>()
                .await?;
        }

        let mut end = End {
            warnings: self.orphans(&snapshots),
            ..End::default()
        };
        if !project.config.is_deployed() {
            end.warnings
                .extend(dead_rules(project, &environment.installer.discovery()));
            if self.chosen.len() == self.all.len() {
                let unused = |index| {
                    format!(
                        "{}: this mask met no value",
                        project.config.place.at("mask").at(index)
                    )
                };
                end.warnings
                    .extend(lock(&environment.log_redactor).unused_masks().map(unused));
                end.coverage =
                    std::mem::replace(&mut *lock(&coverage), Coverage::new(project)).rows();
            }
        }
        Ok(end)
    }
}

/// Waits for a line on standard input. Without one, only a signal ends the pause.
async fn enter() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| sender.send(std::io::stdin().read_line(&mut String::new())));
    if !matches!(receiver.await, Ok(Ok(1..))) {
        std::future::pending::<()>().await;
    }
}
