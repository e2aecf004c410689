//! What a server has printed, in the forms in which it is shown.

use std::{
    collections::HashMap,
    fmt, fs,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::host::{binaries, process::Tail, runtime::fingerprint};

/// A server that prints more than this is read from this far before the end.
const MOST_BYTES: u64 = 16 << 20;
/// Some servers log each request whole, on one line.
const MOST_COLUMNS: usize = 500;

/// Hides the secrets in a text.
pub type Redact = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// The file to which a process prints. All that is read from it is redacted before it is cut,
/// since half a secret would not be recognised.
#[derive(Clone)]
pub struct Log {
    pub path: PathBuf,
    redact: Redact,
}

/// The end of a failed process' log, and where all of it is.
#[derive(Debug)]
pub struct LastWords {
    tail: Tail,
    whole: Option<PathBuf>,
}

impl fmt::Display for LastWords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.tail)?;
        match &self.whole {
            Some(path) => write!(f, "\n  its whole log is in {}", path.display()),
            None => Ok(()),
        }
    }
}

impl Log {
    pub fn new(path: PathBuf, redact: Redact) -> Self {
        Self { path, redact }
    }

    /// The position at which the next line will start.
    pub fn end(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |file| file.len())
    }

    /// What was printed from a position on.
    fn since(&self, position: u64) -> String {
        let start = position.max(self.end().saturating_sub(MOST_BYTES));
        let mut bytes = Vec::new();
        let read = fs::File::open(&self.path).and_then(|mut file| {
            file.seek(SeekFrom::Start(start))?;
            file.take(MOST_BYTES).read_to_end(&mut bytes)
        });
        if let Err(error) = read {
            tracing::debug!(path = %self.path.display(), %error, "cannot read a log");
        }
        let text = String::from_utf8_lossy(&bytes);
        let whole_lines = if start > position {
            text.split_once('\n').unwrap_or_default().1
        } else {
            &text
        };
        (self.redact)(&console::strip_ansi_codes(whole_lines))
    }

    /// The same, fit to be shown.
    pub fn lines_since(&self, position: u64) -> String {
        with_short_lines(&self.since(position))
    }

    pub fn tail(&self) -> Tail {
        Tail::of(self.lines_since(0).as_bytes())
    }

    /// The last lines of a process that has ended. `owner` identifies it across runs.
    pub fn last_words(&self, owner: &str) -> LastWords {
        let whole = self.since(0);
        LastWords::new(&whole, &whole, owner)
    }

    /// The last lines of a process that is still being probed, and may log each probe.
    pub fn own_words(&self, owner: &str) -> LastWords {
        let whole = self.since(0);
        LastWords::new(&without_repeats(&whole), &whole, owner)
    }
}

impl LastWords {
    fn new(shown: &str, whole: &str, owner: &str) -> Self {
        let tail = Tail::of(with_short_lines(shown).as_bytes());
        let is_complete = tail.0.lines().eq(whole.lines());
        let cache = binaries::cache().filter(|_| !is_complete);
        let whole = cache.and_then(|cache| {
            keep(&cache.join("logs"), owner, whole)
                .inspect_err(|error| tracing::warn!(%error, "cannot keep a log"))
                .ok()
        });
        Self { tail, whole }
    }
}

/// Saves a log beyond the run, for this user only. It replaces its owner's previous one.
fn keep(folder: &Path, owner: &str, text: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let path = folder.join(format!("{}.log", fingerprint(owner)));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(&path)?;
    Ok(path)
}

fn with_short_lines(log: &str) -> String {
    let lines = log
        .lines()
        .map(|line| console::truncate_str(line, MOST_COLUMNS, "…"));
    lines.collect::<Vec<_>>().join("\n")
}

/// Keeps the first of the lines that differ only in their times, ports and ids, and counts them.
fn without_repeats(log: &str) -> String {
    let mut kept: Vec<(&str, usize)> = Vec::new();
    let mut by_words = HashMap::new();
    for line in log.lines() {
        let words: Vec<_> = line
            .split(|letter: char| !letter.is_alphanumeric())
            .filter(|word| !word.is_empty() && !word.contains(char::is_numeric))
            .collect();
        let index = *by_words.entry(words).or_insert(kept.len());
        match kept.get_mut(index) {
            Some((_, more)) => *more += 1,
            None => kept.push((line, 0)),
        }
    }
    let lines = kept.into_iter().map(|(line, more)| match more {
        0 => line.to_owned(),
        _ => format!("{line} (and {more} more like it)"),
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_echo_of_probes_does_not_drown_a_servers_own_line() {
        let log = "no database\n10:01 GET /readyz id=a1f\n10:02 GET /readyz id=77c\nstill none";
        assert_eq!(
            without_repeats(log),
            "no database\n10:01 GET /readyz id=a1f (and 1 more like it)\nstill none"
        );
    }

    #[test]
    fn only_later_lines_are_read_and_they_are_redacted() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let redact = Arc::new(|text: &str| text.replace("sesame", "*"));
        let log = Log::new(file.path().to_owned(), redact);
        writeln!(file, "earlier").unwrap();
        let position = log.end();
        writeln!(file, "open ses\x1b[1mame").unwrap();
        assert_eq!(log.since(position), "open *\n");
    }
}
