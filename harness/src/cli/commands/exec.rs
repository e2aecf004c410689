//! `admitkit exec`.

use std::{
    collections::HashSet, ffi::OsString, io, os::unix::process::ExitStatusExt, path::Path,
    sync::Arc, time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

use crate::{
    api::{self, Reply, Request},
    binaries::{self, Tool},
    cli::{self, arguments::GlobalArgs, exit::Exit, report::complain, signals::Signals},
    cluster,
    environment::{Environment, Error, StartOptions},
    input::Place,
    object::Fields,
    process::{Group, Janitor},
    webhook::no_proxy,
};

/// A Pod's create waits a second or more for its default account, so this is soon enough.
const ACCOUNT_PERIOD: Duration = Duration::from_millis(100);

/// Runs a command against the cluster, with KUBECONFIG set and kubectl on PATH
#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub async fn run(global: &GlobalArgs, args: &Args) -> Result<Exit, Exit> {
    let mut signals = Signals::listen();
    let words = &args.command;
    if global.kubernetes.len() > 1 {
        return Err(Place::named("--kubernetes")
            .problem("`exec` takes one version")
            .into());
    }
    let (project, _) = signals.race(cli::run::read(global, false)).await??;
    let start = async {
        let kubectl = binaries::find(Tool::Kubectl, project.config.kubernetes);
        let (kubectl, environment) = tokio::join!(
            kubectl,
            Environment::start(Arc::new(project), StartOptions::default())
        );
        let kubectl = match kubectl {
            // The user's own assets need not have one.
            Err(binaries::Error::MissingAsset(_)) => None,
            found => Some(found.map_err(cluster::Error::from)?),
        };
        let environment = environment?;
        // Unlike a scenario, a command may look at anything, such as this or the OpenAPI documents.
        environment
            .api()
            .until("/readyz", Request::get("/readyz"), Reply::is_ok)
            .await?;
        Ok::<_, Error>((environment, kubectl))
    };
    let (environment, kubectl) = signals
        .race(start)
        .await?
        .map_err(|error| Exit::reporting(&error))?;
    let work = async {
        tokio::select! {
            exit = run_program(&environment, kubectl.as_deref(), words, &mut signals) => Ok(exit?),
            Err(error) = keep_accounts(&environment) => Err(error.into()),
        }
    };
    let exit = environment
        .guarded(work)
        .await
        .unwrap_or_else(|error| Exit::reporting(&error));
    environment
        .stop()
        .await
        .iter()
        .for_each(|path| complain(format_args!("could not remove {path}")));
    Ok(exit)
}

async fn run_program(
    environment: &Environment,
    kubectl: Option<&Path>,
    words: &[OsString],
    signals: &mut Signals,
) -> io::Result<Exit> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let folders = kubectl
        .and_then(Path::parent)
        .map(Path::to_owned)
        .into_iter()
        .chain(std::env::split_paths(&inherited));
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .env(
            "PATH",
            std::env::join_paths(folders).map_err(io::Error::other)?,
        )
        .envs(no_proxy());
    command
        .env("KUBECONFIG", environment.kubeconfig()?)
        .env("KUBECACHEDIR", environment.folder().join("kubectl"));
    command
        .env_remove("KUBERNETES_SERVICE_HOST")
        .env_remove("KUBERNETES_SERVICE_PORT");

    let group = Group::unless_interactive(command.as_std_mut())?;
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            complain(format_args!("cannot run `{}`: {error}", words[0].display()));
            return Ok(Exit::Status(if error.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            }));
        }
    };
    let id = child.id().unwrap_or_default();
    let mut janitor = Janitor::killing(id)?;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            number = signals.next() => match (Signal::from_named_raw(number), &group, Pid::from_raw(id.cast_signed())) {
                (Some(signal), Some(group), _) => group.signal(signal),
                // The terminal sends Ctrl-C to the command itself.
                (Some(signal), None, Some(pid)) if signal != Signal::INT => _ = kill_process(pid, signal),
                _ => {}
            },
        }
    };
    janitor.dismiss();
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    Ok(code.map_or_else(
        || Exit::signal(status.signal().unwrap_or_default()),
        Exit::Status,
    ))
}

/// Gives each namespace its default account, where no controller does.
async fn keep_accounts(environment: &Environment) -> Result<(), api::Error> {
    let mut known = HashSet::new();
    while !environment.cluster.is_complete() && !environment.project.config.controllers {
        let list = Request {
            accept: api::METADATA_LIST,
            ..Request::get("/api/v1/namespaces?resourceVersion=0")
        };
        for namespace in environment.api().call(list).await?.items("/items") {
            if known.insert(namespace.text("/metadata/uid").to_owned()) {
                environment
                    .installer
                    .ensure_default_account(namespace.name())
                    .await?;
            }
        }
        tokio::time::sleep(ACCOUNT_PERIOD).await;
    }
    Ok(())
}
