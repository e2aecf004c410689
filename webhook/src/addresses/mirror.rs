//! Follows one resource by list and watch, and catches up with the API server on demand.
//!
//! A watch cannot be asked whether it is up to date, and a list costs too much for each decision. Two cheap reads
//! stand in: a consistent count, which shows missed creates and deletes, and the version of the API server's watch
//! cache, which shows missed updates.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use futures::TryStreamExt;
use http::Method;
use kube::core::WatchEvent;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::{
    sync::{Mutex, Notify, watch},
    time::{Instant, timeout, timeout_at},
};

use crate::{
    causes,
    cluster::{Cluster, Error, METADATA_LIST, Page},
    kinds::Resource,
};

/// The server ends each watch after this long, so a longer one is a dead connection.
const WATCH_SECONDS: u64 = 120;
const LIST_TIME: Duration = Duration::from_mins(1);
const FAILURE_PAUSE: Duration = Duration::from_millis(250);
/// A create that waits for the watch must still get its answer.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A watch that is this late with a known change is taken for lost.
const LOST_AFTER: Duration = Duration::from_secs(1);
/// The watch cache's version also moves without an event, so the wait for one must end.
const EVENT_GRACE: Duration = Duration::from_millis(50);

pub trait Versioned: DeserializeOwned + Clone + Send + 'static {
    fn resource_version(&self) -> &str;

    fn version(&self) -> u64 {
        number(self.resource_version())
    }
}

/// Kubernetes defines the resourceVersions of one resource as decimal numbers that grow.
fn number(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or_default()
}

pub enum Change<T> {
    Put(T),
    Gone(T),
    All(Vec<T>, u64),
}

#[derive(Clone, Copy, Default)]
struct Position {
    /// Zero until the first list.
    version: u64,
    count: usize,
    /// How many watches the server has accepted.
    watches: u64,
}

#[derive(Default)]
struct Rounds {
    completed: u64,
    /// A version of the watch cache whose events have had their time to arrive.
    settled: u64,
}

pub struct Mirror {
    resource: Resource,
    namespace: Option<String>,
    position: watch::Sender<Position>,
    relist: Notify,
    reopen: Notify,
    started: AtomicU64,
    rounds: Mutex<Rounds>,
}

impl Mirror {
    pub fn new(resource: Resource, namespace: Option<String>) -> Self {
        let (position, relist, reopen, started, rounds) = Default::default();
        Self {
            resource,
            namespace,
            position,
            relist,
            reopen,
            started,
            rounds,
        }
    }

    pub fn version(&self) -> u64 {
        self.position.borrow().version
    }

    pub fn is_loaded(&self) -> bool {
        self.version() > 0
    }

    /// Reports every change to `apply`, for ever.
    pub async fn follow<T: Versioned>(&self, client: &kube::Client, apply: impl Fn(Change<T>)) {
        let mut pause = FAILURE_PAUSE;
        loop {
            let start = Instant::now();
            let watches = async {
                self.list(client, &apply)
                    .await
                    .map_err(|error| error.to_string())?;
                tokio::select! {
                    () = self.relist.notified() => Ok(()),
                    error = self.watch(client, &apply) => Err(error),
                }
            };
            if let Err::<(), String>(error) = watches.await {
                tracing::warn!(
                    resource = self.resource.plural,
                    error,
                    "the watch failed, and starts over"
                );
                // Each try lists everything, so failures in a row slow down.
                pause = if start.elapsed() > LONGEST_PAUSE {
                    FAILURE_PAUSE
                } else {
                    LONGEST_PAUSE.min(pause * 2)
                };
                tokio::time::sleep(pause).await;
            }
        }
    }

    async fn list<T: Versioned>(
        &self,
        client: &kube::Client,
        apply: impl Fn(Change<T>),
    ) -> Result<(), Error> {
        let cluster = Cluster {
            client: Some(client),
            deadline: Instant::now() + LIST_TIME,
        };
        let mut items = Vec::new();
        let keep = |item| {
            items.push(item);
            true
        };
        let version = number(
            &cluster
                .list(&self.resource, self.namespace.as_deref(), keep)
                .await?,
        );
        let count = items.len();
        apply(Change::All(items, version));
        self.position
            .send_modify(|position| (position.version, position.count) = (version, count));
        Ok(())
    }

    /// Watches, and resumes each time the server ends a watch, until that fails.
    async fn watch<T: Versioned>(
        &self,
        client: &kube::Client,
        apply: impl Fn(Change<T>),
    ) -> String {
        let once = async || -> Result<(), kube::Error> {
            let path = format!(
                "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
                self.resource.collection(self.namespace.as_deref()),
                self.version()
            );
            let request = http::Request::get(path)
                .body(Vec::new())
                .map_err(kube::Error::HttpError)?;
            let mut events = std::pin::pin!(client.request_events::<T>(request).await?);
            self.position.send_modify(|position| position.watches += 1);
            while let Some(event) = events.try_next().await? {
                let (version, growth, change) = match event {
                    WatchEvent::Added(item) => (item.version(), 1, Some(Change::Put(item))),
                    WatchEvent::Modified(item) => (item.version(), 0, Some(Change::Put(item))),
                    WatchEvent::Deleted(item) => (item.version(), -1, Some(Change::Gone(item))),
                    WatchEvent::Bookmark(mark) => {
                        (number(&mark.metadata.resource_version), 0, None)
                    }
                    WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
                };
                change.into_iter().for_each(&apply);
                self.position.send_modify(|position| {
                    position.version = position.version.max(version);
                    position.count = position.count.saturating_add_signed(growth);
                });
            }
            Ok(())
        };
        loop {
            let earliest_resume = Instant::now() + FAILURE_PAUSE;
            let ended = tokio::select! {
                () = self.reopen.notified() => continue,
                ended = timeout(Duration::from_secs(WATCH_SECONDS + 10), once()) => ended,
            };
            match ended {
                Ok(Ok(())) => tokio::time::sleep_until(earliest_resume).await,
                Ok(Err(error)) => return causes(&error),
                Err(_) => return "the connection went silent".into(),
            }
        }
    }

    /// Waits for the creates, deletes and updates that came before this call. Any `namespace` will do.
    pub async fn catch_up(&self, cluster: Cluster<'_>, namespace: &str) -> Result<(), Error> {
        self.round(cluster, Some(namespace)).await
    }

    /// Waits for the creates and deletes that came before this call.
    pub async fn catch_up_count(&self, cluster: Cluster<'_>) -> Result<(), Error> {
        self.round(cluster, None).await
    }

    async fn round(
        &self,
        cluster: Cluster<'_>,
        probe_namespace: Option<&str>,
    ) -> Result<(), Error> {
        let late = |_| Error::TimedOut(format!("the watch of {}", self.resource.plural));
        let arrival = self.started.load(Ordering::SeqCst);
        let mut rounds = timeout_at(cluster.deadline, self.rounds.lock())
            .await
            .map_err(late)?;
        // A round that began after this call serves it too, so a burst of requests shares a few rounds.
        if rounds.completed > arrival {
            return Ok(());
        }
        let round = self.started.fetch_add(1, Ordering::SeqCst) + 1;

        let page = self
            .page(cluster, self.namespace.as_deref(), "limit=1")
            .await?;
        let version = number(&page.metadata.resource_version);
        let rest = if page.metadata.r#continue.is_empty() {
            Some(0)
        } else {
            page.metadata.remaining_item_count
        };
        let count = rest.map(|rest| rest + page.items.map_or(0, |items| items.len()));
        let counted = |at: &Position| {
            at.version >= version || (at.version > 0 && count.is_none_or(|n| n == at.count))
        };
        if timeout(LOST_AFTER, self.reach(counted)).await.is_err() {
            self.relist.notify_waiters();
            timeout_at(cluster.deadline, self.reach(counted))
                .await
                .map_err(late)?;
        }

        if probe_namespace.is_some() {
            // Asking for one name in one namespace is a single lookup in the cache.
            let page = self
                .page(
                    cluster,
                    probe_namespace,
                    "resourceVersion=0&fieldSelector=metadata.name%3D-",
                )
                .await?;
            let cached = number(&page.metadata.resource_version).min(version);
            let has_it = |at: &Position| at.version >= cached;
            if cached > rounds.settled && timeout(EVENT_GRACE, self.reach(has_it)).await.is_err() {
                // Either there was no event, or the connection is dead. A new watch replays what it missed at once.
                let watches = self.position.borrow().watches;
                self.reopen.notify_one();
                timeout_at(cluster.deadline, self.reach(|at| at.watches > watches))
                    .await
                    .map_err(late)?;
                let _ = timeout(EVENT_GRACE, self.reach(has_it)).await;
                rounds.settled = cached;
            }
        }
        rounds.completed = round;
        Ok(())
    }

    async fn page(
        &self,
        cluster: Cluster<'_>,
        namespace: Option<&str>,
        query: &str,
    ) -> Result<Page<IgnoredAny>, Error> {
        cluster
            .call(
                Method::GET,
                &format!("{}?{query}", self.resource.collection(namespace)),
                METADATA_LIST,
                None,
            )
            .await
    }

    async fn reach(&self, wanted: impl FnMut(&Position) -> bool) {
        let _ = self.position.subscribe().wait_for(wanted).await;
    }
}
