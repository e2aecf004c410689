//! YAML and JSON, read as kubectl reads them.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;
use serde_saphyr::{Options, UserMessageFormatter, budget::EnforcingPolicy};
use walkdir::WalkDir;

use super::{Place, Problem, Problems, Source, hint, shown};

/// Several times the largest CRD bundles in use.
pub const LARGEST_FILE: u64 = 64 << 20;
/// CRD schemas nest about 40 deep; serde_json itself stops at 128.
const DEEPEST: usize = 120;
/// For each document. etcd's 1.5 MiB for an object is about 100,000 nodes, and a `List` holds many objects.
const MOST_NODES: usize = 2_000_000;
/// Aliases may add this many nodes for each byte of a file, and `ALIAS_ALLOWANCE` more.
const ALIAS_NODES_PER_BYTE: usize = 4;
const ALIAS_ALLOWANCE: usize = 100_000;
/// For a whole file, once it is read. The largest file of CRDs needs less, but one of tiny maps would need gigabytes.
const MOST_MEMORY: usize = 512 << 20;
/// What even a map of one entry allocates.
const MAP_BYTES: usize = 640;

#[derive(Clone, Debug)]
pub struct Document {
    pub value: Value,
    pub place: Place,
}

/// Up to one byte more than a file may have, so that [`parse`] can tell that there was too much.
pub fn bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read(path: &Path) -> Result<Vec<Document>, Problem> {
    let bytes = File::open(path).and_then(bounded).map_err(|error| {
        Place::named(shown(path)).problem(format_args!("cannot read it: {error}"))
    })?;
    parse(shown(path), bytes)
}

/// The documents that are not empty.
pub fn parse(name: String, bytes: Vec<u8>) -> Result<Vec<Document>, Problem> {
    let whole = Place::named(&name);
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(whole
            .problem(format_args!("it is larger than {} MiB", LARGEST_FILE >> 20))
            .help("split it"));
    }
    let text = String::from_utf8(bytes).map_err(|_| {
        whole
            .problem("it is not UTF-8 text")
            .help("save it as UTF-8")
    })?;
    let source = Arc::new(Source {
        name,
        text,
        ..Source::default()
    });
    let mut documents = Vec::new();
    let mut size = Size::default();
    let allowance = source.text.len() * ALIAS_NODES_PER_BYTE + ALIAS_ALLOWANCE;
    for (document, value) in
        serde_saphyr::iter_from_str_with_options(&source.text, options()).enumerate()
    {
        let mut value: Value = value.map_err(|error| syntax(&whole, &source.text, &error))?;
        let place = Place {
            source: source.clone(),
            document,
            path: Vec::new(),
        };
        normalize(&mut value, &mut size);
        if size.nodes > allowance {
            return Err(place.problem("its aliases expand to far more than the file holds"));
        }
        if size.nodes * size_of::<Value>() + size.maps * MAP_BYTES > MOST_MEMORY {
            let message = format!(
                "it would take more than {} MiB of memory",
                MOST_MEMORY >> 20
            );
            return Err(whole.problem(message).help("split it"));
        }
        if !value.is_null() {
            documents.push(Document { value, place });
        }
    }
    Ok(documents)
}

fn options() -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        skip_null_documents: false,
        with_snippet: false,
        budget_scope: EnforcingPolicy::PerDocument,
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_depth: DEEPEST,
            max_nodes: MOST_NODES,
            max_events: 2 * MOST_NODES,
        },
    }
}

fn syntax(file: &Place, text: &str, error: &serde_saphyr::Error) -> Problem {
    let line = error
        .location()
        .and_then(|location| usize::try_from(location.line()).ok())
        .filter(|&line| line > 0);
    let problem = file.problem(error.render_with_formatter(&UserMessageFormatter));
    Problem {
        line,
        help: hint::for_syntax(text, line),
        ..problem
    }
}

#[derive(Default)]
struct Size {
    /// Long strings count by their length.
    nodes: usize,
    maps: usize,
}

/// Makes whole floats integers, as Go's JSON does, and measures the value.
fn normalize(value: &mut Value, size: &mut Size) {
    size.nodes += 1;
    match value {
        Value::Object(fields) => {
            size.maps += usize::from(!fields.is_empty());
            fields.values_mut().for_each(|field| normalize(field, size));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| normalize(item, size)),
        Value::String(text) => size.nodes += text.len() / size_of::<Value>(),
        Value::Number(number) if number.is_f64() => {
            if let Some(Ok(whole)) = number
                .as_f64()
                .map(|float| float.to_string().parse::<i64>())
            {
                *value = whole.into();
            }
        }
        _ => {}
    }
}

/// `path` itself, or the YAML and JSON files below it, sorted and without hidden ones.
pub fn files_in(path: &Path, blame: &Place, problems: &mut Problems) -> Vec<PathBuf> {
    let is_data = |path: &Path| {
        path.extension().is_some_and(|ending| {
            ["yaml", "yml", "json"]
                .iter()
                .any(|known| ending.eq_ignore_ascii_case(known))
        })
    };
    let entries = WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let is_hidden = |path: &Path| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    entries
        .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()))
        .filter_map(|entry| match entry {
            Ok(entry) => Some(entry),
            // An editor's lock file is a hidden link that points nowhere.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => None,
            Err(error) => {
                let cause = error
                    .io_error()
                    .map_or_else(|| error.to_string(), ToString::to_string);
                problems.add(blame.problem(format_args!(
                    "cannot read {}: {cause}",
                    shown(error.path().unwrap_or(path))
                )));
                None
            }
        })
        .filter(|entry| {
            !entry.file_type().is_dir() && (entry.depth() == 0 || is_data(entry.path()))
        })
        .map(walkdir::DirEntry::into_path)
        .collect()
}
