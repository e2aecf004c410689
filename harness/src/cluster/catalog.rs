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
}

impl Catalog {
    /// Waits for every built-in group, since a server that has just started lists them one by one.
    pub async fn complete(api: &Api) -> Result<Self, Error> {
        let request = Request::get(API_SERVICES);
        let services = api.until("the list of APIs", request, Reply::is_ok).await?;
        let services: List<APIService> = services.read()?;
        let mut wait = Wait::until("discovery to list the built-in groups");
        loop {
            match Discovery::fetch(api).await {
                Ok(discovery) if lists_built_in_groups(&discovery, &services.items) => {
                    return Ok(Self {
                        api: api.clone(),
                        latest: Mutex::new(Arc::new(discovery)),
                    });
                }
                Ok(_) => wait.pause().await?,
                Err(error) => wait.pause().await.or(Err(error))?,
            }
        }
    }

    pub fn current(&self) -> Arc<Discovery> {
        lock(&self.latest).clone()
    }

    /// Asks the server again, for kinds that someone else may have added.
    pub async fn refresh(&self) -> Result<Arc<Discovery>, Error> {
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
            let discovery = self.refresh().await?;
            if is_wanted(&discovery) {
                return Ok(());
            }
            wait.pause().await?;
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
