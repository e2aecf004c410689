//! Takes out of records what is secret, and what differs on every run.

mod disguise;
mod generated;
mod masking;
mod node_ports;
mod plumbing;
mod record;
mod replacements;
mod secrets;
mod spellings;

use std::{borrow::Cow, sync::Arc};

use regex::NoExpand;
use serde_json::Value;

use self::{
    generated::Generated,
    masking::{MASKED, Masks},
    node_ports::NodePorts,
    secrets::{Naming, Secrets},
};
use super::{Record, Redacted, render};
use crate::{
    k8s::object::{self, Fields, Position},
    project::{config::Mask, scenario::Step},
};

/// Remembers what it has seen, since a later step's message may quote an earlier step's value.
/// A clone shares all that has been learned so far, so each scenario can cheaply have its own.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    masks: Arc<Masks>,
    secrets: Secrets,
    generated: Generated,
    node_ports: NodePorts,
}

impl Redactor {
    pub fn new(masks: &[Mask]) -> Self {
        Self {
            masks: Arc::new(Masks::new(masks)),
            ..Self::default()
        }
    }

    /// Adds names that differ on every run, each with the alias that stands for it.
    pub fn with_names(mut self, names: Vec<(String, String)>) -> Self {
        for (name, alias) in names {
            self.generated.add_name(&name, &alias);
        }
        self
    }

    /// Notes the secrets and the generated values of a request.
    pub fn learn(&mut self, record: &Record) {
        self.generated.learn(record);
        self.node_ports.learn(record);
        self.learn_secrets_in(record);
    }

    /// Notes only the secrets of a request, which is enough for a log.
    pub fn learn_secrets_in(&mut self, record: &Record) {
        let subject = &record.subject;
        for object in record.objects() {
            let kind = Some(object.kind()).filter(|kind| !kind.is_empty());
            let name = Some(object.name()).filter(|name| !name.is_empty());
            let (kind, name) = (kind.unwrap_or(&subject.kind), name.unwrap_or(&subject.name));
            self.secrets.learn(&self.masks, object, kind, name);
        }
    }

    /// Notes the masked values of an object of this kind, or of a patch to one.
    pub fn learn_secrets(&mut self, object: &Value, kind: &str) {
        self.secrets.learn(&self.masks, object, kind, object.name());
    }

    /// The positions in the config of the field masks that have met no value.
    pub fn unused_masks(&self) -> impl Iterator<Item = usize> {
        let positions = self.masks.configured_fields();
        positions.filter(|&position| !self.secrets.has_met(position))
    }

    /// The record as it may be stored and shown.
    pub fn redact(&self, record: &Record) -> Redacted {
        record::redact(self, record)
    }

    /// A request in a few words, such as `patch Subnet/a (dry run)`.
    pub fn title(&self, record: &Record) -> String {
        self.text(&render::title(record))
    }

    /// A message or a log, made safe to show. Cut it short only afterwards: half a secret is not
    /// always recognised.
    pub fn text(&self, text: &str) -> String {
        self.replace(text, Position::Value, Naming::Plain)
            .into_owned()
    }

    /// Masks an object's fields. Where they differ from `before`, the mask says so.
    pub fn object(&self, object: &mut Value, before: &Value) {
        let kind = object.kind().to_owned();
        if let Some(item_kind) = kind.strip_suffix("List")
            && let Some(Value::Array(items)) = object.get_mut("items")
        {
            // The items of a built-in list do not state their kind.
            for item in items {
                let stated = Some(item.kind()).filter(|kind| !kind.is_empty());
                let item_kind = stated.unwrap_or(item_kind).to_owned();
                self.hide_fields(item, &item_kind, &Value::Null);
            }
        }
        self.hide_fields(object, &kind, before);
        self.hide_texts(object, Naming::BySource);
        self.generated.hide_times(object);
    }

    /// A part of an object of this kind, masked. `pointer` may have names in place of indexes.
    pub fn part(&self, kind: &str, pointer: &str, value: &Value, before: &Value) -> Value {
        self.masks.part(kind, pointer, value, before)
    }

    /// Gives the secrets of a step harmless values, so that it can be written out and still run.
    pub fn disguise_step(&self, step: &mut Step) {
        disguise::step(self, step);
    }

    fn hide_fields(&self, object: &mut Value, kind: &str, before: &Value) {
        self.masks.hide(object, Some(kind), before);
        self.node_ports.hide(object);
        plumbing::hide(object);
    }

    fn hide_texts(&self, value: &mut Value, naming: Naming) {
        object::rewrite_texts(
            value,
            &|text, position| match self.replace(text, position, naming) {
                Cow::Owned(changed) => Some(changed),
                Cow::Borrowed(_) => None,
            },
        );
    }

    /// Secrets go first, since one may have a generated name in it.
    fn replace<'a>(&self, text: &'a str, position: Position, naming: Naming) -> Cow<'a, str> {
        let text = self.secrets.hide(text.into(), position, naming);
        let mut text = self.generated.hide_names(text);
        for regex in self.masks.regexes() {
            if let Cow::Owned(changed) = regex.replace_all(&text, NoExpand(MASKED)) {
                text = changed.into();
            }
        }
        plumbing::hide_address(text)
    }
}

#[cfg(test)]
mod tests;
