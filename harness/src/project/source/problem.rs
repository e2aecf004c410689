//! What is wrong, and where.

use std::{
    collections::HashSet,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use super::{excerpt, locate::Position, place::Section, suggestion};

/// Past this many, mistakes mostly repeat one cause, and the first would scroll out of sight.
const MOST_LISTED: usize = 30;

/// One mistake, or one failed check, at a line of a user's file.
#[derive(Clone, serde::Serialize)]
pub struct Problem {
    pub(crate) file: String,
    pub(crate) line: Option<usize>,
    pub(crate) message: String,
    /// What to do about it.
    pub(crate) help: Option<String>,
    /// What an excerpt is cut from, if one is asked for.
    #[serde(skip)]
    pub(crate) spot: Option<Arc<Spot>>,
}

/// A position in a document.
pub struct Spot {
    section: Arc<Section>,
    position: Position,
}

impl Problem {
    pub(super) fn new(section: &Arc<Section>, position: Option<Position>, message: String) -> Self {
        Self {
            file: section.source.name.clone(),
            line: position.map(|position| section.lines_before + position.line),
            message,
            help: None,
            spot: position.map(|position| {
                let section = section.clone();
                Arc::new(Spot { section, position })
            }),
        }
    }

    /// Adds what to do about it.
    pub(crate) fn help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// Adds, as help, the known word that `written` may be a slip for.
    pub(crate) fn suggest<S: AsRef<str>>(
        mut self,
        written: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        self.help = suggestion(written, known);
        self
    }

    /// The line of the mistake, with a caret under it.
    fn excerpt(&self) -> Option<String> {
        let Spot { section, position } = self.spot.as_deref()?;
        let text = section.text().lines().nth(position.line - 1)?;
        excerpt::render(text, self.line?, position.column, &self.message)
    }

    /// All that a reader is told, and so all that makes two problems differ.
    fn identity(&self) -> (&str, Option<usize>, &str, Option<&str>) {
        (&self.file, self.line, &self.message, self.help.as_deref())
    }
}

impl PartialEq for Problem {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Problem {}

impl Hash for Problem {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", self.message)?;
        if let Some(help) = &self.help {
            write!(f, "\n  help: {help}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Every mistake that was found in the input.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    /// The first few, in the order in which they were found.
    listed: Vec<Problem>,
    /// All of them. A fixture's mistake is met once for each scenario that uses it, and a
    /// table's once for each row, but it is told once.
    distinct: HashSet<Problem>,
    additions: usize,
}

impl Problems {
    /// Whether no mistake was found.
    pub(crate) fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    /// The mistakes that are shown, in the order in which they were found.
    pub(crate) fn listed(&self) -> &[Problem] {
        &self.listed
    }

    /// A count that grows with every `add`, by which a caller can tell that its part had mistakes.
    pub(crate) fn additions(&self) -> usize {
        self.additions
    }

    pub(crate) fn add(&mut self, problem: Problem) {
        self.additions += 1;
        let is_new = self.distinct.insert(problem.clone());
        if is_new && self.listed.len() < MOST_LISTED {
            self.listed.push(problem);
        }
    }

    /// The result's value, or else none, with its problem kept for later.
    pub(crate) fn keep<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(problem) => {
                self.add(problem);
                None
            }
        }
    }

    /// These mistakes, or the value if there are none.
    pub(crate) fn or<T>(self, value: T) -> Result<T, Self> {
        if self.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }

    /// One paragraph for each listed mistake, with its excerpt, and a last one for those left out.
    pub(crate) fn paragraphs(&self) -> Vec<String> {
        let mut paragraphs = Vec::new();
        for problem in &self.listed {
            paragraphs.push(match problem.excerpt() {
                Some(excerpt) => format!("{problem}\n{excerpt}"),
                None => problem.to_string(),
            });
        }
        let unlisted = self.distinct.len() - self.listed.len();
        if unlisted > 0 {
            paragraphs.push(format!("{unlisted} more mistakes are not shown"));
        }
        paragraphs
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        let mut problems = Self::default();
        problems.add(problem);
        problems
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.paragraphs().join("\n"))
    }
}

impl std::error::Error for Problems {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::source::{Place, parse};

    #[test]
    fn a_flood_is_cut_short_and_repeats_do_not_count() {
        let mut problems = Problems::default();
        for number in (0..100).chain(0..100) {
            problems.add(Place::named("a.yaml").problem(number));
        }
        let text = problems.to_string();
        assert!(
            text.ends_with("a.yaml: 29\n70 more mistakes are not shown"),
            "{text}"
        );
    }

    #[test]
    fn the_excerpt_follows_the_message_and_the_help() {
        let documents = parse("a.yaml".into(), b"a: 1\n---\nb:\n  knid: x\n".into()).unwrap();
        let problem = documents[1]
            .place
            .at("b")
            .at("knid")
            .problem("unknown key `knid`");
        let expected = "\
a.yaml:4: unknown key `knid`
  help: did you mean `kind`?
    |
  4 |   knid: …
    |   ^^^^";
        let problems = Problems::from(problem.suggest("knid", ["kind"]));
        assert_eq!(problems.to_string(), expected);
    }
}
