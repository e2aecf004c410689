//! A folder of scenarios as named cargo tests.

use std::{
    process::ExitCode,
    sync::{Arc, LazyLock},
};

use libtest_mimic::{Arguments, Failed, Trial};

use super::Builder;
use crate::{Error, check::check, event::Status, runtime::RUNTIME, scenario, snapshot::Snapshots};

impl Builder {
    /// Runs each scenario as a test, on one environment that starts when the first test needs it.
    ///
    /// Return this from the `main` of a test with `harness = false`. `INSTA_UPDATE=always` accepts new snapshots.
    ///
    /// ```no_run
    /// fn main() -> std::process::ExitCode {
    ///     admitkit::Environment::builder().config("admitkit.yaml").run_scenarios()
    /// }
    /// ```
    pub fn run_scenarios(mut self) -> ExitCode {
        let arguments = Arguments::from_args();
        let scenarios = if self.problems.0.is_empty() {
            scenario::load(&self.config, &mut self.problems)
        } else {
            Vec::new()
        };
        if scenarios.is_empty() && self.problems.0.is_empty() {
            self.problems.add(
                self.config
                    .place
                    .at("scenarios")
                    .problem("the folder holds no scenario"),
            );
        }
        if !self.problems.0.is_empty() {
            eprintln!("{}", self.problems);
            return ExitCode::from(2);
        }
        let update = std::env::var("INSTA_UPDATE")
            .is_ok_and(|mode| matches!(mode.as_str(), "always" | "force" | "1"));
        let snapshots = Arc::new(Snapshots::new(&self.config, update));
        let environment = Arc::new(LazyLock::new(move || {
            RUNTIME
                .block_on(self.start())
                .map_err(|error| error.to_string())
        }));
        let trial = |scenario: scenario::Scenario| {
            let (environment, snapshots) = (environment.clone(), snapshots.clone());
            Trial::test(scenario.id.clone(), move || {
                let running = &LazyLock::force(&environment).as_ref()?.0;
                let case =
                    running.guarded(check(running, &snapshots, &scenario, async |case, _| case));
                let case = RUNTIME.block_on(case).map_err(Error::from)?;
                match (case.status, case.failure) {
                    (Status::Failed, Some(failure)) => Err(Failed::from(format!(
                        "{failure}\n{}",
                        case.diff.unwrap_or_default()
                    ))),
                    _ => Ok(()),
                }
            })
        };
        libtest_mimic::run(&arguments, scenarios.into_iter().map(trial).collect()).exit_code()
    }
}
