//! Whether a server is at work, as far as its requests show.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::host::runtime::lock;

/// The requests of one sort that a server sends.
pub struct Activity(Mutex<State>);

struct State {
    under_way: usize,
    last_end: Instant,
}

/// A request, which is under way until this is dropped.
pub struct UnderWay<'a>(&'a Activity);

impl Activity {
    pub fn new() -> Self {
        Self(Mutex::new(State {
            under_way: 0,
            last_end: Instant::now(),
        }))
    }

    pub fn begin(&self) -> UnderWay<'_> {
        lock(&self.0).under_way += 1;
        UnderWay(self)
    }

    /// How long there has been no request, unless there is one now. A server that waits for a slow
    /// answer has not finished, however long that takes.
    pub fn quiet_time(&self) -> Option<Duration> {
        let state = lock(&self.0);
        (state.under_way == 0).then(|| state.last_end.elapsed())
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        state.under_way -= 1;
        state.last_end = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_not_quiet_until_the_last_request_has_ended() {
        let activity = Activity::new();
        let (first, second) = (activity.begin(), activity.begin());
        drop(first);
        assert_eq!(activity.quiet_time(), None);
        drop(second);
        assert!(activity.quiet_time().is_some());
    }
}
