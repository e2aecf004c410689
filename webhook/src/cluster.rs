//! The API server, as the rules and the address claims use it.

pub mod client;
pub mod connection;
pub mod error;
mod list_reader;
pub mod lookups;
pub mod mirror;
mod path;
pub mod presence;
pub mod rights;
