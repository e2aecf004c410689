//! What differs between two plays of one scenario, and how the user makes it stop.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::jiff::{Timestamp, tz::TimeZone};
use serde_json::Value;

use crate::{
    k8s::{object::strip_server_metadata, pointer::escape, yaml},
    project::scenario::Verb,
    transcript::Redacted,
};

/// A longer list of fields would hide the remedy.
const MOST_FIELDS: usize = 8;
/// The first five digits of a Unix time stay the same for about a day.
const STEADY_DIGITS: usize = 5;

/// The parts of a scenario's transcript that are not the same each time.
#[derive(Debug, Default)]
pub struct Instability {
    /// Each field's kind and JSON Pointer.
    fields: BTreeSet<(String, String)>,
    /// The steps whose messages or warnings differ.
    messages: Vec<String>,
    /// The steps that differ in some other way, such as in which hooks ran.
    others: Vec<String>,
}

impl Instability {
    /// Compares the records of two plays, step by step.
    pub fn between(first: &[Redacted], second: &[Redacted]) -> Self {
        let mut found = Self::default();
        for (one, other) in first.iter().zip(second) {
            if one.lines() != other.lines() {
                found.add(one, other);
            }
        }
        found
    }

    fn add(&mut self, one: &Redacted, other: &Redacted) {
        let mut pointers = Vec::new();
        for (ours, theirs) in shown_objects(one).iter().zip(&shown_objects(other)) {
            differences("", ours, theirs, &mut pointers);
        }
        if shown_texts(one) != shown_texts(other) {
            self.messages.push(one.title());
        } else if pointers.is_empty() {
            self.others.push(one.title());
        }
        for pointer in pointers {
            self.fields.insert((one.subject.kind.clone(), pointer));
        }
    }

    /// Where the plays differ, as a list for a sentence.
    pub fn places(&self) -> String {
        let mut places = Vec::new();
        for (kind, pointer) in self.fields.iter().take(MOST_FIELDS) {
            places.push(format!("{pointer} of {kind}"));
        }
        if self.fields.len() > MOST_FIELDS {
            places.push(format!("{} more fields", self.fields.len() - MOST_FIELDS));
        }
        for step in &self.messages {
            places.push(format!("the message of `{step}`"));
        }
        for step in &self.others {
            places.push(format!("`{step}`"));
        }
        if places.is_empty() {
            places.push("its number of requests".into());
        }
        places.join(", ")
    }

    /// What to do about it.
    pub fn remedy(&self) -> String {
        let mut masks = Vec::new();
        for (kind, pointer) in self.fields.iter().take(MOST_FIELDS) {
            masks.push(format!("{{kind: {kind}, path: {}}}", yaml::scalar(pointer)));
        }
        if !self.messages.is_empty() {
            masks.push("{regex: PATTERN}".into());
        }
        if masks.is_empty() {
            return "if a hook looks beyond the namespace, say `serial: true`; \
                    if a step may go either way, give it `snapshot: false`"
                .into();
        }
        format!(
            "if that is meant to vary, add `mask: [{}]` to the config; \
             if it depends on other scenarios, say `serial: true`",
            masks.join(", ")
        )
    }
}

/// The objects of a record that a snapshot shows, in whole or in part.
fn shown_objects(record: &Redacted) -> Vec<Value> {
    let mutated = record.mutations().map(|(_, change)| change.after);
    let read = record.object.iter().filter(|_| record.verb == Verb::Get);
    let mut objects: Vec<_> = mutated.chain(read).cloned().collect();
    objects.iter_mut().for_each(strip_server_metadata);
    objects
}

/// The words of hooks and policies that a snapshot shows.
fn shown_texts(record: &Redacted) -> Vec<String> {
    let objections = record
        .objectors()
        .filter_map(crate::transcript::Decision::objection);
    objections.chain(record.warnings.iter().cloned()).collect()
}

/// Adds the pointer of each smallest part in which two values differ.
fn differences(pointer: &str, one: &Value, other: &Value, found: &mut Vec<String>) {
    match (one, other) {
        (Value::Object(ours), Value::Object(theirs))
            if ours.len() == theirs.len() && ours.keys().all(|key| theirs.contains_key(key)) =>
        {
            for (key, value) in ours {
                differences(
                    &format!("{pointer}/{}", escape(key)),
                    value,
                    &other[key],
                    found,
                );
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, value) in ours.iter().enumerate() {
                differences(&format!("{pointer}/{index}"), value, &theirs[index], found);
            }
        }
        _ if one != other => found.push(pointer.to_owned()),
        _ => {}
    }
}

/// Waits for the clock's next second, if the transcript may hold the present time.
///
/// Hooks stamp objects in whole seconds, and two plays within one would hide that.
pub async fn let_time_pass(transcript: &str) {
    let now = Timestamp::now();
    if may_hold_time(transcript, now) {
        let begun = Duration::from_nanos(now.subsec_nanosecond().unsigned_abs().into());
        tokio::time::sleep(Duration::from_secs(1).saturating_sub(begun)).await;
    }
}

fn may_hold_time(transcript: &str, now: Timestamp) -> bool {
    let year = now.to_zoned(TimeZone::UTC).year().to_string();
    let unix: String = now
        .as_second()
        .to_string()
        .chars()
        .take(STEADY_DIGITS)
        .collect();
    transcript.contains(&year) || transcript.contains(&unix)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_the_smallest_part_that_a_mask_can_hide() {
        let one = json!({"a/b": 1, "list": [1, 2], "keys": {"x": 1}, "grows": [], "same": 1});
        let other = json!({"a/b": 2, "list": [1, 3], "keys": {"y": 1}, "grows": [1], "same": 1});
        let mut found = Vec::new();
        differences("", &one, &other, &mut found);
        found.sort();
        assert_eq!(found, ["/a~1b", "/grows", "/keys", "/list/1"]);
    }

    #[test]
    fn only_a_transcript_with_the_present_time_waits() {
        let now = Timestamp::from_second(1_700_000_000).unwrap();
        assert!(may_hold_time("+ stamp: 2023-11-14T22:13:20Z", now));
        assert!(may_hold_time("+ stamp: 1700000000", now));
        assert!(!may_hold_time("+ expires: 2031-01-01T00:00:00Z", now));
    }
}
