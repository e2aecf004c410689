//! Gives each LoadBalancer an address of its own, across replicas and restarts.
//!
//! A Lease named after the address is its claim, so the API server decides every race:
//!
//! - The mutating hook picks an address and claims it. A pick only keeps other picks away.
//! - The validating hook sees the final address of each create, and of each update that changes it.
//!   It records that write in the claim, on the condition that the claim is unchanged.
//! - A claim changes hands only when none of its writes can still be under way, and a fresh read
//!   shows that its holder is not stored with the address.
//!
//! A LoadBalancer that was stored past the hooks has no claim. The ledger knows of it from a watch,
//! which is caught up before each decision.

pub mod allocator;
pub mod balancer;
pub mod claim;
pub mod error;
mod ledger;
pub mod prefix;
mod register;
pub mod upkeep;
