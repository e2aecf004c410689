//! What this replica knows of who has which address, with the taken ones kept as ranges.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use rangemap::RangeInclusiveSet;
use tokio::time::Instant;

use super::{
    balancer::Balancer,
    claim::{Claim, Holder, Stage, Write},
};
use crate::values::pool::{Address, Pool};

/// The API server ends a write within 34 s, whatever time-out the client asked for.
const WRITE_LIFETIME: Duration = Duration::from_mins(1);

/// The latest version at which an object was seen stored or deleted.
struct Sighting {
    version: u64,
    at: Instant,
}

#[derive(Default)]
pub struct Ledger {
    stored: HashMap<Holder, Address>,
    /// Past the hooks, an address can get several holders.
    holders: HashMap<Address, Vec<Holder>>,
    /// The objects that were seen lately, by uid.
    sightings: HashMap<String, Sighting>,
    claims: HashMap<Address, Claim>,
    /// The claimed addresses that no stored LoadBalancer has. They are few.
    unused_claims: HashSet<Address>,
    /// The addresses that this replica's requests are trying for.
    reserved: HashSet<Address>,
    /// The addresses that are stored, reserved or under a live claim.
    taken: RangeInclusiveSet<u128>,
}

impl Ledger {
    pub fn put_balancer(&mut self, balancer: &Balancer) {
        self.sight(balancer);
        self.assign(&balancer.holder, balancer.address);
    }

    pub fn forget_balancer(&mut self, balancer: &Balancer) {
        self.sight(balancer);
        self.assign(&balancer.holder, None);
    }

    pub fn replace_balancers(&mut self, balancers: &[Balancer]) {
        let known: Vec<_> = self.stored.keys().cloned().collect();
        for holder in &known {
            self.assign(holder, None);
        }
        for balancer in balancers {
            self.put_balancer(balancer);
        }
    }

    fn sight(&mut self, balancer: &Balancer) {
        let sighting = Sighting {
            version: balancer.version,
            at: Instant::now(),
        };
        self.sightings.insert(balancer.uid.clone(), sighting);
    }

    fn assign(&mut self, holder: &Holder, address: Option<Address>) {
        if let Some(old) = self.stored.remove(holder) {
            let holders = self.holders.entry(old).or_default();
            holders.retain(|other| other != holder);
            if holders.is_empty() {
                self.holders.remove(&old);
            }
            self.refresh(old);
        }
        if let Some(address) = address {
            self.holders
                .entry(address)
                .or_default()
                .push(holder.clone());
            self.stored.insert(holder.clone(), address);
            self.refresh(address);
        }
    }

    /// Keeps the claim, unless this version or a later one is known.
    pub fn put_claim(&mut self, claim: Claim) {
        let address = claim.address;
        if self
            .claim(address)
            .is_none_or(|known| known.version < claim.version)
        {
            self.claims.insert(address, claim);
            self.refresh(address);
        }
    }

    /// Forgets the claim, unless a version after `version` is known.
    pub fn forget_claim(&mut self, address: Address, version: u64) {
        if self
            .claim(address)
            .is_some_and(|known| known.version <= version)
        {
            self.claims.remove(&address);
            self.refresh(address);
        }
    }

    /// Takes a full list of the claims as they were at `version`.
    pub fn replace_claims(&mut self, claims: Vec<Claim>, version: u64) {
        let mut unlisted: HashSet<_> = self.claims.keys().copied().collect();
        for claim in claims {
            unlisted.remove(&claim.address);
            self.put_claim(claim);
        }
        for address in unlisted {
            self.forget_claim(address, version);
        }
    }

    pub fn reserve(&mut self, address: Address) {
        self.reserved.insert(address);
        self.refresh(address);
    }

    pub fn unreserve(&mut self, address: Address) {
        self.reserved.remove(&address);
        self.refresh(address);
    }

    /// Brings the two derived sets up to date for one address.
    fn refresh(&mut self, address: Address) {
        let is_stored = self.holders.contains_key(&address);
        let is_claimed = self.claims.contains_key(&address);
        if is_claimed && !is_stored {
            self.unused_claims.insert(address);
        } else {
            self.unused_claims.remove(&address);
        }

        let has_live_claim = self.claim(address).is_some_and(|claim| self.is_live(claim));
        if is_stored || has_live_claim || self.reserved.contains(&address) {
            self.taken.insert(address.0..=address.0);
        } else {
            self.taken.remove(address.0..=address.0);
        }
    }

    /// Whether a write under this claim may still reach storage.
    pub fn is_live(&self, claim: &Claim) -> bool {
        if claim.seen.elapsed() >= WRITE_LIFETIME {
            return false;
        }
        match &claim.stage {
            Stage::Picked => true,
            Stage::Admitted(writes) => !writes.iter().all(|write| self.is_over(write)),
        }
    }

    fn is_over(&self, write: &Write) -> bool {
        self.sightings
            .get(&write.uid)
            .is_some_and(|seen| seen.version > write.replaces)
    }

    pub fn claim(&self, address: Address) -> Option<&Claim> {
        self.claims.get(&address)
    }

    /// The LoadBalancers that are stored with this address.
    pub fn holders(&self, address: Address) -> &[Holder] {
        self.holders.get(&address).map_or(&[], Vec::as_slice)
    }

    /// The claims that no stored LoadBalancer uses.
    pub fn unused_claims(&self) -> impl Iterator<Item = &Claim> {
        self.unused_claims
            .iter()
            .map(|address| &self.claims[address])
    }

    /// The address that `holder` already has or claims in `pool`, or else a free one.
    ///
    /// That is the first one that lies `lead` past the lowest, or the lowest if there is no such.
    pub fn next(&self, pool: Pool, holder: &Holder, lead: u128) -> Option<Address> {
        let claimed = self
            .unused_claims()
            .filter(|claim| claim.holder == *holder && self.is_live(claim))
            .map(|claim| claim.address);
        let own = claimed
            .chain(self.stored.get(holder).copied())
            .filter(|address| pool.contains(*address) && !self.reserved.contains(address));
        if let Some(address) = own.min() {
            return Some(address);
        }
        let lowest = self.first_free(pool, pool.first)?;
        let ahead = Address(lowest.0.saturating_add(lead));
        self.first_free(pool, ahead).or(Some(lowest))
    }

    fn first_free(&self, pool: Pool, start: Address) -> Option<Address> {
        let free = match self.taken.get(&start.0) {
            Some(run) => Address(run.end().checked_add(1)?),
            None => start,
        };
        pool.contains(free).then_some(free)
    }

    /// The pick in `pool` that has waited longest for its validating hook.
    pub fn oldest_pick(&self, pool: Pool) -> Option<&Claim> {
        self.unused_claims()
            .filter(|claim| claim.stage == Stage::Picked && pool.contains(claim.address))
            .filter(|claim| !self.reserved.contains(&claim.address))
            .min_by_key(|claim| claim.seen)
    }

    /// How many of the pool's addresses are taken.
    pub fn taken_in(&self, pool: Pool) -> u128 {
        let (first, last) = pool.range().into_inner();
        self.taken
            .overlapping(&pool.range())
            .map(|run| last.min(*run.end()) - first.max(*run.start()) + 1)
            .sum()
    }

    /// Frees the addresses whose claims have run out, and returns those claims.
    pub fn expire(&mut self) -> Vec<Claim> {
        // By now every claim that names one of these objects has run out anyway.
        self.sightings
            .retain(|_, seen| seen.at.elapsed() < 2 * WRITE_LIFETIME);
        let spent = self.unused_claims().filter(|claim| !self.is_live(claim));
        let spent: Vec<_> = spent.cloned().collect();
        for claim in &spent {
            self.refresh(claim.address);
        }
        spent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "10.0.0.0";

    /// A LoadBalancer whose uid is its name.
    fn balancer(name: &str, address: &str, version: u64) -> Balancer {
        Balancer {
            holder: Holder::new("ns", name),
            uid: name.to_owned(),
            version,
            address: address.parse().ok(),
            awaited_finalizer: None,
        }
    }

    /// The claim of `a` on the first address.
    fn admitted(writes: &[Write]) -> Claim {
        Claim {
            address: FIRST.parse().unwrap(),
            holder: Holder::new("ns", "a"),
            stage: Stage::Admitted(writes.to_vec()),
            version: 1,
            seen: Instant::now(),
        }
    }

    fn next(ledger: &Ledger, pool: &str, name: &str) -> Option<String> {
        let address = ledger.next(pool.parse().unwrap(), &Holder::new("ns", name), 0)?;
        Some(address.to_string())
    }

    fn first_is_free(ledger: &Ledger) -> bool {
        next(ledger, "10.0.0.0/32", "other").is_some()
    }

    #[tokio::test(start_paused = true)]
    async fn a_claim_holds_its_address_while_a_create_may_be_under_way() {
        let mut ledger = Ledger::default();
        ledger.put_claim(admitted(&[Write::new("a", ""), Write::new("twin", "")]));
        ledger.put_balancer(&balancer("a", FIRST, 2));
        ledger.forget_balancer(&balancer("a", FIRST, 3));
        tokio::time::advance(Duration::from_secs(59)).await;
        assert!(ledger.expire().is_empty());
        assert!(!first_is_free(&ledger));

        tokio::time::advance(Duration::from_secs(2)).await;
        assert_eq!(ledger.expire().len(), 1);
        assert!(first_is_free(&ledger));
    }

    #[test]
    fn an_update_holds_its_address_until_its_object_has_moved_on() {
        let mut ledger = Ledger::default();
        ledger.put_balancer(&balancer("a", "10.0.0.9", 5));
        ledger.put_claim(admitted(&[Write::new("a", "5")]));
        assert!(!first_is_free(&ledger));

        // Another update won, so this one can only end in a conflict.
        ledger.put_balancer(&balancer("a", "10.0.0.9", 6));
        assert_eq!(ledger.expire().len(), 1);
        assert!(first_is_free(&ledger));
    }

    #[test]
    fn an_address_is_free_when_its_last_holder_goes() {
        let mut ledger = Ledger::default();
        ledger.put_claim(admitted(&[Write::new("a", "")]));
        ledger.replace_balancers(&[balancer("a", FIRST, 2), balancer("b", "::ffff:10.0.0.0", 3)]);
        ledger.forget_balancer(&balancer("a", FIRST, 4));
        assert!(!first_is_free(&ledger));
        ledger.replace_balancers(&[]);
        assert!(first_is_free(&ledger));
    }

    #[test]
    fn a_name_gets_the_address_that_it_has() {
        let mut ledger = Ledger::default();
        ledger.put_balancer(&balancer("a", "10.0.0.7", 2));
        assert_eq!(next(&ledger, "10.0.0.0/24", "a").unwrap(), "10.0.0.7");
        assert_eq!(next(&ledger, "10.0.1.0/24", "a").unwrap(), "10.0.1.0");
    }

    #[test]
    fn a_lead_skips_free_addresses_only_while_the_pool_has_later_ones() {
        let mut ledger = Ledger::default();
        ledger.replace_balancers(&[balancer("a", FIRST, 2), balancer("b", "10.0.0.5", 3)]);
        let with_lead = |name, lead| {
            let pool = "10.0.0.0/29".parse().unwrap();
            let address = ledger.next(pool, &Holder::new("ns", name), lead);
            address.unwrap().to_string()
        };
        assert_eq!(with_lead("other", 4), "10.0.0.6");
        assert_eq!(with_lead("other", 16), "10.0.0.1");
        assert_eq!(with_lead("a", 4), FIRST);
    }

    #[test]
    fn the_highest_address_does_not_wrap_around() {
        let highest = Address(u128::MAX).to_string();
        let mut ledger = Ledger::default();
        ledger.put_balancer(&balancer("a", &highest, 2));
        assert_eq!(next(&ledger, &format!("{highest}/128"), "other"), None);
        assert_eq!(ledger.taken_in("::/0".parse().unwrap()), 1);
    }
}
