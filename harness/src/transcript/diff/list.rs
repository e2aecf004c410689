//! The difference between two lists.

use serde_json::Value;
use similar::Algorithm;

use super::{ADDED, CONTEXT, Line, REMOVED, signed, under};
use crate::k8s::{containment::item_names, yaml};

/// What became of one item. Each number is an index into the old or the new list.
#[derive(Clone, Copy)]
enum Fate {
    Kept { old: usize, new: usize },
    Removed(usize),
    Added(usize),
}

/// Two lists, with their items matched up.
struct Alignment<'a> {
    old: &'a [Value],
    new: &'a [Value],
    /// Whether items are matched by their names. Otherwise it is by all that they hold.
    is_named: bool,
    /// What each old item is matched by, as YAML.
    old_keys: Vec<String>,
    fates: Vec<Fate>,
}

pub fn lines(old: &[Value], new: &[Value]) -> Vec<Line> {
    let is_named = item_names(old).is_some() && item_names(new).is_some();
    if !is_named && old.len() == new.len() && old.iter().chain(new).all(Value::is_object) {
        return by_position(old, new);
    }
    let keys_of = if is_named { name_keys } else { content_keys };
    let (old_keys, new_keys) = (keys_of(old), keys_of(new));
    let alignment = Alignment {
        old,
        new,
        is_named,
        fates: fates(&old_keys, &new_keys),
        old_keys,
    };
    (0..alignment.fates.len())
        .flat_map(|position| alignment.lines_at(position))
        .collect()
}

fn by_position(old: &[Value], new: &[Value]) -> Vec<Line> {
    let mut lines = Vec::new();
    for (index, (old, new)) in old.iter().zip(new).enumerate() {
        if old != new {
            lines.extend(under(format!("- # item {index}"), super::lines(old, new)));
        }
    }
    lines
}

fn name_keys(items: &[Value]) -> Vec<String> {
    items
        .iter()
        .map(|item| yaml::lines(&item["name"]).join("\n"))
        .collect()
}

fn content_keys(items: &[Value]) -> Vec<String> {
    items
        .iter()
        .map(|item| yaml::lines(item).join("\n"))
        .collect()
}

fn fates(old_keys: &[String], new_keys: &[String]) -> Vec<Fate> {
    let operations = similar::capture_diff_slices(Algorithm::Myers, old_keys, new_keys);
    let changes = operations
        .iter()
        .flat_map(|operation| operation.iter_changes(old_keys, new_keys));
    changes
        .filter_map(|change| match (change.old_index(), change.new_index()) {
            (Some(old), Some(new)) => Some(Fate::Kept { old, new }),
            (Some(old), None) => Some(Fate::Removed(old)),
            (None, new) => new.map(Fate::Added),
        })
        .collect()
}

impl Alignment<'_> {
    fn lines_at(&self, position: usize) -> Vec<Line> {
        match self.fates[position] {
            Fate::Removed(old) => signed(REMOVED, yaml::item(&self.old[old])),
            Fate::Added(new) => signed(ADDED, yaml::item(&self.new[new])),
            Fate::Kept { old, new } if self.old[old] != self.new[new] => {
                let head = format!("- name: {}", self.old_keys[old]);
                under(head, super::lines(&self.old[old], &self.new[new]))
            }
            Fate::Kept { old, .. } => {
                let line = self.landmark(position, old);
                line.map(|line| (CONTEXT, line)).into_iter().collect()
            }
        }
    }

    /// The line for an unchanged item that shows where its neighbour went in or out.
    fn landmark(&self, position: usize, index: usize) -> Option<String> {
        let previous = position.checked_sub(1).map(|before| self.fates[before]);
        let next = self.fates.get(position + 1).copied();
        let mut neighbours = previous.into_iter().chain(next);
        if neighbours.all(|fate| matches!(fate, Fate::Kept { .. })) {
            return None;
        }
        let key = &self.old_keys[index];
        let follows_addition = matches!(previous, Some(Fate::Added(_)));
        if self.is_named {
            Some(format!("- name: {key}"))
        } else if self.old[index].is_object() {
            // A map is too long to repeat. An addition with no such line after it is the last item.
            follows_addition.then(|| format!("- # item {index}"))
        } else if follows_addition && self.has_twin_gap(index) {
            Some(format!("- {key} # item {index}"))
        } else {
            Some(format!("- {key}"))
        }
    }

    /// Whether the items on both sides of the gap before `index` also stand together elsewhere.
    fn has_twin_gap(&self, index: usize) -> bool {
        let Some(before) = index.checked_sub(1) else {
            return false;
        };
        let sides = &self.old_keys[before..=index];
        self.old_keys
            .windows(2)
            .filter(|pair| *pair == sides)
            .count()
            > 1
    }
}
