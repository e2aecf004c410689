//! Lets a burst of reviews share a few slow reads, and still gives none of them a stale result.

use std::{
    future,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use tokio::{sync::Mutex, time::sleep};

/// How often the first caller of a slow read looks for others. A quicker read is never abandoned.
const GATHERING_TICK: Duration = Duration::from_millis(100);
/// The ticks during which that read may be abandoned, and also those that a burst may then take.
const GATHERING_TICKS: usize = 8;

/// Runs one read at a time. A read serves every caller that arrived before it began.
pub struct Rounds<T> {
    begun: AtomicU64,
    /// The callers of [`Self::share_slow`] so far.
    arrived: AtomicU64,
    /// The number and the result of the latest round that succeeded.
    latest: Mutex<Option<(u64, T)>>,
}

impl<T> Default for Rounds<T> {
    fn default() -> Self {
        Self {
            begun: AtomicU64::new(0),
            arrived: AtomicU64::new(0),
            latest: Mutex::new(None),
        }
    }
}

impl<T: Clone> Rounds<T> {
    /// The result of a read that began after this call, which is `read` only if there is no other.
    ///
    /// A failure is not shared, since it may be due to the caller's own deadline.
    pub async fn share<E>(&self, read: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let begun_before = self.begun.load(Ordering::SeqCst);
        let mut latest = self.latest.lock().await;
        if let Some((round, result)) = &*latest
            && *round > begun_before
        {
            return Ok(result.clone());
        }
        self.run(&mut latest, read).await
    }

    /// Shares a read that can take seconds.
    ///
    /// The first caller of a burst would have a whole read to itself, and the others would wait for
    /// a second one. So if others arrive early in its read, it lets them gather and starts over.
    pub async fn share_slow<E, Read>(&self, read: impl Fn() -> Read) -> Result<T, E>
    where
        Read: Future<Output = Result<T, E>>,
    {
        let arrived = self.arrived.fetch_add(1, Ordering::SeqCst) + 1;
        let Ok(mut latest) = self.latest.try_lock() else {
            return self.share(read()).await;
        };
        tokio::select! {
            biased;
            result = self.run(&mut latest, read()) => return result,
            () = self.early_arrival_after(arrived) => {}
        }
        self.let_gather().await;
        self.run(&mut latest, read()).await
    }

    async fn run<E>(
        &self,
        latest: &mut Option<(u64, T)>,
        read: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let round = self.begun.fetch_add(1, Ordering::SeqCst) + 1;
        let result = read.await?;
        *latest = Some((round, result.clone()));
        Ok(result)
    }

    /// Ends if another caller arrives soon, and otherwise never.
    async fn early_arrival_after(&self, arrived: u64) {
        for _ in 0..GATHERING_TICKS {
            sleep(GATHERING_TICK).await;
            if self.arrived.load(Ordering::SeqCst) > arrived {
                return;
            }
        }
        future::pending::<()>().await;
    }

    /// Waits for a tick in which nobody arrives.
    async fn let_gather(&self) {
        for _ in 0..GATHERING_TICKS {
            let arrived = self.arrived.load(Ordering::SeqCst);
            sleep(GATHERING_TICK).await;
            if self.arrived.load(Ordering::SeqCst) == arrived {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::try_join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_that_is_spread_out_finishes_one_slow_read_that_began_after_it() {
        let rounds = Rounds::default();
        let start = tokio::time::Instant::now();
        let callers = (0..10).map(async |caller| {
            sleep(Duration::from_millis(35) * caller).await;
            let began = rounds.share_slow(async || {
                let began = start.elapsed();
                sleep(Duration::from_secs(1)).await;
                Ok::<_, ()>(began.as_millis())
            });
            began.await
        });
        assert_eq!(try_join_all(callers).await.unwrap(), [500; 10]);
    }

    #[tokio::test]
    async fn those_who_arrive_during_a_read_share_the_next_one() {
        let rounds = Rounds::default();
        let callers = (0..10).map(|caller| {
            rounds.share(async move {
                tokio::task::yield_now().await;
                Ok::<_, ()>(caller)
            })
        });
        assert_eq!(
            try_join_all(callers).await.unwrap(),
            [0, 1, 1, 1, 1, 1, 1, 1, 1, 1]
        );
    }
}
