//! `admitkit.yaml`.

mod mask;
mod version;
mod webhook;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    mask::Mask,
    version::Version,
    webhook::{WebhookConfig, fill},
};
use crate::input::{self, Document, OneOrMany, Place, Problem, Problems, Text, TextOr};

pub(crate) const FILE_NAME: &str = "admitkit.yaml";

/// An admitkit project. Paths are relative to this file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Config {
    /// The Kubernetes version to test against.
    pub kubernetes: Version,
    /// Where the API server runs.
    pub backend: Backend,
    /// The kind cluster, or the kubeconfig context for `existing`.
    pub cluster: Option<String>,
    /// The image for `k3s` or for a new kind cluster, in place of the one that `kubernetes` picks.
    pub image: Option<String>,
    /// An IP address of this machine that an `existing` cluster can reach, if probing does not find one.
    pub tap_address: Option<std::net::IpAddr>,
    /// More flags for kube-apiserver, on `local` and `k3s`.
    pub api_server_args: Vec<String>,
    /// Runs the garbage collector and the namespace and service account controllers on `local` too.
    pub controllers: bool,
    /// Files, folders, or commands that print YAML.
    pub manifests: OneOrMany<ManifestSource>,
    /// `Kind` or `Kind/name` to install although it is a workload or a Service.
    pub include: Vec<String>,
    /// `Kind` or `Kind/name` to leave out.
    pub exclude: Vec<String>,
    /// The servers behind the registrations.
    pub webhooks: Vec<WebhookConfig>,
    /// The folder of scenarios.
    pub scenarios: PathBuf,
    /// The folder of snapshots.
    pub snapshots: PathBuf,
    /// Labels and annotations for every scenario's namespace.
    pub namespace: NamespaceTemplate,
    /// Values that differ on every run.
    pub mask: Vec<Mask>,
    /// Settings for `admitkit audit`.
    pub audit: Audit,
    #[serde(skip)]
    pub root: PathBuf,
    #[serde(skip)]
    pub place: Place,
}

/// Where the API server runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// kube-apiserver and etcd as child processes
    #[default]
    Local,
    /// A k3s container
    K3s,
    /// The named kind cluster, or one made for this run
    Kind,
    /// The named kubeconfig context
    Existing,
}

pub(crate) type ManifestSource = TextOr<PathBuf, ManifestCommand>;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ManifestCommand {
    /// A program that prints manifests, and its arguments.
    pub command: Vec<Text>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NamespaceTemplate {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Audit {
    /// Findings that are accepted.
    pub waive: Vec<Waiver>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Waiver {
    pub check: Check,
    /// Only this hook's findings; by default, every hook's.
    pub hook: Option<String>,
    /// Why it is accepted.
    pub reason: String,
}

/// A check of `admitkit audit`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Check {
    Protocol,
    Idempotence,
    UnknownFields,
    MissingParent,
    GenerateName,
    Delete,
    Finalizer,
    DryRun,
    ScaleBypass,
    CertReload,
    SelfLockout,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            kubernetes: Version::default(),
            backend: Backend::default(),
            cluster: None,
            image: None,
            tap_address: None,
            api_server_args: Vec::new(),
            controllers: false,
            manifests: OneOrMany::default(),
            include: Vec::new(),
            exclude: Vec::new(),
            webhooks: Vec::new(),
            scenarios: "tests/scenarios".into(),
            snapshots: "snapshots".into(),
            namespace: NamespaceTemplate::default(),
            mask: Vec::new(),
            audit: Audit::default(),
            root: std::env::current_dir().unwrap_or_default(),
            place: Place::named("the environment's builder"),
        }
    }
}

impl Config {
    /// The config file in the current folder or the nearest parent.
    pub fn find() -> Result<PathBuf, Problem> {
        let here = std::env::current_dir().unwrap_or_default();
        here.ancestors()
            .map(|folder| folder.join(FILE_NAME))
            .find(|path| path.exists())
            .ok_or_else(|| {
                Place::named(FILE_NAME)
                    .problem("not found in this folder or its parents")
                    .help("run `admitkit init`, or pass --config FILE")
            })
    }

    pub fn read(path: &Path, problems: &mut Problems) -> Option<Self> {
        let mut documents = problems.keep(input::read(path))?.into_iter();
        let empty = || Document {
            value: serde_json::json!({}),
            place: Place::named(input::shown(path)),
        };
        let document = documents.next().unwrap_or_else(empty);
        if let Some(second) = documents.next() {
            problems.add(
                second
                    .place
                    .problem("a config has one document, but a second starts here"),
            );
        }
        let place = document.place.clone();
        let root = std::path::absolute(path).ok()?.parent()?.to_owned();
        Some(Self {
            root,
            place,
            ..input::typed(document, problems)?
        })
    }

    /// Finds the mistakes that the types cannot rule out.
    pub fn check(&self, problems: &mut Problems) {
        if self.backend == Backend::Existing && self.cluster.is_none() {
            let problem = self
                .place
                .at("backend")
                .problem("the `existing` backend needs a kubeconfig context");
            problems.add(problem.help(
                "name it with `cluster:` or --cluster; the current context is never assumed",
            ));
        }
        for (index, entry) in self.webhooks.iter().enumerate() {
            entry.check(&self.place.at("webhooks").at(index), problems);
        }
        if self.is_deployed() {
            let place = self.place.at("webhooks");
            if self.webhooks.iter().any(|entry| !entry.deployed) {
                problems.add(place.problem("either every webhook is `deployed`, or none is"));
            }
            if matches!(self.backend, Backend::Local | Backend::K3s) || self.cluster.is_none() {
                let problem =
                    place.problem("a `deployed` webhook needs the cluster that it runs in");
                problems.add(
                    problem.help("use the `kind` or `existing` backend, and name the cluster"),
                );
            }
        }
        for (index, waiver) in self.audit.waive.iter().enumerate() {
            if waiver.reason.trim().is_empty() {
                problems.add(
                    self.place
                        .at("audit")
                        .at("waive")
                        .at(index)
                        .problem("a waiver needs a reason"),
                );
            }
        }
    }

    pub fn is_deployed(&self) -> bool {
        self.webhooks.iter().any(|entry| entry.deployed)
    }
}

/// The word that stands for a plain enum's value in files and output.
pub(crate) fn serde_name(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|value| value.as_str().map(str::to_owned))
        .unwrap_or_default()
}
