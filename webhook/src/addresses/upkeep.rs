//! The background work: feeding the ledger, and removing spent claims and, if asked, finalizers.

use std::{
    collections::HashSet,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{StreamExt, stream};
use http::Method;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{sync::Notify, time::sleep};

use super::{
    balancer::Balancer,
    claim::{Holder, Lease},
    register::Register,
};
use crate::cluster::{
    error::Error,
    lookups::{Api, Cluster},
    mirror::Change,
};

const SWEEP_PERIOD: Duration = Duration::from_secs(1);
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// Enough to keep up with a namespace's deletion, without crowding out the hooks' own requests.
const CONCURRENT_SWEEPS: usize = 4;

/// What happens to EPIC's finalizer on a deleted LoadBalancer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Finalizers {
    /// Its controller removes it.
    Leave,
    /// The cluster has no such controller.
    Remove,
}

/// Runs for ever.
pub(super) async fn run(register: &Register, api: &Api, finalizers: Finalizers) {
    let terminating = Terminating::default();
    let balancers = register.balancers.follow(api, |change| {
        if finalizers == Finalizers::Remove {
            terminating.notice(&change);
        }
        record_balancers(register, change);
    });
    let leases = register
        .leases
        .follow(api, |change| record_leases(register, change));
    tokio::join!(
        balancers,
        leases,
        sweep(register, api),
        terminating.finalize(register, api)
    );
}

fn record_balancers(register: &Register, change: Change<Balancer>) {
    let mut ledger = register.ledger();
    match change {
        Change::Put(balancer) => ledger.put_balancer(&balancer),
        Change::Gone(balancer) => ledger.forget_balancer(&balancer),
        Change::All(balancers, _) => ledger.replace_balancers(&balancers),
    }
}

fn record_leases(register: &Register, change: Change<Lease>) {
    let mut ledger = register.ledger();
    match change {
        Change::Put(lease) => {
            if let Some(claim) = lease.claim() {
                ledger.put_claim(claim);
            }
        }
        Change::Gone(lease) => {
            if let Some(claim) = lease.claim() {
                ledger.forget_claim(claim.address, claim.version);
            }
        }
        Change::All(leases, version) => {
            ledger.replace_claims(leases.iter().filter_map(Lease::claim).collect(), version);
        }
    }
}

/// Deletes the claims that have run out.
async fn sweep(register: &Register, api: &Api) {
    loop {
        sleep(SWEEP_PERIOD).await;
        // Until both lists are in, every claim would look unused.
        if !register.is_loaded() {
            continue;
        }
        let spent = register.ledger().expire();
        let releases =
            stream::iter(spent).for_each_concurrent(CONCURRENT_SWEEPS, |claim| async move {
                if let Err(error) = register.release(&api.within(REQUEST_TIME), &claim).await {
                    tracing::debug!(%error, "a spent claim stays until the next sweep");
                }
            });
        releases.await;
    }
}

/// The deleted LoadBalancers that wait for EPIC's finalizer to go.
#[derive(Default)]
struct Terminating {
    holders: Mutex<HashSet<Holder>>,
    added: Notify,
}

impl Terminating {
    fn holders(&self) -> MutexGuard<'_, HashSet<Holder>> {
        self.holders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn notice(&self, change: &Change<Balancer>) {
        let stored = match change {
            Change::Put(balancer) => std::slice::from_ref(balancer),
            Change::All(balancers, _) => balancers,
            Change::Gone(_) => &[],
        };
        for balancer in stored
            .iter()
            .filter(|balancer| balancer.awaited_finalizer.is_some())
        {
            self.holders().insert(balancer.holder.clone());
            self.added.notify_one();
        }
    }

    async fn finalize(&self, register: &Register, api: &Api) {
        loop {
            tokio::select! {
                () = self.added.notified() => {}
                () = sleep(SWEEP_PERIOD) => {}
            }
            let waiting = std::mem::take(&mut *self.holders());
            for holder in waiting {
                let cluster = api.within(REQUEST_TIME);
                if let Err(error) = remove_finalizer(register, &cluster, &holder).await {
                    tracing::debug!(%error, "a finalizer stays until the next try");
                    self.holders().insert(holder);
                }
            }
        }
    }
}

async fn remove_finalizer(
    register: &Register,
    cluster: &Cluster<'_>,
    holder: &Holder,
) -> Result<(), Error> {
    let Some(balancer) = register.balancer(cluster, holder).await? else {
        return Ok(());
    };
    let Some(index) = balancer.awaited_finalizer else {
        return Ok(());
    };
    // The version makes the patch fail if the finalizers have moved since.
    let version = balancer.version.to_string();
    let patch = json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
        {"op": "remove", "path": format!("/metadata/finalizers/{index}")},
    ]);
    let object = (holder.namespace.as_str(), holder.name.as_str());
    let _: IgnoredAny = cluster
        .change(Method::PATCH, &register.resource, object, &patch)
        .await?;
    Ok(())
}
