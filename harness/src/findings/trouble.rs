//! Tells a hook that malfunctions from one that weighs a request and says no.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::{
    edit::{is_within, nodes, split_last},
    finding::Explanation,
};
use crate::{
    k8s::pointer::keys,
    project::scenario::Outcome,
    transcript::{Call, Decision, Record, Verdict},
};

/// What runtimes say of a crash, in lower case. Many frameworks pass that on as a denial.
const CRASHED: [&str; 9] = [
    "nil pointer dereference",
    "index out of range",
    "assignment to entry in nil map",
    "'nonetype' object",
    "keyerror",
    "nullpointerexception",
    "cannot read properties of",
    "undefined method",
    "called `option::unwrap()`",
];
/// What decoders say, in lower case, of an object that is missing or of another kind.
const UNDECODED: [&str; 6] = [
    "decode",
    "unmarshal",
    "deserializ",
    "unexpected end of json",
    "is registered for",
    "undefined",
];
/// How hooks say, in lower case, that a change is refused because it is a change.
const IMMUTABLE: [&str; 12] = [
    "immutab",
    "change",
    "modif",
    "be updated",
    "to update",
    "updates are",
    "updates to",
    "read-only",
    "readonly",
    "decreas",
    "shrink",
    "downgrad",
];
/// How hooks say, in lower case, that they have no code for a kind.
const UNKNOWN_KIND: [&str; 5] = [
    "invalid kind",
    "unexpected kind",
    "unknown kind",
    "unsupported kind",
    "unsupported resource",
];
/// The same, but only beside the kind's name.
const UNKNOWN: [&str; 4] = [
    "not support",
    "unexpected",
    "unhandled",
    "is registered for",
];
/// How hooks say, in lower case, that a rule is only for new objects.
const ON_CREATION: [&str; 6] = [
    "on create",
    "creation",
    "when creating",
    "be created with",
    "be created in",
    "initially",
];

pub(crate) const UNESCAPED_SLASH: Explanation = Explanation {
    consequence: "The patch has a key with a slash in its path, where a slash starts the next \
                  key, so the API server cannot apply it and the request fails.",
    fix: "Write each `/` of a key as `~1`, and each `~` as `~0`.",
};

/// A hook's or a policy's part in a request that did not go through.
pub(crate) struct Trouble {
    pub culprit: String,
    pub nature: Nature,
    /// What happened, as the end of a sentence. It is not redacted yet.
    pub what: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nature {
    /// The call failed, the hook crashed, or the policy could not be evaluated.
    Broken,
    /// The hook answered, but the API server cannot use the answer.
    Unusable,
    /// Its patch does not apply, because a key in a path is not escaped.
    UnescapedSlash,
    /// The object was changed, and then the API server refused it.
    MadeInvalid,
    /// It denied the request.
    Refused,
}

impl Trouble {
    /// The first malfunction in a request. It is the culprit's fault only if the same request is
    /// allowed past the hooks, since mutators also see objects that are invalid as they come.
    pub fn malfunction(record: &Record) -> Option<Self> {
        let objections = Self::objections(record);
        let mut malfunctions = objections.filter(|trouble| trouble.nature != Nature::Refused);
        malfunctions.next().or_else(|| Self::made_invalid(record))
    }

    /// Every denial and every broken call or policy, but for those that a `fault` asked for.
    pub fn objections(record: &Record) -> impl Iterator<Item = Self> {
        record.objectors().filter_map(Self::of)
    }

    fn of(decision: &Decision) -> Option<Self> {
        if decision.call().is_some_and(|call| call.injected) {
            return None;
        }
        let (nature, what) = match decision.denial() {
            Some((_, message)) if mentions(message, &CRASHED) => {
                (Nature::Broken, format!("it crashes: {message}"))
            }
            Some((_, message)) => (Nature::Refused, format!("it refuses: {message}")),
            None => (nature_of_break(decision), decision.breakage()?),
        };
        Some(Self {
            culprit: decision.by().to_owned(),
            nature,
            what,
        })
    }

    fn made_invalid(record: &Record) -> Option<Self> {
        let is_refused = matches!(record.outcome, Outcome::Invalid | Outcome::Failed);
        if !is_refused || record.is_unrelated_refusal() {
            return None;
        }
        // Of several mutators, the likeliest is the one whose own text the refusal quotes.
        let mut mutations = record.mutations();
        let quoted = mutations.clone().rfind(|(_, change)| {
            let patch = json_patch::diff(change.before, change.after);
            is_quoted(&serde_json::json!(patch), &record.message)
        });
        let (mutator, _) = quoted.or_else(|| mutations.next_back())?;
        // A refused update of a Pod goes on with a diff of the whole spec.
        let message = record.message.lines().next().unwrap_or_default();
        Some(Self {
            culprit: mutator.by().to_owned(),
            nature: Nature::MadeInvalid,
            what: format!("the API server refuses what it makes of the object: {message}"),
        })
    }

    /// Whether it is a refusal by a hook that could not read the review's object.
    pub fn is_undecoded(&self) -> bool {
        self.nature == Nature::Refused && mentions(&self.what, &UNDECODED)
    }

    /// Whether it is a refusal that says that the object or a field may not change.
    pub fn pleads_immutability(&self) -> bool {
        self.nature == Nature::Refused && mentions(&self.what, &IMMUTABLE)
    }

    /// Whether it is a refusal that says that the hook does not know this kind.
    pub fn rejects_kind(&self, kind: &str) -> bool {
        let names_it = self.what.contains(kind) && mentions(&self.what, &UNKNOWN);
        self.nature == Nature::Refused && (names_it || mentions(&self.what, &UNKNOWN_KIND))
    }

    /// Whether it is a refusal that says that its rule is one for new objects.
    pub fn speaks_of_creation(&self) -> bool {
        self.nature == Nature::Refused && mentions(&self.what, &ON_CREATION)
    }
}

fn mentions(message: &str, phrases: &[&str]) -> bool {
    let message = message.to_lowercase();
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// Whether the message has, in quotes, some text from the value.
fn is_quoted(value: &Value, message: &str) -> bool {
    let mut texts = nodes(value)
        .into_iter()
        .filter_map(|(_, node)| node.as_str());
    texts.any(|text| !text.is_empty() && message.contains(&format!("\"{text}\"")))
}

fn nature_of_break(decision: &Decision) -> Nature {
    match decision.call() {
        Some(call) if matches!(call.verdict, Verdict::Broke { protocol: true, .. }) => {
            let mut paths = patch_paths(call).into_iter();
            if paths.any(|path| has_unescaped_slash(&path, call.object())) {
                Nature::UnescapedSlash
            } else {
                Nature::Unusable
            }
        }
        _ => Nature::Broken,
    }
}

/// The paths of a call's patch, as far as it can be read.
fn patch_paths(call: &Call) -> Vec<String> {
    let bytes = match &call.response["response"]["patch"] {
        Value::String(text) => STANDARD.decode(text).ok(),
        numbers => serde_json::from_value(numbers.clone()).ok(),
    };
    let patch: Option<json_patch::Patch> =
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let edits = patch.iter().flat_map(|patch| patch.iter());
    edits.map(|edit| edit.path().to_string()).collect()
}

/// Whether the path leads through something that can only be the first half of a key: an entry of
/// the labels or annotations, or a missing field with a dot in its name, as a key's prefix has.
fn has_unescaped_slash(path: &str, object: &Value) -> bool {
    let (parent, _) = split_last(path);
    let (grandparent, _) = split_last(parent);
    let is_in_text_map = ["/metadata/labels", "/metadata/annotations"]
        .iter()
        .any(|map| is_within(grandparent, map));
    let has_prefix = keys(parent).last().is_some_and(|key| key.contains('.'));
    object.pointer(parent).is_none() && (is_in_text_map || has_prefix)
}

/// A message without its numbers, which are mostly counts, indexes and addresses.
pub(crate) fn gist(message: &str) -> String {
    message.replace(|letter: char| letter.is_ascii_digit(), "")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tells_an_unescaped_slash_from_a_missing_parent() {
        let object = json!({"metadata": {"labels": {}}, "data": {"a.json": {}}});
        for (path, expected) in [
            ("/metadata/labels/example.com/a", true),
            ("/metadata/annotations/team/a", true),
            ("/spec/limits/example.com/gpu", true),
            ("/metadata/annotations/example.com~1a", false),
            ("/spec/volumes/-", false),
            ("/data/a.json/b", false),
        ] {
            assert_eq!(has_unescaped_slash(path, &object), expected, "{path}");
        }
    }

    #[test]
    fn messages_that_differ_in_numbers_have_one_gist() {
        assert_eq!(gist("items[0] is 12"), gist("items[10] is 3"));
        assert_ne!(gist("no key a"), gist("no key b"));
    }
}
