//! Many requests at once, but not too many.

use futures::{StreamExt, TryStreamExt, stream};

/// Enough to hide each request's latency, and few enough for a throttled cluster.
const CONCURRENT_REQUESTS: usize = 16;

/// Does `work` for each item, and gives the results in the items' order, or the first error.
pub fn try_each_concurrently<Item, Output, Error, Job>(
    items: impl IntoIterator<Item = Item>,
    work: impl FnMut(Item) -> Job,
) -> impl Future<Output = Result<Vec<Output>, Error>>
where
    Job: Future<Output = Result<Output, Error>>,
{
    // The compiler cannot prove a future to be `Send` while it holds the closure itself.
    let jobs: Vec<_> = items.into_iter().map(work).collect();
    stream::iter(jobs)
        .buffered(CONCURRENT_REQUESTS)
        .try_collect()
}
