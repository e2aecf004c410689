//! The vocabulary of admission, with no I/O: reviews, the objects in them, patches and refusals.

pub(crate) mod defaults;
pub(crate) mod object;
pub(crate) mod refusal;
pub(crate) mod review;
