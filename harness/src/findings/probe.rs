//! The findings' way to a session: it sends requests that may be impossible, or may kill a server.

use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::Value;

use super::{
    portable,
    steps::{as_dry_run, past_hooks},
};
use crate::{
    environment::{Environment, Error},
    k8s::resource::Resource,
    project::{
        scenario::{Action, Outcome, Scenario, Step},
        source::Problem,
    },
    runner::{self, Session, StepError},
    transcript::{Call, Record},
};

/// A session in which a request that cannot be made gives no record, and a server that a request
/// has killed is started again.
pub(crate) struct Probe<'a>(&'a mut Session);

/// How a step went.
pub(crate) enum Played {
    AsExpected(Record),
    /// `unmet` says how, and is redacted.
    Unexpected {
        record: Record,
        unmet: String,
    },
    /// The request could not be made, for this reason.
    Impossible(String),
}

/// Gives `work` a fresh namespace with the scenario's settings, and every server running.
pub(crate) async fn in_session<T>(
    environment: &Arc<Environment>,
    scenario: &Scenario,
    work: impl AsyncFnOnce(&mut Probe) -> Result<T, Error>,
) -> Result<T, Error> {
    environment.revive().await?;
    runner::in_turn(environment, scenario, async |session| {
        work(&mut Probe(session)).await
    })
    .await
}

/// Sends a dry run, which may go side by side with others.
pub(crate) async fn rehearse(session: &Session, action: &Action) -> Result<Option<Record>, Error> {
    unless_impossible(session.rehearse(action, None).await)
}

/// Sends a call's review straight to its hook again, as a dry run and with another object.
pub(crate) async fn call_again(session: &Session, call: &Call, object: Value) -> Call {
    let mut review = call.request.clone();
    review["request"]["object"] = object;
    review["request"]["dryRun"] = true.into();
    session.environment.tap.replay(call, review).await
}

/// None for a request that cannot be made, which many variations are.
pub(crate) fn unless_impossible<T>(result: Result<T, StepError>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(StepError::Mistake(_)) => {
            // The reason may quote the request, which is not redacted here.
            tracing::debug!("a variation could not be sent");
            Ok(None)
        }
        Err(StepError::Environment(error)) => Err(error),
    }
}

impl Probe<'_> {
    pub fn session(&self) -> &Session {
        self.0
    }

    pub fn environment(&self) -> &Environment {
        &self.0.environment
    }

    /// Plays a whole scenario, and gives the failure of its first step that is not as expected.
    pub async fn set_up(&mut self, scenario: &Scenario) -> Result<Option<Problem>, Error> {
        Ok(runner::play(self.0, scenario).await?.failure)
    }

    pub async fn play(&mut self, step: &Step) -> Result<Played, Error> {
        let (record, unmet) = match runner::play_step(self.0, step).await {
            Ok(played) => played,
            Err(StepError::Mistake(mistake)) => {
                return Ok(Played::Impossible(self.redact(&mistake)));
            }
            Err(StepError::Environment(error)) => return Err(error),
        };
        self.recover_from(&record).await?;
        Ok(match unmet {
            None => Played::AsExpected(record),
            Some(unmet) => Played::Unexpected { record, unmet },
        })
    }

    pub async fn send(&mut self, action: &Action) -> Result<Option<Record>, Error> {
        let record = unless_impossible(self.0.perform(action, None).await)?;
        if let Some(record) = &record {
            self.recover_from(record).await?;
        }
        Ok(record)
    }

    pub async fn dry_run(&mut self, action: &Action) -> Result<Option<Record>, Error> {
        self.send(&as_dry_run(action.clone())).await
    }

    /// Sends creates side by side as dry runs, and gives their records in order.
    pub async fn dry_runs_at_once(
        &mut self,
        actions: &[&Action],
    ) -> Result<Vec<Option<Record>>, Error> {
        let records = try_join_all(actions.iter().map(|action| rehearse(self.0, action))).await?;
        for record in records.iter().flatten() {
            self.0.redactor.learn(record);
            self.recover_from(record).await?;
        }
        Ok(records)
    }

    /// Whether the API server would take the request if there were no hooks and no policies.
    pub async fn is_valid(&mut self, action: &Action) -> Result<bool, Error> {
        let record = self.dry_run(&past_hooks(action.clone())).await?;
        Ok(record.is_some_and(|record| record.outcome == Outcome::Allowed))
    }

    /// Sends a call's review straight to its hook again, with another object.
    pub async fn call_again(&self, call: &Call, object: Value) -> Result<Call, Error> {
        let again = call_again(self.0, call, object).await;
        if again.is_broken() {
            self.environment().revive().await?;
        }
        Ok(again)
    }

    async fn recover_from(&self, record: &Record) -> Result<(), Error> {
        if record.outcome == Outcome::Failed {
            self.environment().revive().await?;
        }
        Ok(())
    }

    /// The kind that a request is about, if the cluster serves it.
    pub fn resource(&self, action: &Action) -> Option<Arc<Resource>> {
        self.0.locate(action).ok().map(|located| located.resource)
    }

    pub fn is_in_own_namespace(&self, action: &Action) -> bool {
        let located = self.0.locate(action);
        located.is_ok_and(|located| located.namespace == self.0.namespace)
    }

    /// The text without secrets, and with placeholders for what differs on every run.
    pub fn redact(&self, text: &str) -> String {
        self.0.redactor.text(text)
    }

    /// See [`portable::by_name`].
    pub fn by_name(&self, action: &Action) -> Action {
        portable::by_name(self.0, action)
    }

    /// See [`portable::portable`].
    pub fn portable(&self, value: &Value) -> Value {
        portable::portable(self.0, value)
    }

    /// See [`portable::creatable`].
    pub fn creatable(&self, object: &Value) -> Value {
        portable::creatable(self.0, object)
    }

    /// See [`portable::comparable`].
    pub fn comparable(&self, object: &Value) -> Value {
        portable::comparable(self.0, object)
    }
}
