//! Waiting for the cluster, and saying so when it takes long.

use std::time::{Duration, Instant};

use super::client::{Error, PATIENCE};
use crate::host::runtime::Poll;

/// A healthy cluster on a loaded machine is faster than this.
const LONGEST_SILENCE: Duration = Duration::from_secs(8);

/// Paces the probes for one thing that the cluster is to do.
pub struct Wait {
    /// Completes "waiting for".
    what: String,
    poll: Poll,
    start: Instant,
    is_announced: bool,
}

impl Wait {
    pub fn until(what: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            poll: Poll::within(PATIENCE),
            start: Instant::now(),
            is_announced: false,
        }
    }

    /// Allows another time than [`PATIENCE`].
    pub fn at_most(self, limit: Duration) -> Self {
        Self {
            poll: Poll::within(limit),
            ..self
        }
    }

    /// Pauses before the next probe, or gives up.
    pub async fn pause(&mut self) -> Result<(), Error> {
        if !self.is_announced && self.start.elapsed() > LONGEST_SILENCE {
            self.is_announced = true;
            eprintln!("Still waiting for {}", self.what);
        }
        if self.poll.again().await {
            Ok(())
        } else {
            Err(Error::Waited(self.what.clone()))
        }
    }
}
