//! The users' servers, and the way to them.

pub(crate) mod registry;
pub(crate) mod server;
pub(crate) mod tap;
