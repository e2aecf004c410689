//! Reads and writes with a deadline. No read of an object comes from a cache.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use http::Method;
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout_at},
};

use super::{
    connection::{Call, Connection, JSON},
    error::Error,
    path,
};
use crate::{
    admission::{
        object::{Metadata, Object},
        resource::Resource,
    },
    sharing::{
        budget::{Allowance, Budget, Size},
        per_key::PerKey,
        rounds::Rounds,
        tenants::Tenants,
    },
};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// This is client-go's page size.
const PAGE_SIZE: usize = 500;

type Names = Arc<HashSet<String>>;

/// What all the work of the process shares.
pub struct Api {
    pub(super) connection: Connection,
    budget: Arc<Budget>,
    tenants: Tenants,
    scans: PerKey<String, Rounds<Names>>,
}

impl Api {
    /// Without a client, every lookup fails.
    pub fn new(client: Option<kube::Client>) -> Self {
        Self {
            connection: Connection::new(client),
            budget: Budget::new(),
            tenants: Tenants::default(),
            scans: PerKey::default(),
        }
    }

    /// The allowance with which a review begins.
    pub fn allowance(&self) -> Allowance {
        self.budget.small()
    }

    /// The cluster for a review, which already has an allowance for its body.
    pub fn until(&self, deadline: Instant, allowance: Allowance) -> Cluster<'_> {
        Cluster {
            api: self,
            deadline,
            allowance,
            place: OnceLock::new(),
        }
    }

    /// The cluster for a piece of background work.
    pub fn within(&self, time: Duration) -> Cluster<'_> {
        self.until(Instant::now() + time, self.allowance())
    }
}

/// The API server, for as long as one piece of work may take.
///
/// Reads of objects grow the allowance, so one piece of work makes them one after the other.
pub struct Cluster<'a> {
    api: &'a Api,
    pub deadline: Instant,
    pub allowance: Allowance,
    /// A review has this from when it first queues with others of its namespace.
    place: OnceLock<OwnedSemaphorePermit>,
}

impl Cluster<'_> {
    fn take_place(&self, namespace: &str) -> Result<(), Error> {
        if self.place.get().is_none() {
            let place = self.api.tenants.place(namespace).ok_or(Error::Crowded)?;
            self.place.get_or_init(|| place);
        }
        Ok(())
    }

    /// Lets other namespaces' work go first, ahead of a computation that the tenant can make slow.
    pub async fn give_way(&self, namespace: &str) {
        self.api.tenants.give_way(namespace).await;
    }

    /// Waits until the namespace may have one more review that looks things up.
    pub async fn take_turn(&self, namespace: &str) -> Result<Option<OwnedSemaphorePermit>, Error> {
        // The budget already bounds larger reviews, and those that have turns may wait for them.
        if self.allowance.size() > Size::Small {
            return Ok(None);
        }
        self.take_place(namespace)?;
        match timeout_at(self.deadline, self.api.tenants.turn(namespace)).await {
            Ok(turn) => Ok(Some(turn)),
            Err(_) => Err(Error::Busy),
        }
    }

    /// A view of one object, if it exists.
    pub async fn get<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, Error> {
        if !path::is_name(name) {
            return Ok(None);
        }
        self.find(&path::object(resource, namespace, name), JSON)
            .await
    }

    /// The metadata of one object, if it exists. It stays small where only the spec is large.
    pub async fn metadata(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Metadata>, Error> {
        if !path::is_name(name) {
            return Ok(None);
        }
        self.metadata_at(&path::object(resource, namespace, name))
            .await
    }

    pub(super) async fn metadata_at(&self, path: &str) -> Result<Option<Metadata>, Error> {
        let object = self.find::<Object<IgnoredAny>>(path, METADATA).await?;
        Ok(object.map(|object| object.metadata))
    }

    /// Creates an object, and gives a view of what was stored.
    pub async fn create<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        object: &(impl Serialize + Sync),
    ) -> Result<T, Error> {
        self.write(Method::POST, &path::collection(resource, namespace), object)
            .await
    }

    /// Replaces, patches or deletes an object, and gives a view of the answer.
    pub async fn change<T: DeserializeOwned>(
        &self,
        method: Method,
        resource: &Resource,
        (namespace, name): (&str, &str),
        body: &(impl Serialize + Sync),
    ) -> Result<T, Error> {
        self.write(method, &path::object(resource, namespace, name), body)
            .await
    }

    /// Shows `visit` each item of one consistent list.
    pub async fn list<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        visit: impl FnMut(T),
    ) -> Result<(), Error> {
        let collection = path::collection(resource, Some(namespace));
        self.list_pages(&collection, JSON, visit).await.map(drop)
    }

    /// The names that the objects of a namespace refer to, in a list that began after this call.
    ///
    /// Concurrent reviews share that list, so all callers must read one resource the same way.
    /// A kind that is not served has no objects.
    pub async fn referenced_names<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        reference: fn(T) -> Option<String>,
    ) -> Result<Names, Error> {
        self.take_place(namespace)?;
        let collection = path::collection(resource, Some(namespace));
        let rounds = self.api.scans.get(collection.clone(), Rounds::default);
        let shared = rounds.share_slow(|| self.scan(resource, namespace, reference));
        let shared = timeout_at(self.deadline, shared).await;
        shared.unwrap_or_else(|_| Err(Error::timed_out(&collection)))
    }

    async fn scan<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: &str,
        reference: fn(T) -> Option<String>,
    ) -> Result<Names, Error> {
        let mut names = HashSet::new();
        let listed = self.list(resource, namespace, |object| {
            names.extend(reference(object).filter(|name| path::is_name(name)));
        });
        match listed.await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(Arc::new(names)),
        }
    }

    pub(super) async fn find<T: DeserializeOwned>(
        &self,
        path: &str,
        accept: &str,
    ) -> Result<Option<T>, Error> {
        let call = self.read(path, accept);
        match self
            .in_time(path, self.api.connection.object(&call, &self.allowance))
            .await
        {
            Ok(object) => Ok(Some(object)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Reads every page of a consistent list, and gives the list's resourceVersion.
    pub(super) async fn list_pages<T: DeserializeOwned>(
        &self,
        collection: &str,
        accept: &str,
        mut visit: impl FnMut(T),
    ) -> Result<String, Error> {
        let mut token = String::new();
        loop {
            let path = format!(
                "{collection}?limit={PAGE_SIZE}&continue={}",
                path::escape(&token)
            );
            let call = self.read(&path, accept);
            let page = self
                .in_time(&path, self.api.connection.page(&call, &mut visit))
                .await?;
            if page.r#continue.is_empty() {
                return Ok(page.resource_version);
            }
            token = page.r#continue;
        }
    }

    /// Reads the metadata of a collection from a watch cache that has reached `version`.
    pub(super) async fn list_cached<T: DeserializeOwned>(
        &self,
        collection: &str,
        version: u64,
        visit: impl FnMut(T),
    ) -> Result<String, Error> {
        let path =
            format!("{collection}?resourceVersion={version}&resourceVersionMatch=NotOlderThan");
        let call = self.read(&path, METADATA_LIST);
        let page = self
            .in_time(&path, self.api.connection.page(&call, visit))
            .await?;
        Ok(page.resource_version)
    }

    /// The resourceVersion that the API server's watch cache of a resource has reached.
    pub(super) async fn cached_version(&self, resource: &Resource) -> Result<String, Error> {
        // Asking for one name in one namespace is a single lookup, and no object can have this one.
        let collection = path::collection(resource, Some("default"));
        let path = format!("{collection}?resourceVersion=0&fieldSelector=metadata.name%3D-");
        let call = self.read(&path, METADATA_LIST);
        let page = self.api.connection.empty_page(&call, &self.allowance);
        Ok(self.in_time(&path, page).await?.resource_version)
    }

    fn read<'a>(&self, path: &'a str, accept: &'a str) -> Call<'a> {
        Call {
            method: Method::GET,
            path,
            accept,
            body: Bytes::new(),
            deadline: self.deadline,
        }
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &(impl Serialize + Sync),
    ) -> Result<T, Error> {
        let body = serde_json::to_vec(body).map_err(|error| Error::failed(path, &error))?;
        let call = Call {
            method,
            body: body.into(),
            ..self.read(path, JSON)
        };
        self.in_time(path, self.api.connection.object(&call, &self.allowance))
            .await
    }

    /// Ends a request at the deadline, and logs any failure that callers do not expect.
    async fn in_time<T>(
        &self,
        path: &str,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        // Boxing keeps the futures of the many reviews that make no request small.
        let result = timeout_at(self.deadline, Box::pin(request)).await;
        let result = result.unwrap_or_else(|_| Err(Error::timed_out(path)));
        if let Err(error) = &result
            && !error.is_not_found()
            && !error.is_conflict()
        {
            tracing::warn!(%error, "a request to the API server failed");
        }
        result
    }
}
