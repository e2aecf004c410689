//! Where a check makes its experiments, once the scenarios have been played.

use std::sync::Arc;

use super::{
    check::Description,
    ledger::Ledger,
    sample::{Origin, Sample},
    sighting::Sighting,
    trial::Trial,
};
use crate::{
    environment::{Environment, Error},
    findings::{probe, steps::allowed},
    project::scenario::Action,
};

/// One check's access to the environment and the ledger.
pub(super) struct Lab<'a> {
    pub environment: &'a Arc<Environment>,
    ledger: &'a mut Ledger,
    check: &'static Description,
}

impl<'a> Lab<'a> {
    pub fn new(
        environment: &'a Arc<Environment>,
        ledger: &'a mut Ledger,
        check: &'static Description,
    ) -> Self {
        Self {
            environment,
            ledger,
            check,
        }
    }

    /// Whether this variation has been asked for fewer than `most` times before.
    pub fn is_due(&mut self, variation: String, most: usize) -> bool {
        self.ledger.is_due(self.check, variation, most)
    }

    /// See [`Ledger::reaches_new_code`].
    pub fn reaches_new_code(&mut self, sample: &Sample) -> bool {
        self.ledger.reaches_new_code(self.check, sample)
    }

    /// See [`Ledger::is_novel`].
    pub fn is_novel(&mut self, sample: &Sample) -> bool {
        self.ledger.is_novel(self.check, sample)
    }

    /// Plays the sample's scenario up to its request in a fresh namespace, and then does `work`.
    pub async fn experiment(
        &mut self,
        sample: &Sample,
        work: impl AsyncFnOnce(&mut Trial) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.experiment_at(&sample.origin, &sample.action, work)
            .await
    }

    /// The same from any point. `request` must write as far afield as `work` does, since that
    /// decides whether the experiment runs alone. What it stores is removed when it ends.
    pub async fn experiment_at(
        &mut self,
        origin: &Origin,
        request: &Action,
        work: impl AsyncFnOnce(&mut Trial) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let setting = origin.setting();
        let mut whole = setting.clone();
        whole.steps.push(allowed(request.clone()));
        probe::in_session(self.environment, &whole, async |probe| {
            if let Some(problem) = probe.set_up(&setting).await? {
                tracing::info!(self.check.name, %problem, "an experiment's setting failed");
                self.ledger.note_unrepeated(self.check, &origin.title);
                return Ok(());
            }
            work(&mut Trial::new(probe, self.ledger, self.check, origin)).await
        })
        .await
    }

    /// Notes that the check has put its question, by some other way than a request.
    pub fn count(&mut self) {
        self.ledger.count(self.check);
    }

    /// Reports something that no scenario can show. Its evidence must hold no secret.
    pub fn report(&mut self, sighting: Sighting) {
        self.ledger.add(self.check, sighting);
    }
}
