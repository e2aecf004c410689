//! Runs a command that prints manifests.

use std::{
    io,
    path::Path,
    process::{Command, ExitStatus, Stdio},
    thread,
};

use super::process::{Group, Janitor, program_path};
use crate::project::{
    config::ManifestCommand,
    source::{self, Document, LARGEST_FILE, Place, Problem},
};

/// How a command has ended.
enum Ending {
    /// Its output, which is cut off if it is more than a file may hold.
    Printed(Vec<u8>),
    /// Its status and its standard error.
    Failed(ExitStatus, Vec<u8>),
}

/// Runs the command in the project's folder, and reads what it prints. `place` is its entry.
pub fn print(
    ManifestCommand { command }: &ManifestCommand,
    root: &Path,
    place: &Place,
) -> Result<Vec<Document>, Problem> {
    let words: Vec<_> = command.iter().map(|word| word.0.as_str()).collect();
    let Some((program, arguments)) = words.split_first() else {
        return Err(place.problem("the command is empty"));
    };
    let mut command = Command::new(program_path(root, program));
    command.args(arguments).current_dir(root);

    let line = words.join(" ");
    match run(&mut command) {
        Ok(Ending::Printed(output)) => source::parse(format!("the output of `{line}`"), output),
        Ok(Ending::Failed(status, errors)) => {
            let errors = String::from_utf8_lossy(&errors);
            let errors = errors.trim_end();
            Err(place.problem(format!("`{line}` failed ({status}):\n{errors}")))
        }
        Err(error) => Err(place.problem(format!("cannot run `{program}`: {error}"))),
    }
}

fn run(command: &mut Command) -> io::Result<Ending> {
    let _group = Group::unless_interactive(command)?;
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn()?;
    let mut janitor = Janitor::killing(child.id())?;

    // Both pipes are read at once, since the command stops when either is full.
    let errors = child.stderr.take().expect("standard error is piped");
    let errors = thread::spawn(|| source::bounded(errors));
    let output = source::bounded(child.stdout.take().expect("the output is piped"))?;
    let is_cut_off = output.len() as u64 > LARGEST_FILE;
    if is_cut_off {
        child.kill()?;
    }
    let status = child.wait()?;
    janitor.dismiss();
    if is_cut_off || status.success() {
        return Ok(Ending::Printed(output));
    }
    let errors = errors.join().expect("reading a pipe does not panic")?;
    Ok(Ending::Failed(status, errors))
}
