//! Finds where the values of a YAML document are written.

use std::collections::BTreeMap;

use serde_saphyr::granit_parser::{Event, Parser};

/// Where a value starts in its document. In a map, that is where its key starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// Counted from 1.
    pub(super) line: usize,
    /// In characters, counted from 0.
    pub(super) column: usize,
}

/// The positions of a value and all below it. They come from one pass over the document, so that
/// one with many mistakes is parsed only once more.
#[derive(Debug, Default)]
pub struct Positions {
    own: Option<Position>,
    /// By key or index.
    below: BTreeMap<String, Positions>,
}

impl Positions {
    /// The positions in the text of one document.
    pub fn of(text: &str) -> Self {
        let mut open: Vec<Collection> = Vec::new();
        // The text has been parsed before, so no error is lost here.
        for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
            let start = Self {
                own: Some(Position {
                    line: span.start.line(),
                    column: span.start.col(),
                }),
                below: BTreeMap::new(),
            };
            let (finished, text) = match event {
                Event::MappingStart { .. } => {
                    open.push(Collection::new(start, Awaits::Key));
                    continue;
                }
                Event::SequenceStart { .. } => {
                    open.push(Collection::new(start, Awaits::Item));
                    continue;
                }
                Event::Scalar(text, ..) => (start, text.into_owned()),
                Event::Alias { .. } => (start, String::new()),
                Event::MappingEnd | Event::SequenceEnd => match open.pop() {
                    Some(collection) => (collection.positions, String::new()),
                    None => break,
                },
                _ => continue,
            };
            match open.last_mut() {
                Some(parent) => parent.add(finished, text),
                None => return finished,
            }
        }
        Self::default()
    }

    /// The position of the value at `path`, or of its nearest ancestor that is written out.
    pub fn find(&self, path: &[String]) -> Option<Position> {
        let mut found = self;
        for key in path {
            match found.below.get(key) {
                Some(below) => found = below,
                None => break,
            }
        }
        found.own
    }
}

/// A map or list that has not ended yet.
struct Collection {
    positions: Positions,
    awaits: Awaits,
}

/// What the next node of a collection is.
enum Awaits {
    Item,
    Key,
    ValueOf(String, Option<Position>),
}

impl Collection {
    fn new(positions: Positions, awaits: Awaits) -> Self {
        Self { positions, awaits }
    }

    /// Takes the next node, whose text matters only if it is a key.
    fn add(&mut self, mut node: Positions, text: String) {
        let below = &mut self.positions.below;
        self.awaits = match std::mem::replace(&mut self.awaits, Awaits::Item) {
            Awaits::Item => {
                below.insert(below.len().to_string(), node);
                Awaits::Item
            }
            Awaits::Key => Awaits::ValueOf(text, node.own),
            Awaits::ValueOf(key, position) => {
                node.own = position;
                below.insert(key, node);
                Awaits::Key
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_at_its_key_or_its_nearest_ancestor() {
        let positions = Positions::of("# note\na: &x\n  - 1\n  - {b: 2, c: 3}\nd: *x\n");
        for (path, line, column) in [("a 1 c", 4, 11), ("a 0", 3, 4), ("d 1 c", 5, 0)] {
            let path: Vec<_> = path.split(' ').map(str::to_owned).collect();
            assert_eq!(positions.find(&path), Some(Position { line, column }));
        }
    }
}
