//! The words in braces that a server's settings may hold, such as `{port}`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::project::source;

/// The placeholders that need no name after a colon.
const PLAIN: [(&str, Placeholder); 6] = [
    ("port", Placeholder::Port),
    ("certDir", Placeholder::CertDir),
    ("certFile", Placeholder::CertFile),
    ("keyFile", Placeholder::KeyFile),
    ("caFile", Placeholder::CaFile),
    ("kubeconfig", Placeholder::Kubeconfig),
];
/// A word that is further than this from every placeholder is the server's own syntax.
const MOST_TYPOS: usize = 2;

/// Matches a doubled placeholder, a shell's variable, or a word in braces, in that order.
static BRACES: LazyLock<Regex> = LazyLock::new(|| {
    let literal = r"\{(?<literal>\{(?:file|volume):[^{}]*\})\}";
    let word = r"\{(?<word>[A-Za-z_-]+(?::[A-Za-z0-9_.-]+)?)\}";
    Regex::new(&format!(r"{literal}|\$\{{|{word}")).expect("a literal pattern")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder<'a> {
    /// The port at which the tap calls the server.
    Port,
    /// Another free port.
    NamedPort(&'a str),
    CertDir,
    CertFile,
    KeyFile,
    CaFile,
    Kubeconfig,
    /// The filled copy of an entry of `files`.
    File(&'a str),
    /// The folder of one of the Pod's volumes.
    Volume(&'a str),
}

impl<'a> Placeholder<'a> {
    /// The placeholder that is written with this word in braces.
    pub fn named(word: &'a str) -> Option<Self> {
        match word.split_once(':') {
            Some(("port", name)) => Some(Self::NamedPort(name)),
            Some(("file", name)) => Some(Self::File(name)),
            Some(("volume", name)) => Some(Self::Volume(name)),
            _ => PLAIN
                .iter()
                .find(|plain| plain.0 == word)
                .map(|plain| plain.1),
        }
    }
}

/// Replaces the placeholders that `value` knows. Other braces, and a shell's `${...}`, stay.
pub fn fill(text: &str, mut value: impl FnMut(Placeholder) -> Option<String>) -> String {
    let filled = BRACES.replace_all(text, |found: &Captures| {
        let word = found.name("word").map(|word| word.as_str());
        let known = word.and_then(Placeholder::named).and_then(&mut value);
        let unchanged = found
            .name("literal")
            .map_or(&found[0], |text| text.as_str());
        known.unwrap_or_else(|| unchanged.to_owned())
    });
    filled.into_owned()
}

/// The words in braces, whether they are placeholders or not.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = BRACES.captures_iter(text);
    words.filter_map(|found| Some(found.name("word")?.as_str()))
}

pub fn mentions_port(text: &str) -> bool {
    words(text).any(|word| Placeholder::named(word) == Some(Placeholder::Port))
}

/// The placeholder of which an unknown word is likely a misspelling.
pub fn probably_meant(word: &str) -> Option<String> {
    let stem = word.split_once(':').map_or(word, |(stem, _)| stem);
    let nearest = source::nearest(stem, PLAIN.map(|(name, _)| name))?;
    (strsim::osa_distance(nearest, stem) <= MOST_TYPOS).then(|| nearest.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_placeholders_are_filled() {
        for (text, filled) in [
            (":{port} {port:a}", r#":Port NamedPort("a")"#),
            ("{file:a.yaml}", r#"File("a.yaml")"#),
            ("${port} {http.send} {other}", "${port} {http.send} {other}"),
            ("${A:-{port}}", "${A:-Port}"),
            ("{{file:a}} {{port}}", "{file:a} {Port}"),
        ] {
            assert_eq!(fill(text, |found| Some(format!("{found:?}"))), filled);
        }
    }

    #[test]
    fn only_a_near_miss_is_a_typo() {
        assert_eq!(probably_meant("certfile").as_deref(), Some("certFile"));
        assert_eq!(probably_meant("prot:health").as_deref(), Some("port"));
        assert_eq!(probably_meant("message"), None);
    }
}
