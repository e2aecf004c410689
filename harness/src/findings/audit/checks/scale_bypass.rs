//! `scale-bypass`: a replica count that gets in through the scale subresource.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            sample::Sample,
            sighting::Sighting,
            trial::{Trial, Variation},
        },
        edit,
        finding::Explanation,
        installed,
        steps::{as_dry_run, denied_by},
    },
    k8s::{object::Fields, operation::Operation},
    project::scenario::{Action, Outcome},
    transcript::Decision,
};

/// Too few, an even number, and too many.
const COUNTS: [i32; 6] = [0, 1, 2, 101, 10_000, i32::MAX];

pub struct ScaleBypass;

#[async_trait(?Send)]
impl Check for ScaleBypass {
    fn description(&self) -> &'static Description {
        &Description {
            name: "scale-bypass",
            method: "Sets six replica counts on a created object, directly and through `/scale`. \
                     Reports one that is denied in the first way and allowed in the second.",
            needs: "a hook or policy that refuses some replica count for a scenario's object",
            explanation: Explanation {
                consequence: "A replica count that is refused gets in through `kubectl scale` or \
                              an autoscaler.",
                fix: "Match the scale subresource too, and check the Scale's spec.replicas.",
            },
        }
    }

    async fn after_create(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        stored: &Value,
    ) -> Result<(), Error> {
        let is_scalable = sample.resource.has_subresource("scale");
        if !is_scalable || !sample.is_checked(Operation::Update) || !trial.is_novel(sample) {
            return Ok(());
        }
        let pointer = installed::replicas_pointer(trial.probe.environment(), &sample.resource);
        // A hook that refuses every update says nothing about counts.
        let present = stored.pointer(&pointer).cloned().unwrap_or_default();
        if !trial
            .is_allowed(&setting(sample, stored, &pointer, present))
            .await?
        {
            return Ok(());
        }
        for count in COUNTS {
            let direct = setting(sample, stored, &pointer, count.into());
            let Some(refusal) = trial.probe.dry_run(&direct).await? else {
                continue;
            };
            let variation = Variation::of(direct.clone(), format!("when it gets {count} replicas"));
            trial.report_malfunction(&variation, &refusal).await?;
            if refusal.outcome != Outcome::Denied {
                continue;
            }
            let scaled = Action {
                subresource: Some("scale".into()),
                ..setting(sample, stored, "/spec/replicas", count.into())
            };
            let scaled = Variation::of(scaled, format!("when it is scaled to {count}"));
            let record = trial.send(&scaled).await?;
            if record.is_none_or(|record| record.outcome != Outcome::Allowed) {
                continue;
            }
            for denier in refusal.objectors().map(Decision::by) {
                let evidence = format!(
                    "The object of {} is denied {count} replicas, but gets them through /scale.",
                    trial.title()
                );
                let steps = [as_dry_run(direct.clone()), scaled.action.clone()];
                let steps = steps.map(|action| denied_by(action, denier));
                trial.report(Sighting::new(denier, evidence).shared().shown_by(steps));
            }
        }
        Ok(())
    }
}

/// The patch that sets the field at `pointer`.
fn setting(sample: &Sample, stored: &Value, pointer: &str, count: Value) -> Action {
    let patch = edit::with(&json!({}), pointer, count);
    sample.patching(stored.name(), patch.unwrap_or_default())
}
