//! The background work: feeding the ledger, and removing spent claims and, if asked, finalizers.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use futures::StreamExt;
use http::Method;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{sync::Notify, time::Instant};

use super::{Addresses, Holder, claim::Lease, ledger::Balancer, mirror::Change};
use crate::{
    cluster::{self, Cluster, JSON},
    kinds::load_balancer::{BALANCERS, FINALIZER},
};

const SWEEP_PERIOD: Duration = Duration::from_secs(1);
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// Enough to keep up with a namespace's deletion, without crowding out the hooks' own requests.
const CONCURRENT_SWEEPS: usize = 4;

fn cluster(client: &kube::Client) -> Cluster<'_> {
    Cluster {
        client: Some(client),
        deadline: Instant::now() + REQUEST_TIME,
    }
}

fn awaits_finalizer(balancer: &Balancer) -> Option<usize> {
    balancer.metadata.deletion_timestamp.as_ref()?;
    balancer
        .metadata
        .finalizers
        .iter()
        .position(|finalizer| finalizer == FINALIZER)
}

impl Addresses {
    /// Runs for ever.
    pub async fn keep_up(&self, client: &kube::Client) {
        let (terminating, wake) = (Mutex::new(HashSet::new()), Notify::new());
        let terminating = || terminating.lock().unwrap_or_else(PoisonError::into_inner);
        let notice = |balancer: &Balancer| {
            if self.remove_finalizers && awaits_finalizer(balancer).is_some() {
                terminating().insert(Holder::new(
                    &balancer.metadata.namespace,
                    &balancer.metadata.name,
                ));
                wake.notify_one();
            }
        };
        let balancers = self.balancers.follow(client, |change| match change {
            Change::Put(balancer) => {
                self.ledger().put_balancer(&balancer);
                notice(&balancer);
            }
            Change::Gone(balancer) => self.ledger().forget_balancer(&balancer),
            Change::All(balancers, _) => {
                self.ledger().replace_balancers(&balancers);
                balancers.iter().for_each(notice);
            }
        });
        let leases = self.leases.follow(client, |change: Change<Lease>| {
            let mut ledger = self.ledger();
            match change {
                Change::Put(lease) => lease
                    .claim()
                    .into_iter()
                    .for_each(|claim| ledger.put_claim(claim)),
                Change::Gone(lease) => lease
                    .claim()
                    .iter()
                    .for_each(|c| ledger.forget_claim(c.address, c.version)),
                Change::All(leases, version) => {
                    ledger
                        .replace_claims(leases.iter().filter_map(Lease::claim).collect(), version);
                }
            }
        });
        let finalizers = async {
            loop {
                let _ = tokio::time::timeout(SWEEP_PERIOD, wake.notified()).await;
                let waiting = std::mem::take(&mut *terminating());
                for holder in waiting {
                    if remove_finalizer(cluster(client), &holder).await.is_err() {
                        terminating().insert(holder);
                    }
                }
            }
        };
        tokio::join!(balancers, leases, finalizers, self.sweep(client));
    }

    async fn sweep(&self, client: &kube::Client) {
        loop {
            tokio::time::sleep(SWEEP_PERIOD).await;
            let spent = if self.is_ready() {
                self.ledger().expire()
            } else {
                Vec::new()
            };
            futures::stream::iter(spent)
                .for_each_concurrent(CONCURRENT_SWEEPS, |claim| async move {
                    if let Ok(false) = claim.holder.has(cluster(client), claim.address).await {
                        self.release(cluster(client), &claim).await;
                    }
                })
                .await;
        }
    }
}

async fn remove_finalizer(cluster: Cluster<'_>, holder: &Holder) -> Result<(), cluster::Error> {
    let Some(balancer) = cluster
        .get::<Balancer>(&BALANCERS, &holder.namespace, &holder.name)
        .await?
    else {
        return Ok(());
    };
    if let Some(index) = awaits_finalizer(&balancer) {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": balancer.metadata.resource_version},
            {"op": "remove", "path": format!("/metadata/finalizers/{index}")},
        ]);
        let path = BALANCERS.path(&holder.namespace, &holder.name);
        cluster
            .call::<IgnoredAny>(Method::PATCH, &path, JSON, Some(&patch))
            .await?;
    }
    Ok(())
}
