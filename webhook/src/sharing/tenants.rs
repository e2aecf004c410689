//! Keeps one namespace's burst from filling the queues in which all reviews wait.

use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
    task::yield_now,
};

use super::per_key::PerKey;

/// A quarter of the API client's slots, and half of the budget's medium turns.
const TURNS: usize = 8;
/// Each review that waits holds one of the port's 640 connections, and others need some too.
pub const PLACES: usize = 512;

/// The shares of each namespace.
#[derive(Default)]
pub struct Tenants {
    places: PerKey<String, Semaphore>,
    turns: PerKey<String, Semaphore>,
    gates: PerKey<String, Mutex<()>>,
}

impl Tenants {
    /// Lets all other work go first, between any two reviews of the namespace.
    ///
    /// Rules cannot be interrupted, so others would else wait for all that it has sent at once.
    pub async fn give_way(&self, namespace: &str) {
        let gate = self.gates.get(namespace.to_owned(), Mutex::default);
        let _passing = gate.lock().await;
        yield_now().await;
    }

    /// A place in which to wait for a lookup, unless the namespace's own reviews have them all.
    pub fn place(&self, namespace: &str) -> Option<OwnedSemaphorePermit> {
        let places = self
            .places
            .get(namespace.to_owned(), || Semaphore::new(PLACES));
        places.try_acquire_owned().ok()
    }

    /// Waits for a turn to look things up, behind the namespace's own reviews only.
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
