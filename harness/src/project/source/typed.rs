//! Turns a document into a type, and reports all its mistakes where serde would stop at the first.

use jsonptr::PointerBuf;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use super::{Document, Place, Problem, Problems};

/// Each mistake costs another pass over the document.
const MOST_MISTAKES: usize = 20;
/// serde's words, and those of someone who writes YAML.
const TRANSLATIONS: [(&str, &str); 5] = [
    ("missing field", "missing key"),
    ("invalid type: ", "found "),
    ("sequence", "list"),
    ("unit value", "nothing"),
    ("found null", "found nothing"),
];

/// The keys and indexes that lead to a value.
type Path = Vec<String>;

/// What is left of the document without its mistakes, which go to `problems`. Each value that
/// serde refuses is taken out, and the rest is tried again.
pub fn typed<T: DeserializeOwned>(document: Document, problems: &mut Problems) -> Option<T> {
    let Document { mut value, place } = document;
    let mut removed: Vec<Path> = Vec::new();
    while removed.len() < MOST_MISTAKES {
        let error = match serde_path_to_error::deserialize(&value) {
            Ok(typed) => return Some(typed),
            Err(error) => error,
        };
        let path: Path = error.path().iter().filter_map(key_of).collect();
        let message = error.inner().to_string();
        // A key that is missing because it was taken out has been reported already.
        let follows_removal = message.starts_with("missing field")
            && removed.iter().any(|gone| gone.starts_with(&path));
        if !follows_removal {
            let written = place.along(&as_written(&path, &removed));
            problems.add(explain(&message, &written, &path));
        }
        if path.is_empty() {
            return None;
        }
        PointerBuf::from_tokens(&path).delete(&mut value)?;
        removed.push(path);
    }
    None
}

/// A path as it was before items were taken out of its lists.
fn as_written(path: &[String], removed: &[Path]) -> Path {
    let mut path = path.to_vec();
    for (gone, list) in removed.iter().rev().filter_map(|gone| gone.split_last()) {
        let Some([index, ..]) = path.strip_prefix(list) else {
            continue;
        };
        if let (Ok(gone), Ok(index)) = (gone.parse::<usize>(), index.parse::<usize>())
            && gone <= index
        {
            path[list.len()] = (index + 1).to_string();
        }
    }
    path
}

fn key_of(segment: &Segment) -> Option<String> {
    match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
        Segment::Unknown => None,
    }
}

/// Puts serde's message, which is all that it gives, in the words of someone who writes YAML.
fn explain(original: &str, place: &Place, path: &[String]) -> Problem {
    for (prefix, noun) in [("unknown field", "key"), ("unknown variant", "value")] {
        if original.starts_with(prefix) {
            // The word that was written comes first, and then the known ones, all in backticks.
            let mut quoted = original.split('`').skip(1).step_by(2);
            let written = quoted.next().unwrap_or_default();
            let problem = place.problem(format_args!("unknown {noun} `{written}`"));
            return problem.suggest(written, quoted);
        }
    }
    let mut message = without_found_text(original);
    for (theirs, ours) in TRANSLATIONS {
        message = message.replace(theirs, ours);
    }
    if let Some((found, _)) = message.split_once("expected struct ") {
        message = format!("{found}expected a map");
    }
    if let Some(key) = path.iter().rfind(|key| key.parse::<usize>().is_err()) {
        message = format!("`{key}`: {message}");
    }

    let problem = place.problem(message);
    let wants_text = original.contains("expected a string") || original.contains("expected text");
    let found_scalar = ["type: boolean", "type: integer", "type: floating point"]
        .iter()
        .any(|found| original.contains(found));
    if wants_text && found_scalar {
        return problem
            .help("put it in quotes; to YAML, words such as yes, no, on, y and n are booleans");
    }
    problem
}

/// serde quotes a text that stands where none belongs, and that text may be a secret.
fn without_found_text(message: &str) -> String {
    let quoting = message.strip_prefix("invalid type: string ");
    match quoting.and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, expected)) => format!("found text, expected {expected}"),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::source::parse;

    #[derive(Debug, Default, PartialEq, serde::Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Sample {
        sizes: Vec<u8>,
        name: String,
    }

    #[test]
    fn every_mistake_gets_its_own_line_and_the_rest_is_kept() {
        let text = "nmae: a\nname: 7\nsizes:\n- hunter2\n- 1\n- {}\n";
        let document = parse("a".into(), text.into()).unwrap().remove(0);
        let mut problems = Problems::default();
        let sample: Sample = typed(document, &mut problems).unwrap();
        assert_eq!(sample.sizes, [1]);
        let told: Vec<_> = problems.listed().iter().map(ToString::to_string).collect();
        assert_eq!(
            told,
            [
                "a:2: `name`: found integer `7`, expected a string\n  help: put it in quotes; \
                 to YAML, words such as yes, no, on, y and n are booleans",
                "a:1: unknown key `nmae`\n  help: did you mean `name`?",
                "a:4: `sizes`: found text, expected u8",
                "a:6: `sizes`: found map, expected u8",
            ]
        );
    }
}
