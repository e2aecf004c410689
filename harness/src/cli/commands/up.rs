//! `admitkit up`, which leaves a keeper running.

use std::{
    io::{self, Read, Seek, Write},
    process::Stdio,
    time::{Duration, Instant},
};

use tokio::{io::AsyncReadExt, process::Command};

use super::down;
use crate::{
    cli::{
        arguments::GlobalArgs,
        exit::Exit,
        report::say,
        run::{read_project, read_with_scenarios},
        signals,
    },
    cluster::backends::local,
    environment::{Error, keeper::Keeper},
    host::process::Janitor,
    project::{
        Project,
        config::Backend,
        source::{Place, Problems},
    },
};

/// Keeps a control plane ready, so that runs need not wait for one
///
/// Each run or library test whose version, flags and manifests match takes the plane for itself,
/// and the keeper starts the next. `admitkit down` ends the keeper.
#[derive(clap::Args)]
pub struct Args {
    /// End the keeper when no run has come for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    idle: u32,
    /// Be the keeper, and write a byte to standard output once the first plane is ready
    #[arg(long, hide = true)]
    keeper: bool,
}

pub async fn run(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    signals::until_stopped(async {
        let project = read(global).await?;
        if project.config.backend != Backend::Local || global.kubernetes.len() > 1 {
            let message = "a keeper holds one plane, of one version, on the `local` backend";
            return Err(Place::named("admitkit up").problem(message).into());
        }
        let ended = if args.keeper {
            Box::pin(keep(global, args, project)).await
        } else {
            leave_keeper(&project).await
        };
        ended.map_err(|error| Exit::reporting(&error))
    })
    .await
}

/// A scenario's mutating policy needs flags of the API server, so the scenarios are read too. A
/// mistake in them is for the run to report.
async fn read(global: &GlobalArgs) -> Result<Project, Problems> {
    match read_with_scenarios(global).await {
        Ok((project, _)) => Ok(project),
        Err(_) => read_project(global).await,
    }
}

async fn keep(global: &GlobalArgs, args: &Args, project: Project) -> Result<Exit, Error> {
    // A session of its own keeps the terminal's signals from it.
    rustix::process::setsid().map_err(io::Error::from)?;
    let keeper = Keeper::start(project).await?;
    io::stdout().write_all(b"\n")?;
    let idle_time = Duration::from_secs(args.idle.into());
    Box::pin(keeper.serve(idle_time, async || read(global).await)).await?;
    Ok(Exit::Passed)
}

/// Runs this command again as the keeper, in place of any earlier one.
async fn leave_keeper(project: &Project) -> Result<Exit, Error> {
    let started = Instant::now();
    // Only this process can show a download's progress.
    local::fetch_programs(&project.config).await?;
    down::end_keepers(&project.config.root).await;

    // The keeper must hold none of our streams, or a pipeline would wait for it.
    let mut log = tempfile::tempfile()?;
    let mut keeper = Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .arg("--keeper")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log.try_clone()?)
        .spawn()?;
    let mut janitor = Janitor::killing(keeper.id().unwrap_or_default())?;
    let mut output = keeper.stdout.take().expect("the output is piped");
    let is_ready = output.read_u8().await.is_ok();
    janitor.dismiss();
    if is_ready {
        let seconds = started.elapsed().as_secs_f64();
        let rest = "the next run takes it, and `admitkit down` ends the keeper";
        say(
            "Ready",
            format_args!("a control plane, in {seconds:.2}s; {rest}"),
        );
        return Ok(Exit::Passed);
    }

    let status = keeper.wait().await?;
    let mut complaint = String::new();
    log.rewind()?;
    log.read_to_string(&mut complaint)?;
    eprint!("{complaint}");
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    Ok(code.map_or(Exit::NoEnvironment, Exit::Status))
}
