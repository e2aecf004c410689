//! Texts and what stands for them, all sought in one pass.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ops::Bound,
    sync::{Arc, OnceLock},
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

/// Only this many bytes of each text go into a searcher, and the rest is compared where they are
/// found. A searcher for whole certificates takes longer to build than a scenario takes to run.
const ANCHOR_BYTES: usize = 12;
/// A text that was cut short is still recognised by this many bytes of its start. Certificates in
/// base64 have nearly as many in common.
const TELLING_BYTES: usize = 48;

/// A set of texts, each with a value. Clones share what they have in common, searchers included.
#[derive(Clone, Debug)]
pub struct Replacements<T> {
    /// Only the last layer grows, and only while no clone has it too.
    layers: Vec<Arc<Layer<T>>>,
}

#[derive(Debug)]
struct Layer<T> {
    texts: BTreeMap<Vec<u8>, T>,
    searcher: OnceLock<AhoCorasick>,
}

/// Where a text stands in another.
struct Found<'a, T> {
    start: usize,
    end: usize,
    value: &'a T,
}

impl<T> Default for Replacements<T> {
    fn default() -> Self {
        Self { layers: Vec::new() }
    }
}

impl<T> Replacements<T> {
    pub fn contains(&self, text: &str) -> bool {
        let mut layers = self.layers.iter();
        layers.any(|layer| layer.texts.contains_key(text.as_bytes()))
    }

    /// Adds a text. One that is known already keeps its first value.
    pub fn insert(&mut self, text: &str, value: T) {
        if text.is_empty() || self.contains(text) {
            return;
        }
        let text = text.as_bytes().to_vec();
        if let Some(layer) = self.layers.last_mut().and_then(Arc::get_mut) {
            layer.texts.insert(text, value);
            layer.searcher.take();
        } else {
            self.layers.push(Arc::new(Layer {
                texts: BTreeMap::from([(text, value)]),
                searcher: OnceLock::new(),
            }));
        }
    }

    /// Replaces each known text of at least `shortest` bytes. Of two that start together the longer
    /// one wins, and no byte of two that overlap is left.
    pub fn apply<'a>(
        &self,
        text: Cow<'a, str>,
        shortest: usize,
        alias: impl Fn(&T) -> &str,
    ) -> Cow<'a, str> {
        if text.len() < shortest {
            return text;
        }
        let mut all = Vec::new();
        for layer in &self.layers {
            layer.find(&text, &mut all);
        }
        all.retain(|found| found.end - found.start >= shortest);
        if all.is_empty() {
            return text;
        }
        all.sort_by_key(|found| (found.start, std::cmp::Reverse(found.end)));
        let mut replaced = String::new();
        let mut done = 0;
        for found in all {
            if found.start >= done {
                replaced.push_str(&text[done..found.start]);
                replaced.push_str(alias(found.value));
            }
            done = done.max(found.end);
        }
        replaced.push_str(&text[done..]);
        replaced.into()
    }
}

impl<T> Layer<T> {
    fn searcher(&self) -> &AhoCorasick {
        self.searcher.get_or_init(|| {
            let texts = self.texts.keys();
            let mut anchors: Vec<_> = texts
                .map(|text| &text[..text.len().min(ANCHOR_BYTES)])
                .collect();
            anchors.dedup();
            // The other kinds search faster, but take longer to build.
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .prefilter(false)
                .build(anchors)
                .expect("anchors are far below the searcher's limits")
        })
    }

    fn find<'a>(&'a self, text: &str, all: &mut Vec<Found<'a, T>>) {
        let searcher = self.searcher();
        if text.len() < searcher.min_pattern_len() {
            return;
        }
        for hit in searcher.find_overlapping_iter(text) {
            let (start, rest) = (hit.start(), &text.as_bytes()[hit.start()..]);
            let anchor = &rest[..hit.len()];
            let onward = (Bound::Included(anchor), Bound::Unbounded);
            let candidates = self.texts.range::<[u8], _>(onward);
            for (known, value) in candidates.take_while(|(known, _)| known.starts_with(anchor)) {
                let common = known.iter().zip(rest).take_while(|(a, b)| a == b).count();
                if common == known.len() || common >= TELLING_BYTES {
                    let end = text.floor_char_boundary(start + common);
                    all.push(Found { start, end, value });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(known: &Replacements<&'static str>, text: &str) -> String {
        known.apply(text.into(), 1, |alias| alias).into_owned()
    }

    #[test]
    fn the_longest_text_wins_across_layers_and_overlaps_leave_nothing() {
        let mut base = Replacements::default();
        base.insert("abcdef", "1");
        let mut own = base.clone();
        own.insert("abcdefgh", "2");
        own.insert("efxy", "3");
        assert_eq!(replaced(&own, "abcdefgh abcdef abcdefxy."), "2 1 1.");
        assert_eq!(replaced(&base, "abcdefgh"), "1gh");
    }

    #[test]
    fn a_clone_uses_the_searcher_that_another_built() {
        let mut base = Replacements::default();
        base.insert("abcdef", "1");
        let mut own = base.clone();
        own.insert("other", "2");
        replaced(&own, "anything at all");
        assert!(base.layers[0].searcher.get().is_some());
        assert_eq!(base.layers[0].texts.len(), 1);
    }

    #[test]
    fn a_long_text_is_known_by_its_start_and_a_short_one_is_not() {
        let long = "é0123456789".repeat(10);
        let mut known = Replacements::default();
        known.insert(&long, "1");
        assert_eq!(replaced(&known, &format!("{}è...", &long[..60])), "1è...");
        assert_eq!(replaced(&known, &long[..24]), long[..24]);
    }
}
