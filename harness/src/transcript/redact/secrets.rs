//! The secret values that have been seen, and where each came from.

use std::{borrow::Cow, collections::BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::{
    masking::{self, MASKED, Masks},
    replacements::Replacements,
    spellings,
};
use crate::k8s::{object::Position, pointer};

/// A shorter value is hidden only in its own field: elsewhere it would match innocent text.
const SHORTEST_SOUGHT: usize = 6;
/// In a key it must be longer still, since a secret may well be the word "password".
const SHORTEST_IN_KEY: usize = 16;
const SECRET: &str = "Secret";

/// What stands for a secret that turns up outside its own field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// `{masked}`, which is enough for a log.
    Plain,
    /// `{masked Secret/db password}`, so that a snapshot changes when one secret replaces another.
    BySource,
}

#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// Each spelling of each secret, with the alias that names its source.
    known: Replacements<String>,
    /// The positions of the masks that have met a value.
    met: BTreeSet<usize>,
}

impl Secrets {
    /// Notes the masked values of an object, or of a patch to it.
    pub fn learn(&mut self, masks: &Masks, object: &Value, kind: &str, name: &str) {
        if let Value::Array(operations) = object {
            for operation in operations {
                self.learn(masks, &masking::as_merge_patch(operation), kind, name);
            }
            return;
        }
        for (position, path) in masks.fields(Some(kind)) {
            for (keys, text) in masking::values_at(object, path) {
                self.met.insert(position);
                self.learn_field(kind, name, &keys, &text);
            }
        }
    }

    fn learn_field(&mut self, kind: &str, name: &str, keys: &[String], text: &str) {
        let (field, plain) = match keys {
            [part, key] if kind == SECRET && part == "data" => {
                (key.clone(), spellings::decoded(text))
            }
            [part, key] if kind == SECRET && part == "stringData" => (key.clone(), None),
            _ => (as_pointer(keys), None),
        };
        let value = plain.as_deref().unwrap_or(text);
        // A database's Secret is often named as its user is, and the alias must not give that away.
        let name = if name.contains(value) { "*" } else { name };
        let source = format!(" {kind}/{name} {field}");
        self.learn_text(value, &source);
        if plain.is_some() && text.len() >= SHORTEST_SOUGHT {
            self.known.insert(text, alias(&source, " in base64"));
        }
    }

    /// Notes a secret. `source` is empty, or starts with a space.
    pub fn learn_text(&mut self, text: &str, source: &str) {
        if self.known.contains(text) {
            return;
        }
        self.add_with_lines(text, source, "");
        for (index, credential) in spellings::credentials(text).iter().enumerate() {
            self.add_with_lines(credential, source, &format!(" part {}", index + 1));
        }
    }

    /// A message may indent a text of several lines, or quote only one of them.
    fn add_with_lines(&mut self, text: &str, source: &str, part: &str) {
        self.add(text, source, part);
        for (index, line) in text.lines().enumerate() {
            self.add(line.trim(), source, &format!("{part} line {}", index + 1));
        }
    }

    fn add(&mut self, text: &str, source: &str, part: &str) {
        if text.len() < SHORTEST_SOUGHT || self.known.contains(text) {
            return;
        }
        for form in spellings::quotings(text) {
            self.known.insert(&form, alias(source, part));
        }
        let encoded = alias(source, &format!("{part} in base64"));
        self.known.insert(&STANDARD.encode(text), encoded);
    }

    pub fn has_met(&self, mask: usize) -> bool {
        self.met.contains(&mask)
    }

    pub fn hide<'a>(&self, text: Cow<'a, str>, position: Position, naming: Naming) -> Cow<'a, str> {
        let shortest = match position {
            Position::Key => SHORTEST_IN_KEY,
            Position::Value => SHORTEST_SOUGHT,
        };
        self.known.apply(text, shortest, |alias| match naming {
            Naming::Plain => MASKED,
            Naming::BySource => alias,
        })
    }
}

fn alias(source: &str, part: &str) -> String {
    format!("{{masked{source}{part}}}")
}

fn as_pointer(keys: &[String]) -> String {
    let segments: Vec<_> = keys.iter().map(|key| pointer::escape(key)).collect();
    format!("/{}", segments.join("/"))
}
