//! What the commands that look for findings share.

use std::path::PathBuf;

use clap::Args;

use crate::{
    cli::{
        arguments::{GlobalArgs, Selection},
        exit::Exit,
        report::Reporter,
        run,
    },
    findings::waivers,
    project::{Project, Reading, scenario::Scenario, source::Problems},
};

/// The options of each command that looks for findings.
#[derive(Args)]
pub struct FindingArgs {
    #[command(flatten)]
    pub selection: Selection,
    /// Where the scenarios that reproduce findings go, in place of `findings` beside the config
    #[arg(long, value_name = "FOLDER")]
    pub out: Option<PathBuf>,
}

/// All that such a command starts from.
pub struct Input {
    pub project: Project,
    /// Those that the filters leave.
    pub scenarios: Vec<Scenario>,
    pub reporter: Reporter,
    /// The folder for reproducers.
    pub out: PathBuf,
}

/// Reads and checks the project. Its mistakes go into the reports too.
pub async fn prepare(
    global: &GlobalArgs,
    options: &FindingArgs,
    reading: Reading,
) -> Result<Input, Exit> {
    let reporter = Reporter::new(&options.selection.report, options.selection.verbose);
    let input = run::read(global, reading).await;
    let (project, all) = input.map_err(|problems| reporter.refuse(problems))?;
    let scenarios = chosen_scenarios(&project, &all, &options.selection, reading);
    let scenarios = scenarios.map_err(|problems| reporter.refuse(problems))?;
    let default_folder = project.config.root.join("findings");
    Ok(Input {
        out: options.out.clone().unwrap_or(default_folder),
        project,
        scenarios,
        reporter,
    })
}

fn chosen_scenarios(
    project: &Project,
    scenarios: &[Scenario],
    selection: &Selection,
    reading: Reading,
) -> Result<Vec<Scenario>, Problems> {
    let config = &project.config;
    waivers::find_unknown_checks(config)?;
    if config.is_deployed() {
        let message = "this needs the tap, which a `deployed` webhook is not behind";
        return Err(config.place.at("webhooks").problem(message).into());
    }
    if scenarios.is_empty() && matches!(reading, Reading::WithScenariosIfAny) {
        return Ok(Vec::new());
    }
    Ok(run::select(project, scenarios, selection)?)
}
