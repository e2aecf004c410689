//! The objects to replay, read one at a time and kept as compact JSON.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::pieces::{self, List, offset_in};
use crate::{
    k8s::object::Fields,
    project::source::{self, Place, Problem, Problems, shown},
};

/// About 200,000 objects as kubectl prints them.
const LARGEST_DUMP: u64 = 1 << 30;
/// The file name that stands for standard input.
const STANDARD_INPUT: &str = "-";

#[derive(Default)]
pub(crate) struct Dump {
    pub(super) entries: Vec<Entry>,
}

/// One object, with what is needed to order and name it. Any of the texts may be empty.
pub(super) struct Entry {
    json: Box<str>,
    /// Its position in the dump.
    pub index: usize,
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub owner_uids: Vec<String>,
    pub created: String,
    file: Arc<str>,
    line: usize,
}

impl Dump {
    /// Reads files, the data files in folders, and standard input for `-`.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Problems> {
        let mut dump = Self::default();
        let mut problems = Problems::default();
        for path in paths {
            let files = if path.is_dir() {
                source::files_in(path, &Place::named(shown(path)), &mut problems)
            } else {
                vec![path.clone()]
            };
            for file in files {
                problems.keep(dump.read_file(&file));
            }
        }
        if problems.is_empty() && dump.entries.is_empty() {
            let names: Vec<_> = paths.iter().map(|path| name_of(path)).collect();
            problems.add(Place::named(names.join(", ")).problem("there is no object to replay"));
        }
        problems.or(dump)
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    fn read_file(&mut self, path: &Path) -> Result<(), Problem> {
        let place = Place::named(name_of(path));
        let bytes = contents(path)
            .map_err(|error| place.problem(format_args!("cannot read it: {error}")))?;
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            let problem = place.problem(format_args!("it is not {} text", encoding.name()));
            return Err(problem.help("save it as UTF-8"));
        }
        self.add_text(place.file(), &text)
    }

    fn add_text(&mut self, file: &str, text: &str) -> Result<(), Problem> {
        let mut reader = Reader {
            file: file.into(),
            text,
            counted: (0, 1),
            entries: &mut self.entries,
        };
        for document in pieces::documents(text) {
            reader.add_document(document)?;
        }
        Ok(())
    }
}

fn name_of(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) {
        "standard input".to_owned()
    } else {
        shown(path)
    }
}

fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let too_large = io::Error::other(format!("it is larger than {} GiB", LARGEST_DUMP >> 30));
    let source: Box<dyn Read> = if path == Path::new(STANDARD_INPUT) {
        Box::new(io::stdin())
    } else if path.metadata()?.len() > LARGEST_DUMP {
        return Err(too_large);
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    if source.take(LARGEST_DUMP + 1).read_to_end(&mut bytes)? as u64 > LARGEST_DUMP {
        return Err(too_large);
    }
    Ok(bytes)
}

/// Goes through one file's text.
struct Reader<'a> {
    file: Arc<str>,
    text: &'a str,
    /// The last offset whose line was worked out, and that line.
    counted: (usize, usize),
    entries: &'a mut Vec<Entry>,
}

impl Reader<'_> {
    fn add_document(&mut self, document: &str) -> Result<(), Problem> {
        let line = self.line_of(document);
        let (before, counted) = (self.entries.len(), self.counted);
        if let Some(list) = pieces::list(document) {
            match self.add_items(&list, line) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(problem) if document.len() as u64 > source::LARGEST_FILE => {
                    return Err(problem);
                }
                // An item may use another's anchor. If not, the whole shows the same mistake.
                Err(_) => tracing::debug!(line, "reading a list as a whole"),
            }
            self.entries.truncate(before);
            self.counted = counted;
        }
        let line = line + usize::from(document.starts_with("---\n"));
        for mut value in self.parse(document.strip_prefix("---\n").unwrap_or(document), line)? {
            if !is_list(&value) {
                self.add(value, &Value::Null, line);
            } else if let Value::Array(items) = value["items"].take() {
                for item in items {
                    self.add(item, &value, line);
                }
            }
        }
        Ok(())
    }

    /// Adds the items, and says whether the document is a `List` at all.
    fn add_items(&mut self, list: &List, line: usize) -> Result<bool, Problem> {
        let Some(envelope) = self.parse(&list.envelope, line)?.pop().filter(is_list) else {
            return Ok(false);
        };
        for item in &list.items {
            let line = self.line_of(item);
            for value in self.parse(item, line)? {
                match value {
                    Value::Array(mut one) => {
                        self.add(one.pop().unwrap_or_default(), &envelope, line);
                    }
                    value => self.add(value, &envelope, line),
                }
            }
        }
        Ok(true)
    }

    /// The line on which a part of the text starts. The parts must come in order.
    fn line_of(&mut self, part: &str) -> usize {
        let (known, line) = self.counted;
        let offset = offset_in(self.text, part);
        self.counted = (
            offset,
            line + self.text[known..offset].matches('\n').count(),
        );
        self.counted.1
    }

    fn parse(&self, piece: &str, first_line: usize) -> Result<Vec<Value>, Problem> {
        match source::parse(self.file.to_string(), piece.into()) {
            Ok(documents) => Ok(documents.into_iter().map(|it| it.value).collect()),
            // This leaves out the excerpt too, which in a dump may be a Secret's line.
            Err(problem) => {
                let mut placed = Place::named(&*self.file).problem(&problem.message);
                placed.line = Some(first_line + problem.line.unwrap_or(1) - 1);
                Err(placed)
            }
        }
    }

    /// `list` is the `List` that holds the object, or null.
    fn add(&mut self, mut object: Value, list: &Value, line: usize) {
        // The API server's own lists, such as a `PodList`, name the kind only once.
        if object.is_object() && object.kind().is_empty() {
            object["kind"] = list.kind().trim_end_matches("List").into();
            object["apiVersion"] = list.api_version().into();
        }
        let generate_name = object.text("/metadata/generateName");
        if object.name().is_empty() && !generate_name.is_empty() {
            object["metadata"]["name"] = format!("{generate_name}{}", self.entries.len()).into();
        }
        // These are often half of an object, and the API server would drop them.
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        let owners = object.items("/metadata/ownerReferences").iter();
        self.entries.push(Entry {
            json: object.to_string().into(),
            index: self.entries.len(),
            api_version: object.api_version().to_owned(),
            kind: object.kind().to_owned(),
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
            uid: object.text("/metadata/uid").to_owned(),
            owner_uids: owners.map(|owner| owner.text("/uid").to_owned()).collect(),
            created: object.text("/metadata/creationTimestamp").to_owned(),
            file: self.file.clone(),
            line,
        });
    }
}

/// A custom kind's name may end in `List` too, but its objects have names.
fn is_list(value: &Value) -> bool {
    value.kind().ends_with("List") && value.get("items").is_some() && value.name().is_empty()
}

impl Entry {
    pub fn object(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was written as JSON")
    }

    /// Such as `Pod default/web`.
    pub fn title(&self) -> String {
        match (
            self.kind.as_str(),
            self.namespace.as_str(),
            self.name.as_str(),
        ) {
            ("", ..) | (.., "") => format!("{}:{}", self.file, self.line),
            (kind, "", name) => format!("{kind} {name}"),
            (kind, namespace, name) => format!("{kind} {namespace}/{name}"),
        }
    }

    /// A problem that points at the object.
    pub fn problem(&self, message: &str) -> Problem {
        let mut problem = Place::named(&*self.file).problem(message);
        problem.line = Some(self.line);
        problem
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn dump(text: &str) -> Dump {
        let mut dump = Dump::default();
        dump.add_text("dump", text).unwrap();
        dump
    }

    fn found(text: &str) -> Vec<String> {
        let entries = dump(text).entries.into_iter();
        entries
            .map(|it| format!("{} {}", it.line, it.title()))
            .collect()
    }

    #[test]
    fn finds_each_object_and_its_line_in_every_layout() {
        let yaml = "kind: A\nmetadata: {name: a}\n---\nitems:\n  - kind: B\n    metadata:\n      \
                    name: b\n  - 7\nkind: List\n---\nkind: C\nmetadata: {generateName: c-}\n";
        let expected = ["1 A a", "5 B b", "8 dump:8", "11 C c-3"];
        assert_eq!(found(yaml), expected);
        assert_eq!(found(&yaml.replace('\n', "\r\n"))[..3], expected[..3]);
        let json = "{\"kind\": \"PodList\", \"items\": [\n{\"metadata\": {\"name\": \"a\"}}]}";
        assert_eq!(found(json), ["2 Pod a"]);
    }

    #[test]
    fn reads_a_list_whose_items_share_an_anchor() {
        let yaml =
            "items:\n- {kind: A, metadata: &m {name: a}}\n- {kind: B, metadata: *m}\nkind: List";
        assert_eq!(found(yaml), ["1 A a", "1 B a"]);
    }

    #[test]
    fn an_object_with_a_field_named_items_is_one_object() {
        let yaml = "kind: ShoppingList\nmetadata: {name: a}\nitems:\n- {kind: B}\n";
        assert_eq!(found(yaml), ["1 ShoppingList a"]);
    }

    #[test]
    fn a_mistake_has_its_line_in_the_file() {
        let mistake = Dump::default().add_text("dump", "a: 1\n---\nb: 1\nc: d: e\n");
        assert_eq!(mistake.unwrap_err().line, Some(4));
    }
}
