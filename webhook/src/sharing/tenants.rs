//! Keeps one namespace's burst from filling the queues in which all reviews wait.

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::per_key::PerKey;

/// A quarter of the API client's slots, and half of the budget's medium turns.
const TURNS: usize = 8;
/// Each review that waits holds one of the port's 640 connections, and others need some too.
pub const PLACES: usize = 512;

/// The shares of each namespace, for reviews that look things up.
#[derive(Default)]
pub struct Tenants {
    places: PerKey<String, Semaphore>,
    turns: PerKey<String, Semaphore>,
}

impl Tenants {
    /// A place in which to wait, unless the namespace's own reviews have them all.
    pub fn place(&self, namespace: &str) -> Option<OwnedSemaphorePermit> {
        let places = self
            .places
            .get(namespace.to_owned(), || Semaphore::new(PLACES));
        places.try_acquire_owned().ok()
    }

    /// Waits behind the namespace's own reviews only.
    pub async fn turn(&self, namespace: &str) -> OwnedSemaphorePermit {
        let turns = self
            .turns
            .get(namespace.to_owned(), || Semaphore::new(TURNS));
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
