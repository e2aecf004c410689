//! Keeps one namespace's burst from filling the queues in which all reviews wait.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::per_key::PerKey;

/// A quarter of the API client's slots, and half of the budget's medium turns.
const TURNS: usize = 8;

/// The turns of each namespace, for reviews that look things up.
#[derive(Default)]
pub struct Tenants(PerKey<String, Semaphore>);

impl Tenants {
    /// Waits behind the namespace's own reviews only.
    pub async fn turn(&self, namespace: &str) -> OwnedSemaphorePermit {
        let turns: Arc<_> = self.0.get(namespace.to_owned(), || Semaphore::new(TURNS));
        turns
            .acquire_owned()
            .await
            .expect("a tenant's turns are never closed")
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::join_all};

    use super::*;

    #[tokio::test]
    async fn a_busy_tenant_holds_up_only_itself() {
        let tenants = Tenants::default();
        let _taken = join_all((0..TURNS).map(|_| tenants.turn("busy"))).await;
        assert!(tenants.turn("busy").now_or_never().is_none());
        assert!(tenants.turn("other").now_or_never().is_some());
    }
}
