//! The backends.

pub(super) mod existing;
#[cfg(feature = "k3s")]
pub(super) mod k3s;
pub(super) mod kind;
pub(super) mod local;

use super::{Cluster, Error, Owned, Route, first_answer, fully_started};
