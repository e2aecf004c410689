//! What a session has made and changed, so that it can be taken back.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    environment::Undo,
    runner::locate::{Key, Located},
};

/// The state of each object before the session first wrote to it.
#[derive(Default)]
pub struct Journal {
    entries: HashMap<Key, Entry>,
    /// How many entries there have ever been.
    count: usize,
}

struct Entry {
    /// Its position in the order of the writes.
    number: usize,
    undo: Undo,
}

impl Journal {
    /// Notes an object that was not there before.
    pub fn note_made(&mut self, located: &Located) {
        self.note(located, None);
    }

    /// Notes an object as it is, before a write changes or deletes it.
    pub fn note_changed(&mut self, located: &Located, previous: Value) {
        self.note(located, Some(previous));
    }

    fn note(&mut self, located: &Located, previous: Option<Value>) {
        let undo = Undo {
            resource: located.resource.clone(),
            namespace: located.namespace.clone(),
            name: located.name.clone(),
            previous,
        };
        let number = self.count;
        self.count += 1;
        self.entries
            .entry(located.key())
            .or_insert(Entry { number, undo });
    }

    /// Drops an object that the session has made and has itself removed again.
    pub fn forget(&mut self, located: &Located) {
        self.entries.remove(&located.key());
    }

    /// Whether the session has written to this object.
    pub fn covers(&self, located: &Located) -> bool {
        self.entries.contains_key(&located.key())
    }

    /// Whether this object was not there before the session.
    pub fn has_made(&self, located: &Located) -> bool {
        let entry = self.entries.get(&located.key());
        entry.is_some_and(|entry| entry.undo.previous.is_none())
    }

    pub fn has_made_namespace(&self, name: &str) -> bool {
        let mut changes = self.entries.values().map(|entry| &entry.undo);
        changes.any(|change| change.is_made_namespace() && change.name == name)
    }

    /// The names of the objects that the session has made, of any kind in the group.
    pub fn names_made_in(&self, group: &str) -> Vec<&str> {
        let changes = self.entries.values().map(|entry| &entry.undo);
        changes
            .filter(|change| change.previous.is_none() && change.resource.group == group)
            .map(|change| change.name.as_str())
            .collect()
    }

    /// Hands over all that is to be undone, in the order of the writes.
    pub fn take(&mut self) -> Vec<Undo> {
        let mut entries: Vec<_> = std::mem::take(&mut self.entries).into_values().collect();
        entries.sort_by_key(|entry| entry.number);
        entries.into_iter().map(|entry| entry.undo).collect()
    }
}
