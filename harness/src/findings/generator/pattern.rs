//! Texts that match a schema's regular expression.

use fastrand::Rng;
use regex::Regex;
use regex_syntax::hir::{Class, ClassUnicodeRange, Hir, HirKind};

/// How far an open repetition, such as `+`, goes past its minimum.
const MOST_REPEATS: u32 = 3;

pub(super) struct Pattern {
    regex: Regex,
    tree: Hir,
}

impl Pattern {
    /// There is none for the few expressions that Go reads and Rust does not.
    pub fn new(text: &str) -> Option<Self> {
        let regex = Regex::new(text)
            .inspect_err(|error| tracing::debug!(text, %error, "this pattern is not heeded"));
        Some(Self {
            regex: regex.ok()?,
            tree: regex_syntax::parse(text).ok()?,
        })
    }

    pub fn matches(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    /// A text that matches, unless the pattern has assertions such as `\b` in its middle.
    pub fn sample(&self, random: &mut Rng) -> String {
        let mut text = String::new();
        write(&self.tree, random, &mut text);
        text
    }
}

fn write(tree: &Hir, random: &mut Rng, text: &mut String) {
    match tree.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => {
            // In Go, `\d` and `\w` hold ASCII only.
            let printable = (' '..='~').filter(|letter| {
                let mut ranges = class.ranges().iter();
                ranges.any(|range| (range.start()..=range.end()).contains(letter))
            });
            let first = class.ranges().first().map(ClassUnicodeRange::start);
            let printable: Vec<_> = printable.collect();
            text.extend(random.choice(printable).or(first));
        }
        HirKind::Repetition(repetition) => {
            let near = repetition.min.saturating_add(MOST_REPEATS);
            let most = repetition.max.map_or(near, |max| max.min(near));
            for _ in 0..random.u32(repetition.min..=most) {
                write(&repetition.sub, random, text);
            }
        }
        HirKind::Capture(group) => write(&group.sub, random, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| write(part, random, text)),
        HirKind::Alternation(choices) => {
            if let Some(choice) = random.choice(choices) {
                write(choice, random, text);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_match_their_pattern() {
        let mut random = Rng::with_seed(1);
        for text in [
            r"^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z]+)*$",
            r"^([0-9]{1,5}(h|m|s|ms)){1,4}$",
            r"^$|^arn:\w+:[^/]{12}/\d+$",
        ] {
            let pattern = Pattern::new(text).unwrap();
            for _ in 0..100 {
                let sample = pattern.sample(&mut random);
                assert!(pattern.matches(&sample) && sample.is_ascii(), "{sample:?}");
            }
        }
    }
}
