//! Steps and expectations that a Rust test writes in its code, read as a file's would be.

use std::{collections::HashSet, path::Path};

use serde_json::Value;

pub use super::step::{check_connection, with_pods};
use super::{Expect, Scenario, build::Builder, fixtures::Fixtures, scope::Scope};
use crate::project::{
    config::Config,
    source::{self, Document, Place, Problems},
};

/// The other keys of a scenario describe its namespace and its snapshot, which the test has itself.
const KEYS: [&str; 3] = ["description", "given", "steps"];

/// Reads a scenario that has only `given` and `steps`.
pub fn steps(config: &Config, text: String) -> Result<Scenario, Problems> {
    let place = Place::named("these steps");
    let documents = source::parse_own(place.file().to_owned(), &text.into_bytes())?;
    let Ok([document]) = <[Document; 1]>::try_from(documents) else {
        return Err(place.problem("write one scenario").into());
    };
    let mut keys = document
        .value
        .as_object()
        .into_iter()
        .flat_map(|keys| keys.keys());
    if let Some(key) = keys.find(|key| !KEYS.contains(&key.as_str())) {
        let problem = document
            .place
            .at(key)
            .problem(format!("`{key}` has no meaning here"));
        return Err(problem.suggest(key, KEYS).into());
    }
    with_builder(config, |builder| builder.scenario(document))
}

/// Reads the value of an `expect`.
pub fn expectation(config: &Config, value: Value, place: Place) -> Result<Expect, Problems> {
    with_builder(config, |mut builder| {
        let step = serde_json::json!({"expect": value});
        builder
            .problems
            .keep(super::expect::check_has_values(&step, &place));
        let at = place.at("expect");
        let written = source::typed(Document { value, place }, builder.problems)?;
        builder.expect(Some(written), &at)
    })
}

/// `build` gives None only after it has noted a mistake.
fn with_builder<T: Default>(
    config: &Config,
    build: impl FnOnce(Builder<'_>) -> Option<T>,
) -> Result<T, Problems> {
    let mut problems = Problems::default();
    let built = build(Builder {
        config,
        folder: Path::new("."),
        scope: Scope::new(None),
        fixtures: &mut Fixtures::default(),
        valid_expressions: &mut HashSet::new(),
        problems: &mut problems,
    });
    problems.or(built.unwrap_or_default())
}
