//! `delete` and `finalizer`.

use serde_json::{Value, json};

use super::Probe;
use crate::{
    config::Check,
    coverage::deciders,
    environment::Error,
    finding::{continued, expecting, skip_if_invalid},
    object::Fields,
    runner::Located,
    scenario::{Action, Expect, NAMESPACE, Outcome, Patch, Step, Subject, Verb},
    transcript::{Decision, Record, Verdict},
};

const FINALIZER: &str = "admitkit.test/audit";
/// What a hook's refusal says when it has choked on the missing object, and not weighed it.
const CHOKED: [&str; 8] = [
    "no content to decode",
    "unmarshal",
    "decode",
    "deserializ",
    "unexpected end of json",
    "nonetype",
    "nil pointer",
    "undefined",
];

/// Whether some hook or policy matches this operation on the kind.
pub fn is_checked(probe: &Probe, located: &Located, operation: &str) -> bool {
    let (project, resource) = (&probe.session.environment.project, &located.resource);
    let mut rules = deciders(project)
        .into_iter()
        .flat_map(|(_, _, rules)| rules);
    rules.any(|rule| {
        crate::k8s::operation::Operation::ALL
            .into_iter()
            .any(|typed| typed.as_str() == operation && rule.has_operation(typed))
            && rule.has_group(&resource.group)
            && rule.has_resource(&resource.plural, "")
    })
}

/// Another request about the object, or with an empty name its collection, by the same user.
pub fn about(
    probe: &Probe,
    verb: Verb,
    original: &Action,
    located: &Located,
    name: &str,
) -> Action {
    let kind = located.resource.full_name();
    let namespace = located
        .namespace
        .replace(&probe.session.namespace, NAMESPACE);
    let namespace =
        Some(namespace).filter(|namespace| !namespace.is_empty() && namespace != NAMESPACE);
    Action {
        namespace,
        user: original.user.clone(),
        ..Action::on(
            verb,
            Subject::Named {
                kind,
                name: name.to_owned(),
            },
        )
    }
}

fn refusal<'a>(record: &'a Record, name: &str) -> Option<(&'a str, &'a str)> {
    record
        .calls()
        .filter(|call| call.old_object().name() == name)
        .find_map(|call| match &call.verdict {
            Verdict::Denied { message, .. } => Some((call.hook.as_str(), message.as_str())),
            _ => None,
        })
}

pub async fn delete(probe: &mut Probe<'_>, action: &Action, stored: &Value) -> Result<(), Error> {
    let Some(located) = skip_if_invalid(probe.session.locate(action))?
        .filter(|located| is_checked(probe, located, "DELETE"))
    else {
        return Ok(());
    };
    let name = stored.name();
    let single = about(probe, Verb::Delete, action, &located, name);
    let Some(alone) = probe
        .dry_run(&single)
        .await?
        .filter(|record| record.has_calls())
    else {
        return Ok(());
    };
    probe.audit.count(Check::Delete);
    if probe.report_break(Check::Delete, "", &single, &alone) {
        return Ok(());
    }
    let has_choked = |(_, message): &(&str, &str)| {
        CHOKED
            .iter()
            .any(|word| message.to_lowercase().contains(word))
    };
    if let Some((hook, message)) = refusal(&alone, name).filter(has_choked) {
        let evidence = format!("In {}, it refuses with: {message}", probe.title(&alone));
        probe.report(
            Check::Delete,
            hook,
            &evidence,
            vec![expecting(single, Expect::default())],
        );
        return Ok(());
    }

    let all = about(probe, Verb::DeleteCollection, action, &located, "");
    // Outside its own namespace, the collection holds objects that are not the scenario's.
    if !located.resource.can("deletecollection") || located.namespace != probe.session.namespace {
        return Ok(());
    }
    let Some(together) = probe.dry_run(&all).await? else {
        return Ok(());
    };
    let was_asked = together
        .calls()
        .any(|call| call.old_object().name() == name);
    if !probe.report_break(Check::Delete, "", &all, &together) && was_asked {
        let verdicts = (refusal(&alone, name), refusal(&together, name));
        if let (Some((hook, _)), None) | (None, Some((hook, _))) = verdicts {
            let other = if verdicts.1.is_some() {
                "denied"
            } else {
                "allowed"
            };
            let evidence = format!(
                "{} is {}, but the same delete as part of its collection is {other}.",
                probe.title(&alone),
                alone.outcome
            );
            let steps = [
                Action {
                    dry_run: true,
                    ..single
                },
                all,
            ]
            .map(|action| expecting(action, Expect::outcome(alone.outcome)));
            probe.report(Check::Delete, hook, &evidence, steps.into());
        }
    }
    Ok(())
}

/// Stores the object of a denied create as if it were older than the rule, deletes it, and takes off its finalizer.
pub async fn finalizer(
    probe: &mut Probe<'_>,
    action: &Action,
    denied: &Record,
) -> Result<(), Error> {
    let located = skip_if_invalid(probe.session.locate(action))?
        .filter(|located| is_checked(probe, located, "UPDATE"));
    let (Some(located), Some(mut object)) = (located, action.object().cloned()) else {
        return Ok(());
    };
    let name = if located.name.is_empty() {
        "audit"
    } else {
        &located.name
    };
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"name": name, "finalizers": [FINALIZER]}}),
    );
    let store = Action {
        subject: Subject::Object(object),
        bypass: true,
        dry_run: false,
        user: None,
        ..action.clone()
    };
    let delete = Action {
        user: None,
        ..about(probe, Verb::Delete, action, &located, name)
    };
    let release = Action {
        verb: Verb::Patch,
        patch: Some(Patch::Merge(json!({"metadata": {"finalizers": null}}))),
        ..delete.clone()
    };

    let stored = skip_if_invalid(probe.session.perform(&store, None).await)?;
    if stored.is_none_or(|record| record.outcome != Outcome::Allowed) {
        return Ok(());
    }
    skip_if_invalid(
        probe
            .session
            .perform(
                &Action {
                    bypass: true,
                    ..delete.clone()
                },
                None,
            )
            .await,
    )?;
    let record = probe.dry_run(&release).await?;
    skip_if_invalid(
        probe
            .session
            .perform(
                &Action {
                    bypass: true,
                    ..release.clone()
                },
                None,
            )
            .await,
    )?;
    probe.audit.count(Check::Finalizer);

    let Some(record) = record.filter(|record| record.outcome != Outcome::Allowed) else {
        return Ok(());
    };
    if let Some(culprit) = record.objectors().next().map(Decision::by) {
        let evidence = format!(
            "The object of {}, stored and then deleted, cannot lose a finalizer: {}",
            probe.title(denied),
            record.message
        );
        let mut scenario = continued(
            probe.scenario,
            probe.index,
            [delete, release].map(|action| expecting(action, Expect::default())),
        );
        scenario.given.push(Step {
            action: store,
            ..Step::default()
        });
        probe.audit.report_with(
            Check::Finalizer,
            culprit,
            probe.session.redactor.text(&evidence),
            scenario,
            2,
        );
    }
    Ok(())
}
