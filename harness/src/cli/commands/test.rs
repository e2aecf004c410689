//! `admitkit test`.

mod shard;
mod watch;

use std::{
    num::NonZeroUsize,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::{StreamExt, TryStreamExt, stream};

use self::shard::Shard;
use crate::{
    check::check,
    cli::{
        arguments::{GlobalArgs, Selection},
        exit::Exit,
        report::{Reporter, say},
        run::{self, Events, Work},
        signals,
    },
    coverage::{Coverage, dead_rules},
    environment::{Environment, Error},
    event::{Case, End, Event, Status},
    input::{Problem, shown},
    project::Project,
    runner::runs_alone,
    runtime::lock,
    scenario::Scenario,
    snapshot::Snapshots,
};

/// Runs scenarios and compares their snapshots
#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "flags")]
pub struct Args {
    #[command(flatten)]
    pub selection: Selection,
    /// Accepts new and changed snapshots; an unmet `expect` still fails
    #[arg(long, short)]
    pub update: bool,
    /// Deletes the snapshots whose scenario is gone
    #[arg(long)]
    pub prune: bool,
    /// Runs again on each save
    #[arg(long, short, conflicts_with_all = ["pause_on_failure", "prune"])]
    pub watch: bool,
    /// How many scenarios run at once
    #[arg(long, short, value_name = "N", default_value = "8")]
    pub jobs: NonZeroUsize,
    /// Runs the I-th of N equal parts, counted from 1
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Keeps a failed scenario's objects, prints a kubeconfig, and waits
    #[arg(long)]
    pub pause_on_failure: bool,
}

pub async fn run(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    if args.watch {
        signals::until_stopped(watch::watch(global, args)).await
    } else {
        signals::until_stopped(test(global, args)).await
    }
}

pub struct Suite<'a> {
    options: &'a Args,
    all: Vec<Scenario>,
    pub chosen: Vec<Scenario>,
    /// Only the first version of a matrix writes snapshots, and the others must agree with it.
    may_update: AtomicBool,
}

async fn test(global: &GlobalArgs, options: &Args) -> Result<Exit, Exit> {
    let reporter = Reporter::new(&options.selection.report, options.selection.verbose);
    let (project, scenarios) = run::load(global, &reporter).await?;
    let suite = Suite::new(&project, scenarios, options)?;
    if suite.chosen.is_empty() {
        say("Skipped", "this shard has no scenario");
        reporter.finish()?;
        return Ok(Exit::Passed);
    }
    run::on_each_version(global, project, reporter, &suite).await
}

impl<'a> Suite<'a> {
    pub fn new(project: &Project, all: Vec<Scenario>, options: &'a Args) -> Result<Self, Problem> {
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
