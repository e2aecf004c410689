//! `generate-name`: an object that has no name yet.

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
        edit::{self, cel_path, merged, nodes},
        finding::Explanation,
        steps::{allowed, as_dry_run, satisfying},
    },
    k8s::pointer::unescape,
    project::scenario::Outcome,
    transcript::{Record, decision::Change},
};

/// No hook has this in a value of its own, so wherever it turns up it came from the name.
const NAME: &str = "zqxjkvbw";

pub struct GenerateName;

#[async_trait(?Send)]
impl Check for GenerateName {
    fn description(&self) -> &'static Description {
        &Description {
            name: "generate-name",
            method: "Compares a create that has a name with one that has only `generateName`. \
                     Reports a break, an invalid result, or an empty name written into the object.",
            needs: "a scenario that creates an object which a hook or policy allows",
            explanation: Explanation {
                consequence: "Objects made with generateName, as all of a controller's Pods are, \
                              have no name yet when a mutator runs, so it fails or writes an \
                              empty one.",
                fix: "Fall back on generateName, or set the name in the hook.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        _record: &Record,
    ) -> Result<(), Error> {
        let Some(object) = sample.admitted().filter(|_| trial.is_novel(sample)) else {
            return Ok(());
        };
        let named = json!({"metadata": {"name": NAME, "generateName": null}});
        let named = sample.creating(merged(object, &named));
        let unnamed = json!({"metadata": {"name": null, "generateName": "audit-"}});
        let unnamed = sample.creating(merged(object, &unnamed));
        let baseline = trial.probe.dry_run(&named).await?;
        let Some(baseline) = baseline.filter(|record| record.outcome == Outcome::Allowed) else {
            return Ok(());
        };
        let variation = Variation::of(unnamed.clone(), "without a name".into());
        let Some(record) = trial.send(&variation.unlike(named.clone())).await? else {
            return Ok(());
        };
        for ((mutator, with_name), (_, without)) in baseline.mutations().zip(record.mutations()) {
            let Some((pointer, value)) = emptied_field(with_name, without.after) else {
                continue;
            };
            let title = trial.title();
            let evidence = format!("In {title} without a name, {pointer} becomes {value}.");
            // The mended hook may write something else there, or nothing.
            let (parent, key) = edit::split_last(&pointer);
            let path = cel_path(without.after, parent);
            let is_mended = if without.after.pointer(parent).is_some_and(Value::is_array) {
                format!("!({value} in {path})")
            } else {
                let key = Value::from(unescape(key));
                format!("!({key} in {path}) || {path}[{key}] != {value}")
            };
            let steps = [
                allowed(as_dry_run(named.clone())),
                satisfying(unnamed.clone(), is_mended),
            ];
            trial.report(Sighting::new(mutator.by(), evidence).shown_by(steps));
        }
        Ok(())
    }
}

/// A field into which the mutator copies the name, and in `unnamed` has copied an empty one.
fn emptied_field<'a>(named: Change, unnamed: &'a Value) -> Option<(String, &'a Value)> {
    nodes(named.after).into_iter().find_map(|(pointer, node)| {
        let text = node.as_str().filter(|text| text.contains(NAME))?;
        let is_its_own = named.before.pointer(&pointer) != Some(node);
        let written = unnamed.pointer(&pointer)?;
        (is_its_own && *written == text.replace(NAME, "")).then_some((pointer, written))
    })
}
