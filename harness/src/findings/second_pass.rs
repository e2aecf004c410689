//! Shows a mutator its own output, for the audit and the fuzzer alike.

use serde_json::{Value, json};

use super::{
    edit::{cel_path, differences, excerpt, split_last},
    finding::Explanation,
    pods::remove_token_volume,
    portable::{by_name, comparable, creatable, portable},
    probe,
    steps::{resulting_in, satisfying},
};
use crate::{
    environment::Error,
    project::scenario::{Action, Patch, Step, Subject, Verb},
    runner::Session,
    transcript::{Call, Decision},
};

pub(crate) const NOT_IDEMPOTENT: Explanation = Explanation {
    consequence: "It changes its own output, so a reinvocation, an update or a restore applies \
                  the change twice.",
    fix: "Make each change only if it is not there yet.",
};

/// A change that a mutator makes to its own output.
pub(crate) struct SecondChange {
    /// The first field that it changes again.
    pub pointer: String,
    /// Sends that output, and expects the field to stay as it is.
    pub step: Step,
}

/// What `mutator`, which has changed the object of `action`, changes when it gets the result.
/// Masked values do not count.
pub(crate) async fn second_pass(
    session: &Session,
    action: &Action,
    mutator: &Decision,
) -> Result<Option<SecondChange>, Error> {
    let Some(change) = mutator.change() else {
        return Ok(None);
    };
    let resend = sending(session, action, mutator, change.after);
    let (before, after) = if let Some(call) = mutator.call() {
        let again = probe::call_again(session, call, change.after.clone()).await;
        (change.after.clone(), again.patched)
    } else {
        // A policy runs inside the API server, so it can be reached only by a whole request.
        let record = probe::rehearse(session, &resend).await?.unwrap_or_default();
        let mut changes = record.mutations();
        match changes.find(|(decision, _)| decision.by() == mutator.by()) {
            Some((_, again)) => (again.before.clone(), Some(again.after.clone())),
            None => return Ok(None),
        }
    };
    let Some(after) = after else {
        return Ok(None);
    };
    let changed = differences(&comparable(session, &before), &comparable(session, &after));
    Ok(changed.into_iter().next().map(|pointer| SecondChange {
        step: expecting_unchanged(session, resend, &before, &pointer),
        pointer,
    }))
}

/// The request by which `mutator` gets `object` in place of the one that `action` showed it.
pub(crate) fn sending(
    session: &Session,
    action: &Action,
    mutator: &Decision,
    object: &Value,
) -> Action {
    let old = mutator.call().map(Call::old_object);
    let is_create = action.verb == Verb::Create || old.is_some_and(Value::is_null);
    if is_create {
        let object = creatable(session, object);
        return Action {
            verb: Verb::Create,
            subject: Subject::Object(object),
            api_version: None,
            dry_run: false,
            ..action.clone()
        };
    }
    let object = portable(session, object);
    // A whole object would have to repeat what the server generated, such as a Pod's token volume.
    let patch = match old {
        Some(old) => Patch::Json(json!(json_patch::diff(&portable(session, old), &object))),
        None => Patch::Merge(object),
    };
    Action {
        verb: Verb::Patch,
        patch: Some(patch),
        subresource: action.subresource.clone(),
        ..by_name(session, action)
    }
}

/// A step that expects its result to have, at `pointer`, what `object` has there.
pub(crate) fn expecting_unchanged(
    session: &Session,
    action: Action,
    object: &Value,
    pointer: &str,
) -> Step {
    let (parent, _) = split_last(pointer);
    if let Some(Value::Array(items)) = object.pointer(parent)
        && object.pointer(pointer).is_none()
    {
        // `expect.object` allows further items in a list, and a further item is just the bug.
        let length = format!("size({}) == {}", cel_path(object, parent), items.len());
        return satisfying(action, length);
    }
    let mut part = excerpt(&portable(session, object), pointer);
    remove_token_volume(&mut part);
    resulting_in(action, part)
}
