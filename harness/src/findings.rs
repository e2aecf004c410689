//! Looking for bugs.

pub(crate) mod audit;
pub(crate) mod finding;
pub(crate) mod fuzz;
mod generator;
