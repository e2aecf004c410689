//! `admitkit fuzz`.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use crate::{
    cli::{
        arguments::GlobalArgs,
        exit::Exit,
        findings::{FindingArgs, Input, prepare},
        report::say,
        run::{self, Events, Work},
        signals,
    },
    environment::{Environment, Error, StartOptions},
    findings::fuzz::{Fuzzer, Projects},
    host::{manifest_command, runtime::blocking},
    project::{
        Project, Reading,
        config::{Backend, FILE_NAME},
        scenario::Scenario,
        source::Problems,
    },
    runner::event::{End, Event},
};

/// Sends objects generated from the schemas, and shrinks each failure to a scenario
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    findings: FindingArgs,
    /// Repeats an earlier run
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many requests to send
    #[arg(long, value_name = "N", default_value = "10000")]
    cases: NonZeroUsize,
    /// Also sends each case to the project with this config, and reports where the two differ
    #[arg(long, value_name = "CONFIG")]
    against: Option<PathBuf>,
}

pub async fn run(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    signals::until_stopped(fuzz(global, args)).await
}

async fn fuzz(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    let Input {
        mut project,
        scenarios,
        reporter,
        out,
    } = prepare(global, &args.findings, Reading::WithScenariosIfAny).await?;
    let mut rival = None;
    if let Some(path) = &args.against {
        let mut read = read_rival(path).await.map_err(|it| reporter.refuse(it))?;
        // What either project masks is random or secret in both.
        project.config.mask.append(&mut read.config.mask);
        read.config.mask.clone_from(&project.config.mask);
        rival = Some(read);
    }
    let work = Fuzzing {
        scenarios,
        rival,
        out,
        seed: args.seed.unwrap_or_else(|| fastrand::u32(..).into()),
        cases: args.cases.get(),
    };
    let Fuzzing { cases, seed, .. } = work;
    say(
        "Fuzzing",
        format_args!("{cases} cases; --seed {seed} repeats them"),
    );
    run::on_each_version(global, project, reporter, &work).await
}

/// Reads the project whose config is `path`, or is in that folder.
async fn read_rival(path: &Path) -> Result<Project, Problems> {
    let file = if path.is_dir() {
        path.join(FILE_NAME)
    } else {
        path.to_owned()
    };
    let (mut rival, _) = blocking(move || {
        Project::load(
            &file,
            |_| {},
            Reading::WithoutScenarios,
            manifest_command::print,
        )
    })
    .await?;
    if rival.config.is_deployed() {
        let place = rival.config.place.at("webhooks");
        let message = "--against needs the tap, which a `deployed` webhook is not behind";
        return Err(place.problem(message).into());
    }
    // The two have hooks and namespaces of the same names, so they cannot share a cluster.
    rival.config.backend = Backend::Local;
    rival.config.image = None;
    Ok(rival)
}

struct Fuzzing {
    scenarios: Vec<Scenario>,
    rival: Option<Project>,
    out: PathBuf,
    seed: u64,
    cases: usize,
}

impl Work for Fuzzing {
    fn cases(&self) -> (&'static str, usize) {
        ("result", 0)
    }

    async fn run(&self, own: &Arc<Environment>, events: &Events) -> Result<End, Error> {
        let Some(mut project) = self.rival.clone() else {
            return self.fuzz(Projects { own, rival: None }, events).await;
        };
        project.config.kubernetes = own.project.config.kubernetes;
        let rival = Environment::start(Arc::new(project), StartOptions::default()).await?;
        let rival = Arc::new(rival);
        let projects = Projects {
            own,
            rival: Some(&rival),
        };
        let result = rival.guarded(Box::pin(self.fuzz(projects, events))).await;
        rival.stop().await;
        result
    }
}

impl Fuzzing {
    async fn fuzz(&self, projects: Projects<'_>, events: &Events) -> Result<End, Error> {
        let mut fuzzer = Fuzzer::new(projects, &self.scenarios, self.seed).await?;
        let start = Instant::now();
        let sent = fuzzer.run(self.cases, |tally| {
            let rate = tally.cases() as u128 * 1000 / start.elapsed().as_millis().max(1);
            let _ = events.send(Event::Advanced {
                done: tally.cases() as u64,
                total: self.cases as u64,
                detail: format!("{rate}/s, {tally}"),
            });
        });
        // What was found before the environment went down is still worth reporting.
        let result = Box::pin(sent).await;
        for case in fuzzer.into_cases(&self.out) {
            let _ = events.send(Event::Finished(case));
        }
        result.map(|()| End::default())
    }
}
