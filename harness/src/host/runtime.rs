//! The harness' own runtime, and waiting on it.
//!
//! An environment outlives the runtime of any one test, so its connections and children belong to
//! this one.

use std::{
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
    time::Instant,
};

/// A short wait is noticed at once, and a long one does not keep a core busy.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    // The API server is the bottleneck, and more threads would only take its time.
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("admitkit")
        .enable_all()
        .build()
        .expect("the system can start two threads")
});

/// A task that ends when this is dropped.
#[derive(Debug)]
pub struct Task<T = ()>(JoinHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(RUNTIME.spawn(work))
    }

    /// Waits for its result. If it panicked, so does this.
    pub async fn join(mut self) -> T {
        (&mut self.0)
            .await
            .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Runs `work` on the harness' runtime, from any other.
pub async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    Task::spawn(work).join().await
}

/// Runs `work` on a thread where it may block.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    Task(RUNTIME.spawn_blocking(work)).join().await
}

/// Locks a mutex, poisoned or not. No lock here guards an invariant that a panic could break.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Paces the probes for something that gives no signal when it is done.
pub struct Poll {
    start: Instant,
    limit: Duration,
}

impl Poll {
    pub fn within(limit: Duration) -> Self {
        Self {
            start: Instant::now(),
            limit,
        }
    }

    /// Pauses, and says whether there is time for another probe.
    ///
    /// The pause adds at most a thirtieth to a long wait.
    pub async fn again(&self) -> bool {
        let waited = self.start.elapsed();
        tokio::time::sleep((waited / 30).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        waited < self.limit
    }
}

/// A word of up to 64 hex digits, from the system's generator, so that it can serve as a secret.
pub fn random_word(length: usize) -> String {
    let bytes = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new())
        .expect("the system has randomness");
    hex::encode(bytes.expose())[..length].to_owned()
}

/// Hex digits that change whenever `bytes` do.
pub fn fingerprint(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, bytes.as_ref()).as_ref()[..16])
}
