//! One entry of `webhooks:`, and its placeholders.

use std::{collections::BTreeMap, num::NonZeroUsize, sync::LazyLock};

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::input::{self, OneOrMany, Place, Problems, Text};

const PLACEHOLDERS: [&str; 6] = [
    "port",
    "certDir",
    "certFile",
    "keyFile",
    "caFile",
    "kubeconfig",
];
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$?\{([A-Za-z_-]+(?::[A-Za-z0-9_-]+)?)\}").expect("a literal pattern")
});

/// A webhook server. `command`, `env`, `ready` and `url` take the placeholders {port}, {port:NAME}, {certDir},
/// {certFile}, {keyFile}, {caFile} and {kubeconfig}.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Webhook")]
pub struct WebhookConfig {
    /// Builds the server, while the cluster starts.
    pub build: Vec<Text>,
    /// The server's program and arguments.
    pub command: Vec<Text>,
    /// More environment variables for it.
    pub env: BTreeMap<String, Text>,
    /// A URL that answers 2xx once it is ready; by default, its port must accept connections.
    pub ready: Option<String>,
    /// Its port, if that is fixed.
    pub port: Option<u16>,
    /// Where it listens, if it speaks plain HTTP, has a certificate of its own, or is already running.
    pub url: Option<String>,
    /// It runs in the cluster: nothing is installed or tapped.
    pub deployed: bool,
    /// The services (`namespace/name` or `name`) or hooks that it stands for; by default, all.
    pub service: OneOrMany<String>,
    /// `namespace/name` of the account whose rights it gets; by default, an admin's.
    pub service_account: Option<String>,
    /// false refuses its updates and deletes of scenarios' objects.
    pub writes: Option<bool>,
    /// How many copies to run.
    pub replicas: Option<NonZeroUsize>,
    /// A service in this process stands behind it.
    #[serde(skip)]
    pub in_process: bool,
}

/// Replaces the placeholders that `value` knows. Other braces, and a shell's `${...}`, stay.
pub fn fill(text: &str, mut value: impl FnMut(&str) -> Option<String>) -> String {
    let replace = |found: &Captures| {
        (!found[0].starts_with('$'))
            .then(|| value(&found[1]))
            .flatten()
            .unwrap_or(found[0].into())
    };
    PLACEHOLDER.replace_all(text, replace).into_owned()
}

impl WebhookConfig {
    pub fn replicas(&self) -> usize {
        self.replicas.map_or(1, NonZeroUsize::get)
    }

    /// The placeholders that it uses, and what looks like one.
    pub fn placeholders(&self) -> Vec<String> {
        let mut names = Vec::new();
        for text in self
            .command
            .iter()
            .chain(self.env.values())
            .map(|text| &text.0)
            .chain(&self.ready)
            .chain(&self.url)
        {
            fill(text, |name| {
                names.push(name.to_owned());
                None
            });
        }
        names
    }

    pub(super) fn check(&self, place: &Place, problems: &mut Problems) {
        let mut refuse = |key: &str, message: &str, help: &str| {
            problems.add(place.at(key).problem(message).help(help))
        };
        let placeholders = self.placeholders();
        let is_told_its_port = placeholders.iter().any(|name| name == "port");
        let is_started = !self.command.is_empty();
        if self.deployed && (is_started || self.url.is_some() || self.port.is_some()) {
            refuse(
                "deployed",
                "a `deployed` webhook is not started or called here",
                "remove `command`, `port` and `url`",
            );
        } else if !(is_started || self.deployed || self.in_process || self.url.is_some()) {
            refuse(
                "command",
                "a webhook needs a `command`",
                "for one that is already running, give its `url`",
            );
        } else if is_started && !is_told_its_port && self.port.is_none() && self.url.is_none() {
            refuse(
                "command",
                "nothing tells which port it listens on",
                "pass it {port}, or state its fixed `port:`",
            );
        } else if !is_started && is_told_its_port && self.port.is_none() {
            refuse(
                "url",
                "{port} is chosen only for a `command`",
                "write the port's number",
            );
        }
        if self.replicas() > 1 && (!is_told_its_port || self.port.is_some()) {
            refuse(
                "replicas",
                "replicas cannot share a fixed port",
                "pass {port} to the command, and remove `port:`",
            );
        }
        for (key, url) in [("url", &self.url), ("ready", &self.ready)] {
            let parsed = url
                .as_ref()
                .map(|url| reqwest::Url::parse(&fill(url, |_| Some("1".into()))));
            if parsed
                .is_some_and(|url| !url.is_ok_and(|url| matches!(url.scheme(), "http" | "https")))
            {
                refuse(
                    key,
                    "this is not an HTTP URL",
                    "write it like \"http://127.0.0.1:{port}\"",
                );
            }
        }
        if self
            .service_account
            .as_ref()
            .is_some_and(|account| account.split('/').filter(|p| !p.is_empty()).count() != 2)
        {
            refuse(
                "serviceAccount",
                "a service account needs its namespace",
                "write it as namespace/name",
            );
        }
        for name in placeholders
            .iter()
            .filter(|name| !PLACEHOLDERS.contains(&name.as_str()) && !name.starts_with("port:"))
        {
            let word = name.split(':').next().unwrap_or(name);
            if let Some(meant) = input::nearest(word, PLACEHOLDERS)
                .filter(|meant| strsim::osa_distance(meant, word) <= 2)
            {
                refuse(
                    "command",
                    &format!("unknown placeholder {{{name}}}"),
                    &format!("did you mean {{{meant}}}?"),
                );
            }
        }
    }
}
