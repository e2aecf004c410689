//! Spreads parsing over the cores, since megabytes of CRDs are read before anything can start.

use std::{
    num::NonZeroUsize,
    panic,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

/// A thread pays for itself if it has this many bytes to parse.
const BYTES_FOR_A_THREAD: usize = 64 << 10;
/// The parser recurses. At the deepest nesting that we allow, an unoptimised build of it needs more
/// than the 2 MiB that the caller's thread may have.
const STACK_BYTES: usize = 16 << 20;

/// The results of `work` for each item, in order. `bytes` is the size of all the items' text.
pub fn map<T: Sync, R: Send>(items: &[T], bytes: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let mut results = Vec::new();
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..thread_count(items.len(), bytes) {
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            match builder.spawn_scoped(scope, || take_turns(items, &next, &work)) {
                Ok(worker) => workers.push(worker),
                Err(error) => tracing::debug!(%error, "parsing with one thread less"),
            }
        }
        for worker in workers {
            results.extend(
                worker
                    .join()
                    .unwrap_or_else(|cause| panic::resume_unwind(cause)),
            );
        }
    });
    // Anything is left only if no thread could be started.
    results.extend(take_turns(items, &next, &work));
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

fn thread_count(items: usize, bytes: usize) -> usize {
    match items.min(bytes / BYTES_FOR_A_THREAD) {
        0 | 1 => 1,
        wanted => wanted.min(thread::available_parallelism().map_or(1, NonZeroUsize::get)),
    }
}

/// Works on the next item that no thread has taken, until none is left. Fixed shares would leave
/// a core idle, since one CRD can be a thousand times the size of its neighbour.
fn take_turns<T, R>(items: &[T], next: &AtomicUsize, work: impl Fn(&T) -> R) -> Vec<(usize, R)> {
    let mut results = Vec::new();
    loop {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let Some(item) = items.get(index) else {
            return results;
        };
        results.push((index, work(item)));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_the_items_order() {
        let items: Vec<_> = (0..50_000).collect();
        assert_eq!(super::map(&items, usize::MAX, |item| *item), items);
    }
}
