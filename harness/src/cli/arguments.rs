//! The options that several commands take. The doc comment of each field is its help.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::report;
use crate::project::{
    config::{Backend, Config, Version},
    source::Problem,
};

/// The options that every command takes.
#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct GlobalArgs {
    /// The config file, in place of the nearest admitkit.yaml
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where the API server runs
    #[arg(long, global = true)]
    backend: Option<Backend>,
    /// The Kubernetes version; with several, separated by commas, the command runs on each
    #[arg(long, global = true, value_name = "VERSION", value_delimiter = ',')]
    pub kubernetes: Vec<Version>,
    /// The kind cluster, or the kubeconfig context for `existing`
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The image for k3s or for a new kind cluster
    #[arg(long, global = true)]
    image: Option<String>,
    /// When to use colours
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub color: Colour,
}

impl GlobalArgs {
    /// Gives the config that `--config` names, or else the nearest one.
    pub fn config_file(&self) -> Result<PathBuf, Problem> {
        match &self.config {
            Some(file) => Ok(file.clone()),
            None => Config::find(),
        }
    }

    /// Lets the options override what the config file says.
    pub fn adjust(&self, config: &mut Config) {
        if let Some(backend) = self.backend {
            // An image or a cluster's name in the file is meant for the file's backend. `local`
            // has no use for either, so beside it they are meant for whichever is chosen here.
            if config.backend != backend && config.backend != Backend::Local {
                config.image = None;
                config.cluster = None;
            }
            config.backend = backend;
        }
        if let Some(version) = self.kubernetes.first() {
            config.kubernetes = *version;
        }
        if let Some(cluster) = &self.cluster {
            config.cluster = Some(cluster.clone());
        }
        if let Some(image) = &self.image {
            config.image = Some(image.clone());
        }
    }
}

/// Which scenarios a command uses, and how it reports on them.
#[derive(Args, Clone)]
pub struct Selection {
    /// Only scenarios with one of these in their name, or in one of these files or folders
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Also writes junit=FILE, json=FILE or html=FILE; `github` prints annotations, as in Actions
    #[arg(long, value_name = "KIND=FILE")]
    pub report: Vec<report::Target>,
    /// Prints every transcript
    #[arg(long, short)]
    pub verbose: bool,
}

/// When the terminal's text is coloured.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Colour {
    Auto,
    Always,
    Never,
}

impl Colour {
    /// Sets the choice for both output streams.
    pub fn apply(self) {
        let is_enabled = match self {
            // `console` then looks at the terminal, `NO_COLOR` and `CLICOLOR_FORCE` itself.
            Self::Auto => return,
            Self::Always => true,
            Self::Never => false,
        };
        console::set_colors_enabled(is_enabled);
        console::set_colors_enabled_stderr(is_enabled);
    }
}
