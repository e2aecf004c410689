//! Bounds the connections of a port, so that idle ones cannot use up descriptors or memory.
//!
//! When every seat is taken, the connection that has been quiet longest gives up its own.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

/// How often a full port looks again for a connection that may go.
const FULL_PAUSE: Duration = Duration::from_millis(20);

/// The seats of one port.
pub struct Seats {
    free: Arc<Semaphore>,
    taken: Vec<Weak<Seat>>,
    /// A connection keeps its seat for this long, so that it can at least make its first request.
    grace: Duration,
}

impl Seats {
    pub fn new(count: usize, grace: Duration) -> Self {
        Self {
            free: Arc::new(Semaphore::new(count.max(1))),
            taken: Vec::new(),
            grace,
        }
    }

    /// A seat for a connection that has just been accepted.
    pub async fn take(&mut self) -> Arc<Seat> {
        self.taken.retain(|seat| seat.strong_count() > 0);
        let permit = loop {
            if self.free.available_permits() == 0 {
                self.evict_quietest();
            }
            if let Ok(permit) = timeout(FULL_PAUSE, self.free.clone().acquire_owned()).await {
                break permit.expect("the seats are never closed");
            }
        };
        let seat = Arc::new(Seat {
            _permit: permit,
            open_requests: AtomicUsize::new(0),
            whole_requests: AtomicUsize::new(0),
            active_at: Mutex::new(Instant::now()),
            eviction: Notify::new(),
        });
        self.taken.push(Arc::downgrade(&seat));
        seat
    }

    /// A connection without a request goes before one whose request has not arrived whole.
    fn evict_quietest(&self) {
        let quietest = (self.taken.iter().filter_map(Weak::upgrade))
            .filter(|seat| seat.whole_requests.load(Ordering::Relaxed) == 0)
            .filter(|seat| seat.active_at().elapsed() >= self.grace)
            .min_by_key(|seat| (seat.has_open_request(), *seat.active_at()));
        if let Some(seat) = quietest {
            seat.eviction.notify_one();
        }
    }
}

/// One connection's place, and what it is doing.
pub struct Seat {
    _permit: OwnedSemaphorePermit,
    /// The requests whose headers have come, and that have no answer yet.
    open_requests: AtomicUsize,
    /// Those of them whose body has come too. From then on the client is waiting for us.
    whole_requests: AtomicUsize,
    active_at: Mutex<Instant>,
    eviction: Notify,
}

impl Seat {
    /// Counts a request as open, for as long as the result is kept.
    pub fn open_request(&self) -> Activity<'_> {
        Activity::begin(self, &self.open_requests)
    }

    /// Counts a request as whole, for as long as the result is kept.
    pub fn whole_request(&self) -> Activity<'_> {
        Activity::begin(self, &self.whole_requests)
    }

    /// Ends when the connection must make room, or has had no request for `idle_time`.
    pub async fn lost(&self, idle_time: Duration) {
        tokio::select! {
            () = self.eviction.notified() => {}
            () = self.idle_for(idle_time) => {}
        }
    }

    async fn idle_for(&self, time: Duration) {
        loop {
            let quiet = self.active_at().elapsed();
            if self.has_open_request() {
                sleep(time).await;
            } else if quiet < time {
                sleep(time.saturating_sub(quiet)).await;
            } else {
                return;
            }
        }
    }

    fn has_open_request(&self) -> bool {
        self.open_requests.load(Ordering::Relaxed) > 0
    }

    fn active_at(&self) -> MutexGuard<'_, Instant> {
        self.active_at
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// One request's part in a seat's count.
pub struct Activity<'a> {
    seat: &'a Seat,
    count: &'a AtomicUsize,
}

impl<'a> Activity<'a> {
    fn begin(seat: &'a Seat, count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        *seat.active_at() = Instant::now();
        Self { seat, count }
    }
}

impl Drop for Activity<'_> {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Ordering::Relaxed);
        *self.seat.active_at() = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_makes_room_and_one_that_awaits_a_verdict_does_not() {
        let mut seats = Seats::new(2, SECOND);
        let (busy, idle) = (seats.take().await, seats.take().await);
        let _request = busy.whole_request();
        let start = Instant::now();
        tokio::join!(seats.take(), async move { idle.lost(Duration::MAX).await });
        assert_eq!(start.elapsed().as_secs(), 1);
        assert!(busy.lost(Duration::MAX).now_or_never().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn idle_time_counts_from_the_last_answer() {
        let seat = Seats::new(1, SECOND).take().await;
        let start = Instant::now();
        let request = seat.open_request();
        let answer = async {
            sleep(150 * SECOND).await;
            drop(request);
        };
        tokio::join!(seat.lost(100 * SECOND), answer);
        assert_eq!(start.elapsed().as_secs(), 250);
    }
}
