//! `delete`: a review that has no object, and for a collection no name either.

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            sample::Sample,
            sighting::Sighting,
            trial::{Trial, Variation},
        },
        finding::Explanation,
        steps::{as_dry_run, expecting},
        trouble::{Nature, Trouble},
    },
    k8s::{object::Fields, operation::Operation},
    project::scenario::{Expect, Verb},
    transcript::Record,
};

const TRIES_EACH: usize = 3;

pub struct Delete;

#[async_trait(?Send)]
impl Check for Delete {
    fn description(&self) -> &'static Description {
        &Description {
            name: "delete",
            method: "Deletes each created object by its name and with its collection. Reports a \
                     break, a refusal to decode the missing object, or two different verdicts.",
            needs: "a hook or policy that matches the delete of an object that a scenario creates",
            explanation: Explanation {
                consequence: "A delete has no `object`, and a collection's has no `name` either, \
                              so it goes wrong and namespaces can get stuck in Terminating.",
                fix: "Read both from `oldObject`.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        record: &Record,
    ) -> Result<(), Error> {
        if !matches!(sample.action.verb, Verb::Delete | Verb::DeleteCollection) {
            return Ok(());
        }
        let variation = Variation::of(sample.action.clone(), String::new());
        for trouble in Trouble::objections(record) {
            if trouble.nature == Nature::Broken {
                trial.report(trial.sighting_of(&trouble, &variation));
            }
        }
        Ok(())
    }

    async fn after_create(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        stored: &Value,
    ) -> Result<(), Error> {
        let variety = format!("{} {}", sample.family(), sample.scope);
        if !sample.is_checked(Operation::Delete) || !trial.is_due(variety, TRIES_EACH) {
            return Ok(());
        }
        let name = stored.name();
        let single = Variation::of(
            sample.about(Verb::Delete, name),
            "once it is deleted".into(),
        );
        let Some(alone) = trial.send(&single).await? else {
            return Ok(());
        };
        if let Some(trouble) = Trouble::objections(&alone).find(Trouble::is_undecoded) {
            trial.report(trial.sighting_of(&trouble, &single));
            return Ok(());
        }

        // Outside its own namespace, the collection holds objects that are not the scenario's.
        if !sample.resource.can("deletecollection")
            || !trial.probe.is_in_own_namespace(&sample.action)
        {
            return Ok(());
        }
        let all = sample.about(Verb::DeleteCollection, "");
        let all = Variation::of(all, "once its collection is deleted".into());
        let Some(together) = trial.send(&all).await? else {
            return Ok(());
        };
        // The API server stops at the first refusal, which may be another object's.
        if !together
            .calls()
            .any(|call| call.old_object().name() == name)
        {
            return Ok(());
        }
        let (hook, other) = match (denier(&alone, name), denier(&together, name)) {
            (Some(hook), None) => (hook, "allowed"),
            (None, Some(hook)) => (hook, "denied"),
            _ => return Ok(()),
        };
        let evidence = format!(
            "The object of {} is {} a delete by its name, but is {other} one with its collection.",
            trial.title(),
            alone.outcome,
        );
        let steps = [as_dry_run(single.action), all.action]
            .map(|action| expecting(action, Expect::outcome(alone.outcome)));
        trial.report(Sighting::new(hook, evidence).shown_by(steps));
        Ok(())
    }
}

/// The hook that refuses to let the object with this name go.
fn denier<'a>(record: &'a Record, name: &str) -> Option<&'a str> {
    let mut denials = record.objectors().filter_map(|objector| objector.call());
    let call = denials.find(|call| call.old_object().name() == name)?;
    Some(&call.hook)
}
