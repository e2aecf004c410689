//! Turns a document into a type, and reports all its mistakes where serde would stop at the first.

use json_patch::{PatchOperation, RemoveOperation};
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use super::{Document, Problem, Problems};
use crate::object::escape;

const MOST_MISTAKES: usize = 20;

/// What is left of the document without its mistakes, which go to `problems`.
pub fn typed<T: DeserializeOwned>(
    Document { mut value, place }: Document,
    problems: &mut Problems,
) -> Option<T> {
    let mut removed: Vec<Vec<String>> = Vec::new();
    while removed.len() < MOST_MISTAKES {
        let error = match serde_path_to_error::deserialize(&value) {
            Ok(typed) => return Some(typed),
            Err(error) => error,
        };
        let path: Vec<_> = error.path().iter().filter_map(key).collect();
        let message = error.inner().to_string();
        let follows_removal = message.starts_with("missing field")
            && removed.iter().any(|gone| gone.starts_with(&path));
        if !follows_removal {
            let written = as_written(&path, &removed)
                .iter()
                .fold(place.clone(), |place, key| place.at(key));
            problems.add(explain(written.problem(message), &path));
        }
        let pointer: String = path
            .iter()
            .flat_map(|key| ["/".to_owned(), escape(key)])
            .collect();
        json_patch::patch(
            &mut value,
            &[PatchOperation::Remove(RemoveOperation {
                path: pointer.parse().ok()?,
            })],
        )
        .ok()?;
        removed.push(path);
    }
    None
}

/// A path as it was before items were taken out of its lists.
fn as_written(path: &[String], removed: &[Vec<String>]) -> Vec<String> {
    let mut path = path.to_vec();
    for (gone, list) in removed.iter().rev().filter_map(|gone| gone.split_last()) {
        let index = path
            .strip_prefix(list)
            .and_then(|rest| rest.first()?.parse::<usize>().ok());
        if let Some(index) =
            index.filter(|&index| gone.parse().is_ok_and(|gone: usize| gone <= index))
        {
            path[list.len()] = (index + 1).to_string();
        }
    }
    path
}

fn key(segment: &Segment) -> Option<String> {
    match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
        Segment::Unknown => None,
    }
}

/// Puts serde's message in the words of someone who writes YAML.
fn explain(mut problem: Problem, path: &[String]) -> Problem {
    let original = problem.message.clone();
    let mut quoted = original.split('`').skip(1).step_by(2);
    for (prefix, noun) in [("unknown field", "key"), ("unknown variant", "value")] {
        if original.starts_with(prefix) {
            let written = quoted.next().unwrap_or_default();
            problem.message = format!("unknown {noun} `{written}`");
            return problem.suggest(written, quoted);
        }
    }
    let words = [
        ("missing field", "missing key"),
        ("invalid type: ", "found "),
        ("sequence", "list"),
        ("unit value", "nothing"),
    ];
    problem.message = words.iter().fold(original.clone(), |message, (from, to)| {
        message.replace(from, to)
    });
    if let Some((found, _)) = problem.message.split_once("expected struct ") {
        problem.message = format!("{found}expected a map");
    }
    if let Some(key) = path.iter().rev().find(|key| key.parse::<usize>().is_err()) {
        problem.message = format!("`{key}`: {}", problem.message);
    }
    let is_scalar = ["boolean", "integer", "floating point"]
        .iter()
        .any(|kind| original.contains(&format!("type: {kind}")));
    if is_scalar && (original.contains("expected a string") || original.contains("expected text")) {
        problem.help("put it in quotes; to YAML, words such as yes, no, on, y and n are booleans")
    } else {
        problem
    }
}
