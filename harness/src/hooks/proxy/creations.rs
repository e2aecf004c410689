//! The kinds of object that a server has made in each namespace.
//!
//! Only a namespace controller would remove them with a scenario's namespace, and the local control
//! plane has none. Looking through every kind would cost more than most scenarios do.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{LazyLock, Mutex},
};

use regex::Regex;

use crate::host::runtime::lock;

/// The path of a namespaced collection, or of an object in it, as for a server-side apply.
static NAMESPACED_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let version = "(?:api|apis/(?<group>[^/]+))/[^/]+";
    let pattern =
        format!("^/{version}/namespaces/(?<namespace>[^/]+)/(?<plural>[^/]+)(?:/[^/]+)?$");
    Regex::new(&pattern).expect("a literal pattern")
});

/// A kind's group and plural.
pub type GroupResource = (String, String);

#[derive(Default)]
pub struct Creations(Mutex<HashMap<String, BTreeSet<GroupResource>>>);

impl Creations {
    /// Notes the path of a request that was answered with 201.
    pub fn note(&self, path: &str) {
        let Some(parts) = NAMESPACED_PATH.captures(path) else {
            return;
        };
        // Events only tell of other objects, and a controller makes many.
        if &parts["plural"] == "events" {
            return;
        }
        let group = parts.name("group").map_or("", |group| group.as_str());
        let mut namespaces = lock(&self.0);
        let kinds = namespaces.entry(parts["namespace"].to_owned()).or_default();
        kinds.insert((group.to_owned(), parts["plural"].to_owned()));
    }

    /// The kinds that have been made in a namespace since this was last asked.
    pub fn take(&self, namespace: &str) -> BTreeSet<GroupResource> {
        lock(&self.0).remove(namespace).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn creates_and_applies_count_but_subresources_and_events_do_not() {
        let creations = Creations::default();
        for path in [
            "/api/v1/namespaces/a/secrets",
            "/apis/apps/v1/namespaces/a/deployments/web",
            "/api/v1/namespaces/a/serviceaccounts/default/token",
            "/api/v1/namespaces/a/events",
            "/api/v1/namespaces/b/pods",
            "/api/v1/namespaces",
        ] {
            creations.note(path);
        }
        let expected = [("", "secrets"), ("apps", "deployments")];
        let expected = expected.map(|(group, plural)| (group.to_owned(), plural.to_owned()));
        assert_eq!(creations.take("a"), expected.into());
        assert!(creations.take("a").is_empty());
    }
}
