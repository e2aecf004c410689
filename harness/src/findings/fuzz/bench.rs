//! The project under test and its rival, which get the same requests.

use std::sync::Arc;

use super::{
    difference::{self, Known},
    failure::{self, Failure},
    tally::Counted,
};
use crate::{
    environment::{Environment, Error},
    findings::probe::{rehearse, unless_impossible},
    project::{
        scenario::{Action, Scenario},
        source::Problem,
    },
    runner::{self, Depth, Session},
    transcript::{Record, Redacted},
};

/// The environments of a run.
#[derive(Clone, Copy)]
pub(crate) struct Projects<'a> {
    pub own: &'a Arc<Environment>,
    /// The project that `--against` names.
    pub rival: Option<&'a Arc<Environment>>,
}

/// A session in each of them.
pub(super) struct Bench<'a> {
    pub own: &'a mut Session,
    rival: Option<&'a mut Session>,
}

/// What came of one case.
pub(super) struct Answer {
    /// The request as the project under test saw it.
    pub record: Record,
    pub counted: Counted,
    pub failures: Vec<Failure>,
}

impl<'a> Projects<'a> {
    pub(super) fn each(self) -> impl Iterator<Item = &'a Arc<Environment>> {
        std::iter::once(self.own).chain(self.rival)
    }

    /// Starts the servers that a case has killed.
    pub(super) async fn revive(self) -> Result<(), Error> {
        for environment in self.each() {
            environment.revive().await?;
        }
        Ok(())
    }

    /// Gives `work` a fresh namespace in each project, with the scenario's settings.
    pub(super) async fn on_bench<T>(
        self,
        scenario: &Scenario,
        work: impl AsyncFnOnce(&mut Bench) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.revive().await?;
        runner::in_turn(self.own, scenario, async |own| {
            let Some(rival) = self.rival else {
                return work(&mut Bench { own, rival: None }).await;
            };
            // A hook may derive something from the namespace's name, so both have the same.
            let mut twin = scenario.clone();
            twin.namespace.name = Some(own.namespace.clone());
            Box::pin(runner::in_turn(rival, &twin, async |rival| {
                // Of several policies that deny, the API server names one at random.
                own.rehearsal_depth = Depth::EveryRefusal;
                rival.rehearsal_depth = Depth::EveryRefusal;
                let rival = Some(rival);
                work(&mut Bench { own, rival }).await
            }))
            .await
        })
        .await
    }
}

impl Bench<'_> {
    /// Plays a scenario in each project, and gives the first failure.
    pub async fn set_up(&mut self, scenario: &Scenario) -> Result<Option<Problem>, Error> {
        let failure = runner::play(self.own, scenario).await?.failure;
        let Some(rival) = self.rival.as_mut().filter(|_| failure.is_none()) else {
            return Ok(failure);
        };
        let failure = runner::play(rival, scenario).await?.failure;
        Ok(failure.map(|problem| problem.help("this is in the project that --against names")))
    }

    /// Sends a request to each project, after whatever a first request needs, such as a Pod's
    /// account. Gives the record of the project under test, unless only that one took it.
    pub async fn send(&mut self, action: &Action) -> Result<Option<Record>, Error> {
        let own = unless_impossible(self.own.perform(action, None).await)?;
        if let Some(rival) = &mut self.rival
            && let Some(theirs) = unless_impossible(rival.perform(action, None).await)?
            && theirs.object.is_none()
        {
            return Ok(None);
        }
        Ok(own)
    }

    /// A record of the project under test, fit for a report.
    pub fn redacted(&self, record: &Record) -> Redacted {
        failure::redactor_for(self.own, record).redact(record)
    }

    /// Sends a case as a dry run and judges it. There is no answer if it cannot be sent.
    pub async fn ask(&self, action: &Action, known: &Known) -> Result<Option<Answer>, Error> {
        let own = &*self.own;
        let (record, differences) = match &self.rival {
            None => (rehearse(own, action).await?, Vec::new()),
            Some(rival) => Box::pin(difference::compare(own, rival, action, known)).await?,
        };
        let Some(record) = record else {
            return Ok(None);
        };
        let (counted, mut failures) = Box::pin(failure::examine(own, action, &record)).await?;
        failures.extend(differences);
        Ok(Some(Answer {
            record,
            counted,
            failures,
        }))
    }
}
