//! Finds and reads files of YAML and JSON.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde_json::Value;
use walkdir::WalkDir;

use super::{Place, Problem, Problems, parallel, place::Source, value::Dialect, yaml};

/// Several times the largest CRD bundles in use.
pub const LARGEST_FILE: u64 = 64 << 20;
const DATA_ENDINGS: [&str; 3] = ["yaml", "yml", "json"];

/// One value of a file, and where it stands.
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

/// The documents of a file of Kubernetes objects, read as kubectl reads them.
pub fn read(path: &Path) -> Result<Vec<Document>, Problem> {
    parse(shown(path), contents(path)?)
}

/// Does [`read`] for each of the files, side by side.
pub fn read_all(paths: &[PathBuf]) -> Vec<Result<Vec<Document>, Problem>> {
    // A file that cannot be measured cannot be read either, and is reported then.
    let sizes = paths.iter().filter_map(|path| path.metadata().ok());
    let bytes: u64 = sizes.map(|metadata| metadata.len()).sum();
    let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
    parallel::map(paths, bytes, |path| read(path))
}

/// The documents of a config or scenario file, in which a key may stand only once.
pub fn read_own(path: &Path) -> Result<Vec<Document>, Problem> {
    parse_own(shown(path), &contents(path)?)
}

/// Does [`read_own`] for bytes that come from elsewhere. `name` says from where.
pub fn parse_own(name: String, bytes: &[u8]) -> Result<Vec<Document>, Problem> {
    yaml::documents(decode(name, bytes)?, Dialect::Own)
}

/// Does [`read`] for bytes that come from elsewhere, such as a command. `name` says from where.
pub fn parse(name: String, bytes: Vec<u8>) -> Result<Vec<Document>, Problem> {
    let source = decode(name, &bytes)?;
    // The text is a copy, and there may be many megabytes of it.
    drop(bytes);
    yaml::documents(source, Dialect::Kubectl)
}

fn contents(path: &Path) -> Result<Vec<u8>, Problem> {
    File::open(path)
        .and_then(bounded)
        .map_err(|error| Place::named(shown(path)).problem(format_args!("cannot read it: {error}")))
}

/// Text is UTF-8, unless its byte-order mark says UTF-16, as it does after PowerShell's `>`.
fn decode(name: String, bytes: &[u8]) -> Result<Source, Problem> {
    if bytes.len() as u64 > LARGEST_FILE {
        let message = format!("it is larger than {} MiB", LARGEST_FILE >> 20);
        return Err(Place::named(name).problem(message).help("split it"));
    }
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let message = format!("it is not {} text", encoding.name());
        return Err(Place::named(name).problem(message).help("save it as UTF-8"));
    }
    // Old Macs end lines with a carriage return alone.
    let text = if text.contains('\n') {
        text.into_owned()
    } else {
        text.replace('\r', "\n")
    };
    Ok(Source { name, text })
}

/// Whether the file's name ends as those of YAML and JSON files do.
pub fn is_data_file(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    DATA_ENDINGS
        .iter()
        .any(|known| ending.eq_ignore_ascii_case(known))
}

/// `path` itself, or the YAML and JSON files below it. `blame` is where the path was written.
pub fn files_in(path: &Path, blame: &Place, problems: &mut Problems) -> Vec<PathBuf> {
    let mut files = all_files_in(path, blame, problems);
    files.retain(|file| file == path || is_data_file(file));
    files
}

/// `path` itself, or the files below it, sorted and without hidden ones.
pub fn all_files_in(path: &Path, blame: &Place, problems: &mut Problems) -> Vec<PathBuf> {
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
    let entries = walk
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()));
    let mut files = Vec::new();
    for entry in entries {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => files.push(entry.into_path()),
            // An editor's lock file is a hidden link that points nowhere.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
            Err(error) => {
                let unread = shown(error.path().unwrap_or(path));
                let cause = match error.io_error() {
                    Some(cause) => cause.to_string(),
                    None => error.to_string(),
                };
                problems.add(blame.problem(format_args!("cannot read {unread}: {cause}")));
            }
        }
    }
    files
}

fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b".")
}

/// A path as the user would type it from the current folder.
pub fn shown(path: &Path) -> String {
    // Without a current folder, the whole path is the right one to show.
    let here = std::env::current_dir().unwrap_or_default();
    let path: PathBuf = path
        .strip_prefix(here)
        .unwrap_or(path)
        .components()
        .collect();
    path.strip_prefix(".")
        .unwrap_or(&path)
        .display()
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf_16_is_read_in_both_byte_orders() {
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes = "\u{feff}a: é\r\n"
                .encode_utf16()
                .flat_map(to_bytes)
                .collect();
            assert_eq!(parse("a".into(), bytes).unwrap()[0].value["a"], "é");
        }
    }

    #[test]
    fn another_encoding_is_refused_and_not_guessed() {
        let problem = parse("a".into(), b"a: \xe9".into()).unwrap_err();
        assert_eq!(problem.message, "it is not UTF-8 text");
    }
}
