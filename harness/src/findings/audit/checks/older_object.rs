//! `older-object`: an object that was stored before the hooks were installed.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::{Sample, named, with_finalizer},
            trial::{Trial, Variation},
        },
        edit::merged,
        finding::Explanation,
        steps::past_hooks,
        trouble::Trouble,
    },
    k8s::{object::Fields, operation::Operation},
    project::scenario::{Outcome, Verb},
};

const FROZEN: Explanation = Explanation {
    consequence: "It refuses even a new label, so controllers, backup tools and Helm cannot mark \
                  the object.",
    fix: "Compare only the fields that must not change.",
};

pub struct OlderObject;

#[async_trait(?Send)]
impl Check for OlderObject {
    fn description(&self) -> &'static Description {
        &Description {
            name: "older-object",
            method: "Stores an allowed create past the hooks. Then it changes a label, deletes the \
                     object and removes a finalizer. Reports an update that only the hooks make \
                     invalid, broken or denied. If an object that they admitted may not be \
                     labelled either, and the refusal says that it is immutable, that is advice.",
            needs: "a scenario that creates a kind whose updates a hook or policy matches",
            explanation: Explanation {
                consequence: "An object that is older than the hook, or was stored while it was \
                              down, can no longer be updated or lose a finalizer.",
                fix: "On an update, change only what may change, and judge only what did change. \
                      Default the old object too before you compare.",
            },
        }
    }

    async fn after_scenarios(
        &mut self,
        lab: &mut Lab<'_>,
        samples: &[Sample],
    ) -> Result<(), Error> {
        for sample in samples {
            if let Some(object) = sample.created(Outcome::Allowed)
                && sample.is_checked(Operation::Update)
                && lab.is_novel(sample)
            {
                lab.experiment(sample, async |trial| update(trial, sample, object).await)
                    .await?;
            }
        }
        Ok(())
    }
}

async fn update(trial: &mut Trial<'_, '_>, sample: &Sample, object: &Value) -> Result<(), Error> {
    let label = json!({"metadata": {"labels": {"admitkit.test/audit": "changed"}}});
    let held = with_finalizer(&named(object));
    // A rule about which labels or finalizers there may be has nothing to do with age.
    if !trial
        .is_allowed(&sample.creating(merged(&held, &label)))
        .await?
    {
        return Ok(());
    }
    let name = held.name();
    if trial
        .lead_up(past_hooks(sample.creating(held.clone())))
        .await?
        .is_none()
    {
        return Ok(());
    }
    let difference = "when it is stored past the hooks and gets a label";
    let labelling = Variation::of(sample.patching(name, label), difference.into());
    let Some(record) = trial.send(&labelling).await? else {
        return Ok(());
    };
    let mut is_faulted = false;
    for trouble in Trouble::objections(&record) {
        let sighting = trial.sighting_of(&trouble, &labelling);
        // If no mutator touches it, its age makes no difference, and the refusal may be meant.
        if trouble.pleads_immutability() && sample.changed.is_empty() {
            trial.report(sighting.advice().explained_by(FROZEN));
        } else {
            is_faulted = true;
            trial.report(sighting);
        }
    }

    // An object that no mutator touches is the same with them, and `finalizer` has tried that.
    let is_stuck_anyway = sample
        .asked
        .iter()
        .any(|name| trial.has_blamed("finalizer", name));
    if is_faulted || is_stuck_anyway || sample.changed.is_empty() || sample.resource.is_namespace()
    {
        return Ok(());
    }
    trial
        .lead_up(past_hooks(sample.about(Verb::Delete, name)))
        .await?;
    let release = sample.patching(name, json!({"metadata": {"finalizers": null}}));
    let difference = "when it is stored past the hooks, deleted, and loses its finalizer";
    let release = Variation::of(release, difference.into());
    if let Some(record) = trial.send(&release).await? {
        for trouble in Trouble::objections(&record) {
            trial.report(trial.sighting_of(&trouble, &release));
        }
    }
    Ok(())
}
