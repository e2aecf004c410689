//! `admitkit test --watch`. Each run has a fresh environment, which was started while the user was typing.

mod changes;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use self::changes::Changes;
use super::{Args, Suite};
use crate::{
    cli::{
        arguments::GlobalArgs,
        exit::Exit,
        report::{Reporter, say},
        run,
    },
    environment::{Environment, Error, StartOptions},
    input::{Place, Problems},
    project::Project,
    runtime::Task,
};

/// An environment that is starting or waiting, and what it was made from.
struct Spare {
    project: Arc<Project>,
    started: Task<Result<Environment, Error>>,
}

impl Spare {
    fn start(project: Arc<Project>) -> Self {
        Self {
            started: Task::spawn(Environment::start(project.clone(), StartOptions::default())),
            project,
        }
    }

    /// The environment for `project`. With `rebuild`, its webhooks' sources may have changed since it started.
    async fn take(self, project: &Arc<Project>, rebuild: bool) -> Result<Environment, Error> {
        let is_same = Arc::ptr_eq(&self.project, project) || self.project.is_same_as(project);
        match self.started.join().await {
            Ok(environment) if is_same => {
                if rebuild {
                    environment.rebuild().await
                } else {
                    environment.revive().await
                }?;
                return Ok(environment);
            }
            Ok(outdated) => _ = outdated.stop().await,
            Err(_) => {}
        }
        Environment::start(project.clone(), StartOptions::default()).await
    }
}

pub async fn watch(global: &GlobalArgs, options: &Args) -> Result<Exit, Exit> {
    if global.kubernetes.len() > 1 {
        return Err(Place::named("--kubernetes")
            .problem("--watch takes one version")
            .into());
    }
    let mut changes = Changes::new(&global.config_file()?, options)
        .map_err(|error| Place::named("--watch").problem(error))?;
    let mut spare: Option<Spare> = None;
    // Kept until a run has used them, so that a save with a mistake in it loses no earlier change.
    let mut changed = BTreeSet::new();
    loop {
        if run_once(global, options, &mut spare, &changed, &mut changes)
            .await
            .is_ok()
        {
            changed.clear();
        }
        say("Watching", "for changes; Ctrl-C stops");
        changed.extend(changes.next().await);
    }
}

async fn run_once(
    global: &GlobalArgs,
    options: &Args,
    spare: &mut Option<Spare>,
    changed: &BTreeSet<PathBuf>,
    changes: &mut Changes,
) -> Result<(), Exit> {
    let mut reporter = Reporter::new(&options.selection.report, options.selection.verbose);
    let only_scenarios = |project: &Project| {
        changed
            .iter()
            .all(|path| changes.is_scenario(project, path))
    };
    let (project, scenarios, rebuild) = match spare
        .as_ref()
        .filter(|spare| only_scenarios(&spare.project))
    {
        Some(Spare { project, .. }) => {
            let mut problems = Problems::default();
            let scenarios = project.scenarios(&mut problems);
            (project.clone(), problems.or(scenarios)?, false)
        }
        None => run::load(global, &reporter)
            .await
            .map(|(project, scenarios)| (Arc::new(project), scenarios, true))?,
    };
    changes.follow(&project, &scenarios);

    let mut suite = Suite::new(&project, scenarios, options)?;
    let is_changed = |file: &PathBuf| {
        file.canonicalize()
            .is_ok_and(|file| changed.contains(&file))
    };
    let files: BTreeSet<_> = suite
        .chosen
        .iter()
        .map(|scenario| scenario.file.clone())
        .collect();
    let touched: BTreeSet<_> = files.into_iter().filter(is_changed).collect();
    // Any other changed file may be a fixture of any scenario.
    if !rebuild && touched.len() == changed.len() && !touched.is_empty() {
        suite
            .chosen
            .retain(|scenario| touched.contains(&scenario.file));
    }

    reporter.begin(project.config.kubernetes.to_string());
    let began = std::time::Instant::now();
    let mut started = match spare.take() {
        Some(spare) => spare.take(&project, rebuild).await,
        None => Environment::start(project.clone(), StartOptions::default()).await,
    };
    if let Ok(environment) = &mut started {
        environment.startup = began.elapsed();
    }
    run::on(started, &mut reporter, &suite).await;
    *spare = Some(Spare::start(project));
    Ok(reporter.finish()?)
}
