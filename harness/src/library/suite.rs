//! A folder of scenarios as named cargo tests.

use std::{
    cell::RefCell,
    num::NonZeroUsize,
    process::ExitCode,
    sync::{Arc, Mutex, OnceLock},
};

use libtest_mimic::{Arguments, Completion, Failed, Trial};

use super::Builder;
use crate::{
    Error,
    environment::{self, Environment, upkeep},
    host::runtime::{RUNTIME, lock},
    project::{
        config::Config,
        scenario::{self, Scenario},
        source::Problems,
    },
    runner::{
        event::{Case, Status},
        schedule::skip_reason,
        suite::{Observer, Options, Suite, require_runnable},
    },
};

// These exit codes are also the CLI's.
const BAD_INPUT: u8 = 2;
const NO_ENVIRONMENT: u8 = 3;

/// Runs the scenarios of a builder's project as the tests of this process.
pub(super) fn run(builder: Builder) -> ExitCode {
    let arguments = Arguments::from_args();
    let (config, scenarios) = match load(&builder) {
        Ok(loaded) => loaded,
        Err(problems) => return complain(&problems.into()),
    };
    let suite = Arc::new(LazySuite {
        builder: Mutex::new(Some(builder)),
        options: options(&arguments),
        scenarios,
        started: OnceLock::new(),
    });
    let conclusion = libtest_mimic::run(&arguments, trials(&suite, &config));
    match suite.finish() {
        Err(error) => return complain(&error),
        // Nextest runs each test in a process of its own, and each would repeat the warnings.
        Ok(_) if arguments.exact => {}
        Ok(warnings) => {
            for warning in warnings {
                eprintln!("warning: {warning}");
            }
        }
    }
    conclusion.exit_code()
}

/// One test for each scenario.
fn trials(suite: &Arc<LazySuite>, config: &Config) -> Vec<Trial> {
    let mut trials = Vec::new();
    for (index, scenario) in suite.scenarios.iter().enumerate() {
        let suite = suite.clone();
        let trial = Trial::ignorable_test(&scenario.id, move || suite.test(index));
        // Nextest knows a test to be ignored only if the listing says so.
        trials.push(trial.with_ignored_flag(skip_reason(config, scenario).is_some()));
    }
    trials
}

fn complain(error: &Error) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::from(if error.is_input() {
        BAD_INPUT
    } else {
        NO_ENVIRONMENT
    })
}

/// Reads the scenarios alone, since the manifests may take a command, and a listing needs none.
fn load(builder: &Builder) -> Result<(Config, Vec<Scenario>), Problems> {
    let config = builder.resolve()?;
    let mut problems = Problems::default();
    let scenarios = scenario::load(&config, &mut problems);
    let scenarios = problems.or(scenarios)?;
    if scenarios.is_empty() {
        let place = config.place.at("scenarios");
        return Err(place.problem("the folder holds no scenario").into());
    }
    require_runnable(&config, &scenarios)?;
    Ok((config, scenarios))
}

fn options(arguments: &Arguments) -> Options {
    let mode = std::env::var("INSTA_UPDATE").unwrap_or_default();
    let threads = arguments.test_threads.and_then(NonZeroUsize::new);
    Options {
        update: matches!(mode.as_str(), "always" | "force" | "1"),
        prune: false,
        jobs: threads.unwrap_or(NonZeroUsize::MAX),
    }
}

/// A suite whose environment starts when the first test needs it, so that listing starts nothing.
struct LazySuite {
    builder: Mutex<Option<Builder>>,
    options: Options,
    scenarios: Vec<Scenario>,
    started: OnceLock<Result<(Arc<Environment>, Suite), Error>>,
}

impl LazySuite {
    fn start(&self) -> Result<(Arc<Environment>, Suite), Error> {
        let builder = lock(&self.builder).take().expect("a suite starts once");
        let environment = RUNTIME.block_on(builder.launch())?;
        let mut problems = Problems::default();
        environment
            .project
            .check_names(&self.scenarios, &mut problems);
        problems.or(())?;
        Ok((environment.clone(), Suite::new(environment, self.options)))
    }

    /// Does what follows the last test, and gives the run's warnings.
    fn finish(&self) -> Result<Vec<String>, Error> {
        // If the start has failed, each test has said so.
        let Some(Ok((environment, suite))) = self.started.get() else {
            return Ok(Vec::new());
        };
        let end = suite.finish(&self.scenarios)?;
        RUNTIME.block_on(environment.guarded(upkeep::verify_hooks(environment)))?;
        Ok(end.warnings)
    }

    fn test(&self, index: usize) -> Result<Completion, Failed> {
        let scenario = &self.scenarios[index];
        let (environment, suite) = self.started.get_or_init(|| self.start()).as_ref()?;
        let keeper = Keeper::default();
        let check = environment.guarded(suite.check(scenario, &keeper));
        RUNTIME.block_on(check).map_err(Error::from)?;
        let case = keeper.0.into_inner();
        match (case.status, case.failure) {
            (_, Some(failure)) => {
                Err(format!("{failure}\n{}", case.diff.unwrap_or_default()).into())
            }
            (Status::Skipped, None) => Ok(Completion::Ignored { reason: case.note }),
            _ => Ok(Completion::Completed),
        }
    }
}

/// Keeps one scenario's result.
#[derive(Default)]
struct Keeper(RefCell<Case>);

impl Observer for Keeper {
    async fn finished(&self, case: Case, _: &str) -> Result<(), environment::Error> {
        self.0.replace(case);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skipped_scenario_is_listed_as_ignored() {
        let skipped = Scenario {
            skip: Some("not built yet".into()),
            ..Scenario::default()
        };
        let suite = Arc::new(LazySuite {
            builder: Mutex::default(),
            options: options(&Arguments::default()),
            scenarios: vec![Scenario::default(), skipped],
            started: OnceLock::new(),
        });
        let trials = trials(&suite, &Config::default());
        let ignored: Vec<_> = trials.iter().map(Trial::has_ignored_flag).collect();
        assert_eq!(ignored, [false, true]);
    }
}
