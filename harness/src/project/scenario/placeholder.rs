//! Finds placeholders in text and in JSON, and puts values in their places.
//!
//! A table's `{case:…}` is filled in when the scenario is loaded, and `{namespace}` and `{step:…}`
//! when a step runs. Both stages come through here, each with its own lookup. What a lookup gives
//! is not searched again in the same stage.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

/// A name never starts with a blank, so embedded YAML such as `{step: 1}` stays text. So does a
/// shell's `${step:-1}`.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        (?<namespace> \{namespace\} )
        | \{ (?<escaped> \{ (?:case|step) : [^\s{}] [^{}]* \} ) \}
        | (?<shell> \$ )? \{ (?<family> case|step ) : (?<name> [^\s{}] [^{}]* ) \}";
    Regex::new(pattern).expect("a literal pattern")
});

/// Something in braces that stands for a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder<'a> {
    Namespace,
    /// The value of a table's row under this key.
    Case(&'a str),
    /// A field of an earlier step's object. The pointer is empty for the whole object.
    Step {
        name: &'a str,
        pointer: &'a str,
    },
    /// Doubled braces, which write this text.
    Escaped(&'a str),
}

/// Where in a value a placeholder stands.
pub struct Site<'a> {
    /// The keys and indexes that lead to it.
    pub path: &'a [String],
    /// It is the whole value there, and not part of a text or a key.
    pub is_whole: bool,
}

/// Gives a placeholder's value, or none to leave it as it is.
pub type Lookup<'a> = dyn FnMut(Placeholder<'_>, Site<'_>) -> Option<Value> + 'a;

/// Fills in every text and key of `value`. A placeholder that is a whole value keeps the type of
/// what it stands for.
pub fn fill_value(value: &mut Value, lookup: &mut Lookup<'_>) {
    fill_below(value, &mut Vec::new(), lookup);
}

/// Fills in a text. A value that is no text is written as JSON.
pub fn fill_text(text: &str, lookup: &mut Lookup<'_>) -> String {
    fill_parts(text, &[], lookup)
}

fn fill_below(value: &mut Value, path: &mut Vec<String>, lookup: &mut Lookup<'_>) {
    if let Some(quoted) = unquoted_placeholder(value) {
        *value = quoted.into();
    }
    match value {
        Value::String(text) => {
            if let Some(filled) = fill_string(text, path, lookup) {
                *value = filled;
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                if may_hold_placeholder(item) {
                    path.push(index.to_string());
                    fill_below(item, path, lookup);
                    path.pop();
                }
            }
        }
        Value::Object(fields) => fill_fields(fields, path, lookup),
        _ => {}
    }
}

fn fill_fields(fields: &mut Map<String, Value>, path: &mut Vec<String>, lookup: &mut Lookup<'_>) {
    let mut renamed = Vec::new();
    for (key, field) in fields.iter_mut() {
        if key.contains('{') || may_hold_placeholder(field) {
            path.push(key.clone());
            fill_below(field, path, lookup);
            let filled_key = fill_parts(key, path, lookup);
            if filled_key != *key {
                renamed.push((key.clone(), filled_key));
            }
            path.pop();
        }
    }
    for (key, filled_key) in renamed {
        if let Some(field) = fields.remove(&key) {
            fields.insert(filled_key, field);
        }
    }
}

/// Gives none if the text stays as it is.
fn fill_string(text: &str, path: &[String], lookup: &mut Lookup<'_>) -> Option<Value> {
    let first = PLACEHOLDER.captures(text)?;
    if first[0].len() == text.len() {
        let is_whole = true;
        return lookup(parse(&first)?, Site { path, is_whole });
    }
    Some(fill_parts(text, path, lookup).into())
}

fn fill_parts(text: &str, path: &[String], lookup: &mut Lookup<'_>) -> String {
    if !text.contains('{') {
        return text.to_owned();
    }
    let filled = PLACEHOLDER.replace_all(text, |found: &Captures<'_>| {
        let is_whole = false;
        match parse(found).and_then(|placeholder| lookup(placeholder, Site { path, is_whole })) {
            Some(Value::String(text)) => text,
            Some(other) => other.to_string(),
            None => found[0].to_owned(),
        }
    });
    filled.into_owned()
}

fn parse<'a>(found: &Captures<'a>) -> Option<Placeholder<'a>> {
    if found.name("namespace").is_some() {
        return Some(Placeholder::Namespace);
    }
    if let Some(escaped) = found.name("escaped") {
        return Some(Placeholder::Escaped(escaped.as_str()));
    }
    if found.name("shell").is_some() {
        return None;
    }
    let name = found.name("name")?.as_str();
    if &found["family"] == "case" {
        return Some(Placeholder::Case(name));
    }
    let (name, pointer) = name.split_at(name.find('/').unwrap_or(name.len()));
    Some(Placeholder::Step { name, pointer })
}

/// Without quotes, YAML reads `{case:size}` as a map with one key and no value. Nobody means that.
fn unquoted_placeholder(value: &Value) -> Option<String> {
    let fields = value.as_object().filter(|fields| fields.len() == 1)?;
    let (key, field) = fields.iter().next()?;
    let is_placeholder = field.is_null() && (key.starts_with("case:") || key.starts_with("step:"));
    is_placeholder.then(|| format!("{{{key}}}"))
}

/// A quick look that allocates nothing, since most of most objects holds no placeholder.
fn may_hold_placeholder(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('{'),
        Value::Array(items) => items.iter().any(may_hold_placeholder),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| key.contains(['{', ':']) || may_hold_placeholder(field)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filled(mut value: Value) -> Value {
        fill_value(&mut value, &mut |placeholder, _| match placeholder {
            Placeholder::Namespace => None,
            Placeholder::Case("again") => Some(json!("{case:size}")),
            Placeholder::Case(_) => Some(json!(3)),
            Placeholder::Step { name, pointer } => Some(json!([name, pointer])),
            Placeholder::Escaped(text) => Some(json!(text)),
        });
        value
    }

    #[test]
    fn a_whole_value_keeps_its_type_and_a_part_becomes_text() {
        let written =
            json!({"a": ["{case:size}", "{case:size}Gi"], "k{case:size}": "{step:a b/c/0}"});
        assert_eq!(
            filled(written),
            json!({"a": [3, "3Gi"], "k3": ["a b", "/c/0"]})
        );
        assert_eq!(filled(json!({"a": {"case:size": null}})), json!({"a": 3}));
    }

    #[test]
    fn other_braces_stay_text() {
        let written = json!([
            "{uid}",
            "{namespace}",
            "${step:-1}",
            "{step: 1}",
            "{{ .Name }}",
            "{case:}"
        ]);
        assert_eq!(filled(written.clone()), written);
    }

    #[test]
    fn doubled_braces_and_filled_values_are_not_filled() {
        let written = json!([
            "{{case:size}}",
            "a {{step:a/b}}",
            "{case:again}",
            r#"{"a":{case:size}}"#
        ]);
        assert_eq!(
            filled(written),
            json!(["{case:size}", "a {step:a/b}", "{case:size}", r#"{"a":3}"#])
        );
    }
}
