//! A patch's effect: the difference between two objects, with lists matched by name.

mod list;
mod lost;

use serde_json::{Map, Value};

pub use self::lost::lost;
use crate::k8s::yaml;

/// A line of YAML behind `+`, `-`, or a space for context.
pub type Line = (char, String);

const ADDED: char = '+';
const REMOVED: char = '-';
const CONTEXT: char = ' ';

/// What differs between two values, under the keys and items that lead to it.
pub fn lines(before: &Value, after: &Value) -> Vec<Line> {
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => map(old, new),
        (Value::Array(old), Value::Array(new)) => list::lines(old, new),
        _ => [
            signed(REMOVED, yaml::lines(before)),
            signed(ADDED, yaml::lines(after)),
        ]
        .concat(),
    }
}

fn map(old: &Map<String, Value>, new: &Map<String, Value>) -> Vec<Line> {
    let added = new.keys().filter(|key| !old.contains_key(*key));
    let mut keys: Vec<_> = old.keys().chain(added).collect();
    keys.sort_by_key(|key| yaml::order(key));
    keys.into_iter()
        .flat_map(|key| field(key, old.get(key), new.get(key)))
        .collect()
}

fn field(key: &str, old: Option<&Value>, new: Option<&Value>) -> Vec<Line> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Some(old @ Value::Object(_)), Some(new @ Value::Object(_)))
        | (Some(old @ Value::Array(_)), Some(new @ Value::Array(_))) => {
            under(format!("{}:", yaml::scalar(key)), lines(old, new))
        }
        _ => {
            let removed = old.map(|old| signed(REMOVED, yaml::field(key, old)));
            let added = new.map(|new| signed(ADDED, yaml::field(key, new)));
            removed.into_iter().chain(added).flatten().collect()
        }
    }
}

fn signed(sign: char, lines: Vec<String>) -> Vec<Line> {
    lines.into_iter().map(|line| (sign, line)).collect()
}

/// A line of context, and `body` indented below it.
fn under(head: String, body: Vec<Line>) -> Vec<Line> {
    let body = body
        .into_iter()
        .map(|(sign, line)| (sign, yaml::indent(line)));
    std::iter::once((CONTEXT, head)).chain(body).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use serde_json::json;

    use super::*;
    use crate::transcript::samples::seeded;

    fn text(before: &Value, after: &Value) -> Vec<String> {
        let lines = lines(before, after).into_iter();
        lines.map(|(sign, line)| format!("{sign}{line}")).collect()
    }

    #[test]
    fn shows_a_named_item_between_its_neighbours() {
        let before = json!({"c": [{"name": "a"}, {"name": "b"}, {"name": "c", "x": 1}]});
        let after = json!({"c": [{"name": "new"}, {"name": "a"}, {"name": "b"}, {"name": "c"}]});
        let expected = [
            " c:",
            "+  - name: new",
            "   - name: a",
            "   - name: c",
            "-    x: 1",
        ];
        assert_eq!(text(&before, &after), expected);
    }

    #[test]
    fn shows_where_an_unnamed_item_went_in_unless_it_is_last() {
        let before = json!([{"key": "a"}]);
        assert_eq!(
            text(&before, &json!([{"key": "a"}, {"key": "b"}])),
            ["+- key: b"]
        );
        let prepended = text(&before, &json!([{"key": "b"}, {"key": "a"}]));
        assert_eq!(prepended, ["+- key: b", " - # item 0"]);
    }

    /// A list of scalars or of unnamed maps, with many equal items.
    fn list(numbers: &[u8], shape: u8) -> Value {
        let items = numbers.iter().map(|n| {
            if shape == 0 {
                json!(n)
            } else {
                json!({"k": n})
            }
        });
        items.collect()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn two_places_of_one_new_item_never_look_alike(
            old in vec(0..2_u8, 0..7),
            shape in 0..2_u8,
        ) {
            let mut seen = std::collections::BTreeSet::new();
            for place in 0..=old.len() {
                let mut new = old.clone();
                new.insert(place, 9);
                prop_assert!(seen.insert(text(&list(&old, shape), &list(&new, shape))));
            }
        }

        #[test]
        fn a_diff_is_empty_only_for_equal_lists(
            old in vec(0..3_u8, 0..4),
            new in vec(0..3_u8, 0..4),
            shape in 0..2_u8,
        ) {
            prop_assert_eq!(lines(&list(&old, shape), &list(&new, shape)).is_empty(), old == new);
        }
    }
}
