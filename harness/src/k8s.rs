//! Kubernetes' vocabulary, typed and without I/O.
//!
//! The kinds that the harness interprets are read into small types of its own. They hold only the
//! fields that it acts on, so they fit every Kubernetes version and whichever `k8s-openapi` version
//! feature a library user picks. Users' own objects stay JSON.

pub(crate) mod cel_rule;
pub(crate) mod containment;
pub(crate) mod crd;
pub(crate) mod matching;
pub(crate) mod object;
pub(crate) mod operation;
pub(crate) mod pointer;
pub(crate) mod policy;
pub(crate) mod quantity;
pub(crate) mod registration;
pub(crate) mod resource;
pub(crate) mod rule;
pub(crate) mod view;
pub(crate) mod workload;
pub(crate) mod yaml;
