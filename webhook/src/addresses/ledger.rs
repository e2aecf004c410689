//! What this replica knows of who has which address, with the taken ones kept as ranges.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use rangemap::RangeInclusiveSet;
use serde::Deserialize;
use tokio::time::Instant;

use super::{Holder, claim::Claim, mirror::Versioned};
use crate::{
    admission::object::Object,
    values::pool::{Address, Pool},
};

/// The API server ends a create within 34 s, whatever time-out the client asked for.
const CREATE_LIFETIME: Duration = Duration::from_mins(1);

pub type Balancer = Object<BalancerSpec>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct BalancerSpec {
    public_address: String,
}

impl BalancerSpec {
    pub fn address(&self) -> Option<Address> {
        self.public_address.parse().ok()
    }
}

impl Versioned for Balancer {
    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

#[derive(Default)]
pub struct Ledger {
    stored: HashMap<Holder, Address>,
    /// Updates are unchecked, so an address can have several holders.
    holders: HashMap<Address, Vec<Holder>>,
    /// The uids that were lately seen in storage, and whose creates are therefore over.
    landed: HashMap<String, Instant>,
    claims: HashMap<Address, Claim>,
    /// The claimed addresses that no stored LoadBalancer has.
    unused_claims: HashSet<Address>,
    reserved: HashSet<Address>,
    taken: RangeInclusiveSet<u128>,
}

impl Ledger {
    pub fn put_balancer(&mut self, balancer: &Balancer) {
        self.move_balancer(balancer, balancer.spec.address());
    }

    pub fn forget_balancer(&mut self, balancer: &Balancer) {
        self.move_balancer(balancer, None);
    }

    fn move_balancer(&mut self, balancer: &Balancer, address: Option<Address>) {
        self.landed
            .insert(balancer.metadata.uid.clone(), Instant::now());
        self.assign(
            Holder::new(&balancer.metadata.namespace, &balancer.metadata.name),
            address,
        );
    }

    pub fn replace_balancers(&mut self, balancers: &[Balancer]) {
        for holder in self.stored.keys().cloned().collect::<Vec<_>>() {
            self.assign(holder, None);
        }
        for balancer in balancers {
            self.put_balancer(balancer);
        }
    }

    fn assign(&mut self, holder: Holder, address: Option<Address>) {
        if let Some(old) = self.stored.remove(&holder) {
            let holders = self.holders.entry(old).or_default();
            holders.retain(|other| *other != holder);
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
            self.stored.insert(holder, address);
            self.refresh(address);
        }
    }

    pub fn put_claim(&mut self, claim: Claim) {
        let address = claim.address;
        if self
            .claims
            .get(&address)
            .is_none_or(|known| known.version < claim.version)
        {
            self.claims.insert(address, claim);
            self.refresh(address);
        }
    }

    /// Forgets the claim, unless a version after `version` is known.
    pub fn forget_claim(&mut self, address: Address, version: u64) {
        if self
            .claims
            .get(&address)
            .is_some_and(|known| known.version <= version)
        {
            self.claims.remove(&address);
            self.refresh(address);
        }
    }

    /// Takes a full list of the claims as they were at `version`.
    pub fn replace_claims(&mut self, claims: Vec<Claim>, version: u64) {
        let listed: HashSet<_> = claims.iter().map(|claim| claim.address).collect();
        for address in self
            .claims
            .keys()
            .copied()
            .filter(|address| !listed.contains(address))
            .collect::<Vec<_>>()
        {
            self.forget_claim(address, version);
        }
        for claim in claims {
            self.put_claim(claim);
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

    fn refresh(&mut self, address: Address) {
        let is_stored = self.holders.contains_key(&address);
        let claim = self.claims.get(&address);
        if claim.is_some() && !is_stored {
            self.unused_claims.insert(address);
        } else {
            self.unused_claims.remove(&address);
        }
        if is_stored
            || self.reserved.contains(&address)
            || claim.is_some_and(|claim| self.is_live(claim))
        {
            self.taken.insert(address.0..=address.0);
        } else {
            self.taken.remove(address.0..=address.0);
        }
    }

    /// Whether a create under this claim may still reach storage.
    pub fn is_live(&self, claim: &Claim) -> bool {
        claim.seen.elapsed() < CREATE_LIFETIME
            && claim
                .creates
                .as_ref()
                .is_none_or(|uids| uids.iter().any(|uid| !self.landed.contains_key(uid)))
    }

    pub fn claim(&self, address: Address) -> Option<&Claim> {
        self.claims.get(&address)
    }

    pub fn holders(&self, address: Address) -> &[Holder] {
        self.holders.get(&address).map_or(&[], Vec::as_slice)
    }

    /// The claims of `holder` that no stored LoadBalancer uses.
    pub fn claims_of<'a>(&'a self, holder: &'a Holder) -> impl Iterator<Item = &'a Claim> {
        self.unused_claims
            .iter()
            .map(|address| &self.claims[address])
            .filter(move |claim| claim.holder == *holder)
    }

    /// The address that `holder` is already claiming in `pool`, or else the lowest free one.
    pub fn next(&self, pool: Pool, holder: &Holder) -> Option<Address> {
        let range = pool.range();
        let own = self
            .claims_of(holder)
            .filter(|claim| self.is_live(claim))
            .map(|claim| claim.address);
        own.filter(|address| range.contains(&address.0) && !self.reserved.contains(address))
            .min()
            .or_else(|| {
                let free = self
                    .taken
                    .get(range.start())
                    .map_or(Some(*range.start()), |run| run.end().checked_add(1));
                free.filter(|free| range.contains(free)).map(Address)
            })
    }

    pub fn taken_in(&self, pool: Pool) -> u128 {
        let (first, last) = pool.range().into_inner();
        self.taken
            .overlapping(&(first..=last))
            .map(|run| last.min(*run.end()) - first.max(*run.start()) + 1)
            .sum()
    }

    /// Frees the addresses whose claims have run out, and returns those claims.
    pub fn expire(&mut self) -> Vec<Claim> {
        // By now every claim that names one of these uids has run out anyway.
        self.landed
            .retain(|_, seen| seen.elapsed() < 2 * CREATE_LIFETIME);
        let unused = self
            .unused_claims
            .iter()
            .map(|address| &self.claims[address]);
        let spent: Vec<_> = unused
            .filter(|claim| !self.is_live(claim))
            .cloned()
            .collect();
        for claim in &spent {
            self.refresh(claim.address);
        }
        spent
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn balancer(name: &str, address: &str) -> Balancer {
        let metadata = json!({"namespace": "ns", "name": name, "uid": name});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"public-address": address}}))
            .unwrap()
    }

    fn claim(address: &str, creates: &[&str]) -> Claim {
        let creates = Some(creates.iter().map(ToString::to_string).collect());
        Claim {
            address: address.parse().unwrap(),
            holder: Holder::new("ns", "a"),
            creates,
            version: 1,
            seen: Instant::now(),
        }
    }

    fn next(ledger: &Ledger, pool: &str) -> Option<String> {
        ledger
            .next(pool.parse().unwrap(), &Holder::new("ns", "other"))
            .map(|address| address.to_string())
    }

    #[tokio::test(start_paused = true)]
    async fn a_claim_holds_its_address_while_a_create_may_be_under_way() {
        let mut ledger = Ledger::default();
        ledger.put_claim(claim("10.0.0.0", &["a", "twin"]));
        ledger.put_balancer(&balancer("a", "10.0.0.0"));
        ledger.forget_balancer(&balancer("a", "10.0.0.0"));
        tokio::time::advance(Duration::from_secs(59)).await;
        assert!(ledger.expire().is_empty());
        assert_eq!(next(&ledger, "10.0.0.0/24").unwrap(), "10.0.0.1");

        tokio::time::advance(Duration::from_secs(2)).await;
        assert_eq!(ledger.expire().len(), 1);
        assert_eq!(next(&ledger, "10.0.0.0/24").unwrap(), "10.0.0.0");
    }

    #[test]
    fn an_address_is_free_when_its_last_holder_goes() {
        let mut ledger = Ledger::default();
        ledger.put_claim(claim("10.0.0.0", &["a"]));
        ledger.replace_balancers(&[balancer("a", "10.0.0.0"), balancer("b", "::ffff:10.0.0.0")]);
        ledger.forget_balancer(&balancer("a", "10.0.0.0"));
        assert_eq!(next(&ledger, "10.0.0.0/32"), None);
        ledger.replace_balancers(&[]);
        assert_eq!(next(&ledger, "10.0.0.0/32").unwrap(), "10.0.0.0");
    }

    #[test]
    fn the_highest_address_does_not_wrap_around() {
        let highest = Address(u128::MAX).to_string();
        let mut ledger = Ledger::default();
        ledger.put_balancer(&balancer("a", &highest));
        assert_eq!(next(&ledger, &format!("{highest}/128")), None);
        assert_eq!(ledger.taken_in("::/0".parse().unwrap()), 1);
    }
}
