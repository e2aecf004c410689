//! `missing-parent`: each optional map or list absent, empty, and already filled.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Probe;
use crate::{
    config::Check,
    environment::Error,
    finding::{edited, excerpt, expecting, nodes},
    object::{Fields, escape},
    scenario::{Action, Expect, Outcome, Subject},
    transcript::{Call, Record},
};

const NEIGHBOUR: &str = "admitkit-neighbour";
const NEIGHBOUR_KEY: &str = "admitkit.test/neighbour";

fn is_container(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

pub async fn check(probe: &mut Probe<'_>, action: &Action, record: &Record) -> Result<(), Error> {
    let Some(object) = action.object() else {
        return Ok(());
    };
    // Each container that the object has or a hook writes to, with what is in it afterwards.
    let mut containers: BTreeMap<String, &Value> = nodes(object)
        .into_iter()
        .skip(1)
        .filter(|(_, node)| is_container(node))
        .collect();
    let mut written = BTreeMap::new();
    for (call, patched) in record
        .calls()
        .filter_map(|call| Some((call, call.patched.as_ref()?)))
    {
        let changed = nodes(patched)
            .into_iter()
            .skip(1)
            .filter(|(at, node)| is_container(node) && call.object().pointer(at) != Some(node));
        written.extend(changed);
    }
    let empty = json!({});
    containers.extend(
        ["/metadata/labels", "/metadata/annotations"].map(|pointer| (pointer.to_owned(), &empty)),
    );
    containers.extend(written.clone());
    containers.remove("/metadata");

    for (pointer, sample) in containers {
        let nothing = if sample.is_array() {
            json!([])
        } else {
            json!({})
        };
        for (state, new) in [("absent", None), ("empty", Some(nothing))] {
            let varied = edited(object, &pointer, new).filter(|varied| varied != object);
            if let Some(varied) = varied
                .filter(|_| probe.is_due(format!("parent {} {pointer} {state}", object.kind())))
            {
                attempt(probe, action, varied, &format!(" with {pointer} {state}")).await?;
            }
        }
    }
    for (pointer, sample) in written
        .into_iter()
        .filter(|(pointer, _)| pointer != "/metadata" && pointer != "/spec")
    {
        let Some((varied, at)) = with_neighbour(object, &pointer, sample) else {
            continue;
        };
        if !probe.is_due(format!("parent {} {pointer} filled", object.kind())) {
            continue;
        }
        let variation = format!(" with an entry of the user's in {pointer}");
        let Some((action, record)) = attempt(probe, action, varied.clone(), &variation).await?
        else {
            continue;
        };
        let has_it = |object: &Value| {
            object
                .pointer(&pointer)
                .is_some_and(|parent| parent.to_string().contains("neighbour"))
        };
        let wipes = |call: &&Call| {
            has_it(call.object())
                && call
                    .patched
                    .as_ref()
                    .is_some_and(|patched| !has_it(patched))
        };
        if let Some(call) = record.calls().find(wipes) {
            let evidence = format!(
                "In {}{variation}, that entry is lost.",
                probe.title(&record)
            );
            let expect = Expect {
                object: Some(excerpt(&varied, &at)),
                ..Expect::default()
            };
            probe.report(
                Check::MissingParent,
                &call.hook,
                &evidence,
                vec![expecting(action, expect)],
            );
        }
    }
    Ok(())
}

/// Sends a variation, and gives it back if it is valid and no hook broke on it.
async fn attempt(
    probe: &mut Probe<'_>,
    action: &Action,
    varied: Value,
    variation: &str,
) -> Result<Option<(Action, Record)>, Error> {
    let action = Action {
        subject: Subject::Object(varied),
        ..action.clone()
    };
    if !probe.is_valid(&action).await? {
        return Ok(None);
    }
    probe.audit.count(Check::MissingParent);
    let record = probe.dry_run(&action).await?;
    let record = record
        .filter(|record| !probe.report_break(Check::MissingParent, variation, &action, record));
    Ok(record
        .filter(|record| record.outcome != Outcome::Failed)
        .map(|record| (action, record)))
}

/// The object with one more entry, like those in `sample`, in the container at `pointer`; and that entry's pointer.
fn with_neighbour(object: &Value, pointer: &str, sample: &Value) -> Option<(Value, String)> {
    // A list's item that only the hook adds cannot hold anything of the user's.
    let is_in_new_item = |(end, _)| {
        object.pointer(&pointer[..end]).is_none()
            && pointer[..end].ends_with(|c: char| c.is_ascii_digit())
    };
    if pointer
        .match_indices('/')
        .chain([(pointer.len(), "")])
        .any(is_in_new_item)
    {
        return None;
    }
    let mut varied = object.clone();
    for (end, _) in pointer.match_indices('/').skip(1) {
        if varied.pointer(&pointer[..end]).is_none() {
            varied = edited(&varied, &pointer[..end], Some(json!({})))?;
        }
    }
    if varied.pointer(pointer).is_none() {
        varied = edited(
            &varied,
            pointer,
            Some(if sample.is_array() {
                json!([])
            } else {
                json!({})
            }),
        )?;
    }
    let (key, entry) = match sample {
        Value::Object(fields) if fields.values().all(Value::is_string) => {
            (escape(NEIGHBOUR_KEY), fields.values().next()?.clone())
        }
        Value::Array(items) => {
            let mut item = items.last()?.clone();
            match &mut item {
                Value::String(text) => NEIGHBOUR_KEY.clone_into(text),
                Value::Object(fields) => {
                    // Two items may not share what identifies them.
                    let names = ["name", "key", "mountPath"]
                        .into_iter()
                        .filter(|key| fields.contains_key(*key))
                        .collect::<Vec<_>>();
                    let first_text = || {
                        fields
                            .iter()
                            .find(|(_, value)| value.is_string())
                            .map(|(key, _)| key.clone())
                    };
                    let key = names.last().map(ToString::to_string).or_else(first_text)?;
                    fields.insert(
                        key.clone(),
                        if key == "mountPath" {
                            format!("/{NEIGHBOUR}")
                        } else {
                            NEIGHBOUR.into()
                        }
                        .into(),
                    );
                    fields.retain(|key, _| !matches!(key.as_str(), "volumeMounts" | "ports"));
                }
                _ => return None,
            }
            (varied.items(pointer).len().to_string(), item)
        }
        _ => return None,
    };
    let at = format!("{pointer}/{key}");
    Some((edited(&varied, &at, Some(entry))?, at))
}
