//! Writes JSON as block YAML, line by line.
//!
//! Stored snapshots depend on every byte of this, so it cannot follow a library's changing taste in quotes and folds.

use serde_json::Value;

pub fn lines(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| order(key));
            fields
                .into_iter()
                .flat_map(|(key, value)| field(key, value))
                .collect()
        }
        Value::Array(items) if !items.is_empty() => items.iter().flat_map(item).collect(),
        Value::String(text) if is_block(text) => {
            let head = if text.ends_with('\n') { "|" } else { "|-" };
            std::iter::once(head.to_owned())
                .chain(text.lines().map(str::to_owned))
                .collect()
        }
        Value::String(text) => vec![scalar(text)],
        other => vec![other.to_string()],
    }
}

/// Keys are sorted, but the name comes first.
pub fn order(key: &str) -> (bool, &str) {
    (key != "name", key)
}

/// A scenario, with each step's verb first and its expectation last.
pub fn scenario(scenario: &Value) -> String {
    const LEADING: [&str; 8] = [
        "name",
        "create",
        "update",
        "apply",
        "patch",
        "delete",
        "deleteCollection",
        "get",
    ];
    let section = |key: &str| {
        scenario
            .get(key)
            .map(|value| field(key, value))
            .unwrap_or_default()
    };
    let mut lines = ["description", "serial", "namespace", "given"]
        .map(section)
        .concat();
    lines.push("steps:".into());
    for step in scenario["steps"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_object)
    {
        let mut fields: Vec<_> = step.iter().collect();
        fields.sort_by_key(|(key, _)| {
            (
                *key == "expect",
                !LEADING.contains(&key.as_str()),
                order(key),
            )
        });
        lines.extend(
            dashed(
                fields
                    .into_iter()
                    .flat_map(|(key, value)| field(key, value)),
            )
            .into_iter()
            .map(indent),
        );
    }
    lines.join("\n") + "\n"
}

pub fn field(key: &str, value: &Value) -> Vec<String> {
    let mut body = lines(value).into_iter();
    let is_nested = value.as_object().is_some_and(|map| !map.is_empty())
        || value.as_array().is_some_and(|l| !l.is_empty());
    let inline = if is_nested {
        String::new()
    } else {
        format!(" {}", body.next().unwrap_or_default())
    };
    std::iter::once(format!("{}:{inline}", scalar(key)))
        .chain(body.map(indent))
        .collect()
}

pub fn item(value: &Value) -> Vec<String> {
    dashed(lines(value).into_iter())
}

fn dashed(mut body: impl Iterator<Item = String>) -> Vec<String> {
    body.next()
        .map(|first| format!("- {first}"))
        .into_iter()
        .chain(body.map(indent))
        .collect()
}

pub fn indent(line: String) -> String {
    if line.is_empty() {
        line
    } else {
        format!("  {line}")
    }
}

fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

fn is_block(text: &str) -> bool {
    let is_clean = |line: &str| !line.contains(is_unprintable) && !line.ends_with(' ');
    text.trim_end().contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && text.split('\n').all(is_clean)
}

/// Text, in quotes if YAML 1.1 could take it for anything else.
pub fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 12] = [
        "y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity",
    ];
    let digits = text.replace(['_', ':'], "");
    let is_number = digits.parse::<f64>().is_ok()
        || ["0x", "0o", "0b"]
            .iter()
            .any(|p| digits.to_lowercase().starts_with(p));
    let is_plain = text.starts_with(|c: char| c.is_alphanumeric() || c == '/')
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(is_unprintable)
        && !is_number
        && !KEYWORDS.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| {
        if is_unprintable(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.to_string()
        }
    };
    Value::from(text).to_string().chars().map(escape).collect()
}
