//! `admitkit init`: a config and first scenarios from what the folder holds. It overwrites nothing.

mod draft;
mod flags;
mod image;
mod lifecycle;
mod plain;
mod program;
mod samples;
mod server;
mod sources;
mod stock;
mod tree;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use self::{draft::Draft, tree::Tree};
use crate::{
    cli::{
        arguments::GlobalArgs,
        exit::Exit,
        report::{say, warn},
        run,
    },
    project::{
        config::FILE_NAME,
        source::{Place, Problem, shown},
    },
};

/// Writes admitkit.yaml and first scenarios from what this folder holds
#[derive(clap::Args)]
pub struct Args;

/// Writes the files that are missing, and says what to do next.
pub async fn run(global: &GlobalArgs, _: &Args) -> Result<Exit, Exit> {
    let config_file = global.config.as_deref().unwrap_or(Path::new(FILE_NAME));
    let config_file = std::path::absolute(config_file)
        .map_err(|error| Place::named(shown(config_file)).problem(error))?;
    let tree = Tree::read(config_file.parent().unwrap_or(&config_file));

    let mut doubts = Vec::new();
    let project = if config_file.exists() {
        say("Kept", shown(&config_file));
        run::read_project(global).await?
    } else {
        // No config is written unless its manifests have been read without a mistake.
        let project = sources::choose(&tree)?;
        let draft = Draft::new(&tree, &project);
        create(&config_file, &draft.text())?;
        doubts = draft.doubts();
        project
    };

    let folder = project.config.root.join(&project.config.scenarios);
    let samples = samples::choose(&tree, &project);
    let mut guesses = Vec::new();
    for sample in &samples {
        let file = folder.join(lifecycle::file_name(sample));
        if sample.is_from_schema && !file.exists() {
            guesses.push(shown(&file));
        }
        create(&file, &lifecycle::text(sample, &project))?;
    }

    for doubt in doubts {
        warn(
            doubt.label(),
            format_args!("{}: {doubt}", shown(&config_file)),
        );
    }
    for file in guesses {
        let doubt = "no sample was found, so its object has only what the schema asks for";
        warn("Check", format_args!("{file}: {doubt}"));
    }
    if samples.is_empty() {
        let folder = shown(&folder);
        warn(
            "Fill in",
            format_args!("a scenario in {folder}: no sample matches the rules"),
        );
    }
    say(
        "Next",
        "run `admitkit test --update`, and read the snapshots that it writes",
    );
    Ok(Exit::Passed)
}

/// Writes a file unless it is there already, and says which it was.
fn create(path: &Path, text: &str) -> Result<(), Problem> {
    // This also keeps a link whose target is missing.
    if path.symlink_metadata().is_ok() {
        say("Kept", shown(path));
        return Ok(());
    }
    write_new(path, text)
        .map_err(|error| Place::named(shown(path)).problem(format!("cannot write it: {error}")))?;
    say("Wrote", shown(path));
    Ok(())
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::create_new(path)?.write_all(text.as_bytes())
}
