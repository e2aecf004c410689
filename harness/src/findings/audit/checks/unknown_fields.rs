//! `unknown-fields`: a mutator that drops what it does not know.

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            sample::Sample,
            sighting::Sighting,
            trial::Trial,
        },
        edit::{self, generalised, is_within, nodes},
        finding::Explanation,
        second_pass::{expecting_unchanged, sending},
    },
    k8s::registration::Phase,
    transcript::{Call, Decision, Record, Verdict},
};

const UNKNOWN_FIELD: &str = "admitkitUnknown";
const TRIES_EACH: usize = 2;

pub struct UnknownFields;

#[async_trait(?Send)]
impl Check for UnknownFields {
    fn description(&self) -> &'static Description {
        &Description {
            name: "unknown-fields",
            method: "Calls each mutating hook directly, with one more field in each map, and \
                     reports a patch that removes it.",
            needs: "a mutating hook that allows a scenario's object with a further field",
            explanation: Explanation {
                consequence: "The hook's patch removes fields that it does not know, so users \
                              lose data once the API is newer than the hook.",
                fix: "Patch only what you change, and do not diff a typed copy against the raw \
                      object.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        record: &Record,
    ) -> Result<(), Error> {
        for decision in &record.decisions {
            if let Some(call) = decision.call()
                && call.phase == Phase::Mutating
                && call.verdict == Verdict::Allowed
            {
                for map in open_maps(call) {
                    add_field(trial, sample, decision, call, &map).await?;
                }
            }
        }
        Ok(())
    }
}

/// The maps in which the hook should leave a new field alone, the deepest first.
fn open_maps(call: &Call) -> Vec<String> {
    let result = call.patched.as_ref().unwrap_or(call.object());
    let mut maps = Vec::new();
    for (pointer, node) in nodes(call.object()).into_iter().rev() {
        let is_the_servers = is_within(&pointer, "/metadata") || is_within(&pointer, "/status");
        // A map that the hook replaces anyway may be meant to hold only the hook's entries.
        let is_kept =
            matches!(&*pointer, "" | "/spec") || is_extended(node, result.pointer(&pointer));
        if node.is_object() && is_kept && !is_the_servers {
            maps.push(pointer);
        }
    }
    maps
}

/// Whether the result has the map as it was, or with all its keys and some of its values.
fn is_extended(map: &Value, result: Option<&Value>) -> bool {
    let (Some(old), Some(new)) = (map.as_object(), result.and_then(Value::as_object)) else {
        return false;
    };
    let has_all_keys = old.keys().all(|key| new.contains_key(key));
    old == new || (has_all_keys && old.iter().any(|(key, value)| new[key] == *value))
}

async fn add_field(
    trial: &mut Trial<'_, '_>,
    sample: &Sample,
    decision: &Decision,
    call: &Call,
    map: &str,
) -> Result<(), Error> {
    // Many hooks diff only when they have something to change.
    let (hook, patches) = (&call.hook, call.patched.is_some());
    let variation = format!("{hook} {} {} {patches}", sample.kind(), generalised(map));
    if !trial.is_due(variation, TRIES_EACH) {
        return Ok(());
    }
    let pointer = format!("{map}/{UNKNOWN_FIELD}");
    let Some(varied) = edit::with(call.object(), &pointer, "kept".into()) else {
        return Ok(());
    };
    let answer = trial.probe.call_again(call, varied.clone()).await?;
    // Where the map holds quantities or numbers, the hook is right to refuse this field.
    if answer.verdict == Verdict::Allowed {
        trial.count();
    }
    let is_removed = answer.patched.is_some_and(|patched| {
        // The field moves if the hook puts an item before the one that has it.
        let mut fields = nodes(&patched).into_iter();
        patched.pointer(map).is_some() && !fields.any(|(at, _)| at.ends_with(UNKNOWN_FIELD))
    });
    if is_removed {
        let session = trial.probe.session();
        let action = sending(session, &sample.action, decision, &varied);
        let step = expecting_unchanged(session, action, &varied, &pointer);
        let title = trial.title();
        let evidence = format!("In {title}, a field that was added at {pointer} is removed.");
        trial.report(Sighting::new(hook, evidence).shown_by([step]));
    }
    Ok(())
}
