//! The end of a log, as an error shows it.

use std::{
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

const LINES: usize = 20;
/// Only this much of a file is read, however long it has grown.
const BYTES: u64 = 8 << 10;
/// The API server says this to a client that asks for a streaming list, if its etcd is too old.
const NO_STREAMING_LISTS: &str = "required storage feature RequestWatchProgress is disabled";
const STREAMING_ADVICE: &str = "streaming lists need etcd 3.4.31 or 3.5.13; \
    `apiServerArgs: [--feature-gates=WatchList=true]` fetches one, or KUBEBUILDER_ASSETS names it";

/// The last lines of a log. It is displayed as the end of a sentence about a process.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tail(pub String);

impl Tail {
    pub fn of(log: &[u8]) -> Self {
        let text = String::from_utf8_lossy(log);
        let lines: Vec<_> = text.lines().map(console::strip_ansi_codes).collect();
        let first = match lines.iter().rposition(|line| line.starts_with("panic: ")) {
            // Go gives a panic's reason on that line or the one before, and then a long trace.
            Some(panic) => panic.saturating_sub(1),
            None => lines.len().saturating_sub(LINES),
        };
        let end = lines.len().min(first + LINES);
        Self(lines[first..end].join("\n"))
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let start = file.metadata()?.len().saturating_sub(BYTES);
        file.seek(SeekFrom::Start(start))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Self::of(&bytes))
    }
}

impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.trim().is_empty() {
            return f.write_str(", and printed nothing");
        }
        f.write_str("; its last lines:")?;
        for line in self.0.lines() {
            write!(f, "\n  | {line}")?;
        }
        // The server's words give no hint that the harness' choice of etcd is the cause.
        if self.0.contains(NO_STREAMING_LISTS) {
            write!(f, "\n  help: {STREAMING_ADVICE}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_last_lines_without_their_colours() {
        let log = "old\n".repeat(30) + &"\x1b[31mnew\x1b[0m\n".repeat(LINES);
        assert_eq!(Tail::of(log.as_bytes()).0, ["new"; LINES].join("\n"));
    }

    #[test]
    fn keeps_the_reason_of_a_panic_before_a_long_trace() {
        let log = "old\nreason\npanic: no\n".to_owned() + &"frame\n".repeat(50);
        assert!(
            Tail::of(log.as_bytes())
                .0
                .starts_with("reason\npanic: no\n")
        );
    }

    #[test]
    fn explains_a_refused_streaming_list() {
        let shown = Tail::of(NO_STREAMING_LISTS.as_bytes()).to_string();
        assert!(shown.ends_with(STREAMING_ADVICE), "{shown}");
    }
}
