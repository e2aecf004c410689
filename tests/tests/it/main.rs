//! The webhook's promises, against a real API server and with two replicas.

mod cluster;

mod addresses;
mod deployment;
mod later_hooks;
mod races;
mod subnets;
mod watches;
