//! Spreads parsing over the cores, since megabytes of CRDs are read before anything can start.

use std::{
    num::NonZeroUsize,
    panic,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

/// A thread pays for itself if it has this many bytes to parse.
const BYTES_FOR_A_THREAD: usize = 64 << 10;
/// What the main thread has. The parser needs more than a new thread's default for deep nesting.
const STACK_BYTES: usize = 8 << 20;

/// The results of `work` for each item, in order. `bytes` is the size of all the items' text.
pub fn map<T: Sync, R: Send>(items: &[T], bytes: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let wanted = items.len().min(bytes / BYTES_FOR_A_THREAD);
    if wanted < 2 {
        return items.iter().map(work).collect();
    }
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let next = AtomicUsize::new(0);
    let mut results = thread::scope(|scope| {
        let mut helpers = Vec::new();
        for _ in 1..wanted.min(cores) {
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            match builder.spawn_scoped(scope, || take_turns(items, &next, &work)) {
                Ok(helper) => helpers.push(helper),
                Err(error) => tracing::debug!(%error, "parsing with one thread less"),
            }
        }
        let mut results = take_turns(items, &next, &work);
        for helper in helpers {
            results.extend(
                helper
                    .join()
                    .unwrap_or_else(|cause| panic::resume_unwind(cause)),
            );
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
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
