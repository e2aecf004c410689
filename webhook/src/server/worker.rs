//! A thread for reviews that take long enough to delay others.

use std::{sync::OnceLock, thread};

use futures::{
    FutureExt, StreamExt,
    channel::mpsc::{self, UnboundedSender},
    future::BoxFuture,
};
use tokio::runtime::Handle;

type Job = BoxFuture<'static, ()>;

/// One thread, which starts with its first job. Its sockets and timers are the server's runtime's.
///
/// tokio's pool would spread the jobs over many threads, and the allocator keeps freed memory for
/// each thread.
#[derive(Default)]
pub struct Worker {
    jobs: OnceLock<UnboundedSender<Job>>,
}

impl Worker {
    /// Runs `work` beside the thread's other jobs. A panic in it continues in the caller.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let (job, result) = work.remote_handle();
        let jobs = self.jobs.get_or_init(start);
        jobs.unbounded_send(job.boxed())
            .expect("the thread lives as long as its sender");
        result.await
    }
}

fn start() -> UnboundedSender<Job> {
    let (sender, jobs) = mpsc::unbounded();
    let runtime = Handle::current();
    thread::spawn(move || runtime.block_on(jobs.for_each_concurrent(None, |job| job)));
    sender
}

#[cfg(test)]
mod tests {
    use std::panic::AssertUnwindSafe;

    use super::*;

    #[tokio::test]
    async fn has_one_thread_of_its_own_which_outlives_a_panic() {
        let worker = Worker::default();
        let first = worker.run(async { thread::current().id() }).await;
        assert_ne!(first, thread::current().id());

        let panicking = AssertUnwindSafe(worker.run(async { panic!("in a rule") }));
        assert!(panicking.catch_unwind().await.is_err());
        assert_eq!(worker.run(async { thread::current().id() }).await, first);
    }
}
