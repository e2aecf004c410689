//! Lets a snapshot hold however a hook orders its errors.
//!
//! A Go validator that ranges over a map lists the same errors in a new order every time. The
//! snapshot keeps the hook's own words, as they were first seen, and only the comparison ignores
//! the order. A stored snapshot is nothing but text, so this works on the text.

/// Where one error may end and the next begin: in an aggregate's `[a, b]`, and in lists that are
/// joined by hand. `errors.Join` puts each on a line of its own.
const SEPARATORS: [&str; 2] = [", ", "; "];
/// What the lines of a denial's message start with.
const MESSAGE_INDENT: &str = "    ";

/// Whether two transcripts differ at most in the order of the errors within their denials.
pub fn is_same_but_for_error_order(stored: &str, played: &str) -> bool {
    stored == played || (stored.len() == played.len() && parts(stored) == parts(played))
}

/// A line of a transcript, or all of a denial's message.
enum Part<'a> {
    Line(&'a str),
    Message(String),
}

impl PartialEq for Part<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Line(one), Self::Line(other)) => one == other,
            (Self::Message(one), Self::Message(other)) => list_the_same_errors(one, other),
            _ => false,
        }
    }
}

fn parts(transcript: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    let mut lines = transcript.lines().peekable();
    while let Some(line) = lines.next() {
        parts.push(Part::Line(line));
        if !heads_a_denial(line) {
            continue;
        }
        let mut message = Vec::new();
        while let Some(line) = lines.next_if(|line| line.starts_with(MESSAGE_INDENT)) {
            message.push(&line[MESSAGE_INDENT.len()..]);
        }
        parts.push(Part::Message(message.join("\n")));
    }
    parts
}

/// Whether the messages are one list of errors in two orders, after the same opening words. Those
/// words cannot be told from the start of the first error, so each place where they may end is
/// tried.
fn list_the_same_errors(one: &str, other: &str) -> bool {
    let shared = one
        .bytes()
        .zip(other.bytes())
        .take_while(|(one, other)| one == other)
        .count();
    let first_line = one.find('\n').unwrap_or(one.len());
    let openings = one
        .match_indices(": ")
        .map(|(start, colon)| start + colon.len());
    let mut list_starts =
        std::iter::once(0).chain(openings.take_while(|&end| end <= shared.min(first_line)));
    one == other
        || list_starts.any(|start| sorted_errors(&one[start..]) == sorted_errors(&other[start..]))
}

/// An error with a separator in it falls apart, but into the same pieces wherever it stands.
fn sorted_errors(list: &str) -> Vec<&str> {
    let mut errors = Vec::new();
    for line in list.lines() {
        let bracketed = line
            .strip_prefix('[')
            .and_then(|line| line.strip_suffix(']'));
        errors.push(bracketed.unwrap_or(line));
    }
    for separator in SEPARATORS {
        errors = errors
            .into_iter()
            .flat_map(|error| error.split(separator))
            .collect();
    }
    errors.sort_unstable();
    errors
}

/// Such as `  check.example.com denied, 422:`.
fn heads_a_denial(line: &str) -> bool {
    let code = line
        .rsplit_once(" denied, ")
        .and_then(|(_, code)| code.strip_suffix(':'));
    code.is_some_and(|code| code.parse::<u16>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_same(one: &str, other: &str) -> bool {
        let heading = "create A/a: denied\n  h denied, 422:\n    ";
        is_same_but_for_error_order(&format!("{heading}{one}"), &format!("{heading}{other}"))
    }

    #[test]
    fn the_order_of_errors_does_not_count() {
        for (one, other) in [
            (
                "[a[0]: low, b: not in [1, 2]]",
                "[b: not in [1, 2], a[0]: low]",
            ),
            (
                "A \"a\" is invalid: [a: low, b: high]",
                "A \"a\" is invalid: [b: high, a: low]",
            ),
            ("a is low\n    b is high", "b is high\n    a is low"),
            (
                "refused: a is low; b is high",
                "refused: b is high; a is low",
            ),
            ("refused: a: low; b: high", "refused: b: high; a: low"),
        ] {
            assert!(are_same(one, other), "{one}");
        }
    }

    #[test]
    fn anything_else_does() {
        for (one, other) in [
            ("[a: low, b: high]", "[a: high, b: low]"),
            ("[a: low, a: low, b: low]", "[a: low, b: low, b: low]"),
            ("a is over b", "b is over a"),
            ("a: b", "b: a"),
        ] {
            assert!(!are_same(one, other), "{one}");
        }
        assert!(!is_same_but_for_error_order(
            "get A/a\n    a\n    b",
            "get A/a\n    b\n    a"
        ));
    }
}
