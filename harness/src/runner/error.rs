//! Why a step could not be taken.

use crate::{
    cluster::isolation,
    environment::{Error, install},
    project::source::Place,
};

/// Why a step has no record. A request that was refused does have one.
#[derive(Debug)]
pub(crate) enum StepError {
    /// The step asks for something that cannot be done. Only its scenario fails.
    Mistake(String),
    /// The environment has broken, which ends the run.
    Environment(Error),
}

impl<E: Into<Error>> From<E> for StepError {
    fn from(error: E) -> Self {
        match error.into() {
            // The manifest that cannot be installed is the step's own object.
            Error::Install(install::Error::Manifest(problem)) => Self::Mistake(problem.message),
            Error::Install(install::Error::Isolation(rule @ isolation::Error::Forbidden(_))) => {
                Self::Mistake(rule.to_string())
            }
            error => Self::Environment(error),
        }
    }
}

impl StepError {
    /// Makes it an error of the whole run, with a mistake reported at `place`.
    pub fn at(self, place: &Place) -> Error {
        match self {
            Self::Mistake(message) => Error::Input(place.problem(message).into()),
            Self::Environment(error) => error,
        }
    }
}
