//! Writes JSON as block YAML, line by line.
//!
//! Stored snapshots depend on every byte of this, so it cannot follow a library's changing taste in
//! quotes and folds.

use std::fmt::Write;

use serde_json::Value;

/// The words that YAML 1.1 reads as something other than text, in any case.
const KEYWORDS: [&str; 12] = [
    "y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity",
];

/// A value as a whole document.
pub fn lines(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let mut keys: Vec<_> = fields.keys().collect();
            keys.sort_by_key(|key| order(key));
            keys.into_iter()
                .flat_map(|key| field(key, &fields[key]))
                .collect()
        }
        Value::Array(items) if !items.is_empty() => items.iter().flat_map(item).collect(),
        Value::String(text) if fits_block(text) => {
            let head = if text.ends_with('\n') { "|" } else { "|-" };
            let lines = std::iter::once(head).chain(text.lines());
            lines.map(str::to_owned).collect()
        }
        Value::String(text) => vec![scalar(text)],
        other => vec![other.to_string()],
    }
}

/// Keys are sorted by this, which puts the name first.
pub fn order(key: &str) -> (bool, &str) {
    (key != "name", key)
}

/// One key of a map, with its value.
pub fn field(key: &str, value: &Value) -> Vec<String> {
    let starts_on_next_line = match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => false,
    };
    let mut body = lines(value).into_iter();
    let mut head = format!("{}:", scalar(key));
    if !starts_on_next_line {
        head.push(' ');
        head.extend(body.next());
    }
    std::iter::once(head).chain(body.map(indent)).collect()
}

/// One item of a list.
pub fn item(value: &Value) -> Vec<String> {
    dashed(lines(value))
}

/// Makes the lines of a value into an item of a list.
pub fn dashed(lines: Vec<String>) -> Vec<String> {
    let mut lines = lines.into_iter();
    let first = lines.next().map(|first| format!("- {first}"));
    first.into_iter().chain(lines.map(indent)).collect()
}

/// An empty line stays empty, since editors strip blanks at the end of a line.
pub fn indent(line: String) -> String {
    if line.is_empty() {
        line
    } else {
        format!("  {line}")
    }
}

/// Text, in quotes if YAML 1.1 could take it for anything else.
pub fn scalar(text: &str) -> String {
    if can_be_plain(text) {
        return text.to_owned();
    }
    // A JSON string is a YAML one, but for the characters that only YAML wants escaped.
    let mut quoted = String::new();
    for character in Value::from(text).to_string().chars() {
        if is_unprintable(character) {
            write!(quoted, "\\u{:04x}", u32::from(character)).expect("a string takes any write");
        } else {
            quoted.push(character);
        }
    }
    quoted
}

fn can_be_plain(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphanumeric() || first == '/')
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(is_unprintable)
        && !looks_like_number(text)
        && !KEYWORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// YAML 1.1 allows underscores in a number, and reads `1:30` as ninety.
fn looks_like_number(text: &str) -> bool {
    let digits = text.replace(['_', ':'], "").to_lowercase();
    let has_base = ["0x", "0o", "0b"]
        .iter()
        .any(|base| digits.starts_with(base));
    has_base || digits.parse::<f64>().is_ok()
}

/// Whether text of several lines reads back from a block with no indicator of indentation.
fn fits_block(text: &str) -> bool {
    let mut lines = text.split('\n');
    text.trim_end().contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && lines.all(|line| !line.contains(is_unprintable) && !line.ends_with(' '))
}

fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_is_quoted_only_where_it_could_be_misread() {
        let texts = ["plain text", "On", "1:30", "0x1f", "a: b", "", "a\u{2028}"];
        let expected = [
            "plain text",
            r#""On""#,
            r#""1:30""#,
            r#""0x1f""#,
            r#""a: b""#,
            r#""""#,
            r#""a\u2028""#,
        ];
        assert_eq!(texts.map(scalar), expected);
    }

    #[test]
    fn names_come_first_and_long_text_is_a_block() {
        let value = json!({"a": [{"b": "x\n\ny\n", "name": "c"}], "d": {}});
        let expected = "a:\n  - name: c\n    b: |\n      x\n\n      y\nd: {}";
        assert_eq!(lines(&value).join("\n"), expected);
    }
}
