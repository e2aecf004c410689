//! The latest discovery, kept for all who look up kinds.

use std::sync::{Arc, Mutex};

use k8s_openapi::{List, kube_aggregator::pkg::apis::apiregistration::v1::APIService};
use kube::ResourceExt;

use super::{
    client::{Api, Error, Reply, Request},
    discovery::Discovery,
    wait::Wait,
};
use crate::host::runtime::lock;

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
/// Its value is `onstart` on the APIService of each group that is built in.
const AUTOMANAGED: &str = "kube-aggregator.kubernetes.io/automanaged";

pub struct Catalog {
    api: Api,
    latest: Mutex<Arc<Discovery>>,
    /// Fetches take turns, so that an older answer cannot replace a newer one.
    fetching: tokio::sync::Mutex<()>,
}

impl Catalog {
    /// A catalog that lists nothing yet.
    pub fn new(api: &Api) -> Self {
        Self {
            api: api.clone(),
            latest: Mutex::default(),
            fetching: tokio::sync::Mutex::default(),
        }
    }

    /// Waits for every built-in group, since a server that has just started lists them one by one.
    pub async fn await_built_in(&self) -> Result<(), Error> {
        let request = Request::get(API_SERVICES);
        let services = self.api.until("the list of APIs", request, Reply::is_ok);
        let services: List<APIService> = services.await?.read()?;
        let listed = self.until("discovery to list the built-in groups", |discovery| {
            !discovery.0.is_empty() && lists_built_in_groups(discovery, &services.items)
        });
        listed.await
    }

    pub fn current(&self) -> Arc<Discovery> {
        lock(&self.latest).clone()
    }

    /// Asks the server again, for kinds that someone else may have added.
    pub async fn refresh(&self) -> Result<Arc<Discovery>, Error> {
        let _turn = self.fetching.lock().await;
        let fetched = Arc::new(Discovery::fetch(&self.api).await?);
        *lock(&self.latest) = fetched.clone();
        Ok(fetched)
    }

    /// Asks the server again until discovery is as wanted. `what` names what is waited for.
    pub async fn until(
        &self,
        what: &str,
        is_wanted: impl Fn(&Discovery) -> bool,
    ) -> Result<(), Error> {
        if is_wanted(&self.current()) {
            return Ok(());
        }
        let mut wait = Wait::until(what);
        loop {
            match self.refresh().await {
                Ok(discovery) if is_wanted(&discovery) => return Ok(()),
                Ok(_) => wait.pause().await?,
                // A server that is starting refuses discovery for a moment.
                Err(error @ Error::Refused { .. }) => wait.pause().await.or(Err(error))?,
                Err(error) => return Err(error),
            }
        }
    }
}

fn lists_built_in_groups(discovery: &Discovery, services: &[APIService]) -> bool {
    services
        .iter()
        .filter(|service| service.labels().get(AUTOMANAGED).map(String::as_str) == Some("onstart"))
        .filter_map(|service| service.spec.as_ref())
        .all(|spec| {
            let group = spec.group.as_deref().unwrap_or_default();
            discovery.serves(group, spec.version.as_deref().unwrap_or_default())
        })
}
