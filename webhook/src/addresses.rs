//! Gives each LoadBalancer an address of its own, across replicas and restarts.
//!
//! A Lease named after the address is its claim, so the API server decides every race. The mutating hook picks and
//! claims. The validating hook, which sees the final address and the uid, records that uid in the claim with a
//! conditional write. A claim changes hands only when none of its creates can still be under way, and a fresh read
//! shows that its holder is not stored with the address. The [`Ledger`] only says which address is worth trying.

mod claim;
mod ledger;
mod mirror;
pub mod prefix;
mod upkeep;

use std::{
    fmt,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub use self::claim::LEASES;
use self::{
    claim::{Claim, Claims},
    ledger::Ledger,
    mirror::Mirror,
    prefix::NamedPool,
};
use crate::{
    cluster::{self, Cluster},
    kinds::load_balancer::BALANCERS,
    server::options::Options,
    values::pool::{self, Address, Pool},
};

/// A client that retries one name for hours would otherwise outgrow the claim's annotation.
const MOST_CREATES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("unknown pool {0:?}")]
    UnknownPool(String),
    #[error("bad pool {name:?}: {text:?}: {cause}")]
    BadPool {
        name: String,
        text: String,
        cause: pool::ParseError,
    },
    #[error("pool full: {0:?} has no free address")]
    PoolFull(String),
    #[error("the mutating hook set no address")]
    NoAddress,
    #[error("another LoadBalancer holds this address")]
    Held,
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
}

/// A LoadBalancer's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    pub namespace: String,
    pub name: String,
}

impl Holder {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// Whether it is stored with `address` right now.
    async fn has(&self, cluster: Cluster<'_>, address: Address) -> Result<bool, cluster::Error> {
        let stored: Option<ledger::Balancer> =
            cluster.get(&BALANCERS, &self.namespace, &self.name).await?;
        Ok(stored.is_some_and(|balancer| balancer.spec.address() == Some(address)))
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub struct Addresses {
    pool_namespace: String,
    remove_finalizers: bool,
    claims: Claims,
    ledger: Mutex<Ledger>,
    balancers: Mirror,
    leases: Mirror,
}

/// Keeps this replica's other requests off an address while one of them tries for it.
struct Reservation<'a>(&'a Addresses, Address);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.ledger().unreserve(self.1);
    }
}

enum Attempt {
    Won,
    Held,
    /// Someone else wrote the claim first.
    Raced,
}

impl Addresses {
    pub fn new(options: &Options) -> Self {
        Self {
            pool_namespace: options.pool_namespace.clone(),
            remove_finalizers: options.remove_finalizers,
            claims: Claims {
                namespace: options.claim_namespace.clone(),
            },
            ledger: Mutex::default(),
            balancers: Mirror::new(BALANCERS, None),
            leases: Mirror::new(LEASES, Some(options.claim_namespace.clone())),
        }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_ready(&self) -> bool {
        self.balancers.is_loaded() && self.leases.is_loaded()
    }

    pub async fn pool(&self, cluster: Cluster<'_>, name: &str) -> Result<NamedPool, Error> {
        prefix::find(cluster, &self.pool_namespace, name).await
    }

    /// Each pool, with the number of its addresses that are taken.
    pub async fn usage(
        &self,
        cluster: Cluster<'_>,
    ) -> Result<Vec<(NamedPool, u128)>, cluster::Error> {
        let pools = prefix::all(cluster, &self.pool_namespace).await?;
        let ledger = self.ledger();
        Ok(pools
            .into_iter()
            .map(|pool| (ledger.taken_in(pool.addresses), pool))
            .map(|(n, pool)| (pool, n))
            .collect())
    }

    /// The address that `holder` would get now. It takes nothing.
    pub async fn preview(
        &self,
        cluster: Cluster<'_>,
        pool: &NamedPool,
        holder: &Holder,
    ) -> Result<Address, Error> {
        tokio::try_join!(
            self.balancers.catch_up(cluster, &self.claims.namespace),
            self.leases.catch_up_count(cluster)
        )?;
        self.ledger()
            .next(pool.addresses, holder)
            .ok_or_else(|| Error::PoolFull(pool.name.clone()))
    }

    /// Claims the lowest free address, or finds the one that `holder` already claimed. Follows [`Self::preview`].
    pub async fn allocate(
        &self,
        cluster: Cluster<'_>,
        pool: &NamedPool,
        holder: &Holder,
    ) -> Result<Address, Error> {
        // Lost addresses stay reserved until the end, so that each round makes progress even if the watches lag.
        let mut lost = Vec::new();
        loop {
            let reservation = self
                .reserve(pool.addresses, holder)
                .ok_or_else(|| Error::PoolFull(pool.name.clone()))?;
            let address = reservation.1;
            let mut known = self.ledger().claim(address).cloned();
            loop {
                match self
                    .attempt(cluster, address, known, holder, Intent::Pick)
                    .await?
                {
                    Attempt::Won => return Ok(address),
                    Attempt::Held => break lost.push(reservation),
                    Attempt::Raced => known = self.read(cluster, address).await?,
                }
            }
        }
    }

    fn reserve(&self, pool: Pool, holder: &Holder) -> Option<Reservation<'_>> {
        let mut ledger = self.ledger();
        let address = ledger.next(pool, holder)?;
        ledger.reserve(address);
        Some(Reservation(self, address))
    }

    /// Makes sure that the create with this uid may store `address`. Without a uid it only checks.
    pub async fn secure(
        &self,
        cluster: Cluster<'_>,
        address: Address,
        holder: &Holder,
        uid: Option<&str>,
    ) -> Result<(), Error> {
        self.balancers
            .catch_up(cluster, &self.claims.namespace)
            .await?;
        let others = self.ledger().holders(address).to_vec();
        for other in others.iter().filter(|other| *other != holder) {
            if other.has(cluster, address).await? {
                return Err(Error::Held);
            }
        }
        loop {
            let known = self.read(cluster, address).await?;
            match self
                .attempt(
                    cluster,
                    address,
                    known,
                    holder,
                    uid.map_or(Intent::Check, Intent::Store),
                )
                .await?
            {
                Attempt::Won => break,
                Attempt::Held => return Err(Error::Held),
                Attempt::Raced => {}
            }
        }
        if uid.is_some() {
            // A later hook may have replaced the address that was picked.
            self.release_picks(cluster, holder).await;
        }
        Ok(())
    }

    async fn attempt(
        &self,
        cluster: Cluster<'_>,
        address: Address,
        known: Option<Claim>,
        holder: &Holder,
        intent: Intent<'_>,
    ) -> Result<Attempt, cluster::Error> {
        let mut creates = None;
        if let Some(claim) = &known {
            let is_live = self.ledger().is_live(claim);
            if claim.holder != *holder {
                // A dry run's address may have been picked since its preview, which is no fault of the user's.
                if (is_live && !matches!(intent, Intent::Check))
                    || claim.holder.has(cluster, address).await?
                {
                    return Ok(Attempt::Held);
                }
            } else if is_live {
                creates.clone_from(&claim.creates);
            }
        }
        match intent {
            Intent::Check => return Ok(Attempt::Won),
            Intent::Pick => {}
            Intent::Store(uid)
                if creates
                    .as_ref()
                    .is_some_and(|uids| uids.len() >= MOST_CREATES) =>
            {
                // No LoadBalancer has the first as its uid, so the claim stays live for the others until it expires.
                creates = Some(vec!["earlier".into(), uid.to_owned()]);
            }
            Intent::Store(uid) => creates.get_or_insert_default().push(uid.to_owned()),
        }
        let version = known.map(|claim| claim.version);
        let Some(written) = self
            .claims
            .write(cluster, address, holder, creates, version)
            .await?
        else {
            return Ok(Attempt::Raced);
        };
        self.learn(written);
        Ok(Attempt::Won)
    }

    /// Gives back what a refused create had picked. What this cannot remove expires.
    pub async fn give_back(&self, cluster: Cluster<'_>, holder: &Holder) {
        // Another replica may have made the pick.
        if self.leases.catch_up_count(cluster).await.is_ok() {
            self.release_picks(cluster, holder).await;
        }
    }

    async fn release_picks(&self, cluster: Cluster<'_>, holder: &Holder) {
        let picks: Vec<_> = self
            .ledger()
            .claims_of(holder)
            .filter(|claim| claim.creates.is_none())
            .cloned()
            .collect();
        for claim in picks {
            self.release(cluster, &claim).await;
        }
    }

    async fn release(&self, cluster: Cluster<'_>, claim: &Claim) {
        if let Ok(true) = self.claims.delete(cluster, claim).await {
            self.ledger().forget_claim(claim.address, claim.version);
        }
    }

    /// Notes in the claim that this create is over, for replicas that will never see its LoadBalancer.
    /// If that fails, they wait for the claim to expire.
    pub async fn settle(&self, cluster: Cluster<'_>, address: Address, uid: &str) {
        let Ok(Some(claim)) = self.read(cluster, address).await else {
            return;
        };
        let Some(mut creates) = claim
            .creates
            .clone()
            .filter(|uids| uids.iter().any(|create| create == uid))
        else {
            return;
        };
        // A write makes the claim young again, so creates that have run out must not stay in it.
        let is_live = self.ledger().is_live(&claim);
        creates.retain(|create| is_live && create != uid);
        let _ = self
            .claims
            .write(
                cluster,
                address,
                &claim.holder,
                Some(creates),
                Some(claim.version),
            )
            .await;
    }

    async fn read(
        &self,
        cluster: Cluster<'_>,
        address: Address,
    ) -> Result<Option<Claim>, cluster::Error> {
        Ok(self
            .claims
            .read(cluster, address)
            .await?
            .map(|claim| self.learn(claim)))
    }

    /// Tells the ledger of a claim ahead of the watch, and dates the claim by its first sighting.
    fn learn(&self, claim: Claim) -> Claim {
        let mut ledger = self.ledger();
        if let Some(known) = ledger
            .claim(claim.address)
            .filter(|known| known.version == claim.version)
        {
            return known.clone();
        }
        // The watch may already have reported this version's deletion.
        if claim.version > self.leases.version() {
            ledger.put_claim(claim.clone());
        }
        claim
    }
}

#[derive(Clone, Copy)]
enum Intent<'a> {
    /// A dry run.
    Check,
    /// The mutating hook's choice.
    Pick,
    /// The create with this uid goes on to storage.
    Store(&'a str),
}
