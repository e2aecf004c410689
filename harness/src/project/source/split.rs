//! Cuts a file into its documents, at `---`, before any is parsed.
//!
//! kubectl does the same. So each document has limits and anchors of its own, may start with a
//! byte-order mark as it does in joined files, and can be parsed beside the others.

use std::sync::Arc;

use super::place::{Section, Source};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The sections of the file that hold more than blank lines and comments.
pub fn sections(source: &Arc<Source>) -> Vec<Section> {
    let mut sections = Vec::new();
    // Where the current document starts, once its first line has been seen.
    let mut start = None;
    // Directives, such as `%YAML 1.1`, belong to the document after their `---`.
    let mut is_in_directives = false;
    let mut offset = 0;
    for (lines_before, line) in source.text.split_inclusive('\n').enumerate() {
        let content = line.trim_start_matches(BYTE_ORDER_MARK);
        let rest = after_separator(content);
        if rest.is_some() && !std::mem::take(&mut is_in_directives) {
            sections.extend(close(source, start.take(), offset));
        }
        if start.is_none() && !is_blank(rest.unwrap_or(content)) {
            start = Some((offset + line.len() - content.len(), lines_before));
            is_in_directives = content.starts_with('%');
        }
        offset += line.len();
    }
    sections.extend(close(source, start, offset));
    sections
}

fn close(source: &Arc<Source>, start: Option<(usize, usize)>, end: usize) -> Option<Section> {
    let (offset, lines_before) = start?;
    Some(Section::new(source.clone(), offset..end, lines_before))
}

/// What follows the `---`, if the line is a separator.
fn after_separator(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("---")?;
    (rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n', '#'])).then_some(rest)
}

fn is_blank(line: &str) -> bool {
    let line = line.trim_matches([' ', '\t', '\r', '\n']);
    // A lone carriage return ends a comment too.
    line.is_empty() || (line.starts_with('#') && !line.contains('\r'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str) -> Vec<(usize, String)> {
        let source = Arc::new(Source {
            name: String::new(),
            text: text.to_owned(),
        });
        sections(&source)
            .iter()
            .map(|section| (section.lines_before, section.text().to_owned()))
            .collect()
    }

    #[test]
    fn empty_documents_and_byte_order_marks_are_left_out() {
        let found = cut("---\n# empty\n---\r\na: 1\r\n--- # next\n\u{feff}b: 2\n---");
        assert_eq!(found, [(3, "a: 1\r\n".into()), (5, "b: 2\n".into())]);
    }

    #[test]
    fn only_a_separator_cuts() {
        for text in [
            "a: |\n  ---\n----: 1\n",
            "%YAML 1.1\n---\na: 1\n",
            "--- [1]\n",
        ] {
            assert_eq!(cut(text), [(0, text.into())]);
        }
    }
}
