//! Where a value stands in a user's file.

use std::{
    fmt,
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{
    Problem,
    locate::{Position, Positions},
};

/// A file's text, with the name by which messages call it.
#[derive(Default)]
pub(super) struct Source {
    pub name: String,
    pub text: String,
}

/// The part of a file that holds one document.
#[derive(Default)]
pub(super) struct Section {
    pub source: Arc<Source>,
    pub bytes: Range<usize>,
    /// How many of the file's lines come before it.
    pub lines_before: usize,
    /// Found by parsing it again, which only a section with a mistake or a failure needs.
    positions: OnceLock<Positions>,
}

impl Section {
    pub fn new(source: Arc<Source>, bytes: Range<usize>, lines_before: usize) -> Self {
        Self {
            source,
            bytes,
            lines_before,
            positions: OnceLock::new(),
        }
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.bytes.clone()]
    }
}

/// A value's place in a file. Its line is looked up only when someone asks.
#[derive(Clone, Default)]
pub struct Place {
    section: Arc<Section>,
    /// The keys and indexes that lead from the document's root to the value.
    path: Vec<String>,
    /// The values of the document that were filled in from elsewhere.
    origins: Option<Arc<[Origin]>>,
}

/// The path of a value that was filled in, and the place where it was written.
type Origin = (Vec<String>, Place);

impl Place {
    /// A whole file, or something else that has a name but no lines.
    pub fn named(name: impl Into<String>) -> Self {
        let source = Source {
            name: name.into(),
            text: String::new(),
        };
        Self::root_of(Arc::new(Section::new(Arc::new(source), 0..0, 0)))
    }

    pub(super) fn root_of(section: Arc<Section>) -> Self {
        Self {
            section,
            path: Vec::new(),
            origins: None,
        }
    }

    /// The place of the value under this key or index.
    pub fn at(&self, key: impl fmt::Display) -> Self {
        let mut place = self.clone();
        place.path.push(key.to_string());
        let mut origins = self.origins.iter().flat_map(|origins| origins.iter());
        match origins.find(|(path, _)| *path == place.path) {
            Some((_, origin)) => origin.clone(),
            None => place,
        }
    }

    /// The place of the value at the end of these keys and indexes.
    pub fn along(&self, path: &[String]) -> Self {
        path.iter().fold(self.clone(), |place, key| place.at(key))
    }

    /// This place, for a value whose parts at the given paths were written elsewhere, as a table's
    /// values are. A mistake in such a part is then shown where it can be mended.
    pub fn with_origins(&self, origins: Vec<(Vec<String>, Place)>) -> Self {
        let origins = origins
            .into_iter()
            .map(|(path, origin)| ([self.path.clone(), path].concat(), origin));
        Self {
            origins: Some(origins.collect()),
            ..self.clone()
        }
    }

    /// The file's name, as the user would type it.
    pub fn file(&self) -> &str {
        &self.section.source.name
    }

    /// The whole file's text.
    pub fn text(&self) -> &str {
        &self.section.source.text
    }

    /// The value's line, counted from 1.
    pub fn line(&self) -> Option<usize> {
        Some(self.section.lines_before + self.position()?.line)
    }

    /// Where the value starts within its document. Positions sort as the values are written.
    pub fn position(&self) -> Option<Position> {
        let section = &self.section;
        let positions = section
            .positions
            .get_or_init(|| Positions::of(section.text()));
        positions.find(&self.path)
    }

    /// A mistake or failure at this place.
    pub fn problem(&self, message: impl fmt::Display) -> Problem {
        Problem::new(&self.section, self.position(), message.to_string())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line() {
            Some(line) => write!(f, "{}:{line}", self.file()),
            None => f.write_str(self.file()),
        }
    }
}

/// A derived `Debug` would print the whole file, with any secret in it.
impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#/{}", self.file(), self.path.join("/"))
    }
}
