//! Follows one resource by list and watch, and proves on demand that it has caught up.
//!
//! A watch cannot be asked whether it is up to date, so the proof has two steps:
//!
//! 1. Ask for the version of the API server's watch cache, which is one cheap read. A watch that
//!    has reached that version has delivered everything.
//! 2. That version also moves without an event, whenever etcd reports progress. So if the watch
//!    does not reach it soon, take a [`Census`], which says what the watch must still deliver.
//!
//! Nothing is ever assumed because time has passed. A watch that stays behind fails the caller.

use std::{pin::pin, time::Duration};

use futures::TryStreamExt;
use kube::core::WatchEvent;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use super::{
    connection::JSON,
    error::Error,
    lookups::{Api, Cluster, METADATA_LIST},
    path,
};
use crate::{admission::resource::Resource, sharing::rounds::Rounds};

/// The server ends each watch after this long.
const WATCH_TIME: Duration = Duration::from_mins(2);
/// A watch that outlasts its time by this much has a dead connection.
const WATCH_SLACK: Duration = Duration::from_secs(10);
/// Enough for a first list of some gigabytes.
const LIST_TIME: Duration = Duration::from_mins(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// A create that waits for the watch must still get its answer.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long an event may take before a census is worth its cost, which grows with each object.
const EVENT_WAIT: Duration = Duration::from_millis(3);
const EVENT_WAIT_PER_OBJECT: Duration = Duration::from_micros(5);
/// A watch that owes an event and delivers none for this long is opened again.
const STALL_TIME: Duration = Duration::from_secs(1);

/// A view that a mirror can follow.
pub trait Versioned: DeserializeOwned + Clone + Send + 'static {
    fn version(&self) -> u64;
}

/// Kubernetes defines the resourceVersions of one resource as decimal numbers that grow.
pub fn parse_version(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or_default()
}

/// What a mirror reports.
pub enum Change<T> {
    Put(T),
    Gone(T),
    /// These were all the objects at this version.
    All(Vec<T>, u64),
}

/// How far a mirror has come.
#[derive(Clone, Copy, Default)]
struct Position {
    /// The version of the latest list or event, which is zero until the first list.
    version: u64,
    /// A later version up to which a census has shown that nothing happened.
    proven: u64,
    count: usize,
}

impl Position {
    fn has_reached(&self, version: u64) -> bool {
        self.version.max(self.proven) >= version
    }

    /// Whether every change that the census saw has been reported.
    fn agrees_with(&self, census: &Census) -> bool {
        // The newest object shows creates and updates. Given those, the count shows deletes.
        self.has_reached(census.version)
            || (self.version >= census.newest && self.count == census.count)
    }
}

/// The summary of a list of metadata.
#[derive(Default)]
struct Census {
    version: u64,
    /// The highest version of any object.
    newest: u64,
    count: usize,
}

#[derive(Deserialize)]
struct Counted {
    metadata: CountedMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CountedMetadata {
    resource_version: String,
}

impl Census {
    fn add(&mut self, object: &Counted) {
        self.newest = self
            .newest
            .max(parse_version(&object.metadata.resource_version));
        self.count += 1;
    }
}

pub struct Mirror {
    resource: Resource,
    collection: String,
    position: watch::Sender<Position>,
    reopen: Notify,
    cache_rounds: Rounds<()>,
    storage_rounds: Rounds<()>,
}

impl Mirror {
    /// A mirror of one namespace or of all, which is empty until [`Self::follow`] runs.
    pub fn new(resource: Resource, namespace: Option<&str>) -> Self {
        Self {
            resource,
            collection: path::collection(&resource, namespace),
            position: watch::Sender::default(),
            reopen: Notify::new(),
            cache_rounds: Rounds::default(),
            storage_rounds: Rounds::default(),
        }
    }

    /// The version up to which every change has been reported.
    pub fn version(&self) -> u64 {
        self.position.borrow().version
    }

    pub fn is_loaded(&self) -> bool {
        self.version() > 0
    }

    /// Reports every change to `apply`, for ever.
    pub async fn follow<T: Versioned>(&self, api: &Api, apply: impl Fn(Change<T>)) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let start = Instant::now();
            let error = match self.list(api, &apply).await {
                Ok(()) => self.keep_watching(api, &apply).await,
                Err(error) => error,
            };
            let resource = self.resource.plural;
            tracing::warn!(resource, %error, "the watch failed, and starts over");
            // Each try lists everything, so failures in a row slow down.
            pause = if start.elapsed() > LONGEST_PAUSE {
                SHORTEST_PAUSE
            } else {
                LONGEST_PAUSE.min(pause * 2)
            };
            sleep(pause).await;
        }
    }

    async fn list<T: Versioned>(&self, api: &Api, apply: impl Fn(Change<T>)) -> Result<(), Error> {
        let cluster = api.within(LIST_TIME);
        let mut objects = Vec::new();
        let listed = cluster.list_pages(&self.collection, JSON, |object| objects.push(object));
        let version = parse_version(&listed.await?);
        let count = objects.len();
        apply(Change::All(objects, version));
        self.position.send_replace(Position {
            version,
            proven: version,
            count,
        });
        Ok(())
    }

    /// Resumes the watch each time that it ends or stalls, until one fails.
    async fn keep_watching<T: Versioned>(&self, api: &Api, apply: impl Fn(Change<T>)) -> Error {
        let client = match api.connection.client() {
            Ok(client) => client,
            Err(error) => return error,
        };
        loop {
            let earliest_resume = Instant::now() + SHORTEST_PAUSE;
            let ended = tokio::select! {
                () = self.reopen.notified() => continue,
                ended = timeout(WATCH_TIME + WATCH_SLACK, self.watch(client, &apply)) => ended,
            };
            match ended {
                Ok(Ok(())) => sleep_until(earliest_resume).await,
                Ok(Err(error)) => return Error::failed(&self.collection, &error),
                Err(_) => return self.watch_is_late(),
            }
        }
    }

    async fn watch<T: Versioned>(
        &self,
        client: &kube::Client,
        apply: impl Fn(Change<T>),
    ) -> Result<(), kube::Error> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            self.collection,
            WATCH_TIME.as_secs(),
            self.version()
        );
        let request = http::Request::get(path)
            .body(Vec::new())
            .map_err(kube::Error::HttpError)?;
        let mut events = pin!(client.request_events::<T>(request).await?);
        while let Some(event) = events.try_next().await? {
            let (version, growth, change) = match event {
                WatchEvent::Added(object) => (object.version(), 1, Some(Change::Put(object))),
                WatchEvent::Modified(object) => (object.version(), 0, Some(Change::Put(object))),
                WatchEvent::Deleted(object) => (object.version(), -1, Some(Change::Gone(object))),
                WatchEvent::Bookmark(mark) => {
                    (parse_version(&mark.metadata.resource_version), 0, None)
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            };
            // The change comes first, so that whoever sees the new position also sees the change.
            if let Some(change) = change {
                apply(change);
            }
            self.position.send_modify(|position| {
                position.version = position.version.max(version);
                position.count = position.count.saturating_add_signed(growth);
            });
        }
        Ok(())
    }

    /// Waits for every change that the API server's watch cache had before this call.
    pub async fn catch_up_with_cache(&self, cluster: &Cluster<'_>) -> Result<(), Error> {
        self.in_round(&self.cache_rounds, cluster, async {
            let cached = parse_version(&cluster.cached_version(&self.resource).await?);
            let count = u32::try_from(self.position.borrow().count).unwrap_or(u32::MAX);
            let patience = EVENT_WAIT + EVENT_WAIT_PER_OBJECT * count;
            if timeout(patience, self.reach(|at| at.has_reached(cached)))
                .await
                .is_ok()
            {
                return Ok(());
            }
            // An event that was merely slow ends the census early.
            tokio::select! {
                () = self.reach(|at| at.has_reached(cached)) => Ok(()),
                proof = self.prove_by_cache(cluster, cached) => proof,
            }
        })
        .await
    }

    async fn prove_by_cache(&self, cluster: &Cluster<'_>, cached: u64) -> Result<(), Error> {
        let mut census = Census::default();
        let listed = cluster.list_cached(&self.collection, cached, |object| census.add(&object));
        census.version = parse_version(&listed.await?);
        self.wait_to_agree(&census).await;
        Ok(())
    }

    /// Waits for every change that was acknowledged before this call.
    ///
    /// This always takes a census, and where etcd reports progress the API server delays such a
    /// consistent list by up to 100 ms.
    pub async fn catch_up_with_storage(&self, cluster: &Cluster<'_>) -> Result<(), Error> {
        self.in_round(&self.storage_rounds, cluster, async {
            let mut census = Census::default();
            let listed = cluster.list_pages(&self.collection, METADATA_LIST, |object| {
                census.add(&object);
            });
            census.version = parse_version(&listed.await?);
            self.wait_to_agree(&census).await;
            Ok(())
        })
        .await
    }

    async fn in_round(
        &self,
        rounds: &Rounds<()>,
        cluster: &Cluster<'_>,
        proof: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let loaded_and_proven = async {
            self.reach(|at| at.version > 0).await;
            rounds.share(proof).await
        };
        let result = timeout_at(cluster.deadline, loaded_and_proven).await;
        result.unwrap_or_else(|_| Err(self.watch_is_late()))
    }

    async fn wait_to_agree(&self, census: &Census) {
        let mut seen = self.version();
        while timeout(STALL_TIME, self.reach(|at| at.agrees_with(census)))
            .await
            .is_err()
        {
            if self.version() == seen {
                // The connection may be dead. It may also be slow, so this is tried only once.
                tracing::warn!(resource = self.resource.plural, "reopening a stalled watch");
                self.reopen.notify_waiters();
                self.reach(|at| at.agrees_with(census)).await;
            }
            seen = self.version();
        }
        self.position
            .send_modify(|at| at.proven = at.proven.max(census.version));
    }

    async fn reach(&self, is_reached: impl FnMut(&Position) -> bool) {
        let mut positions = self.position.subscribe();
        positions
            .wait_for(is_reached)
            .await
            .expect("the mirror holds the sender");
    }

    fn watch_is_late(&self) -> Error {
        Error::TimedOut(format!("the watch of {}", self.resource.plural))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_census_only_when_nothing_is_owed() {
        let census = Census {
            version: 90,
            newest: 50,
            count: 2,
        };
        for (version, count, agrees, case) in [
            (50, 2, true, "only progress was reported"),
            (49, 2, false, "an update is owed"),
            (50, 3, false, "a delete is owed"),
            (95, 7, true, "the watch has passed the census"),
        ] {
            let position = Position {
                version,
                proven: 0,
                count,
            };
            assert_eq!(position.agrees_with(&census), agrees, "{case}");
        }
    }
}
