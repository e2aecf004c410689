//! Compares two projects' answers to one request.
//!
//! A build may answer at random: with a token, a time, or errors in any order. So a difference
//! counts only if it stays when both are asked again, and again.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
};

use serde_json::{Value, json};

use super::failure::{Failure, Symptom, redactor_for};
use crate::{
    environment::Error,
    findings::{
        cause::cause_of,
        edit::{differences, generalised},
        finding::{Explanation, Severity},
        portable::comparable,
        probe::rehearse,
        second_pass::expecting_unchanged,
        steps::expecting,
    },
    k8s::object::strip_server_metadata,
    project::scenario::{Action, Expect, Outcome, Step},
    runner::Session,
    transcript::{Decision, Record},
};

/// Two equal builds that each toss a coin stay apart for this many rounds once in millions.
const ROUNDS: usize = 12;
/// Longer values are cut short in a finding. Its scenario has them whole.
const LONGEST_SHOWN: usize = 300;

const DIFFERS: Explanation = Explanation {
    consequence: "The two projects answer the same request differently, so a switch from one to \
                  the other would be noticed.",
    fix: "Make them agree, or mask a value that is meant to differ.",
};

/// What earlier cases have shown, which later ones need not ask about again.
#[derive(Default)]
pub(super) struct Known {
    /// Differences that have stayed.
    real: RefCell<HashSet<Symptom>>,
    /// For each field that has differed, with `*` for indexes, its failure then.
    fields: RefCell<HashMap<String, Failure>>,
    /// The fields that both builds fill at random, with `*` for indexes.
    random: RefCell<HashSet<String>>,
}

impl Known {
    /// Knows of one difference that it is real.
    pub fn of(symptom: &Symptom) -> Self {
        let known = Self::default();
        known.real.borrow_mut().insert(symptom.clone());
        known
    }

    /// Some fields differ in every case. They are only counted, which saves redacting each.
    fn earlier_failure(&self, aspect: &Aspect) -> Option<Failure> {
        let Aspect::Field(pointer) = aspect else {
            return None;
        };
        self.fields.borrow().get(&generalised(pointer)).cloned()
    }
}

/// What a client can tell of an answer, redacted. It does not say who gave it, since the two
/// projects may name their hooks differently.
#[derive(Debug, PartialEq)]
struct View {
    outcome: Outcome,
    /// Each denial's status and message.
    denials: Vec<(u16, String)>,
    warnings: Vec<String>,
    refused_fields: Vec<String>,
    object: Value,
}

/// A part of a view in which two may differ.
#[derive(Debug, PartialEq)]
enum Aspect {
    Verdict,
    Message,
    /// The resulting object's value at this pointer.
    Field(String),
}

impl View {
    fn new(record: &Record, object: Value) -> Self {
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

    /// A view for a quick look, which may still hold this request's secrets and generated values.
    fn rough(session: &Session, record: &Record) -> Self {
        let object = record.object.as_ref().map(|it| comparable(session, it));
        Self::new(record, object.unwrap_or_default())
    }

    fn redacted(session: &Session, record: &Record) -> Self {
        let record = redactor_for(session, record).redact(record);
        let mut object = record.object.clone().unwrap_or_default();
        strip_server_metadata(&mut object);
        Self::new(&record, object)
    }

    /// Another verdict comes with another message and object, which then say nothing more.
    fn aspects_unlike(&self, other: &Self) -> Vec<Aspect> {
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
    fn value(&self, aspect: &Aspect) -> Option<Value> {
        match aspect {
            Aspect::Verdict => Some(self.outcome.to_string().into()),
            Aspect::Field(pointer) => self.object.pointer(pointer).cloned(),
            // Go lists errors in the order of a map, so the order of the words is left out.
            Aspect::Message => {
                let said = self.said();
                let mut words: Vec<_> = said.split([' ', '\n', ',', ';', '[', ']']).collect();
                words.sort_unstable();
                Some(json!(words))
            }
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
    fn text(&self, aspect: &Aspect) -> String {
        match aspect {
            Aspect::Field(_) => self
                .value(aspect)
                .map_or("absent".into(), |it| it.to_string()),
            Aspect::Verdict | Aspect::Message => self.said(),
        }
    }
}

/// Two texts, cut down to the stretch in which they first differ if they are long.
fn excerpts(one: &str, other: &str) -> [String; 2] {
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

/// The first words in which two messages differ, once their values are taken out.
///
/// A message often lists several errors. The same slip in one of them is then still one cause.
fn first_unlike_words(one: &str, other: &str) -> String {
    let (one, other) = (cause_of(one), cause_of(other));
    let mut others = other.split(' ');
    for word in one.split(' ') {
        let counterpart = others.next().unwrap_or_default();
        if word != counterpart {
            return format!("{word} / {counterpart}");
        }
    }
    others.next().unwrap_or_default().to_owned()
}

/// Sends a request to both projects. Gives the first one's record, and their lasting differences.
pub(super) async fn compare(
    own: &Session,
    rival: &Session,
    action: &Action,
    known: &Known,
) -> Result<(Option<Record>, Vec<Failure>), Error> {
    let (ours, theirs) = tokio::try_join!(rehearse(own, action), rehearse(rival, action))?;
    let Some(ours) = ours else {
        return Ok((None, Vec::new()));
    };
    let theirs = theirs.unwrap_or_else(unserved);
    let rough = unexplained(
        &View::rough(own, &ours),
        &View::rough(rival, &theirs),
        known,
    );
    let repeats: Option<Vec<_>> = rough.iter().map(|it| known.earlier_failure(it)).collect();
    if let Some(repeats) = repeats {
        return Ok((Some(ours), repeats));
    }

    let pair = Pair {
        own,
        rival,
        action,
        ours: View::redacted(own, &ours),
        theirs: View::redacted(rival, &theirs),
    };
    let mut failures = Vec::new();
    for aspect in unexplained(&pair.ours, &pair.theirs, known) {
        let failure = pair.failure(&aspect, &ours.subject.kind, &theirs);
        let is_known = known.real.borrow().contains(&failure.symptom);
        if is_known || pair.stays(&aspect, known).await? {
            known.real.borrow_mut().insert(failure.symptom.clone());
            if let Aspect::Field(pointer) = &aspect {
                let mut fields = known.fields.borrow_mut();
                fields.insert(generalised(pointer), failure.clone());
            }
            failures.push(failure);
        }
    }
    Ok((Some(ours), failures))
}

/// Stands for the answer of a project that lacks the kind, the version or the subresource.
fn unserved() -> Record {
    Record {
        outcome: Outcome::Invalid,
        warnings: vec!["it does not serve this request".to_owned()],
        ..Record::default()
    }
}

/// The aspects in which two views differ, but for fields that both fill at random.
fn unexplained(ours: &View, theirs: &View, known: &Known) -> Vec<Aspect> {
    let mut aspects = ours.aspects_unlike(theirs);
    aspects.retain(|aspect| {
        let Aspect::Field(pointer) = aspect else {
            return true;
        };
        let is_in_both = ours.value(aspect).is_some() && theirs.value(aspect).is_some();
        !(is_in_both && known.random.borrow().contains(&generalised(pointer)))
    });
    aspects
}

/// Two first answers to one request.
struct Pair<'a> {
    own: &'a Session,
    rival: &'a Session,
    action: &'a Action,
    ours: View,
    theirs: View,
}

impl Pair<'_> {
    /// Whether one project keeps to a value that the other never gives.
    async fn stays(&self, aspect: &Aspect, known: &Known) -> Result<bool, Error> {
        let mut ours = HashSet::from([self.ours.value(aspect)]);
        let mut theirs = HashSet::from([self.theirs.value(aspect)]);
        for _ in 0..ROUNDS {
            let (our_value, their_value) = tokio::try_join!(
                self.ask_again(self.own, aspect),
                self.ask_again(self.rival, aspect),
            )?;
            ours.insert(our_value);
            theirs.insert(their_value);
            if !ours.is_disjoint(&theirs) {
                return Ok(false);
            }
            if ours.len() > 1 && theirs.len() > 1 {
                if let Aspect::Field(pointer) = aspect {
                    known.random.borrow_mut().insert(generalised(pointer));
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn ask_again(&self, session: &Session, aspect: &Aspect) -> Result<Option<Value>, Error> {
        // The first request may have killed a server, which would fail all the next ones alike.
        session.environment.revive().await?;
        let record = rehearse(session, self.action).await?;
        Ok(View::redacted(session, &record.unwrap_or_else(unserved)).value(aspect))
    }

    fn failure(&self, aspect: &Aspect, kind: &str, their_record: &Record) -> Failure {
        let (ours, theirs) = (self.ours.text(aspect), self.theirs.text(aspect));
        let (name, subject, cause) = match aspect {
            Aspect::Verdict => {
                let cause = format!("{} / {}", cause_of(&ours), cause_of(&theirs));
                ("different-verdict", "The verdict", cause)
            }
            Aspect::Message => {
                let cause = first_unlike_words(&ours, &theirs);
                ("different-message", "The message", cause)
            }
            Aspect::Field(pointer) => ("different-object", &**pointer, generalised(pointer)),
        };
        let [ours, theirs] = excerpts(&ours, &theirs);
        Failure {
            symptom: Symptom {
                name,
                culprit: kind.to_owned(),
                cause,
            },
            severity: Severity::Fault,
            explanation: DIFFERS,
            evidence: format!("{subject} differs.\n   here: {ours}\nagainst: {theirs}"),
            step: self.step_expecting_theirs(aspect, their_record),
        }
    }

    /// A step that passes once the project under test answers as its rival does.
    fn step_expecting_theirs(&self, aspect: &Aspect, theirs: &Record) -> Step {
        let action = self.action.clone();
        if let (Aspect::Field(pointer), Some(object)) = (aspect, &theirs.object) {
            return expecting_unchanged(self.rival, action, object, pointer);
        }
        let mut expect = Expect::outcome(theirs.outcome);
        if *aspect == Aspect::Message {
            if let Some((_, message)) = self.theirs.denials.first() {
                expect.message = vec![message.clone()];
            }
            expect.code = Some(theirs.code).filter(|_| theirs.outcome != Outcome::Allowed);
            expect.warnings = Some(self.theirs.warnings.clone());
        }
        expecting(action, expect)
    }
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

    #[test]
    fn a_random_field_differs_only_where_one_object_lacks_it() {
        let known = Known::default();
        known.random.borrow_mut().insert("/token".to_owned());
        let [one, other, none] = [json!({"token": 1}), json!({"token": 2}), json!({})]
            .map(|object| View::new(&Record::default(), object));
        assert_eq!(unexplained(&one, &other, &known), []);
        assert_eq!(
            unexplained(&one, &none, &known),
            [Aspect::Field("/token".into())]
        );
    }
}
