//! A snapshot's text, split by scenario: a table has a section for each row.

use std::collections::{HashMap, HashSet};

use crate::project::scenario::{Row, Scenario};

/// Starts the line that names a row. No line of a transcript starts with it.
const MARK: &str = "## ";

/// Transcripts by the heading of their section. That of a scenario which is no row is empty.
#[derive(Debug, Default)]
pub struct Sections(HashMap<String, String>);

impl Sections {
    /// Splits the text of the file that `scenario` belongs to.
    pub fn parse(scenario: &Scenario, body: &str) -> Self {
        let mut sections = HashMap::new();
        if scenario.row.is_some() {
            for section in format!("\n{body}").split(&format!("\n{MARK}")).skip(1) {
                let (heading, transcript) = section.split_once('\n').unwrap_or((section, ""));
                sections.insert(heading.to_owned(), transcript.trim().to_owned());
            }
        } else if !body.is_empty() {
            sections.insert(String::new(), body.to_owned());
        }
        Self(sections)
    }

    /// The text of the file that `scenario` belongs to. Sections whose row is gone are left out.
    pub fn join(&self, scenario: &Scenario) -> String {
        let Some(row) = &scenario.row else {
            return self.get(scenario).cloned().unwrap_or_default();
        };
        let mut sections = Vec::new();
        for heading in row.names.iter().map(|name| one_line(name)) {
            if let Some(transcript) = self.0.get(&heading) {
                sections.push(format!("{MARK}{heading}\n\n{transcript}"));
            }
        }
        sections.join("\n\n")
    }

    /// The headings that belong to no row of the scenario's table, sorted.
    pub fn without_row(&self, row: &Row) -> Vec<&str> {
        let rows: HashSet<_> = row.names.iter().map(|name| one_line(name)).collect();
        let headings = self.0.keys().filter(|heading| !rows.contains(*heading));
        let mut headings: Vec<_> = headings.map(String::as_str).collect();
        headings.sort_unstable();
        headings
    }

    pub fn get(&self, scenario: &Scenario) -> Option<&String> {
        self.0.get(&heading(scenario))
    }

    pub fn set(&mut self, scenario: &Scenario, transcript: &str) {
        self.0.insert(heading(scenario), transcript.to_owned());
    }

    /// Takes each of the other's sections, in place of any with that heading.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// Whether each of the other's sections is here too, with the same text.
    pub fn includes(&self, other: &Self) -> bool {
        let mut sections = other.0.iter();
        sections.all(|(heading, transcript)| self.0.get(heading) == Some(transcript))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn heading(scenario: &Scenario) -> String {
    let row = scenario.row.as_ref();
    row.map_or(String::new(), |row| one_line(&row.name))
}

/// A row's name, written so that it cannot end its line and no editor trims it.
fn one_line(name: &str) -> String {
    if name.is_empty() || name.trim() != name || name.contains(char::is_control) {
        format!("{name:?}")
    } else {
        name.to_owned()
    }
}
