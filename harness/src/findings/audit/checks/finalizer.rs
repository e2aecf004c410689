//! `finalizer`: an object that is being deleted must be able to go.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::{FINALIZER, Sample, is_named, named, with_finalizer},
            sighting::Sighting,
            trial::{Trial, Variation},
        },
        finding::Explanation,
        steps::{past_hooks, resulting_in},
        trouble::Trouble,
    },
    k8s::{object::Fields, operation::Operation},
    project::scenario::{Action, Outcome, Verb},
};

const BREAKS_TODAYS_RULES: Explanation = Explanation {
    consequence: "An object that is older than a rule, and breaks it, cannot lose its finalizer, \
                  so it and its namespace are never deleted. Only a bypass could store it today.",
    fix: "Allow an update that leaves the spec alone once deletionTimestamp is set.",
};
const LOST_ITS_REFERENCE: Explanation = Explanation {
    consequence: "Once an object that it refers to is gone, it cannot lose its finalizer. A \
                  namespace deletes its objects in any order, and so can stay Terminating.",
    fix: "Look nothing up for an update that leaves the spec alone once deletionTimestamp is set.",
};
const BREAKS_A_RULE_FOR_UPDATES: Explanation = Explanation {
    consequence: "An object that was allowed as it is breaks a rule that only updates are held to, \
                  so it cannot lose its finalizer, and it and its namespace are never deleted.",
    fix: "Apply the rule only to a field that changes, or to creates too.",
};
const PUTS_IT_BACK: Explanation = Explanation {
    consequence: "It puts a finalizer back on an object that is being deleted, so the object and \
                  its namespace never go.",
    fix: "Add no finalizer once deletionTimestamp is set.",
};

pub struct Finalizer;

/// What is special about the object that is to lose its finalizer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Plain,
    /// The objects that it may refer to are gone.
    Orphaned,
    /// A create may have its content, but an update may not.
    DeniedAsUpdate,
    /// It was stored past the hooks, which would have denied it.
    Bypassed,
}

#[async_trait(?Send)]
impl Check for Finalizer {
    fn description(&self) -> &'static Description {
        &Description {
            name: "finalizer",
            method: "Stores an object with a finalizer, deletes it, and removes the finalizer. It \
                     does so for allowed creates, again once the scenario's other objects are \
                     gone, and for what denied creates and updates would have stored. A refusal \
                     is advice if only a bypass could store the object.",
            needs: "a scenario that creates a kind whose updates a hook or policy matches",
            explanation: Explanation {
                consequence: "An object that is being deleted cannot lose its finalizer, so it and \
                              its namespace are never deleted.",
                fix: "Allow an update that leaves the spec alone once deletionTimestamp is set.",
            },
        }
    }

    async fn after_scenarios(
        &mut self,
        lab: &mut Lab<'_>,
        samples: &[Sample],
    ) -> Result<(), Error> {
        // A namespace takes seconds to go, and has finalizers of another sort.
        let samples = samples.iter().filter(|sample| {
            sample.is_checked(Operation::Update) && !sample.resource.is_namespace()
        });
        for sample in samples {
            if let Some(object) = sample.created(Outcome::Allowed) {
                let references = sample.references(object);
                let kinds: BTreeSet<_> = references.iter().map(|(_, other)| other.kind()).collect();
                let has_new_references = lab.is_due(format!("{} {kinds:?}", sample.family()), 1);
                if lab.is_novel(sample) || has_new_references {
                    lab.experiment(sample, async |trial| allowed(trial, sample, object).await)
                        .await?;
                }
            } else if is_new_denial(lab, sample) {
                lab.experiment(sample, async |trial| denied(trial, sample).await)
                    .await?;
            }
        }
        Ok(())
    }
}

/// Each denier gets one try for creates. Rules for updates are few, so each of them gets one.
fn is_new_denial(lab: &mut Lab, sample: &Sample) -> bool {
    let is_update = matches!(sample.action.verb, Verb::Update | Verb::Patch | Verb::Apply);
    let mut is_new = false;
    for denial in &sample.denials {
        if sample.is_create {
            is_new |= lab.is_due(format!("create {}", denial.by), 1);
        } else if is_update && sample.action.subresource.is_none() {
            is_new |= lab.is_due(format!("update {} {}", denial.by, denial.gist), 1);
        }
    }
    is_new
}

async fn allowed(trial: &mut Trial<'_, '_>, sample: &Sample, object: &Value) -> Result<(), Error> {
    let held = with_finalizer(&named(object));
    let Some(record) = trial.lead_up(sample.creating(held.clone())).await? else {
        return Ok(());
    };
    let stored = record.object.unwrap_or_default();
    if !delete(trial, sample, held.name()).await? {
        return Ok(());
    }
    let is_free = release(trial, sample, &stored, State::Plain).await?;
    let references = sample.references(object);
    if !is_free || references.is_empty() {
        return Ok(());
    }
    // A namespace's objects are deleted in no useful order. Elsewhere, only a reference counts.
    for (create, other) in references.iter().rev() {
        if !is_named(object, other) && !trial.probe.is_in_own_namespace(create) {
            continue;
        }
        let delete = Action {
            verb: Verb::Delete,
            ..trial.probe.by_name(create)
        };
        trial.lead_up(past_hooks(delete)).await?;
    }

    release(trial, sample, &stored, State::Orphaned)
        .await
        .map(drop)
}

/// Stores what a denied request would have, through the hooks if they let a create have it.
async fn denied(trial: &mut Trial<'_, '_>, sample: &Sample) -> Result<(), Error> {
    let content = if let Some(object) = sample.created(Outcome::Denied) {
        named(object)
    } else {
        let unhooked = trial
            .probe
            .dry_run(&past_hooks(sample.action.clone()))
            .await?;
        let Some(updated) = unhooked.and_then(|record| record.object) else {
            return Ok(());
        };
        // The scenario's own object may have finalizers, and so cannot just be made to give way.
        let mut content = trial.probe.creatable(&updated);
        content["metadata"]["name"] = "audit".into();
        content
    };
    let create = sample.creating(with_finalizer(&content));
    let (create, state) = if !sample.is_create && trial.is_allowed(&create).await? {
        (create, State::DeniedAsUpdate)
    } else {
        (past_hooks(create), State::Bypassed)
    };
    if let Some(stored) = trial
        .lead_up(create)
        .await?
        .and_then(|record| record.object)
        && delete(trial, sample, content.name()).await?
    {
        release(trial, sample, &stored, state).await?;
    }
    Ok(())
}

/// Starts the object's deletion. One that is protected from that never gets to lose a finalizer.
async fn delete(trial: &mut Trial<'_, '_>, sample: &Sample, name: &str) -> Result<bool, Error> {
    let delete = Action {
        user: None,
        ..sample.about(Verb::Delete, name)
    };
    Ok(trial.lead_up(delete).await?.is_some())
}

/// Removes the finalizers as a dry run, reports what stands in the way, and says whether it works.
async fn release(
    trial: &mut Trial<'_, '_>,
    sample: &Sample,
    stored: &Value,
    state: State,
) -> Result<bool, Error> {
    let name = trial.probe.portable(&stored.name().into());
    let name = name.text("");
    let after = if state == State::Orphaned {
        " after the scenario's other objects"
    } else {
        ""
    };
    let difference = format!("once it is deleted{after} and loses its finalizers");
    let mut variation = Variation::of(keeping_finalizers(sample, name, &[]), difference);
    let Some(mut record) = trial.send(&variation).await? else {
        return Ok(false);
    };
    let finalizers = stored.texts("/metadata/finalizers");
    let others: Vec<_> = finalizers.filter(|name| *name != FINALIZER).collect();
    if record.outcome == Outcome::Denied && !others.is_empty() {
        // A hook may well keep all but its controller from removing its own finalizer.
        variation.action = keeping_finalizers(sample, name, &others);
        let Some(again) = trial.send(&variation).await? else {
            return Ok(false);
        };
        record = again;
    } else if let Some((mutator, _)) = record.mutations().find(|(_, change)| {
        change.before.items("/metadata/finalizers").is_empty()
            && !change.after.items("/metadata/finalizers").is_empty()
    }) {
        let (title, difference) = (trial.title(), &variation.difference);
        let evidence = format!("In {title} {difference}, one comes back.");
        let step = resulting_in(variation.action, json!({"metadata": {"finalizers": null}}));
        let sighting = Sighting::new(mutator.by(), evidence).explained_by(PUTS_IT_BACK);
        trial.report(sighting.shown_by([step]));
        return Ok(false);
    }
    for trouble in Trouble::objections(&record) {
        let sighting = trial.sighting_of(&trouble, &variation);
        // One that refuses the plain object too has a single bug.
        if state != State::Plain && trial.has_blamed("finalizer", &trouble.culprit) {
            continue;
        }
        trial.report(match state {
            State::Plain => sighting,
            State::Orphaned => sighting.explained_by(LOST_ITS_REFERENCE),
            State::DeniedAsUpdate => sighting.explained_by(BREAKS_A_RULE_FOR_UPDATES),
            State::Bypassed => sighting.advice().explained_by(BREAKS_TODAYS_RULES),
        });
    }
    Ok(record.outcome == Outcome::Allowed)
}

/// The patch that leaves only these finalizers, as a controller sends it.
fn keeping_finalizers(sample: &Sample, name: &str, kept: &[&str]) -> Action {
    let kept = (!kept.is_empty()).then_some(kept);
    Action {
        user: None,
        ..sample.patching(name, json!({"metadata": {"finalizers": kept}}))
    }
}
