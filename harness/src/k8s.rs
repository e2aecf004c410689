//! Kubernetes' vocabulary.

pub(crate) mod object;
pub(crate) mod yaml;
