//! What `test`, `audit` and `fuzz` share: loading the project, and reporting a run on each chosen version.

use std::{path::Path, sync::Arc};

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{
    arguments::{GlobalArgs, Selection},
    exit::Exit,
    report::Reporter,
};
use crate::{
    causes::causes,
    config::serde_name,
    environment::{Environment, Error, StartOptions},
    event::{End, Event, Start},
    input::{Place, Problem, Problems},
    object::Fields,
    project::Project,
    runtime::{blocking, lock},
    scenario::Scenario,
};

pub type Events = UnboundedSender<Event>;

/// On another thread, so that a signal is heard while a command prints manifests.
pub async fn read(
    global: &GlobalArgs,
    with_scenarios: bool,
) -> Result<(Project, Vec<Scenario>), Problems> {
    let (file, global) = (global.config_file()?, global.clone());
    blocking(move || Project::load(&file, |config| global.adjust(config), with_scenarios)).await
}

pub async fn load(
    global: &GlobalArgs,
    reporter: &Reporter,
) -> Result<(Project, Vec<Scenario>), Exit> {
    Ok(read(global, true)
        .await
        .inspect_err(|problems| reporter.annotate(&problems.0))?)
}

/// The scenarios that the filters name, of which there must be some.
pub fn select(
    project: &Project,
    scenarios: &[Scenario],
    Selection { filters, .. }: &Selection,
) -> Result<Vec<Scenario>, Problem> {
    if scenarios.is_empty() {
        return Err(project
            .config
            .place
            .at("scenarios")
            .problem("the folder holds no scenario")
            .help("`admitkit init` writes some"));
    }
    let mut is_chosen = vec![filters.is_empty(); scenarios.len()];
    for filter in filters {
        let path = Path::new(filter).canonicalize().ok();
        let is_below = |scenario: &Scenario| {
            path.as_ref().is_some_and(|path| {
                scenario
                    .file
                    .canonicalize()
                    .is_ok_and(|f| f.starts_with(path))
            })
        };
        let matches: Vec<_> = (0..scenarios.len())
            .filter(|&i| scenarios[i].id.contains(filter) || is_below(&scenarios[i]))
            .collect();
        if matches.is_empty() {
            let names = scenarios
                .iter()
                .flat_map(|scenario| scenario.id.split('/').chain([scenario.id.as_str()]));
            let problem =
                Place::named(format!("`{filter}`")).problem("no scenario has this in its name");
            return Err(Problem {
                help: crate::input::nearest(filter, names)
                    .map(|name| format!("did you mean `{name}`?")),
                ..problem
            });
        }
        for index in matches {
            is_chosen[index] = true;
        }
    }
    Ok(scenarios
        .iter()
        .zip(is_chosen)
        .filter(|(_, is_chosen)| *is_chosen)
        .map(|(scenario, _)| scenario.clone())
        .collect())
}

/// What a command does once its environment is up.
pub(super) trait Work {
    /// What its cases are called, and how many there are.
    fn cases(&self) -> (&'static str, usize);

    async fn run(&self, environment: &Arc<Environment>, events: &Events) -> Result<End, Error>;

    fn options(&self) -> StartOptions {
        StartOptions::default()
    }
}

pub(super) async fn on_each_version(
    global: &GlobalArgs,
    project: Project,
    mut reporter: Reporter,
    work: &impl Work,
) -> Result<Exit, Exit> {
    let mut exit = Exit::Passed;
    for kubernetes in
        std::iter::once(project.config.kubernetes).chain(global.kubernetes.iter().skip(1).copied())
    {
        let mut project = project.clone();
        project.config.kubernetes = kubernetes;
        reporter.begin(kubernetes.to_string());
        exit = exit.max(
            on(
                Environment::start(Arc::new(project), work.options()).await,
                &mut reporter,
                work,
            )
            .await,
        );
    }
    reporter.finish()?;
    Ok(exit)
}

/// Does the work in an environment that may have failed to start, and stops it.
pub(super) async fn on(
    started: Result<Environment, Error>,
    reporter: &mut Reporter,
    work: &impl Work,
) -> Exit {
    let (result, left) = match started.map(Arc::new) {
        Ok(environment) => {
            reporter.event(Event::Started(start(&environment, work)));
            let (events, mut received) = unbounded_channel();
            let running = async {
                let result = environment
                    .guarded(Box::pin(work.run(&environment, &events)))
                    .await;
                drop(events);
                result
            };
            let reporting = async {
                while let Some(event) = received.recv().await {
                    reporter.event(event);
                }
            };
            (
                tokio::join!(running, reporting).0,
                environment.stop().await.to_vec(),
            )
        }
        Err(error) => (Err(error), Vec::new()),
    };
    let exit = result.as_ref().map_or_else(Exit::of, |_| {
        if reporter.has_failures() {
            Exit::Failed
        } else {
            Exit::Passed
        }
    });
    let mut end = result.unwrap_or_else(|error| End {
        error: Some(causes(&error)),
        ..End::default()
    });
    end.warnings
        .extend(left.iter().map(|path| format!("could not remove {path}")));
    reporter.event(Event::Ended(end));
    exit
}

fn start(environment: &Environment, work: &impl Work) -> Start {
    let Project {
        config, manifests, ..
    } = &*environment.project;
    let mut skipped: Vec<_> = manifests
        .skipped
        .iter()
        .filter(|_| !config.is_deployed())
        .map(|document| document.value.title())
        .collect();
    skipped.extend(lock(&environment.installer.unserved).iter().cloned());
    skipped.sort();
    let (noun, cases) = work.cases();
    let (kubernetes, backend) = (
        environment
            .cluster
            .version
            .trim_start_matches('v')
            .to_owned(),
        serde_name(config.backend),
    );
    Start {
        kubernetes,
        backend,
        noun,
        cases,
        skipped_manifests: skipped,
        startup: environment.startup,
    }
}
