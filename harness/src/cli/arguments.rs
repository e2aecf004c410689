//! The command line's grammar.

use std::{ffi::OsString, num::NonZeroUsize, path::PathBuf, str::FromStr};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{
    config::{Backend, Config, Version},
    input::Problem,
    report,
};

/// Tests Kubernetes admission webhooks against a real API server
#[derive(Parser)]
#[command(name = "admitkit", version, disable_help_subcommand = true)]
#[command(
    after_help = "Exit codes: 0 passed; 1 a scenario or check failed; 2 bad usage or input; 3 the environment failed."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub cluster: Cluster,
    /// When to use colours
    #[arg(
        long,
        global = true,
        value_name = "WHEN",
        default_value = "auto",
        help_heading = "Global options"
    )]
    pub color: Colour,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Cluster {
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
    #[arg(long = "cluster", global = true, value_name = "NAME")]
    name: Option<String>,
    /// The image for k3s or for a new kind cluster
    #[arg(long, global = true)]
    image: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Runs scenarios and compares their snapshots
    Test(Test),
    /// Runs a command against the cluster, with KUBECONFIG set and kubectl on PATH
    Exec {
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
        command: Vec<OsString>,
    },
    /// Writes admitkit.yaml and first scenarios from what this folder holds
    Init,
    /// Looks for the classic webhook bugs, by varying the scenarios' own requests
    Audit(FindingArgs),
    /// Sends objects generated from the schemas, and shrinks each failure to a scenario
    Fuzz {
        #[command(flatten)]
        hunt: FindingArgs,
        /// Repeats an earlier run
        #[arg(long, value_name = "N")]
        seed: Option<u64>,
        /// How many requests to send
        #[arg(long, value_name = "N", default_value = "10000")]
        cases: NonZeroUsize,
    },
    /// Prints a JSON Schema, for editors
    Schema {
        /// Of which file
        of: Schema,
    },
    /// Prints a completion script
    Completions {
        /// For which shell
        shell: clap_complete::Shell,
    },
    /// Prints this reference as Markdown
    #[command(hide = true)]
    Reference,
}

#[derive(Args, Clone)]
pub struct Selection {
    /// Only scenarios with one of these in their name, or in one of these files or folders
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Also writes junit=FILE, json=FILE or html=FILE; `github` prints annotations, as is the default in Actions
    #[arg(long, value_name = "KIND=FILE")]
    pub report: Vec<report::Target>,
    /// Prints every transcript
    #[arg(long, short)]
    pub verbose: bool,
}

#[derive(Args, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "flags")]
pub struct Test {
    #[command(flatten)]
    pub selection: Selection,
    /// Accepts new and changed snapshots; an unmet `expect` still fails
    #[arg(long, short)]
    pub update: bool,
    /// Deletes the snapshots whose scenario is gone
    #[arg(long)]
    pub prune: bool,
    /// Runs again on each save
    #[arg(long, short, conflicts_with_all = ["pause_on_failure", "prune"])]
    pub watch: bool,
    /// How many scenarios run at once
    #[arg(long, short, value_name = "N", default_value = "8")]
    pub jobs: NonZeroUsize,
    /// Runs the I-th of N equal parts, counted from 1
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Keeps a failed scenario's objects, prints a kubeconfig, and waits
    #[arg(long)]
    pub pause_on_failure: bool,
}

#[derive(Args)]
pub struct FindingArgs {
    #[command(flatten)]
    pub selection: Selection,
    /// Where the scenarios that reproduce findings go, in place of `findings` beside the config
    #[arg(long, value_name = "FOLDER")]
    pub out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Colour {
    Auto,
    Always,
    Never,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Schema {
    Config,
    Scenario,
}

#[derive(Clone, Copy)]
pub struct Shard {
    part: usize,
    parts: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            text.split_once('/').and_then(|(i, n)| {
                Some(Self {
                    part: i.parse().ok()?,
                    parts: n.parse().ok()?,
                })
            })
        };
        parse()
            .filter(|shard| (1..=shard.parts).contains(&shard.part))
            .ok_or("write it like 1/3, 2/3 or 3/3")
    }
}

impl Shard {
    pub fn has(self, index: usize) -> bool {
        index % self.parts + 1 == self.part
    }
}

impl Cluster {
    pub fn config_file(&self) -> Result<PathBuf, Problem> {
        self.config.clone().map_or_else(Config::find, Ok)
    }

    pub fn adjust(&self, config: &mut Config) {
        // An image or a cluster's name in the file is meant for the file's backend.
        if self
            .backend
            .is_some_and(|backend| backend != config.backend)
            && config.backend != Backend::Local
        {
            (config.image, config.cluster) = (None, None);
        }
        config.backend = self.backend.unwrap_or(config.backend);
        config.kubernetes = self
            .kubernetes
            .first()
            .copied()
            .unwrap_or(config.kubernetes);
        config.cluster = self.name.clone().or(config.cluster.take());
        config.image = self.image.clone().or(config.image.take());
    }
}
