//! The library's error.

use std::fmt;

use crate::{environment, host::causes::causes, project::source::Problems};

/// A result with admitkit's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Mistakes in the input, or an environment that could not start or went down.
///
/// A request that was refused is no error, but a [`Step`](crate::Step) with that outcome.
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
    /// Gives the causes too, since a test's failure is often no more than this text.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&causes(&*self.0))
    }
}

impl fmt::Debug for Error {
    /// A test that returns an error prints it with `Debug`, so that must be as easy to read.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}

#[cfg(test)]
mod tests {
    use std::{error::Error as _, io};

    use super::*;

    #[test]
    fn the_source_is_the_error_that_caused_it() {
        let cause = io::Error::from(io::ErrorKind::StorageFull);
        let error = Error::from(environment::Error::from(cause));
        let source = error.source().unwrap().downcast_ref::<io::Error>();
        assert_eq!(source.unwrap().kind(), io::ErrorKind::StorageFull);
    }
}
