//! Parses a file's text into documents, within limits that keep a hostile file harmless.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use serde::de::DeserializeSeed;
use serde_json::Value;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, MessageFormatter, Options, UserMessageFormatter,
    budget::BudgetBreach,
};

use super::{
    Document, Place, Problem, hint,
    locate::Position,
    parallel,
    place::{Section, Source},
    split,
    value::Dialect,
};

/// CRD schemas nest about 40 deep; serde_json itself stops at 128.
const DEEPEST: usize = 120;
/// For each document. etcd's 1.5 MiB for an object is about 100,000 nodes, and a `List` holds
/// many objects.
const MOST_NODES: usize = 2_000_000;
/// Aliases may add this many nodes for each byte of a file, and `ALIAS_ALLOWANCE` more.
const ALIAS_NODES_PER_BYTE: usize = 4;
const ALIAS_ALLOWANCE: usize = 100_000;
/// For a whole file, once it is read. The largest file of CRDs needs less, but one of tiny maps
/// would need gigabytes.
const MOST_MEMORY: usize = 512 << 20;
/// What even a map of one entry allocates.
const MAP_BYTES: usize = 640;
const TOO_MANY_ALIASES: &str = "its aliases expand to far more than the file holds";

/// The documents of a file that are not empty.
pub fn documents(source: Source, dialect: Dialect) -> Result<Vec<Document>, Problem> {
    let source = Arc::new(source);
    let sections: Vec<_> = split::sections(&source).into_iter().map(Arc::new).collect();
    let size = Size::default();
    let parsed = parallel::map(&sections, source.text.len(), |section| {
        // Once the file is past a limit, the rest of it is not worth any memory.
        if size.excess(&source).is_some() {
            return Ok(Vec::new());
        }
        let documents = parse_section(section, dialect)?;
        for document in &documents {
            size.add(&document.value);
        }
        Ok(documents)
    });
    if let Some(excess) = size.excess(&source) {
        return Err(excess);
    }
    let mut documents = Vec::new();
    for section in parsed {
        documents.extend(section?.into_iter().filter(|found| !found.value.is_null()));
    }
    if documents.first().is_some_and(is_helm_preamble) {
        documents.remove(0);
    }
    Ok(documents)
}

/// Whether this is what Helm prints before a chart that it pulled from an OCI registry.
fn is_helm_preamble(document: &Document) -> bool {
    let fields = document.value.as_object();
    fields.is_some_and(|fields| fields.keys().eq(["Digest", "Pulled"]))
}

/// Like kubectl, this takes what starts with a brace for JSON, and for YAML if it is not.
fn parse_section(section: &Arc<Section>, dialect: Dialect) -> Result<Vec<Document>, Problem> {
    if dialect == Dialect::Kubectl && section.text().trim_start().starts_with('{') {
        match json_stream(section) {
            Ok(documents) => return Ok(documents),
            Err(error) => tracing::trace!(%error, "reading a document as YAML, not as JSON"),
        }
    }
    let value = serde_saphyr::with_deserializer_from_str_with_options(
        section.text(),
        options(dialect, section.bytes.len()),
        |deserializer| dialect.deserialize(deserializer),
    );
    Ok(vec![Document {
        value: value.map_err(|error| syntax_problem(section, &error))?,
        place: Place::root_of(section.clone()),
    }])
}

/// JSON values one after the other, as `jq` prints them.
fn json_stream(section: &Section) -> serde_json::Result<Vec<Document>> {
    struct Json(Value);
    impl<'de> serde::Deserialize<'de> for Json {
        fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            Dialect::Kubectl.deserialize(deserializer).map(Self)
        }
    }

    let mut documents = Vec::new();
    let mut stream = serde_json::Deserializer::from_str(section.text()).into_iter::<Json>();
    let (mut start, mut lines_before) = (section.bytes.start, section.lines_before);
    while let Some(Json(value)) = stream.next().transpose()? {
        let end = section.bytes.start + stream.byte_offset();
        let own = Section::new(section.source.clone(), start..end, lines_before);
        lines_before += own.text().matches('\n').count();
        start = end;
        let place = Place::root_of(Arc::new(own));
        documents.push(Document { value, place });
    }
    Ok(documents)
}

/// The most nodes that a text of this length may come to, once its aliases are expanded.
fn node_allowance(bytes: usize) -> usize {
    bytes * ALIAS_NODES_PER_BYTE + ALIAS_ALLOWANCE
}

fn options(dialect: Dialect, bytes: usize) -> Options {
    // The parser stops a bomb while it expands. A map or list is two events, and the rest one.
    let alias_events = 2 * node_allowance(bytes).min(MOST_NODES);
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        duplicate_keys: match dialect {
            Dialect::Kubectl => DuplicateKeyPolicy::LastWins,
            Dialect::Own => DuplicateKeyPolicy::Error,
        },
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_depth: DEEPEST,
            max_nodes: MOST_NODES,
            max_events: 2 * MOST_NODES,
            max_recorded_anchor_events: alias_events,
        },
        alias_limits: serde_saphyr::alias_limits! {
            max_total_replayed_events: alias_events,
        },
    }
}

fn syntax_problem(section: &Arc<Section>, error: &Error) -> Problem {
    let position = error.location().and_then(|location| {
        Some(Position {
            line: usize::try_from(location.line())
                .ok()
                .filter(|&line| line > 0)?,
            column: usize::try_from(location.column()).ok()?.saturating_sub(1),
        })
    });
    let mut problem = Problem::new(section, position, describe(error));
    problem.help = hint::for_syntax(&section.source.text, problem.line);
    problem
}

/// The parser counts lines from the start of the section, so its own count is left out.
fn describe(error: &Error) -> String {
    use BudgetBreach::{Depth, RecordedAnchorBytes, RecordedAnchorEvents};
    match error {
        Error::AliasError { error, .. } => describe(error),
        Error::Budget {
            breach: Depth { .. },
            ..
        } => format!("it nests more than {DEEPEST} levels deep"),
        Error::Budget {
            breach: RecordedAnchorEvents { .. } | RecordedAnchorBytes { .. },
            ..
        }
        | Error::AliasReplayLimitExceeded { .. } => TOO_MANY_ALIASES.to_owned(),
        _ => UserMessageFormatter.format_message(error).into_owned(),
    }
}

/// How much of a file has been read into memory.
#[derive(Default)]
struct Size {
    /// A long text counts as the nodes that would fill as much memory.
    nodes: AtomicUsize,
    maps: AtomicUsize,
}

impl Size {
    fn add(&self, document: &Value) {
        let (mut nodes, mut maps) = (0, 0);
        let mut pending = vec![document];
        while let Some(value) = pending.pop() {
            nodes += 1;
            match value {
                Value::Object(fields) => {
                    maps += usize::from(!fields.is_empty());
                    pending.extend(fields.values());
                }
                Value::Array(items) => pending.extend(items),
                Value::String(text) => nodes += text.len() / size_of::<Value>(),
                _ => {}
            }
        }
        self.nodes.fetch_add(nodes, Ordering::Relaxed);
        self.maps.fetch_add(maps, Ordering::Relaxed);
    }

    /// The limit that the file has passed, if it has.
    fn excess(&self, source: &Source) -> Option<Problem> {
        let nodes = self.nodes.load(Ordering::Relaxed);
        let maps = self.maps.load(Ordering::Relaxed);
        if nodes > node_allowance(source.text.len()) {
            return Some(Place::named(&source.name).problem(TOO_MANY_ALIASES));
        }
        if nodes * size_of::<Value>() + maps * MAP_BYTES > MOST_MEMORY {
            let message = format!(
                "it would take more than {} MiB of memory",
                MOST_MEMORY >> 20
            );
            return Some(Place::named(&source.name).problem(message).help("split it"));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str, dialect: Dialect) -> Result<Vec<Document>, Problem> {
        let (name, text) = ("a.yaml".to_owned(), text.to_owned());
        documents(Source { name, text }, dialect)
    }

    fn values(text: &str) -> Value {
        let documents = read(text, Dialect::Kubectl).unwrap();
        documents.into_iter().map(|found| found.value).collect()
    }

    #[test]
    fn scalars_and_keys_are_read_as_kubectl_reads_them() {
        assert_eq!(
            values("[yes, 'no', 010, 089, 2.0, 1e3, 0.5]"),
            json!([[true, "no", 8, 89, 2, 1000, 0.5]])
        );
        assert_eq!(
            values("{y: 1, 'n': 2, 010: 3}"),
            json!([{"true": 1, "n": 2, "8": 3}])
        );
        assert_eq!(values("a: 1\na: 2"), json!([{"a": 2}]));
        assert_eq!(
            values("a: 18446744073709552000"),
            json!([{"a": 1.844_674_407_370_955_2e19}])
        );
        assert_eq!(
            values("a: &a {b: 1, c: 1}\nd: {<<: *a, c: 2}")[0]["d"],
            json!({"b": 1, "c": 2})
        );
    }

    #[test]
    fn our_own_files_keep_their_keys_and_refuse_a_repeated_one() {
        assert_eq!(
            read("{y: 1}", Dialect::Own).unwrap()[0].value,
            json!({"y": 1})
        );
        let problem = read("a: 0\n---\nexpect: 1\nexpect: 2", Dialect::Own).unwrap_err();
        let expected = "a.yaml:4: duplicate mapping key `expect` is not allowed here";
        assert_eq!(problem.to_string(), expected);
    }

    #[test]
    fn each_value_of_a_json_stream_has_its_lines() {
        let documents = read("{\"a\": 1.0}\n{\n\"b\": 2}{\"c\": 3}", Dialect::Kubectl).unwrap();
        assert_eq!(documents.len(), 3);
        assert_eq!(documents[0].value, json!({"a": 1}));
        assert_eq!(documents[1].place.at("b").line(), Some(3));
    }

    #[test]
    fn helms_preamble_is_no_document() {
        assert_eq!(
            values("Pulled: a/b:1\nDigest: sha256:00\n---\na: 1"),
            json!([{"a": 1}])
        );
    }

    #[test]
    fn a_large_file_keeps_its_order_and_reports_its_first_mistake() {
        let text = "---\na: 1\n".repeat(20_000) + "---\nb: 2\n";
        assert_eq!(values(&text)[20_000], json!({"b": 2}));
        let broken = format!("{text}---\na: b: c\n{text}---\na: b: c\n");
        assert_eq!(
            read(&broken, Dialect::Kubectl).unwrap_err().line,
            Some(40_004)
        );
    }
}
