//! Takes and releases single claims. All that keeps an address from being stored twice is here.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{
    balancer::Balancer,
    claim::{Claim, Claims, Holder, LEASES, Stage, Write},
    ledger::Ledger,
};
use crate::{
    admission::resource::Resource,
    cluster::{error::Error, lookups::Cluster, mirror::Mirror},
    values::pool::Address,
};

/// A client that retries one name for hours would otherwise outgrow the claim's annotation.
const MOST_WRITES: usize = 16;

/// Why a request wants an address.
#[derive(Clone, Copy)]
pub enum Intent<'a> {
    /// A dry run asks whether it could have it, and takes nothing.
    Check,
    /// The mutating hook has chosen it.
    Pick,
    /// The mutating hook takes it from the pick that has this version.
    Supplant(u64),
    /// This write goes on to storage with it.
    Store(&'a Write),
}

/// How a try for an address ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Won,
    Held,
}

/// The claims, the stored LoadBalancers, and this replica's knowledge of both.
pub struct Register {
    pub resource: Resource,
    pub balancers: Mirror,
    pub leases: Mirror,
    claims: Claims,
    ledger: Mutex<Ledger>,
}

impl Register {
    pub fn new(balancers: Resource, claim_namespace: &str) -> Self {
        Self {
            resource: balancers,
            balancers: Mirror::new(balancers, None),
            leases: Mirror::new(LEASES, Some(claim_namespace)),
            claims: Claims {
                namespace: claim_namespace.to_owned(),
            },
            ledger: Mutex::default(),
        }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_loaded(&self) -> bool {
        self.balancers.is_loaded() && self.leases.is_loaded()
    }

    /// Reads a LoadBalancer from storage.
    pub async fn balancer(
        &self,
        cluster: &Cluster<'_>,
        holder: &Holder,
    ) -> Result<Option<Balancer>, Error> {
        cluster
            .get(&self.resource, &holder.namespace, &holder.name)
            .await
    }

    /// Whether `holder` is stored with `address` right now.
    pub async fn is_stored(
        &self,
        cluster: &Cluster<'_>,
        holder: &Holder,
        address: Address,
    ) -> Result<bool, Error> {
        let stored = self.balancer(cluster, holder).await?;
        Ok(stored.is_some_and(|balancer| balancer.address == Some(address)))
    }

    /// Reads a claim from storage.
    pub async fn read(
        &self,
        cluster: &Cluster<'_>,
        address: Address,
    ) -> Result<Option<Claim>, Error> {
        let claim = self.claims.read(cluster, address).await?;
        Ok(claim.map(|claim| self.learn(claim)))
    }

    /// Tries for an address whose claim was last seen as `known`.
    ///
    /// A stale `known` cannot win the address, since the write depends on its version.
    pub async fn take(
        &self,
        cluster: &Cluster<'_>,
        address: Address,
        mut known: Option<Claim>,
        holder: &Holder,
        intent: Intent<'_>,
    ) -> Result<Outcome, Error> {
        loop {
            if let Some(claim) = &known
                && claim.holder != *holder
                && self.stands_against(cluster, claim, intent).await?
            {
                return Ok(Outcome::Held);
            }
            let own = known
                .as_ref()
                .filter(|claim| claim.holder == *holder && self.ledger().is_live(claim));
            let Some(stage) = next_stage(own.map(|claim| &claim.stage), intent) else {
                return Ok(Outcome::Won);
            };
            let replaces = known.as_ref().map(|claim| claim.version);
            let written = self
                .claims
                .write(cluster, address, holder, &stage, replaces)
                .await?;
            if let Some(claim) = written {
                self.learn(claim);
                return Ok(Outcome::Won);
            }
            known = self.read(cluster, address).await?;
        }
    }

    /// Whether somebody else's claim keeps a request from its address.
    async fn stands_against(
        &self,
        cluster: &Cluster<'_>,
        claim: &Claim,
        intent: Intent<'_>,
    ) -> Result<bool, Error> {
        let gives_way = match intent {
            // A dry run's address may have been picked since, which is no fault of the user's.
            Intent::Check => true,
            Intent::Supplant(version) => claim.version == version,
            Intent::Pick | Intent::Store(_) => false,
        };
        // The order matters: a write that ended between the two questions would escape both.
        if !gives_way && self.ledger().is_live(claim) {
            return Ok(true);
        }
        self.is_stored(cluster, &claim.holder, claim.address).await
    }

    /// Deletes a pick or a spent claim, unless its holder is stored with the address.
    pub async fn release(&self, cluster: &Cluster<'_>, claim: &Claim) -> Result<(), Error> {
        if !self
            .is_stored(cluster, &claim.holder, claim.address)
            .await?
            && self.claims.delete(cluster, claim).await?
        {
            self.ledger().forget_claim(claim.address, claim.version);
        }
        Ok(())
    }

    /// Strikes from a claim the writes that ended before `next`, a later write of the same object.
    pub async fn settle(
        &self,
        cluster: &Cluster<'_>,
        address: Address,
        next: &Write,
    ) -> Result<(), Error> {
        let Some(claim) = self.read(cluster, address).await? else {
            return Ok(());
        };
        let Stage::Admitted(writes) = &claim.stage else {
            return Ok(());
        };
        let mut open = writes.clone();
        open.retain(|write| write.uid != next.uid || write.replaces >= next.replaces);
        if open.len() == writes.len() {
            return Ok(());
        }
        // Writing makes the claim young again, so writes that have run out must not stay in it.
        if !self.ledger().is_live(&claim) {
            open.clear();
        }
        let stage = Stage::Admitted(open);
        self.claims
            .write(cluster, address, &claim.holder, &stage, Some(claim.version))
            .await?;
        Ok(())
    }

    /// Tells the ledger of a claim ahead of the watch, and dates the claim by its first sighting.
    fn learn(&self, claim: Claim) -> Claim {
        let mut ledger = self.ledger();
        if let Some(known) = ledger.claim(claim.address)
            && known.version == claim.version
        {
            return known.clone();
        }
        // Otherwise the watch has already reported this version, and then its end.
        if claim.version > self.leases.version() {
            ledger.put_claim(claim.clone());
        }
        claim
    }
}

/// What a holder's claim becomes, given the stage of its own live claim. A check writes nothing.
fn next_stage(own: Option<&Stage>, intent: Intent<'_>) -> Option<Stage> {
    match (intent, own) {
        (Intent::Check, _) => None,
        (Intent::Pick | Intent::Supplant(_), _) => Some(own.cloned().unwrap_or(Stage::Picked)),
        (Intent::Store(write), None | Some(Stage::Picked)) => {
            Some(Stage::Admitted(vec![write.clone()]))
        }
        (Intent::Store(write), Some(Stage::Admitted(earlier))) => {
            let mut writes = earlier.clone();
            if writes.len() >= MOST_WRITES {
                // No object has this uid, so the claim stays live for them all until it expires.
                writes = vec![Write::new("earlier", "")];
            }
            writes.push(write.clone());
            Some(Stage::Admitted(writes))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pick_keeps_the_writes_that_are_under_way() {
        let admitted = Stage::Admitted(vec![Write::new("a", "")]);
        assert_eq!(next_stage(Some(&admitted), Intent::Pick), Some(admitted));
        assert_eq!(next_stage(None, Intent::Pick), Some(Stage::Picked));
    }

    #[test]
    fn many_writes_become_one_that_is_never_over() {
        let (old, new) = (Write::new("old", ""), Write::new("new", ""));
        let full = Stage::Admitted(vec![old; MOST_WRITES]);
        let expected = Stage::Admitted(vec![Write::new("earlier", ""), new.clone()]);
        assert_eq!(next_stage(Some(&full), Intent::Store(&new)), Some(expected));
    }
}
