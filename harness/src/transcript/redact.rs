//! Takes out of records what differs on every run, and what is secret.

use std::{borrow::Cow, collections::BTreeSet, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD};
use regex::{NoExpand, Regex};
use serde_json::Value;

use super::{
    Call, Decision, Effect, Record, Redacted, ServerDecision, TAG, Verdict,
    masking::{MASKED, collect, mask},
    node_ports::NodePorts,
    replacements::Replacements,
};
use crate::{
    config::Mask,
    object::{self, Fields},
};

/// A shorter masked value is hidden only in its own field: elsewhere it would match innocent text.
const SHORTEST_SOUGHT: usize = 6;
/// The letters of a generated suffix, and how many it has.
const SUFFIX: (&str, usize) = ("bcdfghjklmnpqrstvwxz2456789", 5);

static BUILT_IN: LazyLock<Vec<Mask>> = LazyLock::new(|| {
    let fields = [
        ("Secret", "/data/*"),
        ("Secret", "/stringData/*"),
        (
            "Secret",
            "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
        ),
        ("Service", "/spec/clusterIP"),
        ("Service", "/spec/clusterIPs/*"),
        ("TokenRequest", "/status/token"),
    ];
    fields
        .map(|(kind, path)| Mask::field(Some(kind), path))
        .into()
});
static TOKEN_VOLUME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("kube-api-access-[{}]{{{}}}", SUFFIX.0, SUFFIX.1))
        .expect("a literal pattern")
});

/// Remembers what it has seen, since a later step's message may quote an earlier step's value.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    masks: Vec<Mask>,
    /// Replaced in keys and values alike.
    names: Replacements,
    /// Replaced in values only, since a secret may well be the word "password".
    secrets: Replacements,
    node_ports: NodePorts,
    /// The positions of the masks that have met a value.
    used: BTreeSet<usize>,
}

impl Redactor {
    pub fn new(masks: &[Mask]) -> Self {
        Self {
            masks: masks.to_vec(),
            ..Self::default()
        }
    }

    pub fn with_names(mut self, names: Vec<(String, String)>) -> Self {
        for (name, alias) in names {
            self.names.insert(name, alias);
        }
        self
    }

    pub fn learn(&mut self, record: &Record) {
        for request in record.calls().map(|call| &call.request["request"]) {
            self.learn_id(request.text("/uid"), "{uid}");
            self.learn_id(
                request["userInfo"]["extra"][TAG][0]
                    .as_str()
                    .unwrap_or_default(),
                "{step}",
            );
        }
        for object in objects(record) {
            if let Some(stem) = generated_stem(object) {
                self.names
                    .insert(object.name().to_owned(), format!("{stem}{{generated}}"));
            }
            self.learn_id(object.text("/metadata/uid"), "{uid}");
        }
        self.node_ports.learn(record);
        self.learn_secrets_in(record);
    }

    pub fn learn_secrets_in(&mut self, record: &Record) {
        let kind = &record.subject.kind;
        for object in objects(record) {
            self.learn_secrets(
                object,
                if object.kind().is_empty() {
                    kind
                } else {
                    object.kind()
                },
            );
        }
    }

    pub fn learn_secrets(&mut self, object: &Value, kind: &str) {
        let mut found = Vec::new();
        for (index, mask) in self.masks.iter().chain(&*BUILT_IN).enumerate() {
            let before = found.len();
            mask.path_in(Some(kind))
                .into_iter()
                .for_each(|path| collect(object, path, &mut found));
            self.used.extend((found.len() > before).then_some(index));
        }
        let decoded = |text: &String| {
            String::from_utf8(STANDARD.decode(text).ok().filter(|_| kind == "Secret")?).ok()
        };
        for text in found
            .iter()
            .filter_map(decoded)
            .chain(found.iter().cloned())
        {
            for form in spellings(&text).filter(|form| form.len() >= SHORTEST_SOUGHT) {
                self.secrets.insert(form, MASKED.to_owned());
            }
        }
    }

    /// The positions of the field masks that have met no value.
    pub fn unused_masks(&self) -> impl Iterator<Item = usize> {
        (0..self.masks.len()).filter(|index| {
            self.masks[*index].path_in(None).is_some() && !self.used.contains(index)
        })
    }

    /// A part of an object of this kind, masked. `pointer` may have names in place of indexes.
    pub fn part(&self, kind: &str, pointer: &str, value: &Value, before: &Value) -> Value {
        let keys: Vec<_> = pointer.split('/').skip(1).map(object::unescape).collect();
        let (kind, keys) = match kind
            .strip_suffix("List")
            .filter(|_| keys.first().is_some_and(|key| key == "items"))
        {
            Some(kind) if keys.len() > 1 => (kind, &keys[2..]),
            Some(_) if !value.is_null() => return MASKED.into(),
            _ => (kind, &keys[..]),
        };
        let matches = |(wanted, key): (&String, &String)| {
            wanted == "*" || wanted == key || wanted.parse::<usize>().is_ok()
        };
        let mut part = value.clone();
        for path in self
            .paths(Some(kind))
            .filter(|path| !value.is_null() && path.iter().zip(keys).all(matches))
        {
            mask(
                &mut part,
                before,
                path.get(keys.len()..).unwrap_or_default(),
            );
        }
        part
    }

    fn learn_id(&mut self, id: &str, alias: &str) {
        if id.len() >= SHORTEST_SOUGHT {
            self.names.insert(id.to_owned(), alias.to_owned());
        }
    }

    /// The masked fields of a kind, or of any kind.
    fn paths<'a>(&'a self, kind: Option<&'a str>) -> impl Iterator<Item = &'a [String]> {
        self.masks
            .iter()
            .chain(&*BUILT_IN)
            .filter_map(move |mask| mask.path_in(kind))
    }

    pub fn text(&self, text: &str) -> String {
        self.replace(text, false).into_owned()
    }

    fn replace<'a>(&self, text: &'a str, is_key: bool) -> Cow<'a, str> {
        let mut text = self.names.apply(if is_key {
            text.into()
        } else {
            self.secrets.apply(text.into())
        });
        let regexes = self.masks.iter().filter_map(|mask| {
            if let Mask::Text(regex) = mask {
                Some((regex, MASKED))
            } else {
                None
            }
        });
        let token = text
            .contains("kube-api-access-")
            .then(|| (&*TOKEN_VOLUME, "kube-api-access-{generated}"));
        for (regex, with) in regexes.chain(token) {
            if let Cow::Owned(changed) = regex.replace_all(&text, NoExpand(with)) {
                text = changed.into();
            }
        }
        text
    }

    fn value(&self, value: &mut Value) {
        object::rewrite(value, &|text, is_key| {
            if let Cow::Owned(text) = self.replace(text, is_key) {
                Some(text)
            } else {
                None
            }
        });
    }

    /// Masks an object's fields. Where they differ from `before`, the mask says so.
    pub fn object(&self, object: &mut Value, before: &Value) {
        if object.kind().ends_with("List")
            && let Some(Value::Array(items)) = object.get_mut("items")
        {
            for item in items {
                self.object(item, &Value::Null);
            }
        }
        let kind = object.kind().to_owned();
        self.paths(Some(&kind))
            .for_each(|path| mask(object, before, path));
        self.node_ports.hide(object);
        self.value(object);
    }

    /// Replaces masked fields' text with a word that is also valid base64.
    pub fn disguise(&self, object: &mut Value, kind: Option<&str>) {
        self.paths(kind)
            .for_each(|path| mask(object, &Value::Null, path));
        self.value(object);
        object::rewrite(object, &|text, _| {
            text.contains(MASKED)
                .then(|| text.replace(MASKED, "redacted"))
        });
    }

    /// Such as `patch Subnet/a (dry run)`.
    pub fn title(&self, record: &Record) -> String {
        self.text(&super::render::title(record))
    }

    pub fn redact(&self, record: &Record) -> Redacted {
        let mut record = record.clone();
        record.sent = Value::Null;
        let texts = [&mut record.subject.name, &mut record.message].into_iter();
        for text in texts.chain(&mut record.options).chain(&mut record.warnings) {
            *text = self.text(text);
        }
        record.warnings.sort();
        if let Some(object) = &mut record.object {
            self.object(object, &Value::Null);
        }
        for decision in &mut record.decisions {
            match decision {
                Decision::Hook(call) => self.call(call),
                Decision::Policy(ruling) => {
                    ruling.policy = self.text(&ruling.policy);
                    if let Effect::Warned { message }
                    | Effect::Denied { message, .. }
                    | Effect::Broke { detail: message } = &mut ruling.effect
                    {
                        *message = self.text(message);
                    }
                }
                Decision::Server(ServerDecision::RefusedFields(fields)) => {
                    for field in fields {
                        *field = self.text(field);
                    }
                }
            }
        }
        Redacted(record)
    }

    fn call(&self, call: &mut Call) {
        let unredacted = call.patched.clone();
        if let Some(patched) = &mut call.patched {
            self.object(patched, &call.request["request"]["object"]);
        }
        for key in ["object", "oldObject"] {
            if let Some(object) = call.request.pointer_mut(&format!("/request/{key}")) {
                self.object(object, &Value::Null);
            }
        }
        self.value(&mut call.request);
        self.value(&mut call.response);
        // A patch is base64, which hides its values from the replacements above.
        if unredacted != call.patched || unredacted.is_none() {
            let patch = json_patch::diff(
                call.object(),
                call.patched.as_ref().unwrap_or(call.object()),
            );
            if let Some(field) = call
                .response
                .pointer_mut("/response/patch")
                .filter(|patch| !patch.is_null())
            {
                *field = STANDARD.encode(patch.to_string()).into();
            }
        }
        let said = match &mut call.verdict {
            Verdict::Allowed => Vec::new(),
            Verdict::Denied { message, .. } => vec![message],
            Verdict::Broke { cause, detail, .. } => vec![cause, detail],
        };
        for text in said
            .into_iter()
            .chain(&mut call.warnings)
            .chain(call.lost.iter_mut().map(|lost| &mut lost.path))
        {
            *text = self.text(text);
        }
        call.warnings.sort();
    }
}

/// The forms in which a hook may repeat a value: as it is, line by line, quoted in some language's way, or in base64.
fn spellings(text: &str) -> impl Iterator<Item = String> {
    let json = Value::from(text).to_string();
    let escaping = |is_escaped: fn(char) -> bool| -> String {
        let escape = |c: char| {
            c.encode_utf16(&mut [0; 2])
                .iter()
                .map(|unit| format!("\\u{unit:04x}"))
                .collect::<Vec<_>>()
                .concat()
        };
        json.chars()
            .map(|c| {
                if is_escaped(c) {
                    escape(c)
                } else {
                    c.to_string()
                }
            })
            .collect()
    };
    let (python, go) = (escaping(|c| !c.is_ascii()), escaping(|c| "<>&".contains(c)));
    let quoted = [format!("{text:?}"), python, go, json]
        .map(|quoted| quoted[1..quoted.len() - 1].to_owned());
    let encoded = (text.len() >= SHORTEST_SOUGHT).then(|| STANDARD.encode(text));
    quoted
        .into_iter()
        .chain(encoded)
        .chain(text.lines().map(str::trim).chain([text]).map(str::to_owned))
}

/// Every object that a record holds, and the items of those that are lists.
fn objects(record: &Record) -> impl Iterator<Item = &Value> {
    let calls = record.calls().flat_map(|call| {
        [call.object(), call.old_object()]
            .into_iter()
            .chain(&call.patched)
    });
    let objects = calls.chain(&record.object).chain([&record.sent]);
    objects.flat_map(|object| std::iter::once(object).chain(object.items("/items")))
}

/// What stands before the random letters, if the name came from `generateName`.
fn generated_stem(object: &Value) -> Option<&str> {
    let (stem, suffix) = object
        .name()
        .split_at_checked(object.name().len().checked_sub(SUFFIX.1)?)?;
    (!stem.is_empty()
        && object.text("/metadata/generateName").starts_with(stem)
        && suffix.chars().all(char::is_alphanumeric))
    .then_some(stem)
}
