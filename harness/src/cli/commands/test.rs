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
    selection: Selection,
    /// Accepts new and changed snapshots; an unmet `expect` still fails
    #[arg(long, short)]
    update: bool,
    /// Deletes the snapshots whose scenario is gone
    #[arg(long)]
    prune: bool,
    /// Runs again on each save
    #[arg(long, short, conflicts_with_all = ["pause_on_failure", "prune"])]
    watch: bool,
    /// How many scenarios run at once
    #[arg(long, short, value_name = "N", default_value = "8")]
    jobs: NonZeroUsize,
    /// Runs the I-th of N equal parts, counted from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Keeps a failed scenario's objects, prints a kubeconfig, and waits
    #[arg(long)]
    pause_on_failure: bool,
}

/// Runs the scenarios once, or on each save.
pub async fn run(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    if args.watch {
        signals::until_stopped(watch::watch(global, args)).await
    } else {
        signals::until_stopped(test(global, args)).await
    }
}

async fn test(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    let reporter = Reporter::new(&args.selection.report, args.selection.verbose);
    let input = run::read_with_scenarios(global).await;
    let (project, scenarios) = input.map_err(|problems| reporter.refuse(problems))?;
    let testing = Testing::new(&project, scenarios, args);
    let testing = testing.map_err(|problem| reporter.refuse(problem))?;
    if testing.chosen.is_empty() {
        say("Skipped", "this shard has no scenario");
        reporter.finish()?;
        return Ok(Exit::Passed);
    }
    run::on_each_version(global, project, reporter, &testing).await
}

/// The command's work: the scenarios to check, and how.
struct Testing<'a> {
    args: &'a Args,
    /// Every scenario of the project, by which snapshots without one are found.
    all: Vec<Scenario>,
    /// Those that the filters and the shard leave.
    chosen: Vec<Scenario>,
    /// Only the first version of a matrix writes snapshots, and the others must agree with it.
    may_update: AtomicBool,
}

impl<'a> Testing<'a> {
    fn new(project: &Project, all: Vec<Scenario>, args: &'a Args) -> Result<Self, Problem> {
        let mut chosen = run::select(project, &all, &args.selection)?;
        suite::require_runnable(&project.config, &chosen)?;
        if let Some(shard) = args.shard {
            chosen = shard.take_from(chosen);
        }
        Ok(Self {
            args,
            all,
            chosen,
            may_update: AtomicBool::new(args.update),
        })
    }
}

impl Work for Testing<'_> {
    fn cases(&self) -> (&'static str, usize) {
        ("scenario", self.chosen.len())
    }

    async fn run(&self, environment: &Arc<Environment>, events: &Events) -> Result<End, Error> {
        let options = suite::Options {
            update: self.may_update.swap(false, Ordering::Relaxed),
            prune: self.args.prune,
            // A pause would hold up only one job, and the others would print over its prompt.
            jobs: if self.args.pause_on_failure {
                NonZeroUsize::MIN
            } else {
                self.args.jobs
            },
        };
        let observer = Forwarder {
            environment,
            events,
            args: self.args,
        };
        let suite = suite::Suite::new(environment.clone(), options);
        suite.check_all(&self.chosen, &observer).await?;
        Ok(suite.finish(&self.all)?)
    }
}

/// Passes each result on to the reporter, and pauses after a failure if asked to.
struct Forwarder<'a> {
    environment: &'a Environment,
    events: &'a Events,
    args: &'a Args,
}

impl Observer for Forwarder<'_> {
    async fn finished(&self, case: Case, namespace: &str) -> Result<(), Error> {
        let is_paused = case.status == Status::Failed && self.args.pause_on_failure;
        // The reporter listens for as long as the work runs, so sending cannot fail.
        let _ = self.events.send(Event::Finished(case));
        if is_paused {
            let _ = self.events.send(Event::Paused {
                namespace: namespace.to_owned(),
                kubeconfig: self.environment.kubeconfig()?,
            });
            wait_for_enter().await;
        }
        Ok(())
    }
}

/// Waits for a line on standard input. Without one, only a signal ends the pause.
async fn wait_for_enter() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // A read cannot be cancelled, so it gets a thread that nobody waits for.
    std::thread::spawn(|| sender.send(std::io::stdin().read_line(&mut String::new())));
    if !matches!(receiver.await, Ok(Ok(1..))) {
        std::future::pending::<()>().await;
    }
}
