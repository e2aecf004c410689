//! `admitkit exec`, which lends a cluster to another program.

mod accounts;
mod program;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::process::Command;

use crate::{
    cli::{self, arguments::GlobalArgs, exit::Exit, report::complain, signals::Signals},
    cluster::{
        self,
        client::{Reply, Request},
    },
    environment::{Environment, Error, StartOptions},
    hooks::server::no_proxy,
    host::{binaries, manifest_command},
    project::{
        Project,
        config::Config,
        source::{Place, Problems},
    },
};

/// Runs a command against the cluster, with KUBECONFIG set and kubectl on PATH
#[derive(clap::Args)]
pub struct Args {
    /// Reads no config and gives an empty cluster, as when there is no admitkit.yaml
    #[arg(long)]
    bare: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// Starts the environment, runs the program, and ends as the program did.
pub async fn run(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    if global.kubernetes.len() > 1 {
        let problem = Place::named("--kubernetes").problem("`exec` takes one version");
        return Err(problem.into());
    }
    // Once the program runs, signals are passed on to it, and it decides when this ends.
    let mut signals = Signals::listen();
    let project = signals.race(read_project(global, args)).await??;
    let started = signals.race(start(project)).await?;
    let (environment, kubectl) = started.map_err(|error| Exit::reporting(&error))?;

    let work = async {
        let command = prepare(&args.command, &environment, kubectl.as_deref())?;
        tokio::select! {
            exit = program::run(command, &mut signals) => Ok(exit?),
            Err(error) = accounts::keep(&environment) => Err(error.into()),
        }
    };
    let exit = environment.guarded(work).await;
    let exit = exit.map_err(|error| Exit::reporting(&error));
    for object in environment.stop().await {
        complain(format_args!("could not remove {object}"));
    }
    exit
}

/// Reads the project. Where there is none, the program gets a cluster with nothing installed.
async fn read_project(global: &GlobalArgs, args: &Args) -> Result<Project, Problems> {
    if !args.bare && global.config_file().is_ok() {
        return cli::run::read_project(global).await;
    }
    let mut config = Config {
        place: Place::named("the command line"),
        ..Config::default()
    };
    global.adjust(&mut config);
    let mut problems = Problems::default();
    let project = Project::new(config, manifest_command::print, &mut problems);
    problems.or(project)
}

/// Starts the environment, and meanwhile finds the kubectl that goes with it.
async fn start(project: Project) -> Result<(Environment, Option<PathBuf>), Error> {
    let (kubectl, environment) = tokio::join!(
        binaries::kubectl(project.config.kubernetes),
        Environment::start(Arc::new(project), StartOptions::default())
    );
    let kubectl = kubectl.map_err(cluster::Error::from)?;
    let environment = environment?;
    // Unlike a scenario, a program may look at anything, such as this or the OpenAPI documents.
    environment
        .api()
        .until("/readyz", Request::get("/readyz"), Reply::is_ok)
        .await?;
    Ok((environment, kubectl))
}

/// Makes the command, with the variables that lead every usual client to the cluster.
fn prepare(
    words: &[OsString],
    environment: &Environment,
    kubectl: Option<&Path>,
) -> Result<Command, Error> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = Vec::from_iter(kubectl.and_then(Path::parent).map(Path::to_owned));
    folders.extend(std::env::split_paths(&inherited));
    let path = std::env::join_paths(folders).map_err(std::io::Error::other)?;

    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .env("PATH", path)
        .envs(no_proxy())
        .env("KUBECONFIG", environment.kubeconfig()?)
        .env("KUBECACHEDIR", environment.folder().join("kubectl"))
        // Go's envtest then uses this cluster, and starts none of its own.
        .env("USE_EXISTING_CLUSTER", "true")
        // Inside a Pod, such as a CI job's, clients would prefer the cluster that it runs in.
        .env_remove("KUBERNETES_SERVICE_HOST")
        .env_remove("KUBERNETES_SERVICE_PORT");
    Ok(command)
}
