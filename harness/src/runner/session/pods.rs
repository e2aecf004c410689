//! Acts for a workload's controller, up to the request for its first Pod.

use serde_json::Value;

use super::Session;
use crate::{
    cluster::client::{JSON, Request},
    k8s::{object::Fields, workload},
    project::scenario::{Action, Outcome, Subject, User, Verb},
    runner::StepError,
};

/// Turns the action of a step with `pods` into the request that the controller would send.
pub async fn pod_action(
    session: &mut Session,
    action: &Action,
    workload: Option<Value>,
) -> Result<Action, StepError> {
    let Some(workload) = workload else {
        let kinds = workload::KINDS.join(", ");
        return Err(StepError::Mistake(format!(
            "`pods` needs a step that stores one of: {kinds}"
        )));
    };
    // Injectors look up a Pod's owner to find its workload, so the owner has to exist.
    let owner = match workload::intermediate(&workload) {
        Some(owner) => store(session, owner, action).await?,
        None => workload,
    };
    let pod = workload::pod(&owner);
    if !pod.object.name().is_empty() && !action.dry_run {
        make_room(session, &pod.object).await?;
    }
    Ok(Action {
        subject: Subject::Object(pod.object),
        user: Some(User {
            name: pod.user,
            ..User::default()
        }),
        ..action.clone()
    })
}

/// Stores an owner past the hooks, in place of one that an earlier step made. `pod` is the action
/// that it is stored for.
async fn store(session: &mut Session, mut owner: Value, pod: &Action) -> Result<Value, StepError> {
    if pod.dry_run {
        // A dry run must store nothing, so its owner only looks as if it were stored.
        owner["metadata"]["uid"] = owner["metadata"]["ownerReferences"][0]["uid"].clone();
        return Ok(owner);
    }
    make_room(session, &owner).await?;
    let title = owner.title();
    let create = Action {
        bypass: true,
        ..Action::on(Verb::Create, Subject::Object(owner))
    };
    let record = session.send(&create, None).await?;
    match record.object {
        Some(stored) if record.outcome == Outcome::Allowed => Ok(stored),
        _ => Err(StepError::Mistake(format!(
            "its {title} is refused: {}",
            record.message
        ))),
    }
}

/// Deletes the object's namesake, as a controller does when the template has changed.
async fn make_room(session: &Session, object: &Value) -> Result<(), StepError> {
    let delete = Action::on(Verb::Delete, Subject::Object(object.clone()));
    let path = session.locate(&delete)?.path();
    let api = session.environment.api();
    if api.find(&path).await?.is_some() {
        // Without these, a Job's delete would wait for a garbage collector that may not run.
        let options =
            serde_json::json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
        let request = Request::delete(path).body(JSON, &options);
        api.send(request).await?.unless(&[404])?;
    }
    Ok(())
}
