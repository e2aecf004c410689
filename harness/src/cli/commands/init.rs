//! `admitkit init`: a config and first scenarios from what the folder holds. It overwrites nothing.

mod layout;
mod samples;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use self::layout::Layout;
use crate::{
    cli::{arguments::GlobalArgs, exit::Exit, report::say},
    config::{Config, FILE_NAME},
    input::{Place, Problem, Problems, shown},
    project::Project,
};

/// Writes admitkit.yaml and first scenarios from what this folder holds
#[derive(clap::Args)]
pub struct Args;

pub async fn run(global: &GlobalArgs, _: &Args) -> Result<Exit, Exit> {
    let file =
        std::path::absolute(global.config.clone().unwrap_or(FILE_NAME.into())).unwrap_or_default();
    let root = file.parent().unwrap_or(&file);
    let layout = Layout::of(root);
    if !file.exists() && layout.manifests.is_empty() {
        let problem = Place::named(root.display().to_string())
            .problem("found no webhook registration or admission policy here");
        return Err(problem
            .help("run this in a kubebuilder project, beside a Helm chart, or above your manifests")
            .into());
    }
    let is_new = create(&file, &layout.config(root))?;

    let mut problems = Problems::default();
    let Some(config) = Config::read(&file, &mut problems) else {
        return Err(problems.into());
    };
    let project = Project::new(config, &mut problems);
    let project = problems.or(project)?;
    let scenarios = samples::scenarios(&project, &layout.samples);
    for (path, text) in &scenarios {
        create(&root.join(&project.config.scenarios).join(path), text)?;
    }
    if is_new && !project.config.webhooks.is_empty() {
        say(
            "Next",
            format_args!("check the webhook's `command` in {}", shown(&file)),
        );
    }
    say(
        "Next",
        "run `admitkit test --update`, and read the snapshots that it writes",
    );
    Ok(Exit::Passed)
}

/// False if the file is there already.
fn create(path: &Path, text: &str) -> Result<bool, Problem> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        File::create_new(path)?.write_all(text.as_bytes())
    };
    let is_new = match write() {
        Ok(()) => true,
        Err(error)
            if error.kind() == io::ErrorKind::AlreadyExists
                && path.is_symlink() | path.exists() =>
        {
            false
        }
        Err(error) => {
            return Err(Place::named(shown(path)).problem(format_args!("cannot write it: {error}")));
        }
    };
    say(if is_new { "Wrote" } else { "Kept" }, shown(path));
    Ok(is_new)
}
