//! An answer as a client sees it, and the ways in which two can differ.

use serde_json::{Value, json};

use super::failure::redactor_for;
use crate::{
    findings::{cause::cause_of, edit::differences, portable::comparable},
    k8s::object::{Fields, strip_server_metadata},
    project::scenario::{Outcome, Verb},
    runner::Session,
    transcript::{Decision, Record},
};

/// Longer values are cut short in a finding. Its scenario has them whole.
const LONGEST_SHOWN: usize = 300;

/// What a client can tell of an answer. It does not say who gave it, since the two
/// projects may name their hooks differently.
#[derive(Debug, PartialEq)]
pub(super) struct View {
    outcome: Outcome,
    /// Each denial's status and message.
    pub denials: Vec<(u16, String)>,
    pub warnings: Vec<String>,
    refused_fields: Vec<String>,
    object: Value,
}

/// A part of a view in which two may differ.
#[derive(Debug, PartialEq)]
pub(super) enum Aspect {
    Verdict,
    Message,
    /// The resulting object's value at this pointer.
    Field(String),
}

impl View {
    pub fn new(record: &Record, object: Value) -> Self {
        let denials = record.decisions.iter().filter_map(Decision::denial);
        let mut denials: Vec<_> = denials
            .map(|(code, text)| (code, text.to_owned()))
            .collect();
        denials.sort();
        Self {
            outcome: record.outcome,
            denials,
            warnings: record.warnings.clone(),
            refused_fields: record.refused_fields().to_vec(),
            object,
        }
    }

    /// A view for comparing, which is cheap but may still hold this request's own secrets.
    pub fn rough(session: &Session, record: &Record) -> Self {
        let object = record.object.as_ref().map(|it| comparable(session, it));
        let mut view = Self::new(record, object.unwrap_or_default());
        // What the two sessions have stored differs in its uids and times.
        let messages = view.denials.iter_mut().map(|(_, message)| message);
        for text in messages.chain(&mut view.warnings) {
            *text = session.redactor.text(text);
        }
        if record.verb == Verb::Create && record.sent.name().is_empty() && record.object.is_some() {
            view.object["metadata"]["name"] = record.sent["metadata"]["generateName"].clone();
        }
        view
    }

    pub fn redacted(session: &Session, record: &Record) -> Self {
        let record = redactor_for(session, record).redact(record);
        let mut object = record.object.clone().unwrap_or_default();
        strip_server_metadata(&mut object);
        Self::new(&record, object)
    }

    /// Another verdict comes with another message and object, which then say nothing more.
    pub fn aspects_unlike(&self, other: &Self) -> Vec<Aspect> {
        if self.outcome != other.outcome {
            return vec![Aspect::Verdict];
        }
        let fields = differences(&self.object, &other.object);
        let mut aspects: Vec<_> = fields.into_iter().map(Aspect::Field).collect();
        if self.value(&Aspect::Message) != other.value(&Aspect::Message) {
            aspects.push(Aspect::Message);
        }
        aspects
    }

    /// What must be equal for two views to agree in an aspect. An absent field has no value.
    pub fn value(&self, aspect: &Aspect) -> Option<Value> {
        match aspect {
            Aspect::Verdict => Some(self.outcome.to_string().into()),
            Aspect::Field(pointer) => self.object.pointer(pointer).cloned(),
            Aspect::Message => Some(json!(sorted_words(&self.said()))),
        }
    }

    /// The verdict, with all that came with it.
    fn said(&self) -> String {
        let mut parts = vec![self.outcome.to_string()];
        parts.extend(
            self.denials
                .iter()
                .map(|(code, text)| format!("({code}) {text}")),
        );
        if self.outcome == Outcome::Invalid {
            parts.extend(self.refused_fields.iter().cloned());
        }
        parts.extend(self.warnings.iter().map(|text| format!("warning: {text}")));
        parts.join(" ")
    }

    /// An aspect in words.
    pub fn text(&self, aspect: &Aspect) -> String {
        match aspect {
            Aspect::Field(_) => self
                .value(aspect)
                .map_or("absent".into(), |it| it.to_string()),
            Aspect::Verdict | Aspect::Message => self.said(),
        }
    }
}

/// Two texts, cut down to the stretch in which they first differ if they are long.
pub(super) fn excerpts(one: &str, other: &str) -> [String; 2] {
    let pairs = one.chars().zip(other.chars());
    let common = pairs.take_while(|(a, b)| a == b).count();
    let skipped = common.saturating_sub(LONGEST_SHOWN / 2);
    [one, other].map(|text| {
        let mut rest = text.chars().skip(skipped);
        let kept: String = rest.by_ref().take(LONGEST_SHOWN).collect();
        let before = if skipped > 0 { "…" } else { "" };
        let after = if rest.next().is_some() { "…" } else { "" };
        format!("{before}{kept}{after}")
    })
}

/// Go lists errors in the order of a map, so messages are compared without their words' order.
pub(super) fn sorted_words(text: &str) -> Vec<&str> {
    let words = text.split([' ', '\n', ',', ';', '[', ']']);
    let mut words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.sort_unstable();
    words
}

/// The first word that each message has and the other lacks, once their values are taken out.
///
/// A message often lists several errors. The same slip in one of them is then still one cause.
pub(super) fn first_unlike_words(one: &str, other: &str) -> String {
    let (one, other) = (cause_of(one), cause_of(other));
    let mut only_in_other = sorted_words(&other);
    let mut only_in_one = Vec::new();
    for word in sorted_words(&one) {
        match only_in_other.binary_search(&word) {
            Ok(index) => _ = only_in_other.remove(index),
            Err(_) => only_in_one.push(word),
        }
    }
    format!("{:?} / {:?}", only_in_one.first(), only_in_other.first())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn denial(code: u16, message: &str) -> View {
        View {
            outcome: Outcome::Denied,
            denials: vec![(code, message.to_owned())],
            ..View::new(&Record::default(), Value::Null)
        }
    }

    #[test]
    fn the_order_of_errors_is_no_difference_but_their_words_and_status_are() {
        let first = denial(422, "[a: bad, b: missing]");
        assert_eq!(
            first.aspects_unlike(&denial(422, "[b: missing, a: bad]")),
            []
        );
        for other in [
            denial(422, "[a: bad, c: missing]"),
            denial(403, "[a: bad, b: missing]"),
        ] {
            assert_eq!(first.aspects_unlike(&other), [Aspect::Message]);
        }
    }

    #[test]
    fn one_slip_is_one_cause_whichever_errors_stand_beside_it() {
        let alone = first_unlike_words(r#"b: "null" is bad"#, "b: null is bad");
        let listed = first_unlike_words(r#"[a: 1, b: "null" is bad]"#, "[a: 1, b: null is bad]");
        assert_eq!(alone, listed);
        assert_ne!(alone, first_unlike_words("b: 1 is bad", "b: 1 is wrong"));
    }

    #[test]
    fn a_long_text_is_shown_where_it_differs() {
        let long = "x".repeat(1000);
        let [one, other] = excerpts(&format!("{long}a{long}"), &format!("{long}b"));
        assert!(one.contains('a') && other.ends_with('b'));
        assert_eq!(one.chars().count(), LONGEST_SHOWN + 2);
    }
}
