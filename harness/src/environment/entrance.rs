//! Finds a way by which the API server reaches the tap.

use std::{sync::Arc, time::Duration};

use super::install::Error;
use crate::{
    cluster::{
        Cluster, Route,
        barriers::{Beacon, Markers, registrations},
    },
    hooks::{routing::Router, tap::Tap},
    host::{pki::Authority, runtime::Poll},
    k8s::object::VALIDATING,
    project::{Project, config::WebhookConfig},
};

/// Each candidate may take a second for each probe, so this allows several probes.
const ROUTE_TIME: Duration = Duration::from_secs(10);
/// A Service that works at all does so within milliseconds.
const SERVICE_TIME: Duration = Duration::from_secs(2);
/// With this flag, which k3s sets, the API server refuses an ExternalName Service.
const AGGREGATOR_ROUTING: &str = "enable-aggregator-routing";

/// All that opening the tap takes.
pub struct Entrance<'a> {
    pub tap: &'a Arc<Tap>,
    pub authority: &'a Authority,
    pub cluster: &'a Cluster,
    pub markers: &'a Markers,
    pub project: &'a Project,
}

impl Entrance<'_> {
    /// Opens the tap on the first route by which the API server reaches it, and on no other.
    pub async fn open(&self) -> Result<Router, Error> {
        let mut router = self.by_url().await?;
        let config = &self.project.config;
        if !config.webhooks.iter().any(WebhookConfig::has_account) {
            return Ok(router);
        }
        let mut flags = config.api_server_args.iter();
        let is_ours = self.cluster.is_ours && !self.cluster.is_complete();
        if is_ours && !flags.any(|flag| flag.contains(AGGREGATOR_ROUTING)) {
            // The Service is stored and proven with the registrations, which takes no extra time.
            router.use_service();
        } else if self.project.has_self_managing_server() {
            router.use_service();
            self.markers.write(router.service()).await?;
            let candidate = std::slice::from_ref(&router);
            if self
                .first_reached(candidate, "service", SERVICE_TIME)
                .await?
                .is_none()
            {
                tracing::debug!("the API server does not follow an ExternalName Service");
                router.use_urls();
            }
        }
        Ok(router)
    }

    async fn by_url(&self) -> Result<Router, Error> {
        let routes = &self.cluster.routes;
        if let [route] = &routes[..]
            && self.cluster.shares_loopback()
        {
            return self.listen(route).map_err(Error::Listen);
        }
        let mut candidates = Vec::new();
        for route in routes {
            match self.listen(route) {
                Ok(router) => candidates.push(router),
                // Under Docker Desktop the bridge's gateway is no address of this machine.
                Err(error) => tracing::debug!(?route, %error, "cannot listen on a route"),
            }
        }
        let Some(index) = self.first_reached(&candidates, "route", ROUTE_TIME).await? else {
            let hosts: Vec<_> = routes.iter().map(|route| &*route.host).collect();
            return Err(Error::Unreachable(hosts.join(", ")));
        };
        Ok(candidates.swap_remove(index))
    }

    fn listen(&self, route: &Route) -> std::io::Result<Router> {
        Router::open(self.tap, route, self.authority, &self.markers.name)
    }

    /// Registers a hook for each candidate, and gives the index of the first that is called.
    async fn first_reached(
        &self,
        candidates: &[Router],
        label: &str,
        limit: Duration,
    ) -> Result<Option<usize>, Error> {
        if candidates.is_empty() {
            return Ok(None);
        }
        let markers = self.markers;
        let names: Vec<_> = (0..candidates.len())
            .map(|index| format!("{label}-{index}"))
            .collect();
        let hooks: Vec<_> = std::iter::zip(&names, candidates)
            .map(|(name, candidate)| registrations::marker_hook(markers, name, candidate))
            .collect();
        let registration = registrations::registration(markers, VALIDATING, "", &hooks);
        markers.write(registration).await?;

        let poll = Poll::within(limit);
        loop {
            let probe = markers.probe(&markers.name, Markers::FIRST_NUMBER);
            markers.api.send(probe).await?;
            let reached =
                std::iter::zip(&names, candidates).position(|(name, one)| one.has_seen(name));
            if reached.is_some() || !poll.again().await {
                return Ok(reached);
            }
        }
    }
}
