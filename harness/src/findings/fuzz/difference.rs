//! Compares two projects' answers to one request.
//!
//! A build may answer at random: with a token, a time, or errors in any order. So a difference
//! counts only if it stays when both are asked again, and again.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
};

use serde_json::Value;

use super::{
    failure::{Failure, Symptom},
    view::{Aspect, View, excerpts, first_unlike_words, sorted_words},
};
use crate::{
    environment::Error,
    findings::{
        cause::cause_of,
        edit::generalised,
        finding::{Explanation, Severity},
        probe::rehearse,
        second_pass::expecting_unchanged,
        steps::expecting,
    },
    project::scenario::{Action, Expect, Outcome, Step},
    runner::Session,
    transcript::Record,
};

/// Two equal builds that each toss a coin stay apart for this many rounds once in millions.
const ROUNDS: usize = 12;

const DIFFERS: Explanation = Explanation {
    consequence: "The two projects answer the same request differently, so a switch from one to \
                  the other would be noticed.",
    fix: "Make them agree, or mask a value that is meant to differ.",
};

/// What earlier cases have shown, which later ones need not ask about again.
#[derive(Default)]
pub(super) struct Known {
    /// The difference that is being shrunk, which has been seen to stay.
    trusted: Option<Symptom>,
    /// The first failure with each symptom. Some come in every case, and are then only counted.
    failures: RefCell<HashMap<Symptom, Failure>>,
    /// The fields that both builds fill at random, with `*` for indexes.
    random: RefCell<HashSet<String>>,
}

impl Known {
    /// Knows of one difference that it is real.
    pub fn of(symptom: &Symptom) -> Self {
        Self {
            trusted: Some(symptom.clone()),
            ..Self::default()
        }
    }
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
    let pair = Pair {
        own,
        rival,
        action,
        ours: View::rough(own, &ours),
        theirs: View::rough(rival, &theirs),
    };
    let mut failures = Vec::new();
    for aspect in unexplained(&pair.ours, &pair.theirs, known) {
        let symptom = pair.symptom(&aspect, &ours.subject.kind);
        let earlier = known.failures.borrow().get(&symptom).cloned();
        if earlier.is_some() {
            failures.extend(earlier);
            continue;
        }
        let is_real =
            known.trusted.as_ref() == Some(&symptom) || pair.stays(&aspect, known).await?;
        if is_real && let Some(failure) = pair.failure(&symptom, &aspect, [&ours, &theirs]) {
            known.failures.borrow_mut().insert(symptom, failure.clone());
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

/// Rough views of the two first answers to one request.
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
        let record = rehearse(session, self.action).await?;
        let record = record.unwrap_or_else(unserved);
        // A server that this has killed would fail all the next requests alike.
        if record.outcome == Outcome::Failed {
            session.environment.revive().await?;
        }
        Ok(View::rough(session, &record).value(aspect))
    }

    fn symptom(&self, aspect: &Aspect, kind: &str) -> Symptom {
        let (ours, theirs) = (self.ours.text(aspect), self.theirs.text(aspect));
        let (name, cause) = match aspect {
            Aspect::Verdict => {
                let sides = [ours, theirs].map(|text| sorted_words(&cause_of(&text)).join(" "));
                ("different-verdict", sides.join(" / "))
            }
            Aspect::Message => ("different-message", first_unlike_words(&ours, &theirs)),
            Aspect::Field(pointer) => ("different-object", generalised(pointer)),
        };
        Symptom {
            name,
            culprit: kind.to_owned(),
            cause,
        }
    }

    /// There is none if the two records differ only in what redaction takes out.
    fn failure(
        &self,
        symptom: &Symptom,
        aspect: &Aspect,
        records: [&Record; 2],
    ) -> Option<Failure> {
        let [our_record, their_record] = records;
        let ours = View::redacted(self.own, our_record);
        let theirs = View::redacted(self.rival, their_record);
        if ours.value(aspect) == theirs.value(aspect) {
            return None;
        }
        let subject = match aspect {
            Aspect::Verdict => "The verdict",
            Aspect::Message => "The message",
            Aspect::Field(pointer) => pointer,
        };
        let [here, against] = excerpts(&ours.text(aspect), &theirs.text(aspect));
        Some(Failure {
            symptom: symptom.clone(),
            severity: Severity::Fault,
            explanation: DIFFERS,
            evidence: format!("{subject} differs.\n   here: {here}\nagainst: {against}"),
            step: self.step_expecting(aspect, their_record, theirs),
        })
    }

    /// A step that passes once the project under test answers as its rival did.
    fn step_expecting(&self, aspect: &Aspect, record: &Record, redacted: View) -> Step {
        let action = self.action.clone();
        if let (Aspect::Field(pointer), Some(object)) = (aspect, &record.object) {
            return expecting_unchanged(self.rival, action, object, pointer);
        }
        let mut expect = Expect::outcome(record.outcome);
        if *aspect == Aspect::Message {
            let messages = redacted.denials.into_iter().map(|(_, message)| message);
            expect.message = messages.take(1).collect();
            expect.code = Some(record.code).filter(|_| record.outcome != Outcome::Allowed);
            expect.warnings = Some(redacted.warnings);
        }
        expecting(action, expect)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
