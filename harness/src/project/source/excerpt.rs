//! Shows the line of a mistake, with a caret under it.
//!
//! Any value may be a secret: in a Secret, a patch, a table's row, a variable of the config, or a
//! field that a mask hides. The file may not even parse. So an excerpt shows a value only if it is
//! known to be harmless, and the line's keys and punctuation say where the mistake is.

use std::{ops::Range, sync::LazyLock};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use regex::Regex;

/// Stands for a value that is not shown.
const HIDDEN: &str = "…";
/// A longer line is generated, and the reader is better off with its number alone.
const LONGEST_LINE: usize = 1000;
/// The keys whose values name things.
const NAMING_KEYS: [&str; 12] = [
    "apiVersion",
    "kind",
    "file",
    "objectFile",
    "expect",
    "by",
    "hook",
    "patch",
    "delete",
    "get",
    "subresource",
    "profile",
];

/// A quoted text, a comment, or a run of plain words, each with the colon that makes it a key.
/// A quote that is never closed takes the rest of the line.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"(?:[^\s,:\[\]{}]|:[^\s,\[\]{}])+";
    let pattern = format!(
        r#"(?x)
        - (?:\s|$)
        | (?<scalar> "(?:[^"\\]|\\.)*"? | '[^']*'? | \#.* | {word} (?:\ +{word})* )
          (?<colon> : )?"#
    );
    Regex::new(&pattern).expect("a literal pattern")
});

/// Renders `line`, whose number is `number`. The caret goes under the first word from `column` on
/// that the message quotes, or else under the word at `column`.
pub fn render(line: &str, number: usize, column: usize, message: &str) -> Option<String> {
    if line.len() > LONGEST_LINE {
        return None;
    }
    let (shown, marked) = censor(line, column, message);
    let snippet = Snippet::source(&shown)
        .line_start(number)
        .annotation(AnnotationKind::Primary.span(marked?));
    let report = [Group::with_level(Level::ERROR).element(snippet)];
    let rendered = Renderer::plain().render(&report);
    let lines: Vec<_> = rendered.lines().map(|line| format!("  {line}")).collect();
    Some(lines.join("\n"))
}

/// The line without the values that could be secret, and the bytes of it that get the caret.
fn censor(line: &str, column: usize, message: &str) -> (String, Option<Range<usize>>) {
    let start = line
        .char_indices()
        .nth(column)
        .map_or(line.len(), |(byte, _)| byte);
    let mut shown = String::new();
    let mut copied = 0;
    let mut key = "";
    let (mut at_column, mut quoted, mut last) = (None, None, None);
    for token in TOKEN.captures_iter(line) {
        let Some(scalar) = token.name("scalar") else {
            continue;
        };
        let word = scalar.as_str().trim_matches(['"', '\'']);
        let is_key = token.name("colon").is_some() && !word.contains(' ');
        let is_quoted = message.contains(&format!("`{word}`"));
        let is_harmless = is_key || is_quoted || is_placeholder(word) || NAMING_KEYS.contains(&key);
        key = if is_key { word } else { "" };

        shown.push_str(&line[copied..scalar.start()]);
        let from = shown.len();
        shown.push_str(if is_harmless { scalar.as_str() } else { HIDDEN });
        copied = scalar.end();

        last = Some(from..shown.len());
        if scalar.end() > start {
            at_column = at_column.or(last.clone());
            if is_quoted {
                quoted = quoted.or(last.clone());
            }
        }
    }
    shown.push_str(&line[copied..]);
    (shown, quoted.or(at_column).or(last))
}

/// Whether this is a placeholder and nothing more. Without quotes, it comes without its braces.
fn is_placeholder(word: &str) -> bool {
    let name = word.trim_start_matches('{').trim_end_matches('}');
    let is_known = name == "namespace" || name.starts_with("case:") || name.starts_with("step:");
    is_known && !name.contains('}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_is_shown_unless_it_names_something() {
        for (line, expected) in [
            ("  password: hunter2 # or hunter3", "  password: …"),
            (
                "  - {kind: Secret, data: {a: 'x: y', b: [c]}}",
                "  - {kind: Secret, data: {a: …, b: […]}}",
            ),
            (
                r#"{"token":"hun\"ter2","kind":"Pod"}"#,
                r#"{"token":…,"kind":"Pod"}"#,
            ),
            ("    aHVudGVyMg==", "    …"),
            ("a: ['{case:b}', '{case:b}hunter2']", "a: ['{case:b}', …]"),
            ("  url: https://me:hunter2@example.com", "  url: …"),
            ("  key: \"never closed, hunter2: x", "  key: …"),
        ] {
            assert_eq!(censor(line, 0, "wrong").0, expected);
        }
    }

    #[test]
    fn the_caret_is_under_the_word_that_the_message_quotes() {
        let (shown, marked) = censor("é: k3d", 0, "unknown value `k3d`");
        assert_eq!(&shown[marked.unwrap()], "k3d");
        let (shown, marked) = censor("{a: 1, b: 2}", 7, "wrong");
        assert_eq!(&shown[marked.unwrap()], "b");
    }
}
