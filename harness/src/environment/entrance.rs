//! The port by which the API server reaches the tap, and finding one that it can reach.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{ByteString, api::admissionregistration::v1::WebhookClientConfig};

use super::install::Error;
use crate::{
    cluster::{
        Cluster, Route,
        barriers::{Beacon, Markers, registrations},
    },
    hooks::tap::{Listener, Tap},
    host::{pki::Authority, runtime::Poll},
    k8s::object::VALIDATING,
};

/// Each candidate may take a second for each probe, so this allows several probes.
const ROUTE_TIME: Duration = Duration::from_secs(10);

pub struct Entrance {
    pub listener: Listener,
    tap: Arc<Tap>,
    /// The run's authority, as PEM.
    authority: String,
}

impl Entrance {
    /// Opens the tap on the first route by which the API server reaches it, and on no other.
    pub async fn open(
        tap: &Arc<Tap>,
        authority: &Authority,
        cluster: &Cluster,
        markers: &Markers,
    ) -> Result<Self, Error> {
        if let ([route], true) = (&cluster.routes[..], cluster.is_ours) {
            return Self::on(route, tap, authority).map_err(Error::Listen);
        }
        let mut candidates = Vec::new();
        for route in &cluster.routes {
            match Self::on(route, tap, authority) {
                Ok(entrance) => candidates.push(entrance),
                // Under Docker Desktop the bridge's gateway is no address of this machine.
                Err(error) => tracing::debug!(?route, %error, "cannot listen on a route"),
            }
        }
        let Some(index) = first_reached(&candidates, markers).await? else {
            let hosts: Vec<_> = cluster.routes.iter().map(|route| &*route.host).collect();
            return Err(Error::Unreachable(hosts.join(", ")));
        };
        Ok(candidates.swap_remove(index))
    }

    fn on(route: &Route, tap: &Arc<Tap>, authority: &Authority) -> std::io::Result<Self> {
        Ok(Self {
            listener: tap.listen(route, authority)?,
            tap: tap.clone(),
            authority: authority.pem(),
        })
    }

    /// How a hook reaches one of the tap's paths.
    pub fn leading_to(&self, path: &str) -> WebhookClientConfig {
        WebhookClientConfig {
            url: Some(format!("{}{path}", self.listener.base)),
            ca_bundle: Some(ByteString(self.authority.clone().into_bytes())),
            service: None,
        }
    }
}

impl Beacon for Entrance {
    fn client_config(&self, name: &str) -> WebhookClientConfig {
        self.leading_to(&format!("/marker/{name}"))
    }

    fn has_seen(&self, name: &str) -> bool {
        self.tap.has_seen(name)
    }
}

/// Registers a hook for each candidate, and gives the index of the first that is called.
async fn first_reached(candidates: &[Entrance], markers: &Markers) -> Result<Option<usize>, Error> {
    if candidates.is_empty() {
        return Ok(None);
    }
    let names: Vec<_> = (0..candidates.len())
        .map(|index| format!("route-{index}"))
        .collect();
    let hooks: Vec<_> = std::iter::zip(&names, candidates)
        .map(|(name, candidate)| registrations::marker_hook(markers, name, candidate))
        .collect();
    let registration = registrations::registration(markers, VALIDATING, "", &hooks);
    markers.write(registration).await?;

    let poll = Poll::within(ROUTE_TIME);
    loop {
        let probe = markers.probe(&markers.name, Markers::FIRST_NUMBER);
        markers.api.send(probe).await?;
        let reached = std::iter::zip(&names, candidates).position(|(name, one)| one.has_seen(name));
        if reached.is_some() || !poll.again().await {
            return Ok(reached);
        }
    }
}
