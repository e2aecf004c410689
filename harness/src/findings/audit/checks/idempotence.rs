//! `idempotence`: a mutator that changes its own output.

use async_trait::async_trait;

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            sample::Sample,
            sighting::Sighting,
            trial::Trial,
        },
        second_pass::{NOT_IDEMPOTENT, SecondChange, second_pass},
    },
    transcript::Record,
};

pub struct Idempotence;

#[async_trait(?Send)]
impl Check for Idempotence {
    fn description(&self) -> &'static Description {
        &Description {
            name: "idempotence",
            method: "Shows each mutator its own output, and reports a second change. Masked \
                     values do not count.",
            needs: "a mutator that changes something in a scenario",
            explanation: NOT_IDEMPOTENT,
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        record: &Record,
    ) -> Result<(), Error> {
        for (mutator, _) in record.mutations() {
            trial.count();
            let second = second_pass(trial.probe.session(), &sample.action, mutator).await?;
            if let Some(SecondChange { pointer, step }) = second {
                let evidence = format!("In {}, a second pass changes {pointer}.", trial.title());
                trial.report(Sighting::new(mutator.by(), evidence).shown_by([step]));
            }
        }
        Ok(())
    }
}
