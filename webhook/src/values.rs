//! The small languages inside objects, each read as Go reads it. Nothing here does I/O.

pub mod dns_template;
mod duration;
pub mod go_types;
pub mod pool;
pub mod quantity;
pub mod selector;
