//! The hooks that registrations and CRDs declare, and which `webhooks:` entry stands for each.

use serde::Serialize;
use serde_json::Value;

use crate::{
    config::WebhookConfig,
    input::{Place, Problem},
    object::{Fields, MUTATING},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Mutating,
    Validating,
    Conversion,
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub name: String,
    pub phase: Phase,
    /// Where its `clientConfig` is in its manifest, as a JSON Pointer.
    pub pointer: String,
    pub target: Target,
    pub fails_closed: bool,
    pub rules: Vec<Rule>,
    /// Its entry in the registration.
    pub declaration: Value,
    pub place: Place,
}

/// Where production would send its calls.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// Namespace and name.
    pub service: Option<(String, String)>,
    pub path: String,
}

#[derive(Clone, Debug)]
pub struct Rule(pub Value);

impl Rule {
    fn has(&self, list: &str, value: &str) -> bool {
        self.0.texts(list).any(|item| item == "*" || item == value)
    }

    pub fn has_group(&self, group: &str) -> bool {
        self.has("/apiGroups", group)
    }

    pub fn has_version(&self, version: &str) -> bool {
        self.has("/apiVersions", version)
    }

    pub fn has_operation(&self, operation: &str) -> bool {
        self.has("/operations", operation)
    }

    /// `*` matches every resource but no subresource, and `pods/*` every subresource and the Pods themselves.
    pub fn has_resource(&self, plural: &str, subresource: &str) -> bool {
        self.0.texts("/resources").any(|pattern| {
            let (resource, sub) = pattern.split_once('/').unwrap_or((pattern, ""));
            (resource == "*" || resource == plural) && (sub == "*" || sub == subresource)
        })
    }
}

pub fn hooks_of(object: &Value, place: &Place) -> Vec<Hook> {
    let hook = |name: &str, phase, pointer: String, declaration: &Value, place| Hook {
        name: name.to_owned(),
        phase,
        pointer: pointer + "/clientConfig",
        target: Target::of(&declaration["clientConfig"]),
        fails_closed: declaration["failurePolicy"] != "Ignore",
        rules: declaration
            .items("/rules")
            .iter()
            .cloned()
            .map(Rule)
            .collect(),
        declaration: declaration.clone(),
        place,
    };
    if object.converts() {
        let (pointer, place) = (
            "/spec/conversion/webhook".to_owned(),
            place.at("spec").at("conversion"),
        );
        vec![hook(
            object.name(),
            Phase::Conversion,
            pointer,
            &object["spec"]["conversion"]["webhook"],
            place,
        )]
    } else if object.is_registration() {
        let phase = if object.kind() == MUTATING {
            Phase::Mutating
        } else {
            Phase::Validating
        };
        let declarations = object.items("/webhooks").iter().enumerate();
        declarations
            .map(|(i, one)| {
                hook(
                    one.text("/name"),
                    phase,
                    format!("/webhooks/{i}"),
                    one,
                    place.at("webhooks").at(i),
                )
            })
            .collect()
    } else {
        Vec::new()
    }
}

impl Target {
    fn of(client: &Value) -> Self {
        match reqwest::Url::parse(client.text("/url")) {
            Ok(url) => Self {
                service: None,
                path: url.path().to_owned(),
            },
            Err(_) => Self {
                service: Some((
                    client.text("/service/namespace").to_owned(),
                    client.text("/service/name").to_owned(),
                )),
                path: client.text("/service/path").to_owned(),
            },
        }
    }
}

impl Hook {
    /// The words by which an entry's `service` may name it, the most specific first.
    pub fn aliases(&self) -> Vec<String> {
        let service = self
            .target
            .service
            .iter()
            .flat_map(|(namespace, name)| [format!("{namespace}/{name}"), name.clone()]);
        std::iter::once(self.name.clone()).chain(service).collect()
    }

    /// The index of the entry that stands for it.
    pub fn entry(&self, entries: &[WebhookConfig]) -> Result<usize, Problem> {
        let aliases = self.aliases();
        let naming = |alias: Option<&String>| -> Vec<usize> {
            let names = |entry: &WebhookConfig| {
                alias.map_or(entry.service.0.is_empty(), |alias| {
                    entry.service.0.contains(alias)
                })
            };
            (0..entries.len())
                .filter(|&index| names(&entries[index]))
                .collect()
        };
        let found = aliases
            .iter()
            .map(Some)
            .chain([None])
            .map(naming)
            .find(|found| !found.is_empty());
        let alias = aliases.get(1).unwrap_or(&self.name);
        match found.as_deref() {
            Some(&[index]) => Ok(index),
            Some(_) => Err((self.place.problem(format_args!(
                "several entries of `webhooks` stand for {}",
                self.name
            )))
            .help("give each entry its own `service`")),
            None => Err((self.place.problem(format_args!(
                "no entry of `webhooks` stands for {}",
                self.name
            )))
            .help(format_args!(
                "add one with `service: {alias}`, or `exclude` this manifest"
            ))),
        }
    }

    pub fn matches(&self, operation: &str, group: &str, plural: &str, subresource: &str) -> bool {
        let matches = |rule: &Rule| rule.has_operation(operation) && rule.has_group(group);
        self.rules
            .iter()
            .any(|rule| matches(rule) && rule.has_resource(plural, subresource))
    }

    /// Whether `other` is this hook again, or is aimed at one of its resources. A hook for everything is neither.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_shared = |ours: &Rule, theirs: &Rule| {
            let is_named = |name: &str| {
                !name.starts_with('*') && ours.0.texts("/resources").any(|own| own == name)
            };
            theirs.0.texts("/resources").any(is_named)
                && theirs
                    .0
                    .texts("/apiGroups")
                    .any(|group| group == "*" || ours.has_group(group))
        };
        self.name == other.name
            || self
                .rules
                .iter()
                .any(|ours| other.rules.iter().any(|theirs| is_shared(ours, theirs)))
    }
}
