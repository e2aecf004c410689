//! The names, ids and times that differ on every run.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use super::replacements::Replacements;
use crate::{
    k8s::object::{self, Fields},
    project::scenario::NAMESPACE,
    transcript::{Record, TAG},
};

pub const GENERATED: &str = "{generated}";
pub const TIME: &str = "{time}";
/// A shorter id would match innocent text.
const SHORTEST_ID: usize = 6;
/// The letters from which the API server makes the end of a generated name.
const SUFFIX_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
/// The API server names a Pod's token volume so.
const TOKEN_VOLUME: &str = "kube-api-access-";
/// How far a borrowed cluster's clock may be from ours.
const CLOCK_SKEW: Duration = Duration::from_mins(2);

static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    let clock = "[0-9]{2}:[0-9]{2}:[0-9]{2}";
    let pattern =
        format!("[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}T{clock}([.][0-9]+)?(Z|[+-][0-9:]{{5}})");
    Regex::new(&pattern).expect("a literal pattern")
});

#[derive(Clone, Debug)]
pub struct Generated {
    names: Replacements<String>,
    /// The `generateName` of each request. A refused object's name shows only in messages.
    stems: BTreeSet<String>,
    /// A time between this and now was read from a clock. Any other is the scenario's own.
    since: SystemTime,
}

impl Default for Generated {
    fn default() -> Self {
        Self {
            names: Replacements::default(),
            stems: BTreeSet::new(),
            since: SystemTime::now() - CLOCK_SKEW,
        }
    }
}

impl Generated {
    pub fn add_name(&mut self, name: &str, alias: &str) {
        self.names.insert(name, alias.to_owned());
        if alias == NAMESPACE {
            self.add_namespace_forms(name);
        }
    }

    /// Hooks make names of databases and variables from the namespace, where dashes do not fit.
    fn add_namespace_forms(&mut self, namespace: &str) {
        let separators = [
            ("-", ""),
            ("_", " with _"),
            (".", " with ."),
            ("", " without -"),
        ];
        for (separator, note) in separators {
            let form = namespace.replace('-', separator);
            self.names.insert(&form, format!("{{namespace{note}}}"));
            let upper = form.to_uppercase();
            self.names.insert(&upper, format!("{{NAMESPACE{note}}}"));
        }
        let encoded = STANDARD.encode(namespace);
        self.names.insert(&encoded, "{namespace in base64}".into());
    }

    pub fn learn(&mut self, record: &Record) {
        for call in record.calls() {
            let request = &call.request["request"];
            self.add_id(request.text("/uid"), "{uid}");
            self.add_id(request["userInfo"]["extra"][TAG].text("/0"), "{step}");
        }
        for object in record.objects() {
            self.add_id(object.text("/metadata/uid"), "{uid}");
            if let Some(stem) = generated_stem(object) {
                self.names
                    .insert(object.name(), format!("{stem}{GENERATED}"));
            }
        }
        let stem = record.sent.text("/metadata/generateName");
        if !stem.is_empty() && record.sent.name().is_empty() {
            self.stems.insert(stem.to_owned());
        }
    }

    fn add_id(&mut self, id: &str, alias: &str) {
        if id.len() >= SHORTEST_ID {
            self.names.insert(id, alias.to_owned());
        }
    }

    pub fn hide_names<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        let mut text = text;
        for stem in &self.stems {
            text = hide_suffixes(text, stem);
        }
        hide_suffixes(self.names.apply(text, 1, String::as_str), TOKEN_VOLUME)
    }

    /// Hides the times in an object that were read from a clock during the run. Those that
    /// `metadata` always has stay, so that a report's reviews still parse; no snapshot shows them.
    pub fn hide_times(&self, object: &mut Value) {
        let Value::Object(parts) = object else { return };
        for (key, part) in parts {
            if key != "metadata" {
                self.hide_all_times(part);
            } else if let Some(annotations) = part.get_mut("annotations") {
                self.hide_all_times(annotations);
            }
        }
    }

    fn hide_all_times(&self, value: &mut Value) {
        object::rewrite_texts(value, &|text, _| match self.hide_times_in(text.into()) {
            Cow::Owned(changed) => Some(changed),
            Cow::Borrowed(_) => None,
        });
    }

    pub fn hide_times_in<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        // This spares most runs the compiling of the pattern.
        let has_clock = text
            .as_bytes()
            .windows(4)
            .any(|w| w[0] == b'T' && w[3] == b':');
        if !has_clock {
            return text;
        }
        let replaced = TIMESTAMP.replace_all(&text, |found: &Captures<'_>| {
            if self.is_of_this_run(&found[0]) {
                TIME
            } else {
                &found[0]
            }
            .to_owned()
        });
        match replaced {
            Cow::Owned(changed) => changed.into(),
            Cow::Borrowed(_) => text,
        }
    }

    fn is_of_this_run(&self, timestamp: &str) -> bool {
        Time::deserialize(Value::from(timestamp)).is_ok_and(|Time(time)| {
            (self.since..SystemTime::now() + CLOCK_SKEW).contains(&SystemTime::from(time))
        })
    }
}

/// Replaces the random letters after each `stem`.
fn hide_suffixes<'a>(text: Cow<'a, str>, stem: &str) -> Cow<'a, str> {
    if !text.contains(stem) {
        return text;
    }
    let mut pieces = text.split(stem);
    let mut hidden = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        hidden.push_str(stem);
        match piece.split_at_checked(SUFFIX_LENGTH) {
            Some((suffix, rest)) if is_suffix(suffix, rest) => hidden.extend([GENERATED, rest]),
            _ => hidden.push_str(piece),
        }
    }
    hidden.into()
}

fn is_suffix(suffix: &str, rest: &str) -> bool {
    suffix.chars().all(|c| SUFFIX_LETTERS.contains(c)) && !rest.starts_with(char::is_alphanumeric)
}

/// What stands before the random letters, if the name came from `generateName`.
fn generated_stem(object: &Value) -> Option<&str> {
    let name = object.name();
    let (stem, suffix) = name.split_at_checked(name.len().checked_sub(SUFFIX_LENGTH)?)?;
    // A long `generateName` is cut to make room.
    let is_asked_for = !stem.is_empty() && object.text("/metadata/generateName").starts_with(stem);
    (is_asked_for && suffix.chars().all(char::is_alphanumeric)).then_some(stem)
}
