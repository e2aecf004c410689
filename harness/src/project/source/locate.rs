//! Finds the line of a value in YAML text.

use std::collections::BTreeMap;

use serde_saphyr::granit_parser::{Event, Parser};

/// The lines of a file's values, from one pass over it, so that a file with many mistakes is parsed only once more.
#[derive(Debug, Default)]
pub struct Lines {
    line: Option<usize>,
    /// By key or index. The root's are the documents.
    below: BTreeMap<String, Lines>,
}

/// A map or list that has not ended yet.
struct Open {
    lines: Lines,
    is_map: bool,
    /// In a map, the key whose value comes next, and its line.
    key: Option<(String, Option<usize>)>,
}

impl Open {
    fn new(line: Option<usize>, is_map: bool) -> Self {
        Self {
            lines: Lines {
                line,
                ..Lines::default()
            },
            is_map,
            key: None,
        }
    }

    fn add(&mut self, node: Lines, text: &str) {
        match self.key.take() {
            Some((key, line)) => _ = self.lines.below.insert(key, Lines { line, ..node }),
            None if self.is_map => self.key = Some((text.to_owned(), node.line)),
            None => {
                _ = self
                    .lines
                    .below
                    .insert(self.lines.below.len().to_string(), node)
            }
        }
    }
}

impl Lines {
    pub fn of(text: &str) -> Self {
        let (mut current, mut outer) = (Open::new(None, false), Vec::new());
        for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
            let leaf = Self {
                line: Some(span.start.line()),
                ..Self::default()
            };
            match event {
                Event::MappingStart { .. } => {
                    outer.push(std::mem::replace(&mut current, Open::new(leaf.line, true)))
                }
                Event::SequenceStart { .. } => {
                    outer.push(std::mem::replace(&mut current, Open::new(leaf.line, false)))
                }
                Event::Scalar { value, .. } => current.add(leaf, &value),
                Event::Alias { .. } => current.add(leaf, ""),
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                    let Some(parent) = outer.pop() else { break };
                    let ended = std::mem::replace(&mut current, parent);
                    current.add(ended.lines, "");
                }
                _ => {}
            }
        }
        outer.into_iter().next().unwrap_or(current).lines
    }

    /// The line of the value at `path`, or of its nearest ancestor that is written out.
    pub fn find(&self, document: usize, path: &[String]) -> Option<usize> {
        let mut found = self.below.get(&document.to_string())?;
        for key in path {
            let Some(below) = found.below.get(key) else {
                break;
            };
            found = below;
        }
        found.line
    }
}
