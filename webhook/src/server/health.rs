//! What the probes are told.

use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::sleep;

use crate::cluster::{
    error::Error,
    lookups::{Api, Cluster},
    rights::{Right, Scope},
};

/// A watch outlives the right that opened it, so rights are asked about, and this often.
const RIGHTS_PERIOD: Duration = Duration::from_secs(5);
/// The first check comes this soon, and so does the next one while a right is missing.
const RIGHTS_RETRY: Duration = Duration::from_secs(1);
const RIGHTS_TIME: Duration = Duration::from_secs(10);

/// The rights of the chosen kinds, and the namespaces that their scopes stand for.
pub struct Needs {
    pub rights: Vec<Right>,
    pub pool_namespace: String,
    pub claim_namespace: String,
}

#[derive(Default)]
pub struct Health {
    is_draining: AtomicBool,
    has_lost_upkeep: AtomicBool,
    missing_right: Mutex<Option<String>>,
}

/// Reports the background work as lost when it is dropped, as it is by a panic.
pub struct UpkeepGuard<'a>(&'a Health);

impl Drop for UpkeepGuard<'_> {
    fn drop(&mut self) {
        self.0.has_lost_upkeep.store(true, Ordering::Relaxed);
    }
}

impl Health {
    pub fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    pub fn guard_upkeep(&self) -> UpkeepGuard<'_> {
        UpkeepGuard(self)
    }

    /// What only a restart can mend.
    pub fn why_dead(&self) -> Option<String> {
        let has_lost_upkeep = self.has_lost_upkeep.load(Ordering::Relaxed);
        has_lost_upkeep.then(|| "the background work has stopped".to_owned())
    }

    /// Why reviews should go to another replica.
    pub fn why_unready(&self) -> Option<String> {
        if self.is_draining() {
            return Some("draining".to_owned());
        }
        self.why_dead().or_else(|| self.missing_right().clone())
    }

    /// Asks the API server about each right, for ever.
    pub async fn watch_rights(&self, api: &Api, needs: &Needs) {
        let mut pause = RIGHTS_RETRY;
        loop {
            sleep(pause).await;
            match first_missing(&api.within(RIGHTS_TIME), needs).await {
                Ok(missing) => self.set_missing_right(missing),
                Err(error) if error.code() == Some(401) => {
                    self.set_missing_right(Some("the account's token is refused".to_owned()));
                }
                // An outage is the same for every replica, and three kinds work without lookups.
                Err(error) => tracing::debug!(%error, "the rights are taken to be unchanged"),
            }
            pause = match *self.missing_right() {
                Some(_) => RIGHTS_RETRY,
                None => RIGHTS_PERIOD,
            };
        }
    }

    fn set_missing_right(&self, missing: Option<String>) {
        let mut known = self.missing_right();
        if missing.is_some() && missing != *known {
            tracing::error!(cause = missing, "not ready");
        }
        *known = missing;
    }

    fn missing_right(&self) -> MutexGuard<'_, Option<String>> {
        self.missing_right
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

async fn first_missing(cluster: &Cluster<'_>, needs: &Needs) -> Result<Option<String>, Error> {
    for right in &needs.rights {
        let namespace = match right.scope {
            Scope::AllNamespaces => None,
            Scope::PoolNamespace => Some(needs.pool_namespace.as_str()),
            Scope::ClaimNamespace => Some(needs.claim_namespace.as_str()),
            Scope::Aggregated { .. } => continue,
        };
        if let Some(verb) = right.missing_verb(cluster, namespace).await? {
            let (plural, place) = (right.resource.plural, namespace.unwrap_or("all namespaces"));
            return Ok(Some(format!(
                "the account may not {verb} {plural} in {place}"
            )));
        }
    }
    Ok(None)
}
