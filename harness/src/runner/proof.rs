//! Ways in which a step meets its expectation and yet proves nothing.

use crate::{
    k8s::object::Fields,
    project::scenario::{Action, Expect, Outcome, Verb},
    transcript::{Record, Redactor},
};

/// An object that the API server's own admission looks up before it judges the request.
struct Prerequisite {
    kind: &'static str,
    /// The API server's words when there is none.
    refusal: &'static str,
    /// An expected text with one of these, in lower case, shows that it means this refusal.
    mentions: &'static [&'static str],
}

const PREREQUISITES: [Prerequisite; 4] = [
    Prerequisite {
        kind: "ServiceAccount",
        refusal: "error looking up service account",
        mentions: &["account", "not found"],
    },
    Prerequisite {
        kind: "PriorityClass",
        refusal: "no PriorityClass with name",
        mentions: &["priorityclass", "was found"],
    },
    Prerequisite {
        kind: "RuntimeClass",
        refusal: "pod rejected: RuntimeClass ",
        mentions: &["runtimeclass", "not found"],
    },
    Prerequisite {
        kind: "Namespace",
        refusal: "because it is being terminated",
        mentions: &["terminat", "unable to create"],
    },
];

/// How the record of an action is not what was expected, or fails to show it. The text is redacted.
pub(crate) fn unmet(
    action: &Action,
    record: &Record,
    expect: &Expect,
    redactor: &Redactor,
) -> Option<String> {
    let hollow = idle_fault(action, record)
        .or_else(|| empty_collection(record, expect))
        .or_else(|| missing_prerequisite(record, expect))
        .map(|reason| redactor.text(&reason));
    match (record.unmet(expect, redactor), hollow) {
        (Some(unmet), Some(hollow)) => Some(format!("{unmet}\n{hollow}")),
        (unmet, hollow) => unmet.or(hollow),
    }
}

/// A fault shows what an outage does only if its hook was asked.
fn idle_fault(action: &Action, record: &Record) -> Option<String> {
    let fault = action.fault.as_ref().filter(|fault| !fault.optional)?;
    if record.calls().any(|call| call.injected) {
        return None;
    }
    Some(format!(
        "the fault never fired, since {} was not called; \
         if that is as good, add `optional: true` to the fault",
        fault.hook
    ))
}

/// Hooks are asked about each object of a collection, and so about none of an empty one.
fn empty_collection(record: &Record, expect: &Expect) -> Option<String> {
    let deleted = record.object.as_ref()?;
    let is_asked = expect
        .object
        .as_ref()
        .is_some_and(|object| object.get("items").is_some());
    if record.verb != Verb::DeleteCollection || is_asked || !deleted.items("/items").is_empty() {
        return None;
    }
    Some(
        "it matched no object, so nothing was put to the hooks; \
         if that is meant, add `expect: {object: {items: []}}`"
            .into(),
    )
}

/// A refusal for want of another object says nothing about the one that was sent.
fn missing_prerequisite(record: &Record, expect: &Expect) -> Option<String> {
    let is_refused = record.outcome == Outcome::Invalid && record.code == 403;
    let lacks = |prerequisite: &&Prerequisite| record.message.contains(prerequisite.refusal);
    let missing = PREREQUISITES.iter().find(lacks).filter(|_| is_refused)?;
    let expected = expect.message.join(" ").to_lowercase();
    if missing.mentions.iter().any(|word| expected.contains(word)) {
        return None;
    }
    Some(format!(
        "it was refused only for want of its {}, which `given` can create; \
         if that is meant, expect the text {:?}",
        missing.kind,
        missing.refusal.trim_end()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_prerequisite_counts_only_if_the_step_names_it() {
        let refusals = [
            (
                "error looking up service account a/b: not found",
                "service account",
            ),
            ("no PriorityClass with name high was found", "PriorityClass"),
            (
                "pod rejected: RuntimeClass \"gvisor\" not found",
                "RuntimeClass",
            ),
            (
                "unable to create new content because it is being terminated",
                "terminated",
            ),
        ];
        for (refusal, meant) in refusals {
            let record = Record {
                outcome: Outcome::Invalid,
                code: 403,
                message: format!("pods \"a\" is forbidden: {refusal}"),
                ..Record::default()
            };
            let mut expect = Expect::outcome(Outcome::Invalid);
            expect.message.push("is forbidden".into());
            assert!(
                missing_prerequisite(&record, &expect).is_some(),
                "{refusal}"
            );
            expect.message.push(meant.into());
            assert_eq!(missing_prerequisite(&record, &expect), None);
        }
    }
}
