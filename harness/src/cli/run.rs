//! What the commands that report cases share: reading the project, choosing its scenarios, and
//! doing their work on each Kubernetes version.

mod engine;
mod selection;

use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

pub use self::selection::select;
use super::{arguments::GlobalArgs, exit::Exit, report::Reporter};
use crate::{
    environment::{Environment, Error, StartOptions, Storage},
    host::{
        causes::causes,
        manifest_command,
        runtime::{blocking, lock},
    },
    k8s::object::Fields,
    project::{
        Project, Reading,
        config::{Config, serde_name},
        scenario::Scenario,
        source::Problems,
    },
    runner::event::{End, Event, Start},
};

/// The way from a command's work to its reporter.
pub type Events = UnboundedSender<Event>;

/// Reads the config and the manifests.
pub async fn read_project(global: &GlobalArgs) -> Result<Project, Problems> {
    Ok(read(global, Reading::WithoutScenarios).await?.0)
}

/// Reads the config, the manifests and the scenarios.
pub async fn read_with_scenarios(
    global: &GlobalArgs,
) -> Result<(Project, Vec<Scenario>), Problems> {
    read(global, Reading::WithScenarios).await
}

/// Reads on another thread, so that a signal is heard while a command prints manifests.
pub async fn read(
    global: &GlobalArgs,
    reading: Reading,
) -> Result<(Project, Vec<Scenario>), Problems> {
    let file = global.config_file()?;
    let global = global.clone();
    blocking(move || {
        let adjust = |config: &mut Config| {
            global.adjust(config);
            engine::restart_if_overlooked(config);
        };
        Project::load(&file, adjust, reading, manifest_command::print)
    })
    .await
}

/// What a command does once its environment is up.
pub(super) trait Work {
    /// Tells what one of its cases is called, and how many there will be.
    fn cases(&self) -> (&'static str, usize);

    /// Does the work, and sends each case as it ends.
    async fn run(&self, environment: &Arc<Environment>, events: &Events) -> Result<End, Error>;

    /// Tells how the environment must be started for it.
    fn options(&self) -> StartOptions {
        StartOptions {
            storage: Storage::Watched,
            ..StartOptions::default()
        }
    }
}

/// Does the work on each version that `--kubernetes` names, and writes the reports.
pub(super) async fn on_each_version(
    global: &GlobalArgs,
    project: Project,
    mut reporter: Reporter,
    work: &impl Work,
) -> Result<Exit, Exit> {
    let mut versions = global.kubernetes.clone();
    if versions.is_empty() {
        versions.push(project.config.kubernetes);
    }
    let mut worst = Exit::Passed;
    for version in versions {
        let mut project = project.clone();
        project.config.kubernetes = version;
        reporter.begin(version.to_string());
        let started = Environment::start(Arc::new(project), work.options()).await;
        worst = worst.max(on(started, &mut reporter, work).await);
    }
    reporter.finish()?;
    Ok(worst)
}

/// Does the work in an environment that may have failed to start, and stops that.
pub(super) async fn on(
    started: Result<Environment, Error>,
    reporter: &mut Reporter,
    work: &impl Work,
) -> Exit {
    let mut warnings = Vec::new();
    let result = match started {
        Ok(environment) => {
            let environment = Arc::new(environment);
            let result = report_work(&environment, reporter, work).await;
            for object in environment.stop().await {
                warnings.push(format!("could not remove {object}"));
            }
            result
        }
        Err(error) => Err(error),
    };
    let (mut end, exit) = match result {
        Ok(end) if reporter.has_failures() => (end, Exit::Failed),
        Ok(end) => (end, Exit::Passed),
        Err(error) => {
            let end = End {
                error: Some(causes(&error)),
                ..End::default()
            };
            (end, Exit::of(&error))
        }
    };
    end.warnings.extend(warnings);
    reporter.event(Event::Ended(end));
    exit
}

/// Does the work, and passes its events to the reporter as they come.
async fn report_work(
    environment: &Arc<Environment>,
    reporter: &mut Reporter,
    work: &impl Work,
) -> Result<End, Error> {
    reporter.event(Event::Started(describe_start(environment, work)));
    let (events, mut received) = unbounded_channel();
    // This owns the sender, so that the end of the work ends the reporting too.
    let working = async move {
        environment
            .guarded(Box::pin(work.run(environment, &events)))
            .await
    };
    let reporting = async {
        while let Some(event) = received.recv().await {
            reporter.event(event);
        }
    };
    let (result, ()) = tokio::join!(working, reporting);
    result
}

fn describe_start(environment: &Environment, work: &impl Work) -> Start {
    let Project {
        config, manifests, ..
    } = &*environment.project;
    let mut skipped_manifests = lock(&environment.left_out).clone();
    // Nothing at all is installed for a deployed webhook, which would make a list of everything.
    if !config.is_deployed() {
        for manifest in manifests.skipped.iter().map(|document| &document.value) {
            let mut workloads = config.webhooks.iter().flat_map(|entry| &entry.workload);
            if !workloads.any(|workload| workload.stands_for(manifest)) {
                skipped_manifests.push(manifest.title());
            }
        }
    }
    skipped_manifests.sort();
    let (noun, cases) = work.cases();
    Start {
        kubernetes: environment
            .cluster
            .version
            .trim_start_matches('v')
            .to_owned(),
        backend: serde_name(config.backend),
        was_kept_ready: environment.cluster.contents.was_kept_ready,
        noun,
        cases,
        skipped_manifests,
        startup: environment.startup,
    }
}
