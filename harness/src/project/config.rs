//! `admitkit.yaml`: its keys, their defaults, and the mistakes that types cannot rule out.

mod api_server_args;
mod audit;
mod coverage;
mod mask;
mod profile;
mod version;
mod webhook;

use std::{
    collections::BTreeMap,
    net::IpAddr,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::{
    audit::{Audit, Waiver},
    coverage::{CoverageConfig, CoverageWaiver},
    mask::Mask,
    profile::Profile,
    version::Version,
    webhook::{WebhookConfig, placeholder},
};
use super::source::{self, Document, OneOrMany, Place, Problem, Problems, Text, TextOr};

/// The name by which the config is found when no path is given.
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
    /// An IP address of this machine that an `existing` cluster can reach, if probing finds none.
    pub tap_address: Option<IpAddr>,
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
    /// Other settings for the servers, which a scenario picks with `profile`.
    pub profiles: BTreeMap<String, Profile>,
    /// The folder of scenarios.
    pub scenarios: PathBuf,
    /// The folder of snapshots.
    pub snapshots: PathBuf,
    /// With false, no step has a snapshot unless it asks for one, and each needs an `expect`.
    pub snapshot: bool,
    /// Labels and annotations for every scenario's namespace.
    pub namespace: NamespaceTemplate,
    /// Values that differ on every run.
    pub mask: Vec<Mask>,
    /// Settings for `admitkit audit`.
    pub audit: Audit,
    /// Settings for the list of what no scenario reached.
    pub coverage: CoverageConfig,
    /// The folder that relative paths start from, and in which commands run.
    #[serde(skip)]
    pub root: PathBuf,
    /// Where it was written, for messages about its keys.
    #[serde(skip)]
    pub place: Place,
}

/// Where the API server runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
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

/// One entry of `manifests`: a file or folder, or else a command.
pub(crate) type ManifestSource = TextOr<PathBuf, ManifestCommand>;

/// A command that prints manifests, such as `kustomize build` or `helm template`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ManifestCommand {
    /// The program and its arguments.
    pub command: Vec<Text>,
}

/// The metadata that a scenario's namespace is created with.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NamespaceTemplate {
    /// Its labels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Its name, for a twin of a namespace in another cluster. Otherwise it gets a fresh one.
    #[serde(skip)]
    pub name: Option<String>,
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
            profiles: BTreeMap::new(),
            scenarios: "tests/scenarios".into(),
            snapshots: "snapshots".into(),
            snapshot: true,
            namespace: NamespaceTemplate::default(),
            mask: Vec::new(),
            audit: Audit::default(),
            coverage: CoverageConfig::default(),
            root: std::env::current_dir().unwrap_or_default(),
            place: Place::named("the environment's builder"),
        }
    }
}

impl Config {
    /// Finds the config file in the current folder or the nearest parent that has one.
    pub fn find() -> Result<PathBuf, Problem> {
        let place = Place::named(FILE_NAME);
        let here = std::env::current_dir()
            .map_err(|error| place.problem(format_args!("cannot look for it here: {error}")))?;
        here.ancestors()
            .map(|folder| folder.join(FILE_NAME))
            .find(|path| path.exists())
            .ok_or_else(|| {
                place
                    .problem("not found in this folder or its parents")
                    .help("run `admitkit init`, or pass --config FILE")
            })
    }

    /// Reads a config file. Keys with mistakes are reported and get their defaults, so that the
    /// mistakes in manifests and scenarios can be found in the same run.
    pub fn read(path: &Path, problems: &mut Problems) -> Option<Self> {
        let mut documents = problems.keep(source::read_own(path))?.into_iter();
        // Every key is optional, so an empty file is a config too.
        let document = documents.next().unwrap_or_else(|| Document {
            value: json!({}),
            place: Place::named(source::shown(path)),
        });
        if let Some(Document { place, .. }) = documents.next() {
            problems.add(place.problem("a config has one document, but a second starts here"));
        }
        let place = document.place.clone();
        let file = std::path::absolute(path)
            .map_err(|error| place.problem(format_args!("cannot find its folder: {error}")));
        let root = problems.keep(file)?.parent()?.to_owned();

        let mut config = Self {
            root,
            place,
            ..source::typed(document, problems)?
        };
        config.anchor_api_server_args();
        Some(config)
    }

    /// Makes the relative paths in `apiServerArgs` start from `root`, since kube-apiserver runs
    /// in a folder of its own.
    pub fn anchor_api_server_args(&mut self) {
        self.api_server_args = api_server_args::anchored(&self.api_server_args, &self.root);
    }

    /// Finds the mistakes that the types cannot rule out.
    pub fn check(&self, problems: &mut Problems) {
        self.check_backend(problems);
        for (index, webhook) in self.webhooks.iter().enumerate() {
            webhook.check(&self.place.at("webhooks").at(index), problems);
        }
        if self.is_deployed() {
            self.check_deployed(problems);
        }
        self.audit.check(&self.place.at("audit"), problems);
        self.coverage.check(&self.place.at("coverage"), problems);
    }

    fn check_backend(&self, problems: &mut Problems) {
        if self.backend == Backend::Existing && self.cluster.is_none() {
            let place = self.place.at("backend");
            let help = "name it with `cluster:` or --cluster; the current context is never assumed";
            let problem = place.problem("the `existing` backend needs a kubeconfig context");
            problems.add(problem.help(help));
        }
    }

    fn check_deployed(&self, problems: &mut Problems) {
        let place = self.place.at("webhooks");
        if self.webhooks.iter().any(|webhook| !webhook.deployed) {
            problems.add(place.problem("either every webhook is `deployed`, or none is"));
        }
        let is_borrowed = matches!(self.backend, Backend::Kind | Backend::Existing);
        if !is_borrowed || self.cluster.is_none() {
            let problem = place.problem("a `deployed` webhook needs the cluster that it runs in");
            problems
                .add(problem.help("use the `kind` or `existing` backend, and name the cluster"));
        }
    }

    /// Whether the webhooks already run in the cluster, so that nothing is installed or tapped.
    pub fn is_deployed(&self) -> bool {
        self.webhooks.iter().any(|webhook| webhook.deployed)
    }
}

/// The word that stands for a plain enum's value in files and output.
pub(crate) fn serde_name(value: impl Serialize) -> String {
    match json!(value) {
        Value::String(name) => name,
        other => other.to_string(),
    }
}
