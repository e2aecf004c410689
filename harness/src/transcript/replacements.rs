//! Texts and what stands for them, all sought in one pass.

use std::{borrow::Cow, collections::BTreeMap, sync::OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

#[derive(Clone, Debug, Default)]
pub struct Replacements {
    pairs: BTreeMap<String, String>,
    searcher: OnceLock<(AhoCorasick, Vec<String>)>,
}

impl Replacements {
    pub fn insert(&mut self, from: String, to: String) {
        if self.pairs.insert(from, to).is_none() {
            self.searcher.take();
        }
    }

    pub fn apply<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        if self.pairs.is_empty() {
            return text;
        }
        let (searcher, with) = self.searcher.get_or_init(|| {
            let mut builder = AhoCorasick::builder();
            // The other kinds search faster, but take longer to build than a scenario takes to run.
            builder
                .match_kind(MatchKind::LeftmostLongest)
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .prefilter(false);
            (
                builder
                    .build(self.pairs.keys())
                    .expect("objects are far smaller than the limit"),
                self.pairs.values().cloned().collect(),
            )
        });
        if text.len() >= searcher.min_pattern_len() && searcher.is_match(&*text) {
            searcher.replace_all(&text, with).into()
        } else {
            text
        }
    }
}
