//! Lets a burst of reviews share a few slow reads, and still gives none of them a stale result.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Mutex;

/// Runs one read at a time. A read serves every caller that arrived before it began.
pub struct Rounds<T> {
    begun: AtomicU64,
    /// The number and the result of the latest round that succeeded.
    latest: Mutex<Option<(u64, T)>>,
}

impl<T> Default for Rounds<T> {
    fn default() -> Self {
        Self {
            begun: AtomicU64::new(0),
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
        let round = self.begun.fetch_add(1, Ordering::SeqCst) + 1;
        let result = read.await?;
        *latest = Some((round, result.clone()));
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use futures::future::try_join_all;

    use super::*;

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
