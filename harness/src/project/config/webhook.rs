//! One entry of `webhooks:`.

pub(crate) mod placeholder;

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf, sync::Arc, time::Duration};

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use self::placeholder::Placeholder;
use crate::project::{
    source::{OneOrMany, Place, Problem, Problems, Text},
    workload::Workload,
};

/// This is enough for a JVM, or for a `go run` that compiles first.
const DEFAULT_START_SECONDS: u32 = 60;

/// A webhook server. `command`, `args`, `env`, `ready`, `url` and the content of `files` take the
/// placeholders {port}, {port:NAME}, {certDir}, {certFile}, {keyFile}, {caFile}, {kubeconfig},
/// {file:NAME} and {volume:NAME}.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Webhook")]
pub struct WebhookConfig {
    /// The workload among the manifests whose Pod it runs as: `Kind/name` or
    /// `namespace/Kind/name`.
    pub from: Option<String>,
    /// The workload's container, if it has several.
    pub container: Option<String>,
    /// The image to run in place of the container's, when there is no `command`.
    pub image: Option<String>,
    /// Whether it gets its Pod's token files and in-cluster variables; by default, as the Pod does.
    pub account_files: Option<bool>,
    /// Builds the server, while the cluster starts.
    pub build: Vec<Text>,
    /// The server's program and arguments. With `from`, it stands for the image's entry point.
    pub command: Vec<Text>,
    /// More arguments, after the container's.
    pub args: Vec<Text>,
    /// More environment variables for it.
    pub env: BTreeMap<String, Text>,
    /// Files with placeholders, by name. {file:NAME} is the path of a copy in which they are
    /// filled.
    pub files: BTreeMap<String, PathBuf>,
    /// A URL that answers 2xx once it is ready; by default, the container's readiness probe.
    pub ready: Option<String>,
    /// How long it may take to get ready; by default, 60.
    pub start_seconds: Option<u32>,
    /// How long it gets between SIGTERM and SIGKILL; by default it is killed at once.
    pub grace_seconds: u32,
    /// Its port, if that is fixed.
    pub port: Option<u16>,
    /// Where it listens, if it speaks plain HTTP, has a certificate that no registration trusts,
    /// or is already running.
    pub url: Option<String>,
    /// It runs in the cluster: nothing is installed or tapped.
    pub deployed: bool,
    /// The services (`namespace/name` or `name`) or hooks that it stands for; by default, all.
    pub service: OneOrMany<String>,
    /// `namespace/name` of the account whose rights it gets; by default, its Pod's or an admin's.
    pub service_account: Option<String>,
    /// false refuses its updates and deletes of scenarios' objects.
    pub writes: Option<bool>,
    /// How many copies to run.
    pub replicas: Option<NonZeroUsize>,
    /// A service in this process stands behind it.
    #[serde(skip)]
    pub in_process: bool,
    /// What `from` names, once the manifests have been read.
    #[serde(skip)]
    pub(crate) workload: Option<Arc<Workload>>,
}

impl WebhookConfig {
    pub fn replicas(&self) -> usize {
        self.replicas.map_or(1, NonZeroUsize::get)
    }

    /// Whether the harness starts it, as a process or as a container.
    pub fn is_started(&self) -> bool {
        !self.command.is_empty() || self.from.is_some()
    }

    /// Whether the harness gives it credentials, with which it may register hooks.
    pub fn has_account(&self) -> bool {
        self.is_started() || self.in_process
    }

    pub fn start_time(&self) -> Duration {
        Duration::from_secs(self.start_seconds.unwrap_or(DEFAULT_START_SECONDS).into())
    }

    /// The texts in which placeholders are filled, each with its key.
    pub fn templates(&self) -> Vec<(&'static str, &str)> {
        let mut templates = Vec::new();
        templates.extend(self.command.iter().map(|word| ("command", &*word.0)));
        templates.extend(self.args.iter().map(|word| ("args", &*word.0)));
        templates.extend(self.env.values().map(|value| ("env", &*value.0)));
        templates.extend(self.ready.as_deref().map(|url| ("ready", url)));
        templates.extend(self.url.as_deref().map(|url| ("url", url)));
        templates
    }

    /// Whether `{port}` stands in one of its own keys.
    pub fn mentions_port(&self) -> bool {
        let templates = self.templates();
        templates
            .iter()
            .any(|(_, text)| placeholder::mentions_port(text))
    }

    /// Finds the mistakes that show without its files and the manifests.
    pub(super) fn check(&self, place: &Place, problems: &mut Problems) {
        problems.keep(self.check_way_to_run(place));
        problems.keep(self.check_account(place));
        problems.keep(check_url(self.url.as_deref(), &place.at("url")));
        problems.keep(check_url(self.ready.as_deref(), &place.at("ready")));
        for (key, is_set, needed) in self.dependent_keys() {
            if is_set {
                let problem = place.at(key).problem(format!("`{key}` has no effect here"));
                problems.add(problem.help(format!("it goes with {needed}")));
            }
        }
    }

    fn check_way_to_run(&self, place: &Place) -> Result<(), Problem> {
        let (key, message, help) = if self.deployed {
            if !self.is_started() && self.url.is_none() && self.port.is_none() {
                return Ok(());
            }
            let message = "a `deployed` webhook is not started or called here";
            (
                "deployed",
                message,
                "remove `from`, `command`, `port` and `url`",
            )
        } else if !self.has_account() && self.url.is_none() {
            let help = "for one that is already running, give its `url`";
            ("command", "a webhook needs a `command`", help)
        } else if !self.is_started() && self.mentions_port() && self.port.is_none() {
            let message = "{port} is chosen only for a `command`";
            ("url", message, "write the port's number")
        } else {
            return Ok(());
        };
        Err(place.at(key).problem(message).help(help))
    }

    fn check_account(&self, place: &Place) -> Result<(), Problem> {
        let Some(account) = &self.service_account else {
            return Ok(());
        };
        match account.split('/').collect::<Vec<_>>()[..] {
            [namespace, name] if !namespace.is_empty() && !name.is_empty() => Ok(()),
            _ => Err(place
                .at("serviceAccount")
                .problem("a service account needs its namespace")
                .help("write it as namespace/name")),
        }
    }

    /// The keys that need another: each with whether it stands without that, and what it needs.
    fn dependent_keys(&self) -> [(&'static str, bool, &'static str); 6] {
        const STARTED: &str = "`command` or `from`";
        const IMAGE: &str = "`from`, and without `command`";
        let lacks_pod = self.from.is_none();
        let lacks_image = lacks_pod || !self.command.is_empty();
        let lacks_process = !self.is_started();
        [
            ("container", lacks_pod && self.container.is_some(), "`from`"),
            (
                "accountFiles",
                lacks_pod && self.account_files.is_some(),
                "`from`",
            ),
            ("image", lacks_image && self.image.is_some(), IMAGE),
            ("args", lacks_process && !self.args.is_empty(), STARTED),
            ("files", lacks_process && !self.files.is_empty(), STARTED),
            (
                "graceSeconds",
                lacks_process && self.grace_seconds > 0,
                STARTED,
            ),
        ]
    }

    /// Finds a mistyped placeholder in `text`, or one that names nothing.
    pub(crate) fn check_placeholders(&self, text: &str, place: &Place) -> Result<(), Problem> {
        let volumes = self.workload.iter().flat_map(|workload| &workload.volumes);
        let volumes: Vec<_> = volumes.map(|volume| volume.name.as_str()).collect();
        for word in placeholder::words(text) {
            match Placeholder::named(word) {
                Some(Placeholder::File(name)) if !self.files.contains_key(name) => {
                    let problem = place.problem(format!("`files` has no `{name}`"));
                    return Err(problem.suggest(name, self.files.keys()));
                }
                Some(Placeholder::Volume(name)) if !volumes.contains(&name) => {
                    let message = format!("no workload in `from` has a volume `{name}`");
                    return Err(place.problem(message).suggest(name, volumes));
                }
                Some(_) => {}
                None => {
                    if let Some(meant) = placeholder::probably_meant(word) {
                        let problem = place.problem(format!("unknown placeholder {{{word}}}"));
                        return Err(problem.help(format!("did you mean {{{meant}}}?")));
                    }
                }
            }
        }
        Ok(())
    }
}

fn check_url(url: Option<&str>, place: &Place) -> Result<(), Problem> {
    let Some(url) = url else { return Ok(()) };
    let parsed = Url::parse(&placeholder::fill(url, |_| Some("1".into())));
    if parsed.is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Ok(());
    }
    let problem = place.problem("this is not an HTTP URL");
    Err(problem.help("write it like \"http://127.0.0.1:{port}\""))
}
