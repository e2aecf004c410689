//! The users' servers, and the way to them.
//!
//! The API server calls the `tap`, which calls a `server`. For that, `routing` points each hook at
//! the tap: those of the manifests and steps as they are stored, and those that a server writes
//! itself as they pass its `proxy`. The `guard` makes sure that they stay so.

mod changes;
pub(crate) mod destination;
pub(crate) mod guard;
pub(crate) mod proxy;
pub(crate) mod registry;
pub(crate) mod routing;
pub(crate) mod server;
pub(crate) mod tap;
