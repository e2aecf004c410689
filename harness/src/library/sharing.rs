//! Keeps apart the tests that share an environment, as the schedule does scenarios.
//!
//! A test cannot say beforehand what it will do. So it starts beside the others, and waits until it
//! is alone when it first does something that they could notice.
//!
//! A test is known by its tokio runtime. `#[tokio::test]` makes one for each test and drops it at
//! the end, even after a panic, and all of a test's helpers and tasks run on it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use tokio::{
    runtime::{self, Handle},
    sync::{self, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock},
};

use crate::{
    environment::{self, Environment, Error, profiles},
    host::{
        causes::causes,
        runtime::{RUNTIME, lock},
    },
    runner::{Session, schedule::Company},
};

/// After this long, a test says what it waits for.
const QUIET_WAIT: Duration = Duration::from_secs(10);

/// The tests that use one environment.
pub struct Sharing {
    environment: Arc<Environment>,
    /// Each test holds this for reading, and one that is alone holds it for writing.
    gate: Arc<RwLock<()>>,
    leases: Mutex<HashMap<runtime::Id, Weak<Lease>>>,
}

/// One test's use of a shared environment. When it is dropped, all that the test did is undone.
pub struct Lease {
    environment: Arc<Environment>,
    gate: Arc<RwLock<()>>,
    turn: sync::Mutex<Turn>,
    sessions: Mutex<Vec<Arc<sync::Mutex<Session>>>>,
}

#[derive(Default)]
enum Turn {
    #[default]
    Waiting,
    Beside(#[expect(dead_code, reason = "held for its drop")] OwnedRwLockReadGuard<()>),
    Alone(#[expect(dead_code, reason = "held for its drop")] OwnedRwLockWriteGuard<()>),
}

impl Sharing {
    pub fn new(environment: Arc<Environment>) -> Self {
        Self {
            environment,
            gate: Arc::default(),
            leases: Mutex::default(),
        }
    }

    /// The lease of the test that calls this.
    pub fn lease(&self) -> Arc<Lease> {
        // Under another executor, a lease lasts as long as the namespace that it is for.
        let Ok(test) = Handle::try_current() else {
            return self.new_lease();
        };
        let mut leases = lock(&self.leases);
        leases.retain(|_, lease| lease.strong_count() > 0);
        if let Some(lease) = leases.get(&test.id()).and_then(Weak::upgrade) {
            return lease;
        }
        let lease = self.new_lease();
        leases.insert(test.id(), Arc::downgrade(&lease));
        // A runtime drops its unfinished tasks when it ends.
        let held = lease.clone();
        test.spawn(async move {
            std::future::pending::<()>().await;
            drop(held);
        });
        lease
    }

    fn new_lease(&self) -> Arc<Lease> {
        Arc::new(Lease {
            environment: self.environment.clone(),
            gate: self.gate.clone(),
            turn: sync::Mutex::default(),
            sessions: Mutex::default(),
        })
    }
}

impl Lease {
    /// Waits until the test has at least the quiet that it asks for.
    pub async fn take_turn(&self, company: Company) -> Result<(), Error> {
        match company {
            Company::Others => self.join().await,
            Company::Alone => self.go_alone().await?,
        }
        Ok(())
    }

    /// Waits until no other test is alone.
    async fn join(&self) {
        let mut turn = self.turn.lock().await;
        if matches!(*turn, Turn::Waiting) {
            *turn = Turn::Beside(patiently(self.gate.clone().read_owned()).await);
        }
    }

    /// Waits until every other test has ended or waits too, and keeps them out until this one ends.
    pub async fn go_alone(&self) -> Result<(), Error> {
        let mut turn = self.turn.lock().await;
        if matches!(*turn, Turn::Alone(_)) {
            return Ok(());
        }
        // Two tests that kept their places while they waited would wait for each other.
        *turn = Turn::Waiting;
        let alone = patiently(self.gate.clone().write_owned()).await;
        let leftovers = std::mem::take(&mut *lock(&self.environment.leftovers));
        environment::undo(&self.environment, leftovers).await?;
        self.environment.isolation.take_turn().await?;
        *turn = Turn::Alone(alone);
        Ok(())
    }

    /// Has a session closed when the test ends.
    pub fn adopt(&self, session: Arc<sync::Mutex<Session>>) {
        lock(&self.sessions).push(session);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let turn = std::mem::take(self.turn.get_mut());
        let sessions = std::mem::take(&mut *lock(&self.sessions));
        let environment = self.environment.clone();
        // The task keeps the turn, so a test that waits for it finds the cluster clean.
        RUNTIME.spawn(async move {
            if let Err(error) = clean_up(&environment, &turn, sessions).await {
                let causes = causes(&error);
                eprintln!("warning: admitkit could not undo a test's writes: {causes}");
            }
            drop(turn);
        });
    }
}

async fn clean_up(
    environment: &Environment,
    turn: &Turn,
    sessions: Vec<Arc<sync::Mutex<Session>>>,
) -> Result<(), Error> {
    let mut result = Ok(());
    for session in sessions.iter().rev() {
        result = result.and(session.lock().await.close().await);
    }
    if matches!(turn, Turn::Alone(_)) {
        environment.isolation.end_turn().await?;
        // The test may have changed the profile, or killed a replica.
        drop(profiles::enter(environment, None).await?);
        environment.revive().await?;
    }
    result
}

async fn patiently<T>(wait: impl Future<Output = T>) -> T {
    let mut wait = std::pin::pin!(wait);
    if let Ok(turn) = tokio::time::timeout(QUIET_WAIT, &mut wait).await {
        return turn;
    }
    eprintln!(
        "admitkit: waiting for other tests to end, since a test that writes outside its namespace \
         must be alone on a shared environment"
    );
    wait.await
}
