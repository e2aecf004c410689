//! What the hooks ask for: an address to pick, to make sure of, or to give back.

use std::time::Duration;

use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};

use super::{
    claim::{Claim, Holder, Stage, Write},
    error::Error,
    prefix::{NamedPool, Prefixes},
    register::{Intent, Outcome, Register},
    upkeep,
};
use crate::{
    admission::resource::Resource,
    cluster::{
        self,
        lookups::{Api, Cluster},
    },
    sharing::{per_key::PerKey, rounds::Rounds},
    values::pool::Address,
};

/// A real create reaches its validating hook within milliseconds. A pick that is older than this
/// has failed elsewhere or was forged, and gives way when its pool has nothing else.
const PICK_GRACE: Duration = Duration::from_secs(2);
/// A pick tries for the lowest free address this often. A replica that is farther from the API
/// server than a busy one would lose that race every time, so after that it aims further ahead.
const TRIES_FOR_LOWEST: usize = 6;

/// Where the allocator finds its objects.
pub struct Settings<'a> {
    pub balancers: Resource,
    pub prefixes: Resource,
    pub pool_namespace: &'a str,
    pub claim_namespace: &'a str,
}

pub struct Allocator {
    prefixes: Prefixes,
    register: Register,
    /// Racing creates of one name pick in turn, so that they get one address.
    pickers: PerKey<Holder, Mutex<()>>,
    pool_lists: Rounds<Vec<NamedPool>>,
}

/// Keeps this replica's other requests off an address while one of them tries for it.
struct Reservation<'a> {
    register: &'a Register,
    address: Address,
    known: Option<Claim>,
    intent: Intent<'static>,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.register.ledger().unreserve(self.address);
    }
}

/// What the ledger has for a request.
enum Offer {
    Free(Address),
    /// Only somebody else's pick is left, which gives way at this time.
    Picked(Address, Instant),
    Nothing,
}

impl Allocator {
    pub fn new(settings: &Settings) -> Self {
        Self {
            prefixes: Prefixes {
                resource: settings.prefixes,
                namespace: settings.pool_namespace.to_owned(),
            },
            register: Register::new(settings.balancers, settings.claim_namespace),
            pickers: PerKey::default(),
            pool_lists: Rounds::default(),
        }
    }

    /// Follows the LoadBalancers and their claims, for ever. No address is given out without it.
    pub async fn keep_up(&self, api: &Api, finalizers: upkeep::Finalizers) {
        upkeep::run(&self.register, api, finalizers).await;
    }

    pub fn is_ready(&self) -> bool {
        self.register.is_loaded()
    }

    pub async fn pool(&self, cluster: &Cluster<'_>, name: &str) -> Result<NamedPool, Error> {
        self.prefixes.pool(cluster, name).await
    }

    /// Each pool, with the number of its addresses that are taken.
    pub async fn usage(
        &self,
        cluster: &Cluster<'_>,
    ) -> Result<Vec<(NamedPool, u128)>, cluster::error::Error> {
        let pools = self.pool_lists.share(self.prefixes.pools(cluster)).await?;
        let ledger = self.register.ledger();
        let mut usage = Vec::new();
        for pool in pools {
            let taken = ledger.taken_in(pool.addresses);
            usage.push((pool, taken));
        }
        Ok(usage)
    }

    /// The address that `holder` would get now. It takes nothing.
    pub async fn preview(
        &self,
        cluster: &Cluster<'_>,
        pool: &NamedPool,
        holder: &Holder,
    ) -> Result<Address, Error> {
        self.register.balancers.catch_up_with_cache(cluster).await?;
        if let Offer::Free(address) = self.offer(pool, holder) {
            return Ok(address);
        }
        // A refusal must not rest on an address that was freed an instant ago.
        tokio::try_join!(
            self.register.balancers.catch_up_with_storage(cluster),
            self.register.leases.catch_up_with_storage(cluster),
        )?;
        self.await_offer(cluster, pool, holder).await
    }

    /// Claims the lowest free address, or the one that `holder` has. It follows [`Self::preview`].
    pub async fn pick(
        &self,
        cluster: &Cluster<'_>,
        pool: &NamedPool,
        holder: &Holder,
    ) -> Result<Address, Error> {
        if !holder.is_storable() {
            return Err(Error::Unstorable);
        }
        let picker = self.pickers.get(holder.clone(), Mutex::default);
        let _turn = picker.lock().await;

        // Lost addresses stay reserved, so that each try makes progress even if the watches lag.
        let mut lost = Vec::new();
        loop {
            let Some(mut reservation) = self.reserve(pool, holder, lead_after(lost.len())) else {
                self.await_offer(cluster, pool, holder).await?;
                continue;
            };
            let (address, known) = (reservation.address, reservation.known.take());
            match self
                .register
                .take(cluster, address, known, holder, reservation.intent)
                .await?
            {
                Outcome::Won => return Ok(address),
                Outcome::Held => lost.push(reservation),
            }
        }
    }

    fn offer(&self, pool: &NamedPool, holder: &Holder) -> Offer {
        let ledger = self.register.ledger();
        if let Some(address) = ledger.next(pool.addresses, holder, 0) {
            return Offer::Free(address);
        }
        match ledger.oldest_pick(pool.addresses) {
            Some(pick) => Offer::Picked(pick.address, pick.seen + PICK_GRACE),
            None => Offer::Nothing,
        }
    }

    /// Waits, where only picks are left, until one gives way or all have been confirmed.
    async fn await_offer(
        &self,
        cluster: &Cluster<'_>,
        pool: &NamedPool,
        holder: &Holder,
    ) -> Result<Address, Error> {
        loop {
            match self.offer(pool, holder) {
                Offer::Free(address) => return Ok(address),
                Offer::Picked(address, time) if time <= Instant::now() => return Ok(address),
                Offer::Picked(_, time) if time < cluster.deadline => sleep_until(time).await,
                Offer::Picked(..) | Offer::Nothing => {
                    return Err(Error::PoolFull(pool.name.clone()));
                }
            }
        }
    }

    /// Reserves a free address, or else a pick that gives way, in one step.
    fn reserve(&self, pool: &NamedPool, holder: &Holder, lead: u128) -> Option<Reservation<'_>> {
        let mut ledger = self.register.ledger();
        let (address, intent) = if let Some(free) = ledger.next(pool.addresses, holder, lead) {
            (free, Intent::Pick)
        } else {
            let oldest = ledger.oldest_pick(pool.addresses);
            let pick = oldest.filter(|pick| pick.seen.elapsed() >= PICK_GRACE)?;
            (pick.address, Intent::Supplant(pick.version))
        };
        ledger.reserve(address);
        Some(Reservation {
            register: &self.register,
            address,
            known: ledger.claim(address).cloned(),
            intent,
        })
    }

    /// Makes sure that `write` may store `address`. A dry run has no write, and only checks.
    pub async fn secure(
        &self,
        cluster: &Cluster<'_>,
        address: Address,
        holder: &Holder,
        write: Option<&Write>,
    ) -> Result<(), Error> {
        if !holder.is_storable() || write.is_some_and(|write| !write.is_storable()) {
            return Err(Error::Unstorable);
        }
        let known = self.register.read(cluster, address).await?;

        // This finds the LoadBalancers that have no claim.
        self.register.balancers.catch_up_with_cache(cluster).await?;
        let holders = self.register.ledger().holders(address).to_vec();
        for other in holders.iter().filter(|other| *other != holder) {
            if self.register.is_stored(cluster, other, address).await? {
                return Err(Error::Held);
            }
        }

        let intent = write.map_or(Intent::Check, Intent::Store);
        if self
            .register
            .take(cluster, address, known, holder, intent)
            .await?
            == Outcome::Held
        {
            return Err(Error::Held);
        }
        if write.is_some() {
            // A later hook may have replaced the address that was picked.
            self.release_picks(cluster, holder, Some(address)).await;
        }
        Ok(())
    }

    /// Gives back what a refused create had picked, which is most likely its own `address`.
    pub async fn give_back(
        &self,
        cluster: &Cluster<'_>,
        holder: &Holder,
        address: Option<Address>,
    ) {
        // Another replica may have made the pick so lately that the watch has not shown it.
        if let Some(address) = address
            && let Err(error) = self.register.read(cluster, address).await
        {
            tracing::warn!(%error, "cannot look for a refused create's claim, which will expire");
        }
        self.release_picks(cluster, holder, None).await;
    }

    async fn release_picks(&self, cluster: &Cluster<'_>, holder: &Holder, keep: Option<Address>) {
        let picks: Vec<Claim> = (self.register.ledger().unused_claims())
            .filter(|claim| claim.holder == *holder && claim.stage == Stage::Picked)
            .filter(|claim| Some(claim.address) != keep)
            .cloned()
            .collect();
        for pick in picks {
            if let Err(error) = self.register.release(cluster, &pick).await {
                tracing::warn!(%error, "cannot give back an address, whose claim will expire");
            }
        }
    }

    /// Notes in a claim that its object's writes before `delete` are over.
    ///
    /// That is for replicas that start after the object is gone, and so never see it.
    pub async fn settle(&self, cluster: &Cluster<'_>, address: Address, delete: &Write) {
        if let Err(error) = self.register.settle(cluster, address, delete).await {
            tracing::warn!(%error, "cannot settle a deleted object's claim, which will expire");
        }
    }
}

/// How far past the lowest free address a pick aims, once it has lost this many races.
fn lead_after(losses: usize) -> u128 {
    match losses.checked_sub(TRIES_FOR_LOWEST) {
        None => 0,
        // Each further loss makes it four times as far.
        Some(further_losses) => 4 << (2 * further_losses.min(16)),
    }
}
