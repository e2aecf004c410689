//! `--shard`, which splits the scenarios among machines.

use std::str::FromStr;

/// One of several equal parts of a list.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    /// Which part this is, counted from 1.
    part: usize,
    parts: usize,
}

impl Shard {
    /// Tells whether the item at `index` is in this part. Neighbours tend to take equally long, so
    /// items are dealt out in turn.
    pub fn has(self, index: usize) -> bool {
        index % self.parts + 1 == self.part
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HELP: &str = "write it like 1/3, 2/3 or 3/3";
        let (part, parts) = text.split_once('/').ok_or(HELP)?;
        match (part.parse(), parts.parse()) {
            (Ok(part), Ok(parts)) if (1..=parts).contains(&part) => Ok(Self { part, parts }),
            _ => Err(HELP),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Shard;

    #[test]
    fn each_item_is_in_exactly_one_part() {
        let shards = ["1/3", "2/3", "3/3"].map(|text| text.parse::<Shard>().unwrap());
        for index in 0..10 {
            assert_eq!(shards.iter().filter(|shard| shard.has(index)).count(), 1);
        }
    }

    #[test]
    fn rejects_a_part_that_does_not_exist() {
        for text in ["0/3", "4/3", "1/0", "1", "a/b", "-1/2"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
