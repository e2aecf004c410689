//! Why a request to the API server gave no result.

use kube::core::Status;

use crate::{admission::refusal::Refusal, error::with_causes, sharing::tenants::PLACES};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error("the API server did not answer {0} in time")]
    TimedOut(String),
    #[error("the server is too busy with this namespace's other requests to answer in time")]
    Busy,
    #[error("this namespace already has {PLACES} requests that are waiting; try again")]
    Crowded,
    #[error("{path}: {cause}")]
    Failed { path: String, cause: String },
    #[error("no cluster is configured")]
    NoCluster,
}

impl Error {
    pub(super) fn timed_out(path: &str) -> Self {
        Self::TimedOut(without_query(path))
    }

    pub(super) fn failed(path: &str, cause: &(dyn std::error::Error + 'static)) -> Self {
        Self::Failed {
            path: without_query(path),
            cause: with_causes(cause),
        }
    }

    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether somebody else wrote the object first.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }
}

fn without_query(path: &str) -> String {
    path.split_once('?')
        .map_or(path, |(path, _)| path)
        .to_owned()
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::forbidden(format_args!("lookup failed: {error}"))
    }
}
