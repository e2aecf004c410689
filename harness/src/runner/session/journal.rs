//! What a session has made and changed, so that it can be taken back.

use std::collections::HashSet;

use serde_json::Value;

use crate::{
    cluster::client::{Api, Error, Request},
    environment::Undo,
    k8s::object::Fields,
    project::scenario::{Action, Verb},
    runner::locate::{Key, Located},
};

/// The state of each object before the session first wrote to it, in the order of those writes.
#[derive(Default)]
pub struct Journal {
    changes: Vec<Undo>,
    /// The objects that `changes` is about.
    covered: HashSet<Key>,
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
        if self.covered.insert(located.key()) {
            self.changes.push(Undo {
                resource: located.resource.clone(),
                namespace: located.namespace.clone(),
                name: located.name.clone(),
                previous,
            });
        }
    }

    /// Whether the session has written to this object.
    pub fn covers(&self, located: &Located) -> bool {
        self.covered.contains(&located.key())
    }

    /// The names of the objects that the session has made, of any kind in the group.
    pub fn names_made_in(&self, group: &str) -> Vec<&str> {
        self.changes
            .iter()
            .filter(|change| change.previous.is_none() && change.resource.group == group)
            .map(|change| change.name.as_str())
            .collect()
    }

    /// Hands over all that is to be undone.
    pub fn take(&mut self) -> Vec<Undo> {
        std::mem::take(self).changes
    }
}

/// The stored objects that a write may change.
pub async fn affected(api: &Api, action: &Action, located: &Located) -> Result<Vec<Value>, Error> {
    match action.verb {
        Verb::Create if action.subresource.is_none() => Ok(Vec::new()),
        Verb::DeleteCollection => list(api, located, action.selector.as_deref()).await,
        _ => Ok(api.find(&located.path()).await?.into_iter().collect()),
    }
}

/// The objects in a collection, each fit to be sent back.
async fn list(
    api: &Api,
    collection: &Located,
    selector: Option<&str>,
) -> Result<Vec<Value>, Error> {
    let request =
        Request::get(collection.collection()).with("labelSelector", selector.unwrap_or_default());
    // If the selector is malformed, the step's own request is refused for it too.
    let list = api.send(request).await?.unless(&[400])?.unwrap_or_default();
    let mut items = list.items("/items").to_vec();
    // The items of a built-in kind's list do not say what they are.
    for item in &mut items {
        item["apiVersion"] = collection.resource.api_version().into();
        item["kind"] = collection.resource.kind.as_str().into();
    }
    Ok(items)
}
