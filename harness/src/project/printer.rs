//! Runs a command that prints manifests.

use std::{
    io,
    path::Path,
    process::{Command, ExitStatus, Stdio},
};

use crate::{
    config::ManifestCommand,
    input::{self, Document, LARGEST_FILE, Place, Problem},
    process::{Group, Janitor, program_path},
};

pub fn print(
    ManifestCommand { command }: &ManifestCommand,
    root: &Path,
    place: &Place,
) -> Result<Vec<Document>, Problem> {
    let words: Vec<_> = command.iter().map(|word| word.0.as_str()).collect();
    let (program, arguments) = words
        .split_first()
        .ok_or_else(|| place.problem("the command is empty"))?;
    let line = words.join(" ");
    let (printed, failure) = run(Command::new(program_path(root, program))
        .args(arguments)
        .current_dir(root))
    .map_err(|error| place.problem(format_args!("cannot run `{program}`: {error}")))?;
    if let Some((status, said)) = failure {
        let said = String::from_utf8_lossy(&said);
        return Err(place.problem(format_args!(
            "`{line}` failed ({status}):\n{}",
            said.trim_end()
        )));
    }
    input::parse(format!("the output of `{line}`"), printed)
}

/// How a command ended, and its standard error.
type Failure = (ExitStatus, Vec<u8>);

fn run(command: &mut Command) -> io::Result<(Vec<u8>, Option<Failure>)> {
    let _group = Group::unless_interactive(command)?;
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut janitor = Janitor::killing(child.id())?;
    let (output, errors) = child
        .stdout
        .take()
        .zip(child.stderr.take())
        .expect("both are piped");
    let said = std::thread::spawn(|| input::bounded(errors));
    let printed = input::bounded(output)?;
    let is_cut = printed.len() as u64 > LARGEST_FILE;
    if is_cut {
        child.kill()?;
    }
    let status = child.wait()?;
    janitor.dismiss();
    let said = || said.join().ok().and_then(Result::ok).unwrap_or_default();
    Ok((
        printed,
        (!is_cut && !status.success()).then(|| (status, said())),
    ))
}
