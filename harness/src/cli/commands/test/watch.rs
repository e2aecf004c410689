//! `admitkit test --watch`, which runs again on each save, each time in a fresh environment.

mod changes;
mod feedback;
mod scope;
mod spare;

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use self::{
    changes::{Change, Changes},
    feedback::{Feedback, Verdict},
    scope::{Role, Scope, real},
    spare::{Outdated, Spare},
};
use super::{Args, Testing};
use crate::{
    cli::{
        arguments::GlobalArgs,
        exit::Exit,
        report::{Reporter, Target, complain, say, warn},
        run,
    },
    environment::{Environment, StartOptions},
    k8s::object::Fields,
    project::{
        Project,
        config::Config,
        scenario::Scenario,
        source::{Place, Problem, Problems, TextOr, shown},
    },
};

/// What our output is piped into may take this long to store a run's last line.
const OUTPUT_DELAY: Duration = Duration::from_millis(200);

/// Runs and waits in turn, until a signal stops it.
pub async fn watch(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    if global.kubernetes.len() > 1 {
        let problem = Place::named("--kubernetes").problem("--watch takes one version");
        return Err(problem.into());
    }
    let mut watch = Watch::new(global, args)?;
    loop {
        watch.run().await?;
        say("Watching", "for changes; Ctrl-C stops");
        watch.wait_for_save().await?;
    }
}

/// What is kept from one run to the next.
struct Watch<'a> {
    global: &'a GlobalArgs,
    args: &'a Args,
    config_file: PathBuf,
    changes: Changes,
    feedback: Feedback,
    spare: Option<Spare>,
    /// The changes that no run has used yet. A save with a mistake in it leaves them here.
    changed: BTreeSet<PathBuf>,
    /// The kinds of admission configuration that the last run's scenarios wrote.
    configured_kinds: BTreeSet<String>,
    /// How many runs there have been.
    runs: usize,
}

/// What one run is made from.
struct Input {
    project: Arc<Project>,
    scenarios: Vec<Scenario>,
    outdated: Outdated,
}

impl<'a> Watch<'a> {
    fn new(global: &'a GlobalArgs, args: &'a Args) -> Result<Self, Problem> {
        let config_file = global.config_file()?;
        let reports: Vec<_> = args
            .selection
            .report
            .iter()
            .filter_map(Target::file)
            .collect();
        let changes = Changes::new(Scope::around(&config_file, &reports));
        Ok(Self {
            global,
            args,
            config_file,
            changes: changes.map_err(|error| cannot_watch(&error))?,
            feedback: Feedback::default(),
            spare: None,
            changed: BTreeSet::new(),
            configured_kinds: BTreeSet::new(),
            runs: 0,
        })
    }

    /// Runs once. Only a failure of the watching itself is an error: the user can mend the rest.
    async fn run(&mut self) -> Result<(), Problem> {
        self.runs += 1;
        // The loading of the project reports the config's mistakes.
        if let Some(config) = Config::read(&self.config_file, &mut Problems::default()) {
            let followed = self.changes.follow(&config);
            followed.map_err(|error| cannot_watch(&error))?;
        }
        let selection = &self.args.selection;
        let mut reporter = Reporter::new(&selection.report, selection.verbose);
        if let Err(problems) = Box::pin(self.test(&mut reporter)).await {
            reporter.refuse(problems);
        } else if let Err(problems) = reporter.finish() {
            complain(problems);
        }
        Ok(())
    }

    /// Runs the scenarios that the changes bear on, and starts the next spare.
    async fn test(&mut self, reporter: &mut Reporter) -> Result<(), Problems> {
        let mut input = self.read().await?;
        // A cluster is started differently for scenarios that bring hooks or policies along.
        let kinds = configured_kinds(&input.scenarios);
        if kinds != self.configured_kinds {
            self.configured_kinds = kinds;
            if let Some(spare) = self.spare.take() {
                spare.discard().await;
                input = self.read().await?;
            }
        }
        let Input {
            project,
            scenarios,
            outdated,
        } = input;
        let mut testing = Testing::new(&project, scenarios, self.args)?;
        if outdated == Outdated::Nothing {
            keep_changed(&mut testing.chosen, &self.changed);
        }
        self.changed.clear();

        reporter.begin(project.config.kubernetes.to_string());
        let began = Instant::now();
        let mut started = match self.spare.take() {
            Some(spare) => spare.take(&project, outdated).await,
            None => Environment::start(project.clone(), StartOptions::default()).await,
        };
        // The user is told how long they waited, and not how long the spare once took.
        if let Ok(environment) = &mut started {
            environment.startup = began.elapsed();
        }
        run::on(started, reporter, &testing).await;
        self.spare = Some(Spare::start(project));
        Ok(())
    }

    /// Reads the scenarios, and the rest of the project unless it cannot have changed.
    async fn read(&self) -> Result<Input, Problems> {
        if let Some(Spare { project, .. }) = &self.spare
            && self
                .changed
                .iter()
                .all(|file| is_only_for_scenarios(file, project))
        {
            let mut problems = Problems::default();
            let scenarios = project.scenarios(&mut problems);
            return problems.or(Input {
                project: project.clone(),
                scenarios,
                outdated: Outdated::Nothing,
            });
        }
        let (project, scenarios) = run::read_with_scenarios(self.global).await?;
        Ok(Input {
            project: Arc::new(project),
            scenarios,
            outdated: Outdated::Anything,
        })
    }

    /// Collects changes until one of them calls for a run.
    async fn wait_for_save(&mut self) -> Result<(), Problem> {
        let run_end = Instant::now() + OUTPUT_DELAY;
        let mut is_due = false;
        while !is_due {
            let changes = self.changes.next().await;
            for change in changes.map_err(|error| cannot_watch(&error))? {
                is_due |= self.note(change, run_end);
            }
        }
        Ok(())
    }

    /// Notes a change for the next run, and tells whether it starts that run.
    fn note(&mut self, Change { file, role, time }: Change, run_end: Instant) -> bool {
        let spare = self.spare.as_ref();
        let was_at_rest = time > run_end && spare.is_none_or(|spare| spare.was_settled_at(time));
        if role == Role::Generated {
            // What is generated while a run is at work is that run's own product.
            if was_at_rest {
                self.changed.insert(file);
            }
            return false;
        }
        // Someone who edits scenarios may well save faster than a spare starts.
        let is_scenario = spare.is_some_and(|spare| is_only_for_scenarios(&file, &spare.project));
        let verdict = if was_at_rest || is_scenario {
            self.feedback.changed_at_rest(&file);
            Verdict::Run
        } else {
            self.feedback.changed_during(self.runs, &file)
        };
        if verdict == Verdict::LoopFound {
            let name = shown(&file);
            warn(
                "Outdated",
                format_args!(
                    "{name} changed during each of the last runs, so that starts no more; \
                     save again to run, and list it in .gitignore if the runs write it"
                ),
            );
        }
        self.changed.insert(file);
        verdict == Verdict::Run
    }
}

/// Lists the kinds of the scenarios' registrations, policies and converting CRDs.
fn configured_kinds(scenarios: &[Scenario]) -> BTreeSet<String> {
    let objects = scenarios.iter().flat_map(Scenario::objects);
    objects
        .filter(|object| object.is_registration() || object.is_policy() || object.converts())
        .map(|object| object.kind().to_owned())
        .collect()
}

/// Tells whether only scenarios can depend on a file, so that a spare is still good.
fn is_only_for_scenarios(file: &Path, project: &Project) -> bool {
    let config = &project.config;
    let folder = real(&config.root.join(&config.scenarios));
    let is_manifest = config.manifests.0.iter().any(|source| match source {
        TextOr::Short(path) => file.starts_with(real(&config.root.join(path))),
        TextOr::Long(_) => false,
    });
    let holds_the_project = real(&config.root).starts_with(&folder);
    file.starts_with(&folder) && scope::is_yaml(file) && !holds_the_project && !is_manifest
}

/// Keeps only the scenarios in the changed files. If any other file has changed they all stay,
/// since it may be a fixture of any of them.
fn keep_changed(scenarios: &mut Vec<Scenario>, changed: &BTreeSet<PathBuf>) {
    let mut real_files = HashMap::new();
    for Scenario { file, .. } in scenarios.iter() {
        real_files.entry(file.clone()).or_insert_with(|| real(file));
    }
    let scenario_files: BTreeSet<_> = real_files.values().collect();
    if changed.iter().all(|file| scenario_files.contains(file)) {
        scenarios.retain(|scenario| changed.contains(&real_files[&scenario.file]));
    }
}

/// Going on without events would show results for files that have changed since.
fn cannot_watch(error: &notify::Error) -> Problem {
    let problem = Place::named("--watch").problem(format_args!("cannot watch the files: {error}"));
    match error.kind {
        notify::ErrorKind::MaxFilesWatch => problem.help("raise fs.inotify.max_user_watches"),
        _ => problem,
    }
}
