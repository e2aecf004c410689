//! The Rust front: environments for users' own tests.

mod builder;
mod environment;
pub(crate) mod error;
mod namespace;
mod namespace_builder;
mod replica;
mod request;
mod settings;
mod sharing;
mod step;
#[cfg(feature = "suite")]
mod suite;

pub use self::{
    builder::Builder, environment::Environment, namespace::Namespace,
    namespace_builder::NamespaceBuilder, replica::Replica, request::Request, step::Step,
};
