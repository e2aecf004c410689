//! `immutability`: a field that may not change should not be free to go.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::{Origin, Sample},
            sighting::Sighting,
            trial::{Trial, Variation},
        },
        edit::{differences, generalised, split_last},
        finding::Explanation,
        steps::{as_dry_run, denied_by, past_hooks},
        trouble::Trouble,
    },
    k8s::object::Fields,
    project::scenario::{Action, Outcome, Patch, Verb},
    transcript::Record,
};

const CAN_BE_REMOVED: Explanation = Explanation {
    consequence: "A field that may not change may be removed, so whatever relies on it loses it.",
    fix: "Compare the old value with the new one even if the new object lacks the field.",
};

#[derive(Default)]
pub struct Immutability {
    loopholes: Vec<Loophole>,
}

/// A field whose change is refused, and whose removal is not.
struct Loophole {
    origin: Origin,
    culprit: String,
    pointer: String,
    /// The value that it may not get.
    refused: Value,
    change: Action,
    removal: Action,
}

#[async_trait(?Send)]
impl Check for Immutability {
    fn description(&self) -> &'static Description {
        &Description {
            name: "immutability",
            method: "Removes a field whose change is refused as a change, and then sets it to the \
                     refused value. Reports it if both get through. If only the removal does, \
                     that is advice.",
            needs: "an update that is denied because a field may not change",
            explanation: Explanation {
                consequence: "A field that may not change gets any value in two updates, of which \
                              the first removes it.",
                fix: "Compare the old value with the new one even if one object lacks the field.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        record: &Record,
    ) -> Result<(), Error> {
        let is_update = matches!(sample.action.verb, Verb::Update | Verb::Patch | Verb::Apply);
        let is_plain = is_update && !sample.is_create && sample.action.subresource.is_none();
        let refusal = Trouble::objections(record).find(Trouble::pleads_immutability);
        let Some(Trouble { culprit, .. }) = refusal.filter(|_| is_plain) else {
            return Ok(());
        };
        let Some((old, new)) = old_and_new(trial, sample, record).await? else {
            return Ok(());
        };
        for pointer in differences(&old, &new) {
            let (Some(_), Some(refused)) = (old.pointer(&pointer), new.pointer(&pointer)) else {
                continue;
            };
            // Without one of its items, a list is only changed in another way.
            let is_item = old
                .pointer(split_last(&pointer).0)
                .is_some_and(Value::is_array);
            let field = format!("{culprit} {} {}", sample.kind(), generalised(&pointer));
            if is_item || !trial.is_due(field, 1) {
                continue;
            }
            let change = json!({"op": "add", "path": pointer, "value": refused});
            let removal = json!({"op": "remove", "path": pointer});
            let loophole = Loophole {
                origin: sample.origin.clone(),
                culprit: culprit.clone(),
                refused: refused.clone(),
                change: patching(sample, old.name(), change),
                removal: patching(sample, old.name(), removal),
                pointer,
            };
            if loophole.is_open(trial).await? {
                self.loopholes.push(loophole);
            }
        }
        Ok(())
    }

    /// The second update needs the first one stored.
    async fn after_scenarios(&mut self, lab: &mut Lab<'_>, _: &[Sample]) -> Result<(), Error> {
        for loophole in &self.loopholes {
            lab.experiment_at(&loophole.origin, &loophole.removal, async |trial| {
                loophole.go_through(trial).await
            })
            .await?;
        }
        Ok(())
    }
}

/// The stored object, and what the denied update would have made of it.
async fn old_and_new(
    trial: &mut Trial<'_, '_>,
    sample: &Sample,
    record: &Record,
) -> Result<Option<(Value, Value)>, Error> {
    // A hook's review has both. A policy is shown nothing that the harness sees.
    let (old, new) = if let Some(call) = record.calls().next_back() {
        (Some(call.old_object().clone()), Some(call.object().clone()))
    } else {
        let read = Action {
            verb: Verb::Get,
            ..trial.probe.by_name(&sample.action)
        };
        let update = past_hooks(sample.action.clone());
        let old = trial.probe.send(&past_hooks(read)).await?;
        let new = trial.probe.dry_run(&update).await?;
        (old.and_then(|it| it.object), new.and_then(|it| it.object))
    };
    let both = old.zip(new);
    Ok(both.map(|(old, new)| (trial.probe.portable(&old), trial.probe.portable(&new))))
}

fn patching(sample: &Sample, name: &str, operation: Value) -> Action {
    Action {
        patch: Some(Patch::Json(vec![operation].into())),
        ..sample.about(Verb::Patch, name)
    }
}

impl Loophole {
    /// Whether the field can go, although its change alone is enough for the refusal.
    async fn is_open(&self, trial: &mut Trial<'_, '_>) -> Result<bool, Error> {
        let difference = format!("with {} removed instead", self.pointer);
        let removal = Variation::of(self.removal.clone(), difference);
        let result = trial.send(&removal).await?.and_then(|record| record.object);
        // A mutator may put the field back.
        if result.is_none_or(|object| object.pointer(&self.pointer).is_some()) {
            return Ok(false);
        }
        let change = trial.probe.dry_run(&self.change).await?.unwrap_or_default();
        let mut objections = Trouble::objections(&change);
        Ok(change.outcome == Outcome::Denied
            && objections.any(|it| it.culprit == self.culprit && it.pleads_immutability()))
    }

    async fn go_through(&self, trial: &mut Trial<'_, '_>) -> Result<(), Error> {
        trial.probe.send(&self.removal).await?;
        let second = trial.probe.dry_run(&self.change).await?;
        let result = second.and_then(|record| record.object).unwrap_or_default();
        let (title, pointer) = (trial.title(), &self.pointer);
        let sighting = if trial.probe.portable(&result).pointer(pointer) == Some(&self.refused) {
            let evidence = format!("{title} is denied, but gets {pointer} once that is removed.");
            Sighting::new(&self.culprit, evidence)
        } else {
            let evidence = format!("{title} is denied, but {pointer} may be removed.");
            let sighting = Sighting::new(&self.culprit, evidence);
            sighting.advice().explained_by(CAN_BE_REMOVED)
        };
        let steps = [as_dry_run(self.change.clone()), self.removal.clone()];
        let mut sighting = sighting.shown_by(steps.map(|action| denied_by(action, &self.culprit)));
        // Each field is its own symptom, so that the finding lists them.
        sighting.symptom = Some(generalised(pointer));
        trial.report(sighting);
        Ok(())
    }
}
