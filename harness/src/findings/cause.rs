//! What stays of a message when the names and values of one request are taken out.

use std::sync::LazyLock;

use regex::Regex;

/// Text in quotes, a structure in braces, or a number. An apostrophe within a word opens no quote.
/// A very long word goes first: it is a value that may have been cut short, with its closing quote.
static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\S{100,}|"(?:[^"\\]|\\.)*"|\B'[^']*'|\{[^{}]*\}|\d+(?:\.\d+)*"#)
        .expect("the pattern is a literal")
});
/// What follows this in a policy's error is the key or the type that one object lacked.
const CEL_ERROR: &str = "' resulted in error";
/// A message may go on with a stack trace or a whole object, which tell no causes apart.
const MOST_LETTERS: usize = 400;

/// Text that is the same for messages with one cause, so that they can be reported together.
pub(crate) fn cause_of(message: &str) -> String {
    if let Some((expression, _)) = message.split_once(CEL_ERROR) {
        return expression.to_owned();
    }
    let general = PARTICULARS.replace_all(message.trim_start(), "…");
    let first_line = general.lines().next().unwrap_or_default();
    first_line.chars().take(MOST_LETTERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_that_differ_only_in_values_have_one_cause() {
        for (one, other) in [
            (r#"items[0]: bad "a\"b""#, r#"items[12]: bad "c""#),
            ("doesn't take 'a' or {A:1}", "doesn't take 'b' or {B:2.5}"),
            (
                "expression 'a.b' resulted in error: no such key: a",
                "expression 'a.b' resulted in error: no such key: b",
            ),
        ] {
            assert_eq!(cause_of(one), cause_of(other));
        }
    }

    #[test]
    fn a_value_that_was_cut_short_does_not_turn_the_quotes_inside_out() {
        let cut = format!("a: \"{}...: bad", "x".repeat(200));
        let [one, other] = ["c", "d"].map(|value| cause_of(&format!("{cut}, b: \"{value}\": bad")));
        assert_eq!(one, other);
    }

    #[test]
    fn other_words_or_expressions_are_another_cause() {
        for (one, other) in [
            ("it isn't long, isn't it", "it isn't short, isn't it"),
            (
                "expression 'a.b' resulted in error: no such key: a",
                "expression 'a.c' resulted in error: no such key: a",
            ),
        ] {
            assert_ne!(cause_of(one), cause_of(other));
        }
    }
}
