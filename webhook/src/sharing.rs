//! How concurrent reviews share memory, turns and the results of slow reads.
//!
//! A review takes its turns in one order, so that none can wait for another in a circle: its
//! tenant's turn, then a medium or a large turn of the budget, then a slot of the API client.

pub mod budget;
pub mod per_key;
pub mod rounds;
pub mod tenants;
