//! Takes a scenario's `cases` apart into rows.

use std::sync::Arc;

use serde_json::Value;

use super::{Row, written::Fields};
use crate::project::source::{Document, Place, Problem, Problems};

/// A row, with the values that it gives the scenario's `{case:…}` placeholders.
pub struct Case {
    pub row: Row,
    pub values: Fields,
    pub place: Place,
}

/// Takes the table out of a scenario, and gives its rows in the order in which they are written.
/// A scenario with no table gives none.
pub fn take_cases(scenario: &mut Document, problems: &mut Problems) -> Option<Vec<Case>> {
    let table = scenario.value.as_object_mut()?.remove("cases")?;
    let place = scenario.place.at("cases");
    let rows = match table {
        Value::Object(rows) if !rows.is_empty() => rows,
        _ => {
            let problem = place.problem("`cases` must be a map of one or more named rows");
            problems.add(problem.help("write each row like `too large: {size: 99}`"));
            return Some(Vec::new());
        }
    };
    let mut checked = Vec::new();
    for (name, row) in rows {
        let place = place.at(&name);
        if let Some(values) = problems.keep(values_of(&name, row, &place)) {
            checked.push((name, values, place));
        }
    }
    // JSON's maps are sorted by key, but a snapshot should read as its table does.
    checked.sort_by_cached_key(|(_, _, place)| place.position());

    let names: Arc<[String]> = checked.iter().map(|(name, ..)| name.clone()).collect();
    let mut cases = Vec::new();
    for (index, (name, values, place)) in checked.into_iter().enumerate() {
        let names = names.clone();
        let row = Row { name, index, names };
        cases.push(Case { row, values, place });
    }
    Some(cases)
}

fn values_of(name: &str, row: Value, place: &Place) -> Result<Fields, Problem> {
    // The name heads the row's section of the snapshot.
    if name.is_empty() || name.trim() != name || name.contains(char::is_control) {
        return Err(place.problem("a row's name must be one line, with no blank at either end"));
    }
    match row {
        Value::Object(values) => Ok(values),
        _ => Err(place
            .problem(format_args!("the row `{name}` must be a map of values"))
            .help("write it like `{size: 99}`, and use the value as \"{case:size}\"")),
    }
}
