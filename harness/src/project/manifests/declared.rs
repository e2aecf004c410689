//! Typed views of manifests, each with the place where the user wrote it.

use std::ops::Deref;

use serde_json::Value;

use crate::{
    k8s::{
        pointer,
        registration::{self, Hook},
        view::Malformed,
    },
    project::{
        config::WebhookConfig,
        source::{Document, Place, Problem},
    },
};

/// A hook, CRD, policy or binding, and where it is declared.
#[derive(Clone, Debug)]
pub struct Declared<T> {
    pub item: T,
    pub place: Place,
}

impl<T> Deref for Declared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

impl<T> Declared<T> {
    pub(super) fn read(
        document: &Document,
        read: impl FnOnce(&Value) -> Result<T, Malformed>,
    ) -> Result<Self, Problem> {
        Ok(Self {
            item: read(&document.value).map_err(|error| problem(&document.place, &error))?,
            place: document.place.clone(),
        })
    }
}

/// The hooks of the registration or CRD at `place`.
pub fn declared_hooks(object: &Value, place: &Place) -> Result<Vec<Declared<Hook>>, Problem> {
    let hooks = registration::hooks_of(object).map_err(|error| problem(place, &error))?;
    let declared = hooks.into_iter().map(|hook| Declared {
        place: below(place, &pointer::keys(&hook.pointer)),
        item: hook,
    });
    Ok(declared.collect())
}

fn below(place: &Place, path: &[String]) -> Place {
    path.iter().fold(place.clone(), |place, key| place.at(key))
}

fn problem(place: &Place, error: &Malformed) -> Problem {
    let field = error.path.last().map_or("object", String::as_str);
    below(place, &error.path).problem(format_args!("`{field}`: {error}"))
}

impl Declared<Hook> {
    /// The words by which an entry's `service` may name the hook, the most specific first.
    pub fn aliases(&self) -> Vec<String> {
        let mut aliases = vec![self.name.clone()];
        if let Some((namespace, name)) = &self.target.service {
            aliases.push(format!("{namespace}/{name}"));
            aliases.push(name.clone());
        }
        aliases
    }

    /// The index of the entry of `webhooks` that stands for the hook.
    pub fn entry(&self, entries: &[WebhookConfig]) -> Result<usize, Problem> {
        let aliases = self.aliases();
        let named = aliases
            .iter()
            .map(|alias| positions(entries, |entry| entry.service.0.contains(alias)))
            .find(|found| !found.is_empty());
        // An entry that names no service takes the hooks that are left.
        let found = named.unwrap_or_else(|| positions(entries, |entry| entry.service.0.is_empty()));
        let name = &self.name;
        match found[..] {
            [index] => Ok(index),
            [] => {
                let alias = aliases.get(1).unwrap_or(name);
                let message = format!("no entry of `webhooks` stands for {name}");
                let help = format!("add one with `service: {alias}`, or `exclude` this manifest");
                Err(self.place.problem(message).help(help))
            }
            _ => {
                let message = format!("several entries of `webhooks` stand for {name}");
                let help = "give each entry its own `service`";
                Err(self.place.problem(message).help(help))
            }
        }
    }
}

fn positions(entries: &[WebhookConfig], is_wanted: impl Fn(&WebhookConfig) -> bool) -> Vec<usize> {
    (0..entries.len())
        .filter(|&index| is_wanted(&entries[index]))
        .collect()
}
