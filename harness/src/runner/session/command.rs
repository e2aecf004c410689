//! Runs the command of a `run` step.

use std::{
    io,
    path::Path,
    time::{Duration, Instant},
};

use super::picking;
use crate::{
    cluster::{self, client::Impersonation},
    environment::{Environment, account::Account},
    hooks::server::no_proxy,
    host::{
        binaries,
        causes::causes,
        process::{Child, program_path},
    },
    project::scenario::{Command, Verb},
    runner::StepError,
    transcript::{Decision, Record, Subject},
};

/// Without a limit, one `kubectl wait` for what no controller will do would hang the whole run.
const LONGEST_RUN: Duration = Duration::from_mins(2);

/// A command that has ended.
pub struct Finished {
    /// It has every hook call that the command's requests caused.
    pub record: Record,
    /// Why the command counts as failed, with the last that it printed.
    pub failure: Option<String>,
}

/// Runs the command with no shell. Its requests are an admin's, and the tap knows them for this
/// step's.
pub async fn run(
    environment: &Environment,
    namespace: &str,
    picked: Option<&[String]>,
    command: &Command,
) -> Result<Finished, StepError> {
    let version = environment.project.config.kubernetes;
    let kubectl = binaries::kubectl(version)
        .await
        .map_err(cluster::Error::from)?;
    Account::default_in(namespace)
        .ensure(environment.api())
        .await?;
    let recording = environment.tap.record(None);
    let folder = tempfile::tempdir_in(environment.folder())?;
    let kubeconfig = folder.path().join("kubeconfig");
    let mut identity = environment.identity(None, recording.tag.clone());
    identity.extra.extend(picked.map(picking::extra));
    write_kubeconfig(environment, &identity, namespace, &kubeconfig)?;

    let mut process = process(command, kubectl.as_deref())?;
    process
        .env("KUBECONFIG", &kubeconfig)
        .env("KUBECACHEDIR", folder.path().join("kubectl"))
        .env("NAMESPACE", namespace);
    let start = Instant::now();
    let failure = finish(&mut process, &folder.path().join("log")).await.err();

    let record = Record {
        verb: Verb::Run,
        subject: Subject {
            kind: String::new(),
            name: command.words.join(" "),
        },
        code: 200,
        decisions: recording.finish().into_iter().map(Decision::Hook).collect(),
        duration: start.elapsed(),
        ..Record::default()
    };
    Ok(Finished { record, failure })
}

fn write_kubeconfig(
    environment: &Environment,
    identity: &Impersonation,
    namespace: &str,
    path: &Path,
) -> io::Result<()> {
    let access = environment.cluster.access.impersonating(identity);
    access.write_for_namespace(path, namespace)
}

fn process(command: &Command, kubectl: Option<&Path>) -> io::Result<tokio::process::Command> {
    let Some((program, arguments)) = command.words.split_first() else {
        return Err(io::Error::other("the command is empty"));
    };
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = Vec::from_iter(kubectl.and_then(Path::parent).map(Path::to_owned));
    folders.extend(std::env::split_paths(&inherited));

    let mut process = tokio::process::Command::new(program_path(&command.folder, program));
    process
        .args(arguments)
        .current_dir(&command.folder)
        .env(
            "PATH",
            std::env::join_paths(folders).map_err(io::Error::other)?,
        )
        .envs(no_proxy())
        // With these, a client could take the cluster that the harness itself runs in.
        .env_remove("KUBERNETES_SERVICE_HOST")
        .env_remove("KUBERNETES_SERVICE_PORT");
    Ok(process)
}

/// Runs the process to its end, and with it all that it has forked.
async fn finish(process: &mut tokio::process::Command, log: &Path) -> Result<(), String> {
    let child = Child::spawn("the command", process, log).map_err(|error| causes(&error))?;
    let ending = tokio::time::timeout(LONGEST_RUN, child.watch().exit()).await;
    child.kill().await;
    match ending {
        Ok(exit) if exit.status.success() => Ok(()),
        Ok(exit) => Err(exit.to_string()),
        Err(_) => Err(format!(
            "the command did not end within {} s{}",
            LONGEST_RUN.as_secs(),
            child.watch().tail()
        )),
    }
}
