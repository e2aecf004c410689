//! Reads JSON where it lies.
//!
//! A tree of `Value`s takes up to a hundred times the memory of its text, and tenants choose the
//! text. Everything here works on valid JSON, one value at a time, and without recursion.

use std::{
    borrow::Cow,
    fmt::Write,
    hash::{BuildHasher, RandomState},
    iter,
};

use serde::Deserialize;
use serde_json::value::RawValue;

const PUNCTUATION: [char; 6] = ['{', '}', '[', ']', ',', ':'];
/// The bytes of the longest string that a rule gets to see whole. No name or number comes close.
const LONGEST_STRING: usize = 64 << 10;
/// What stays of a longer one, which is as much as a refusal quotes.
const KEPT_START: usize = 4096;

/// The items of a list. Any other value has none.
pub fn items(list: &RawValue) -> impl Iterator<Item = &RawValue> {
    let mut rest = list.get().strip_prefix('[').unwrap_or_default();
    iter::from_fn(move || take_value(&mut rest))
}

/// The keys and values of an object. Any other value has none.
pub fn fields(object: &RawValue) -> impl Iterator<Item = (Cow<'_, str>, &RawValue)> {
    let mut rest = object.get().strip_prefix('{').unwrap_or_default();
    iter::from_fn(move || {
        let key = take_value(&mut rest)?;
        let value = take_value(&mut rest)?;
        // Only half a surrogate pair fails to decode, and no rule asks for such a key.
        Some((string(key).unwrap_or(key.get().into()), value))
    })
}

/// One field of an object. A null counts as absent, as it does in Go.
pub fn field<'a>(object: &'a RawValue, key: &str) -> Option<&'a RawValue> {
    let (_, value) = fields(object).find(|(name, _)| name == key)?;
    (!is_null(value)).then_some(value)
}

/// Whether the value is `null`.
pub fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// The text of a string, which is borrowed unless it has escapes.
pub fn string(value: &RawValue) -> Option<Cow<'_, str>> {
    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

    let text: Text = serde_json::from_str(value.get()).ok()?;
    Some(text.0)
}

/// Whether two values differ in nothing but blanks.
///
/// That is equality for what the API server sends, since it sorts keys and has one spelling for
/// each string and number.
pub fn is_same(first: &RawValue, second: &RawValue) -> bool {
    tokens(first.get()).eq(tokens(second.get()))
}

/// The same JSON without the fields whose value is null.
pub fn without_null_fields(value: &RawValue) -> String {
    let mut kept = String::with_capacity(value.get().len());
    let mut latest_string_start = 0;
    for token in tokens(value.get()) {
        if token == "null" && kept.ends_with(':') {
            // The latest string was this field's key.
            kept.truncate(latest_string_start);
            if kept.ends_with(',') {
                kept.pop();
            }
            continue;
        }
        // The field before this comma was dropped, and it was the object's first.
        if token == "," && kept.ends_with('{') {
            continue;
        }
        if token.starts_with('"') {
            latest_string_start = kept.len();
        }
        kept.push_str(token);
    }
    kept
}

/// The same text, in which each very long string is only its start and a hash of the whole.
///
/// Equal strings stay equal, and different ones different. Nothing else about such a string
/// matters to a rule, while each copy takes megabytes, and six times that where serde quotes it.
pub fn shorten_strings(text: String) -> String {
    if text.len() <= LONGEST_STRING {
        return text;
    }
    // The key keeps a tenant from finding two strings with one hash.
    let key = RandomState::new();
    let mut shortened = String::with_capacity(text.len());
    let mut rest = text.as_str();
    while let Some(opening_quote) = rest.find('"') {
        let (between, string);
        (between, rest) = rest.split_at(opening_quote);
        (string, rest) = rest.split_at(string_length(rest));
        shortened.push_str(between);
        if string.len() <= LONGEST_STRING {
            shortened.push_str(string);
            continue;
        }
        // A cut within an escape would spoil the JSON.
        let start = &string[..string.floor_char_boundary(KEPT_START)];
        let start = start.split_once('\\').map_or(start, |(plain, _)| plain);
        let hash = key.hash_one(string);
        write!(shortened, "{start}...{hash:x}\"").expect("a String takes any text");
    }
    shortened + rest
}

/// Takes the next value off the inside of a list or an object. There is none at its end.
fn take_value<'a>(rest: &mut &'a str) -> Option<&'a RawValue> {
    let start = rest.trim_start_matches([',', ':', ' ', '\t', '\r', '\n']);
    if start.starts_with([']', '}']) {
        return None;
    }
    let value = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(start)).ok()?;
    *rest = &start[value.get().len()..];
    Some(value)
}

/// Splits JSON into punctuation marks, whole strings, numbers and keywords.
fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.chars().next()? {
            '"' => string_length(rest),
            mark if PUNCTUATION.contains(&mark) => 1,
            _ => rest.find(ends_word).unwrap_or(rest.len()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

fn ends_word(letter: char) -> bool {
    PUNCTUATION.contains(&letter) || letter.is_ascii_whitespace()
}

/// The length of the string at the start of `text`, with both its quotes.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    for (index, byte) in text.bytes().enumerate().skip(1) {
        if byte == b'"' && !is_escaped {
            return index + 1;
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raw(text: &str) -> &RawValue {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn walks_lists_and_objects_whatever_their_blanks() {
        let list = raw(r#"[ 1 ,"a,]", {"b": [2]} ,null]"#);
        let found: Vec<_> = items(list).map(RawValue::get).collect();
        assert_eq!(found, ["1", r#""a,]""#, r#"{"b": [2]}"#, "null"]);

        let object = raw(r#"{ "\u0061" : 1, "b":null }"#);
        assert_eq!(field(object, "a").unwrap().get(), "1");
        assert!(field(object, "b").is_none());
        assert_eq!(items(object).count() + fields(list).count(), 0);
    }

    #[test]
    fn drops_null_fields_but_no_null_items_or_texts() {
        let text = r#"{"a":null, "b":null,"c":[null,{"d":null}],"e":":null\\","f":null}"#;
        let expected = r#"{"c":[null,{}],"e":":null\\"}"#;
        assert_eq!(without_null_fields(raw(text)), expected);
    }

    #[test]
    fn shortened_strings_are_equal_only_if_the_whole_ones_are() {
        let long = format!("a{}", "é\"".repeat(LONGEST_STRING));
        let longest_whole = "b".repeat(LONGEST_STRING - 2);
        let written = [&long, &long, &format!("{long}c"), &longest_whole];
        let text = shorten_strings(serde_json::to_string(&written).unwrap());

        let [first, same, other, whole]: [String; 4] = serde_json::from_str(&text).unwrap();
        assert!(first.starts_with("aé...") && first.len() < 30, "{first}");
        assert_eq!(first, same);
        assert_ne!(first, other);
        assert_eq!(whole, longest_whole);
    }

    #[test]
    fn ignores_blanks_only_outside_strings() {
        assert!(is_same(raw(r#"{"a": [1, 2]}"#), raw(r#"{"a":[1,2]}"#)));
        assert!(!is_same(raw(r#""\" a""#), raw(r#""\"a""#)));
    }
}
