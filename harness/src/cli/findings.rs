//! What the commands that look for findings share.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::Args;

use crate::{
    cli::{
        arguments::{GlobalArgs, Selection},
        exit::Exit,
        report::Reporter,
        run::{self, Events},
    },
    project::{Project, scenario::Scenario, source::Problems},
    runner::event::Event,
};

/// Between progress lines, which in a log cannot overwrite each other.
const PROGRESS_PERIOD: Duration = Duration::from_secs(2);

/// The options of each command that looks for findings.
#[derive(Args)]
pub struct FindingArgs {
    #[command(flatten)]
    pub selection: Selection,
    /// Where the scenarios that reproduce findings go, in place of `findings` beside the config
    #[arg(long, value_name = "FOLDER")]
    pub out: Option<PathBuf>,
}

pub async fn prepare(
    global: &GlobalArgs,
    options: &FindingArgs,
    needs_scenarios: bool,
) -> Result<(Project, Vec<Scenario>, Reporter, PathBuf), Exit> {
    let reporter = Reporter::new(&options.selection.report, options.selection.verbose);
    let project = run::read_project(global).await?;
    let mut problems = Problems::default();
    if project.config.is_deployed() {
        problems.add(
            project
                .config
                .place
                .at("webhooks")
                .problem("this needs the tap, which a `deployed` webhook is not behind"),
        );
    }
    let has_scenarios =
        needs_scenarios || project.config.root.join(&project.config.scenarios).exists();
    let mut scenarios = if has_scenarios {
        project.scenarios(&mut problems)
    } else {
        Vec::new()
    };
    scenarios = problems.or(scenarios)?;
    if needs_scenarios || !scenarios.is_empty() {
        scenarios = run::select(&project, &scenarios, &options.selection)?;
    }
    let out = options
        .out
        .clone()
        .unwrap_or_else(|| project.config.root.join("findings"));
    Ok((project, scenarios, reporter, out))
}

/// Sends a line of progress now and then.
pub fn pacer(events: &Events) -> impl FnMut(&dyn Fn() -> String) {
    let mut last = Instant::now();
    move |line| {
        if last.elapsed() > PROGRESS_PERIOD || console::user_attended_stderr() {
            last = Instant::now();
            let _ = events.send(Event::Progress(line()));
        }
    }
}
