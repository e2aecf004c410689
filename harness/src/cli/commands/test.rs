//! `admitkit test`.

mod shard;
mod watch;

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use self::shard::Shard;
use crate::{
    cli::{
        arguments::{GlobalArgs, Selection},
        exit::Exit,
        report::{Reporter, say},
        run::{self, Events, Work},
        signals,
    },
    environment::{Environment, Error},
    project::{Project, scenario::Scenario, source::Problem},
    runner::{
        event::{Case, End, Event, Status},
        suite::{self, Observer},
    },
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
}

impl Work for Suite<'_> {
    fn cases(&self) -> (&'static str, usize) {
        ("scenario", self.chosen.len())
    }

    async fn run(&self, environment: &Arc<Environment>, events: &Events) -> Result<End, Error> {
        let options = suite::Options {
            update: self.may_update.swap(false, Ordering::Relaxed),
            prune: self.options.prune,
            // A pause would hold up only one job, and the others would print over its prompt.
            jobs: if self.options.pause_on_failure {
                NonZeroUsize::MIN
            } else {
                self.options.jobs
            },
        };
        let observer = Forwarder {
            environment,
            events,
            options: self.options,
        };
        let suite = suite::Suite::new(environment.clone(), options);
        suite.check_all(&self.chosen, &observer).await?;
        Ok(suite.finish(&self.all))
    }
}

/// Passes each result on to the reporter, and pauses after a failure if asked to.
struct Forwarder<'a> {
    environment: &'a Environment,
    events: &'a Events,
    options: &'a Args,
}

impl Observer for Forwarder<'_> {
    async fn finished(&self, case: Case, namespace: &str) -> Result<(), Error> {
        let is_paused = case.status == Status::Failed && self.options.pause_on_failure;
        let _ = self.events.send(Event::Finished(case));
        if is_paused {
            let _ = self.events.send(Event::Paused {
                namespace: namespace.to_owned(),
                kubeconfig: self.environment.kubeconfig()?,
            });
            enter().await;
        }
        Ok(())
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
