//! Why a LoadBalancer does not get an address.

use crate::{cluster, values::pool};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("unknown pool {0:?}")]
    UnknownPool(String),
    #[error("bad pool {name:?}: {text:?}: {cause}")]
    BadPool {
        name: String,
        text: String,
        cause: pool::ParseError,
    },
    #[error("pool full: {0:?} has no free address")]
    PoolFull(String),
    #[error("the mutating hook set no address")]
    NoAddress,
    #[error("another LoadBalancer holds this address")]
    Held,
    #[error("no LoadBalancer can have this name or uid")]
    Unstorable,
    #[error(transparent)]
    Cluster(#[from] cluster::error::Error),
}
