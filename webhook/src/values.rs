//! The small languages that fields are written in, each read as Go reads it.

pub(crate) mod dns_template;
pub mod pool;
pub mod quantity;
pub mod selector;
