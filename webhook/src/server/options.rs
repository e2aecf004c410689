//! The command line.

use std::{net::IpAddr, path::PathBuf};

use clap::{Parser, Subcommand};

use crate::{
    addresses::upkeep::Finalizers,
    kinds::{self, kind::Kind},
    manifests::{self, names},
};

/// Serves the admission hooks of five resource kinds.
#[derive(Debug, Parser)]
#[command(name = "admitkit-webhook", version)]
pub struct Options {
    /// What to do instead of serving.
    #[command(subcommand)]
    pub command: Option<Command>,
    /// The kinds to serve, separated by commas [default: all]
    #[arg(long, global = true, value_delimiter = ',', value_parser = kinds::named)]
    kinds: Vec<&'static Kind>,
    /// The address to listen on [default: every address]
    #[arg(long)]
    pub host: Option<IpAddr>,
    /// The HTTPS port, for reviews
    #[arg(long, default_value_t = 9443)]
    pub port: u16,
    /// The plain HTTP port, for /healthz, /readyz and /metrics
    #[arg(long, default_value_t = 8081)]
    pub health_port: u16,
    /// The folder that holds tls.crt and tls.key
    #[arg(long, default_value = names::CERT_DIR)]
    pub cert_dir: PathBuf,
    /// Takes reviews only from clients with a certificate that one of these authorities signed
    #[arg(long, value_name = "PEM")]
    pub client_ca_file: Option<PathBuf>,
    /// The common names that such a certificate may have, separated by commas [default: any]
    #[arg(
        long,
        value_name = "NAMES",
        value_delimiter = ',',
        requires = "client_ca_file"
    )]
    pub client_names: Vec<String>,
    /// The only namespace whose ServicePrefixes define pools
    #[arg(long, default_value = "epic")]
    pub pool_namespace: String,
    /// The namespace of the Leases that claim addresses; the same for every replica
    #[arg(long, default_value = names::NAMESPACE)]
    pub claim_namespace: String,
    /// Removes EPIC's finalizer from deleted LoadBalancers, for clusters without its controller
    #[arg(long)]
    remove_finalizers: bool,
    /// Seconds to keep serving after SIGTERM, while the cluster stops sending requests here
    #[arg(long, default_value_t = 5)]
    pub drain_seconds: u64,
    /// error, warn, info (refusals too) or debug (every review)
    #[arg(long, default_value = "info")]
    pub log_level: tracing::Level,
}

/// What the binary can do besides serving.
#[derive(Clone, Copy, Debug, Subcommand)]
pub enum Command {
    /// Prints generated manifests for the chosen kinds
    Manifests {
        /// Which ones.
        set: manifests::Set,
    },
}

impl Options {
    /// The chosen kinds, each once and in the table's order.
    pub fn kinds(&self) -> Vec<&'static Kind> {
        kinds::ALL
            .iter()
            .copied()
            .filter(|kind| self.has_chosen(kind))
            .collect()
    }

    fn has_chosen(&self, kind: &Kind) -> bool {
        self.kinds.is_empty()
            || self
                .kinds
                .iter()
                .any(|chosen| chosen.resource == kind.resource)
    }

    pub(super) fn finalizers(&self) -> Finalizers {
        if self.remove_finalizers {
            Finalizers::Remove
        } else {
            Finalizers::Leave
        }
    }
}
