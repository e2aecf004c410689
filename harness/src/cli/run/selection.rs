//! Chooses scenarios by the filters on the command line.

use std::path::Path;

use crate::{
    cli::arguments::Selection,
    project::{
        Project,
        scenario::Scenario,
        source::{Place, Problem, nearest},
    },
};

/// Gives the scenarios that any filter matches, or all if there is no filter.
///
/// To choose nothing is a mistake, and so is a filter that matches nothing: either would pass.
pub fn select(
    project: &Project,
    scenarios: &[Scenario],
    selection: &Selection,
) -> Result<Vec<Scenario>, Problem> {
    if scenarios.is_empty() {
        let place = project.config.place.at("scenarios");
        let problem = place.problem("the folder holds no scenario");
        return Err(problem.help("`admitkit init` writes some"));
    }
    if selection.filters.is_empty() {
        return Ok(scenarios.to_vec());
    }
    let mut is_chosen = vec![false; scenarios.len()];
    for filter in &selection.filters {
        // A filter that names no file is only a part of a name.
        let path = Path::new(filter).canonicalize().ok();
        let mut has_matched = false;
        for (index, scenario) in scenarios.iter().enumerate() {
            if scenario.id.contains(filter) || is_in(scenario, path.as_deref()) {
                is_chosen[index] = true;
                has_matched = true;
            }
        }
        if !has_matched {
            return Err(unmatched(filter, scenarios));
        }
    }
    let chosen = scenarios
        .iter()
        .zip(is_chosen)
        .filter(|(_, is_chosen)| *is_chosen);
    Ok(chosen.map(|(scenario, _)| scenario.clone()).collect())
}

/// Tells whether a scenario is written in this file, or below this folder.
fn is_in(scenario: &Scenario, path: Option<&Path>) -> bool {
    path.is_some_and(|path| {
        scenario
            .file
            .canonicalize()
            .is_ok_and(|file| file.starts_with(path))
    })
}

fn unmatched(filter: &str, scenarios: &[Scenario]) -> Problem {
    let problem = Place::named(format!("`{filter}`")).problem("no scenario has this in its name");
    let ids = scenarios.iter().map(|scenario| scenario.id.as_str());
    let names = ids.flat_map(|id| id.split('/').chain([id]));
    match nearest(filter, names) {
        Some(name) => problem.help(format_args!("did you mean `{name}`?")),
        None => problem,
    }
}
