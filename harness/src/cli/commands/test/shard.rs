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
    /// Gives this part's items. Neighbours tend to take equally long, so they are dealt in turn.
    pub fn take_from<T>(self, items: Vec<T>) -> Vec<T> {
        items
            .into_iter()
            .skip(self.part - 1)
            .step_by(self.parts)
            .collect()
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
        let parts = shards.map(|shard| shard.take_from(vec!['a', 'b', 'c', 'd']));
        assert_eq!(parts, [vec!['a', 'd'], vec!['b'], vec!['c']]);
    }

    #[test]
    fn rejects_a_part_that_does_not_exist() {
        for text in ["0/3", "4/3", "1/0", "1", "a/b", "-1/2"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
