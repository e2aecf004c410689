//! What a command printed and how it ended, with the checks that tests make on it.

use std::{process::Command, sync::LazyLock};

use regex::Regex;

use super::{EXAMPLES, FOLDER_PREFIX};

/// What differs from run to run or from machine to machine, each with the text that replaces it.
static VARYING_PARTS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let project = format!(r"(/private)?/tmp/{FOLDER_PREFIX}\w{{6}}");
    let patterns = [
        (project.as_str(), "{project}"),
        (r"\{project\}/\.tmp/[\w.-]+", "{run}"),
        (&regex::escape(EXAMPLES), "{examples}"),
        (r"\[ *\d+\.\d{3}s\]", "[TIME]"),
        (r"\b\d+\.\d+ ?m?s\b", "{time}"),
        (r"\b\d+/s\b", "{rate}"),
        (r"\b(127\.0\.0\.1|localhost):\d+", "$1:{port}"),
        // Only a busy machine prints these.
        (r"(?m)^Still waiting for .*\n", ""),
        (r"(?m)^ +Running .*\n", ""),
        // Each platform has its own patch release of a version.
        (r"\b(Kubernetes 1\.\d+)\.\d+", "$1"),
    ];
    patterns
        .into_iter()
        .map(|(pattern, replacement)| (Regex::new(pattern).unwrap(), replacement))
        .collect()
});

/// Replaces the times, ports and temporary paths in a text.
pub fn normalize(text: &str) -> String {
    let mut text = text.to_owned();
    for (pattern, replacement) in VARYING_PARTS.iter() {
        text = pattern.replace_all(&text, *replacement).into_owned();
    }
    text
}

/// The result of a command, or the part of it that has been read so far.
pub struct Output {
    /// There is none while the command runs, or if a signal has killed it.
    pub(super) code: Option<i32>,
    /// Standard output, followed by standard error.
    pub text: String,
}

impl Output {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    /// Gives the whole text and the exit code in a form that `insta::assert_snapshot!` can keep.
    ///
    /// Times, ports and temporary paths are replaced. Scenarios are printed in the order in which
    /// they end, so a run of several needs `--jobs=1`.
    pub fn normalized(&self) -> String {
        let text = normalize(&self.text);
        match self.code {
            Some(code) => format!("exit code {code}\n{text}"),
            None => text,
        }
    }

    /// Checks the exit code.
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{}", self.text);
        self
    }

    /// Checks that the command printed `part`.
    #[track_caller]
    pub fn says(&self, part: &str) -> &Self {
        let text = &self.text;
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
        self
    }

    /// Checks that the command did not print `part`.
    #[track_caller]
    pub fn lacks(&self, part: &str) -> &Self {
        let text = &self.text;
        assert!(!text.contains(part), "{part:?} is in:\n{text}");
        self
    }
}
