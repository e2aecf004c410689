//! `stale-label`: a label that a mutator copies from a field should follow that field.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            sample::Sample,
            sighting::Sighting,
            trial::Trial,
        },
        edit::{self, excerpt, generalised, is_within, merge_patch, nodes},
        finding::Explanation,
        steps::{as_dry_run, resulting_in},
    },
    k8s::object::Fields,
};

const LABELS: &str = "/metadata/labels";

pub struct StaleLabel;

#[async_trait(?Send)]
impl Check for StaleLabel {
    fn description(&self) -> &'static Description {
        &Description {
            name: "stale-label",
            method: "Updates a field whose text a mutator has copied into a label. If the label \
                     keeps the old text, though a create would get the new one, that is advice.",
            needs: "a mutator that copies a mutable field of the spec into a label",
            explanation: Explanation {
                consequence: "It copies a field into a label only once, so after an update \
                              selectors find the object under a value that it no longer has.",
                fix: "Match UPDATE too and set the label each time, or refuse the field's change.",
            },
        }
    }

    async fn after_create(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        stored: &Value,
    ) -> Result<(), Error> {
        let Some(written) = sample.admitted() else {
            return Ok(());
        };
        for (label, field) in copies(written, stored) {
            let copy = format!("{} {label} {}", sample.family(), generalised(&field));
            if trial.is_due(copy, 1) {
                change_field(trial, sample, written, stored, &label, &field).await?;
            }
        }
        Ok(())
    }
}

/// Each label that the user did not write, with a field of the spec that has the same text.
fn copies(written: &Value, stored: &Value) -> Vec<(String, String)> {
    let mut labels = nodes(stored);
    labels.retain(|(at, _)| is_within(at, LABELS) && written.pointer(at).is_none());
    let mut fields = nodes(written);
    fields.retain(|(at, value)| is_within(at, "/spec") && value.is_string());
    let mut copies = Vec::new();
    for (label, text) in labels {
        let sources = fields.iter().filter(|(_, value)| *value == text);
        copies.extend(sources.map(|(field, _)| (label.clone(), field.clone())));
    }
    copies
}

async fn change_field(
    trial: &mut Trial<'_, '_>,
    sample: &Sample,
    written: &Value,
    stored: &Value,
    label: &str,
    field: &str,
) -> Result<(), Error> {
    let text = format!("{}x", written.text(field));
    let Some(changed) = edit::with(written, field, text.as_str().into()) else {
        return Ok(());
    };
    let update = sample.patching(stored.name(), merge_patch(written, &changed));
    let updated = trial.probe.dry_run(&update).await?;
    let Some(updated) = updated.and_then(|record| record.object) else {
        return Ok(());
    };
    // Only a create shows that the label comes from this field, and is not equal to it by chance.
    let other_name = json!({"metadata": {"name": "audit-changed"}});
    let create = sample.creating(edit::merged(&changed, &other_name));
    let created = trial.probe.dry_run(&create).await?.unwrap_or_default();
    let mut mutations = created.mutations();
    let Some((mutator, change)) = mutations.find(|(_, it)| it.after.text(label) == text) else {
        return Ok(());
    };
    trial.count();
    if updated.text(label) != text {
        let title = trial.title();
        let evidence = format!("When {field} of {title} is updated, {label} stays as it was.");
        let steps = [as_dry_run(create), update];
        let steps = steps.map(|action| resulting_in(action, excerpt(change.after, label)));
        trial.report(
            Sighting::new(mutator.by(), evidence)
                .advice()
                .shown_by(steps),
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_that_the_user_wrote_is_no_copy() {
        let spec = json!({"shard": "east", "team": "a"});
        let written = json!({"metadata": {"labels": {"team": "a"}}, "spec": spec});
        let stored = json!({"metadata": {"labels": {"team": "a", "shard": "east"}}, "spec": spec});
        let expected = [("/metadata/labels/shard".into(), "/spec/shard".into())];
        assert_eq!(copies(&written, &stored), expected);
    }
}
