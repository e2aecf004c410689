//! The library's error.

use std::fmt;

use crate::{causes::causes, environment, input::Problems};

/// A result with admitkit's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Mistakes in the input, or an environment that could not start or went down. A refused request is no error.
pub struct Error(pub(crate) Box<environment::Error>);

impl Error {
    /// Whether the cause is in the user's files or requests, and not in the environment.
    pub fn is_input(&self) -> bool {
        self.0.is_input()
    }
}

impl From<Problems> for Error {
    fn from(problems: Problems) -> Self {
        environment::Error::from(problems).into()
    }
}

impl From<environment::Error> for Error {
    fn from(error: environment::Error) -> Self {
        Self(Box::new(error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&causes(&*self.0))
    }
}

/// A test that returns an error prints it with `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
