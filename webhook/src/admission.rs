//! The admission protocol: reviews, the objects in them, patches and refusals. It does no I/O.

pub mod defaults;
pub mod json;
pub mod lazy;
pub mod object;
pub mod refusal;
pub mod resource;
pub mod review;
