//! The real CLI, in temporary projects and in the example ones.

mod audit;
mod docs;
mod examples;
mod exec;
mod faults;
mod files;
mod generated;
mod init;
mod isolation;
mod keeper;
mod language;
mod library;
mod mistakes;
mod pods;
mod policies;
mod project;
mod reports;
mod secrets;
mod seeds;
mod servers;
mod setup;
mod shared;
mod snapshots;
mod tables;
mod tutorial;
mod watch;
