//! `idempotence`, `unknown-fields` and `generate-name`.

use serde_json::{Value, json};

use super::Probe;
use crate::{
    config::Check,
    environment::Error,
    finding::{edited, excerpt, expecting, nodes, replay, second_pass, step_expecting_unchanged},
    manifest::Phase,
    object::Fields,
    scenario::{Action, Expect, Outcome, Subject},
    transcript::{Call, Record, Verdict},
};

const UNKNOWN_FIELD: &str = "admitkitUnknown";
/// No hook has this in a value of its own, so wherever it turns up it came from the name.
const NAME: &str = "zqxjkvbw";

fn mutations(record: &Record) -> impl Iterator<Item = &Call> {
    record.calls().filter(|call| {
        call.phase == Phase::Mutating
            && call.verdict == Verdict::Allowed
            && call.object().is_object()
    })
}

pub async fn idempotence(probe: &mut Probe<'_>, action: &Action, record: &Record) {
    for call in mutations(record).filter(|call| call.patched.is_some()) {
        probe.audit.count(Check::Idempotence);
        if let Some((again, pointer)) = second_pass(probe.session, call).await {
            let evidence = format!(
                "In {}, a second pass changes {pointer}.",
                probe.title(record)
            );
            let step = step_expecting_unchanged(probe.session, action, &again, &pointer);
            probe.report(Check::Idempotence, &call.hook, &evidence, vec![step]);
        }
    }
}

pub async fn unknown_fields(
    probe: &mut Probe<'_>,
    action: &Action,
    record: &Record,
) -> Result<(), Error> {
    for call in mutations(record) {
        let (object, result) = (
            call.object(),
            call.patched.as_ref().unwrap_or(call.object()),
        );
        // A map that the hook rewrites anyway may be meant to hold only the hook's entries.
        let is_kept = |pointer: &str, node: &Value| {
            matches!(pointer, "" | "/spec") || result.pointer(pointer) == Some(node)
        };
        let maps = nodes(object)
            .into_iter()
            .filter(|(pointer, node)| node.is_object() && is_kept(pointer, node));
        for (parent, _) in maps
            .filter(|(pointer, _)| {
                !pointer.starts_with("/metadata") && !pointer.starts_with("/status")
            })
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            let pointer = format!("{parent}/{UNKNOWN_FIELD}");
            if !probe.is_due(format!(
                "unknown {} {} {pointer} {}",
                call.hook,
                object.kind(),
                call.patched.is_some()
            )) {
                continue;
            }
            probe.audit.count(Check::UnknownFields);
            let Some(varied) = edited(object, &pointer, Some("kept".into())) else {
                continue;
            };
            let answer = replay(probe.session, call, varied).await;
            probe.session.environment.revive().await?;
            if answer.patched.as_ref().is_some_and(|patched| {
                patched.pointer(&pointer).is_none() && patched.pointer(&parent).is_some()
            }) {
                let step = step_expecting_unchanged(probe.session, action, &answer, &pointer);
                let evidence = format!(
                    "In {}, a field that was added at {pointer} is removed.",
                    probe.title(record)
                );
                probe.report(Check::UnknownFields, &call.hook, &evidence, vec![step]);
            }
        }
    }
    Ok(())
}

pub async fn generate_name(probe: &mut Probe<'_>, action: &Action) -> Result<(), Error> {
    let Some(object) = action.object() else {
        return Ok(());
    };
    let with = |metadata: Value| {
        let mut object = object.clone();
        json_patch::merge(&mut object, &json!({"metadata": metadata}));
        Action {
            subject: Subject::Object(object),
            ..action.clone()
        }
    };
    let (named, unnamed) = (
        with(json!({"name": NAME, "generateName": null})),
        with(json!({"name": null, "generateName": "audit-"})),
    );
    let Some(baseline) = probe
        .dry_run(&named)
        .await?
        .filter(|record| record.outcome == Outcome::Allowed)
    else {
        return Ok(());
    };
    let Some(record) = probe.dry_run(&unnamed).await? else {
        return Ok(());
    };
    probe.audit.count(Check::GenerateName);
    if record.outcome == Outcome::Failed && probe.is_valid(&unnamed).await? {
        probe.report_break(Check::GenerateName, " without a name", &unnamed, &record);
    }
    for (with_name, without) in mutations(&baseline).zip(mutations(&record)) {
        let (Some(named), Some(written)) = (&with_name.patched, &without.patched) else {
            continue;
        };
        let is_emptied = |(pointer, node): &(String, &Value)| {
            let is_its_own = with_name.object().pointer(pointer) != Some(node);
            let emptied = node
                .as_str()
                .filter(|text| is_its_own && text.contains(NAME))
                .map(|text| text.replace(NAME, ""));
            emptied.is_some_and(|emptied| {
                written
                    .pointer(pointer)
                    .is_some_and(|value| *value == emptied)
            })
        };
        if let Some((pointer, _)) = nodes(named).into_iter().find(is_emptied) {
            let value = written.pointer(&pointer).cloned().unwrap_or_default();
            let evidence = format!(
                "In {} without a name, {pointer} becomes {value}.",
                probe.title(&baseline).replace(NAME, object.name())
            );
            let absent = edited(written, &pointer, Some(Value::Null))
                .filter(|_| record.outcome == Outcome::Allowed);
            let expect = Expect {
                object: absent.map(|absent| excerpt(&absent, &pointer)),
                ..Expect::default()
            };
            probe.report(
                Check::GenerateName,
                &without.hook,
                &evidence,
                vec![expecting(unnamed.clone(), expect)],
            );
        }
    }
    Ok(())
}
