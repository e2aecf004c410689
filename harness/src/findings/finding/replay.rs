//! Calls a hook directly, with reviews that the API server would not build on its own.

use serde_json::Value;

use super::{excerpt, expecting, portable};
use crate::{
    object::strip_server_metadata,
    runner::Session,
    scenario::{Action, Expect, Step, Subject, Verb},
    transcript::Call,
};

/// A mutator's second call, on its own output, if that changes the object again. Masked values do not count.
pub async fn second_pass(session: &Session, call: &Call) -> Option<(Call, String)> {
    let again = replay(session, call, call.patched.clone()?).await;
    let (mut first, mut second) = (again.object().clone(), again.patched.clone()?);
    for object in [&mut first, &mut second] {
        strip_server_metadata(object);
        session.redactor.object(object, &Value::Null);
    }
    let pointer = json_patch::diff(&first, &second)
        .first()?
        .path()
        .to_string();
    Some((again, pointer))
}

/// The scenario step that sends a replayed call's object, and expects the value at `pointer` to stay.
pub fn step_expecting_unchanged(
    session: &Session,
    action: &Action,
    replayed: &Call,
    pointer: &str,
) -> Step {
    let object = portable(replayed.object(), session);
    let verb = if replayed.operation() == "CREATE" {
        Verb::Create
    } else {
        Verb::Update
    };
    let expect = Expect {
        object: Some(excerpt(&object, pointer)),
        ..Expect::default()
    };
    expecting(
        Action {
            verb,
            subject: Subject::Object(object),
            patch: None,
            api_version: None,
            dry_run: false,
            ..action.clone()
        },
        expect,
    )
}

/// Sends a call's review to its hook again, as a dry run and with another object.
pub async fn replay(session: &Session, call: &Call, object: Value) -> Call {
    let mut review = call.request.clone();
    review["request"]["object"] = object;
    review["request"]["dryRun"] = true.into();
    session.environment.tap.replay(call, review).await
}
