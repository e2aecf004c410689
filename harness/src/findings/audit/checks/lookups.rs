//! `lookups`: the objects that a hook looks up have optional fields too, and may be missing.

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::Sample,
            trial::{Trial, Variation},
        },
        edit::{self, generalised, is_within, merge_patch, nodes},
        finding::Explanation,
        steps::past_hooks,
        trouble::Trouble,
    },
    k8s::object::Fields,
    project::scenario::{Action, Outcome, Patch, Verb},
};

/// Each field costs three writes, and a workload has hundreds. The outermost ones come first.
const MOST_FIELDS: usize = 12;

pub struct Lookups;

#[async_trait(?Send)]
impl Check for Lookups {
    fn description(&self) -> &'static Description {
        &Description {
            name: "lookups",
            method: "Takes one optional field after another from the objects that a scenario made \
                     before an allowed create, and at last each object itself. Reports it if the \
                     create then breaks. A denial with status 500 for want of a field is advice.",
            needs: "a create that reaches a hook, after one of another kind or of an object that \
                    it names",
            explanation: Explanation {
                consequence: "It fails on the state of another object, so a user gets an internal \
                              error for a request in which nothing is wrong.",
                fix: "Expect what you look up to be missing, or to lack its optional fields. If \
                      that is a reason to refuse, say so.",
            },
        }
    }

    async fn after_scenarios(
        &mut self,
        lab: &mut Lab<'_>,
        samples: &[Sample],
    ) -> Result<(), Error> {
        for sample in samples.iter().filter(|sample| sample.calls_hook) {
            let Some(object) = sample.admitted() else {
                continue;
            };
            let mut references = sample.references(object);
            references.retain(|(_, other)| {
                lab.is_due(format!("{} {}", sample.family(), other.kind()), 1)
            });
            if references.is_empty() {
                continue;
            }
            let request = sample.creating(object.clone());
            lab.experiment(sample, async |trial| {
                for (create, other) in &references {
                    without_each_field(trial, &request, create, other).await?;
                }
                for (create, other) in references.iter().rev() {
                    without_object(trial, &request, create, other).await?;
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

/// The other object is changed through the hooks, so that only states that can arise are tried.
async fn without_each_field(
    trial: &mut Trial<'_, '_>,
    request: &Action,
    create: &Action,
    other: &Value,
) -> Result<(), Error> {
    let handle = trial.probe.by_name(create);
    let patching = |patch| Action {
        verb: Verb::Patch,
        patch: Some(Patch::Merge(patch)),
        ..handle.clone()
    };
    for pointer in removable_fields(other) {
        let poorer = edit::without(other, &pointer).unwrap_or_default();
        let removal = patching(merge_patch(other, &poorer));
        if trial.lead_up(removal).await?.is_none() {
            continue;
        }
        let difference = format!("once {} has no {pointer}", other.title());
        let variation = Variation::of(request.clone(), difference);
        let record = trial.send(&variation).await?.unwrap_or_default();
        for trouble in Trouble::objections(&record) {
            let mut denials = record.objectors().filter(|it| it.by() == trouble.culprit);
            if denials.any(|it| it.denial().is_some_and(|(code, _)| code >= 500)) {
                trial.report(trial.sighting_of(&trouble, &variation).advice());
            }
        }
        trial.start_over();
        let repair = past_hooks(patching(merge_patch(&poorer, other)));
        let repaired = trial.probe.send(&repair).await?;
        if repaired.is_none_or(|record| record.outcome != Outcome::Allowed) {
            // It stays as it is, so the reproducers of what follows must get it there too.
            trial.lead_up(patching(merge_patch(other, &poorer))).await?;
            break;
        }
    }
    Ok(())
}

async fn without_object(
    trial: &mut Trial<'_, '_>,
    request: &Action,
    create: &Action,
    other: &Value,
) -> Result<(), Error> {
    let delete = Action {
        verb: Verb::Delete,
        ..trial.probe.by_name(create)
    };
    if trial.lead_up(past_hooks(delete)).await?.is_some() {
        let difference = format!("once {} is gone", other.title());
        trial
            .send(&Variation::of(request.clone(), difference))
            .await?;
    }
    Ok(())
}

/// The fields that an object could lack, the outermost first. Each counts once in a list.
fn removable_fields(object: &Value) -> Vec<String> {
    let mut pointers = Vec::new();
    for (pointer, _) in nodes(object).into_iter().skip(1) {
        let is_envelope = ["/apiVersion", "/kind", "/metadata", "/status"]
            .iter()
            .any(|part| is_within(&pointer, part));
        let is_note = matches!(&*pointer, "/metadata/labels" | "/metadata/annotations");
        let is_in_first_items = generalised(&pointer).replace('*', "0") == pointer;
        if (is_note || !is_envelope) && is_in_first_items {
            pointers.push(pointer);
        }
    }
    pointers.truncate(MOST_FIELDS);
    pointers
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_keeps_its_identity_and_only_a_lists_first_item_is_varied() {
        let object = json!({
            "kind": "A",
            "metadata": {"name": "a", "labels": {"b": "c"}},
            "items": [{"d": 1}, {"d": 2}],
        });
        let mut found = removable_fields(&object);
        found.sort();
        assert_eq!(
            found,
            ["/items", "/items/0", "/items/0/d", "/metadata/labels"]
        );
    }
}
