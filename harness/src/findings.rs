//! Looking for bugs that nobody wrote a test for.
//!
//! The `audit` and the fuzzer send requests through a `probe`, and know `trouble` when they see it.
//! They describe it as a `reproducer`, `shrink` that to a small scenario, and report a `finding`.

pub(crate) mod audit;
mod cause;
mod edit;
pub(crate) mod finding;
pub(crate) mod fuzz;
mod generator;
mod installed;
mod pods;
mod portable;
mod probe;
pub(crate) mod replay;
mod reproducer;
mod second_pass;
mod shrink;
mod steps;
mod trouble;
pub(crate) mod waivers;
