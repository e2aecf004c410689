//! Cuts a dump's text into its objects before any is parsed.
//!
//! kubectl prints a whole cluster as one `List`, which takes ten times its size once it is parsed.

use serde::Deserialize;
use serde_json::value::RawValue;

/// The items of a `List`, each as a document of its own, and the text around them.
#[derive(Debug, PartialEq)]
pub(super) struct List<'a> {
    /// The `List` without its items, by which its kind can be told.
    pub envelope: String,
    /// A YAML item still has its dash, and so reads as a list of one.
    pub items: Vec<&'a str>,
}

/// The documents of a file: what stands between `---` lines, or JSON values one after the other.
pub(super) fn documents(text: &str) -> Vec<&str> {
    let sections = split_before(text, |line| {
        let rest = line.strip_prefix("---");
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n', '#']))
    });
    let documents = sections.into_iter().flat_map(|section| {
        let values = serde_json::Deserializer::from_str(section).into_iter::<&RawValue>();
        let values: Result<Vec<_>, _> = values.map(|value| value.map(RawValue::get)).collect();
        // What is not JSON is YAML.
        values.unwrap_or_else(|_| vec![section])
    });
    documents.collect()
}

/// The document's items, if it is laid out as the lists of kubectl and the API server are.
pub(super) fn list(document: &str) -> Option<List<'_>> {
    if document.starts_with('{') {
        json_list(document)
    } else {
        yaml_list(document)
    }
}

fn json_list(document: &str) -> Option<List<'_>> {
    #[derive(Deserialize)]
    struct Items<'a> {
        #[serde(borrow)]
        items: &'a RawValue,
    }

    let all = serde_json::from_str::<Items>(document).ok()?.items.get();
    let items: Vec<&RawValue> = serde_json::from_str(all).ok()?;
    let start = offset_in(document, all);
    Some(List {
        envelope: [&document[..start], "[]", &document[start + all.len()..]].concat(),
        items: items.into_iter().map(RawValue::get).collect(),
    })
}

fn yaml_list(document: &str) -> Option<List<'_>> {
    let mut lines = document.split_inclusive('\n');
    lines.find(|line| line.trim_end() == "items:")?;
    let first = lines.next()?;
    let indent = &first[..first.len() - first.trim_start().len()];
    let dash = format!("{indent}- ");
    if !first.starts_with(&dash) {
        return None;
    }
    // The items end at the next key of the `List` itself.
    let after = lines.find(|line| line.starts_with(|letter: char| letter.is_alphanumeric()));
    let start = offset_in(document, first);
    let end = after.map_or(document.len(), |line| offset_in(document, line));
    Some(List {
        envelope: [&document[..start], &document[end..]].concat(),
        items: split_before(&document[start..end], |line| line.starts_with(&dash)),
    })
}

/// Cuts `text` before each line that `starts_piece`.
fn split_before(text: &str, starts_piece: impl Fn(&str) -> bool) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n').skip(1) {
        if starts_piece(line) {
            let end = offset_in(text, line);
            pieces.push(&text[start..end]);
            start = end;
        }
    }
    pieces.push(&text[start..]);
    pieces
}

/// Where `part`, which is a slice of `whole`, starts in it.
pub(super) fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_yaml_only_at_the_lists_own_dashes() {
        let text = "apiVersion: v1\nitems:\n- a: |\n    - text\n  b:\n  - 1\n- c: 2\nkind: List\n";
        let expected = List {
            envelope: "apiVersion: v1\nitems:\nkind: List\n".to_owned(),
            items: vec!["- a: |\n    - text\n  b:\n  - 1\n", "- c: 2\n"],
        };
        assert_eq!(list(text), Some(expected));
    }

    #[test]
    fn cuts_json_streams_and_lists() {
        let text = "{\"items\": [{\"a\": [1]}, {}], \"kind\": \"List\"}\n{}\n---\na: 1\n";
        let documents = documents(text);
        assert_eq!(documents[1..], ["{}", "---\na: 1\n"]);
        let expected = List {
            envelope: r#"{"items": [], "kind": "List"}"#.to_owned(),
            items: vec![r#"{"a": [1]}"#, "{}"],
        };
        assert_eq!(list(documents[0]), Some(expected));
    }
}
