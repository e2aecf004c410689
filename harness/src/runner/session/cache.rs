//! Waits for the API server's watch cache.
//!
//! The API server first tries a patch or a delete on its cached copy of the object. If that copy
//! lacks the last write, the hooks run on a stale object and then run again.

use std::{collections::HashMap, time::Duration};

use serde_json::Value;

use crate::{
    cluster::client::{Api, Error, Reply, Request},
    k8s::object::Fields,
    runner::locate::{Key, Located},
};

/// A controller may make a deleted object again, and then the cache never lacks it.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// The writes that the API server's cache may not have yet.
#[derive(Default)]
pub struct WatchCache {
    unseen: HashMap<Key, LastWrite>,
}

enum LastWrite {
    /// It stored this resourceVersion.
    Stored(String),
    /// It may have removed the object, or only marked it.
    MaybeRemoved,
}

impl WatchCache {
    /// Notes a write that was answered with `stored`.
    pub fn note_written(&mut self, located: &Located, stored: &Value) {
        // The write that takes the last finalizer off a terminating object removes it.
        let is_terminating = stored["metadata"]["deletionTimestamp"].is_string();
        let write = match stored.resource_version() {
            version if is_terminating || version.is_empty() => LastWrite::MaybeRemoved,
            version => LastWrite::Stored(version.to_owned()),
        };
        self.unseen.insert(located.key(), write);
    }

    pub fn note_deleted(&mut self, located: &Located) {
        self.unseen.insert(located.key(), LastWrite::MaybeRemoved);
    }

    /// Waits until the cache has the session's last write of an object.
    pub async fn catch_up(&mut self, api: &Api, located: &Located) -> Result<(), Error> {
        let path = located.path();
        let version = match self.unseen.remove(&located.key()) {
            None => return Ok(()),
            Some(LastWrite::Stored(version)) => Some(version),
            Some(LastWrite::MaybeRemoved) => {
                let stored = api.find(&path).await?;
                stored.map(|stored| stored.resource_version().to_owned())
            }
        };
        // A read at a version is answered once the cache has it. One at 0 shows what it has now.
        let read = Request::get(&path).with("resourceVersion", version.as_deref().unwrap_or("0"));
        let wait = api.until("the API server's cache", read, |reply: &Reply| {
            version.is_some() || !reply.is_ok()
        });
        match tokio::time::timeout(LONGEST_WAIT, wait).await {
            Ok(reply) => reply.map(drop),
            Err(elapsed) => {
                // This costs at most one more round of hook calls, which the record leaves out.
                tracing::debug!(path, %elapsed, "the watch cache has not caught up");
                Ok(())
            }
        }
    }
}
