//! Prints lines, in which the texts of users and hooks stay text.

use std::{
    fmt::Display,
    io::{self, Write},
};

use console::{Style, style};

use crate::project::source::{Place, Problem};

/// Prints a line as it is. A closed pipe is no reason to stop before the cleaning up.
pub fn print(line: impl Display) {
    if let Err(error) = writeln!(io::stdout(), "{line}") {
        tracing::debug!(%error, "cannot print");
    }
}

/// Prints a text that is meant for a file or for another program.
pub fn print_document(text: impl AsRef<[u8]>) -> Result<(), Problem> {
    io::stdout()
        .write_all(text.as_ref())
        .map_err(|error| Place::named("standard output").problem(error))
}

/// Prints a line of news, after a green label.
pub fn say(label: &str, text: impl Display) {
    print(labelled(label, Style::new().green(), text));
}

/// Prints something that the user should look at, after a yellow label.
pub fn warn(label: &str, text: impl Display) {
    print(labelled(label, Style::new().yellow(), text));
}

/// Prints an error, on standard error.
pub fn complain(error: impl Display) {
    let label = style("error:").for_stderr().red().bold();
    if let Err(error) = writeln!(io::stderr(), "{label} {}", inert(error)) {
        tracing::debug!(%error, "cannot print an error");
    }
}

/// Puts a label in the left margin, as cargo does.
pub fn labelled(label: &str, colour: Style, text: impl Display) -> String {
    format!("{:>12} {}", colour.bold().apply_to(label), inert(text))
}

/// Keeps a text from steering the terminal, and from passing for a CI system's commands.
pub fn inert(text: impl Display) -> String {
    let text = escape_controls(&text.to_string());
    let mut lines = Vec::new();
    for line in text.split('\n') {
        // GitHub Actions obeys `::` at a line's start, and `##[` anywhere in it.
        let line = line.replace("##[", "##\\[");
        if line.trim_start().starts_with("::") {
            lines.push(line.replacen("::", "\\::", 1));
        } else {
            lines.push(line);
        }
    }
    lines.join("\n")
}

/// Spells out each control character but the line break and the tab.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Gives a count with its noun, as in "1 scenario" and "2 scenarios".
pub fn plural(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn a_hooks_text_commands_neither_the_terminal_nor_the_ci_system() {
        assert_eq!(
            inert("a\u{1b}[2J\r\n  ::error::b ##[group]\n\tc::d"),
            "a\\u{1b}[2J\\r\n  \\::error::b ##\\[group]\n\tc::d"
        );
    }
}
