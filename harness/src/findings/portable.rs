//! Takes out of objects and scenarios what belongs to one run, or must not be written down.

use serde_json::Value;

use super::{edit, pods};
use crate::{
    environment::Environment,
    host::runtime::lock,
    k8s::object::{Fields, rewrite, strip_server_metadata},
    project::scenario::{Action, NAMESPACE, Patch, Scenario, Step, Subject},
    runner::Session,
    transcript::Redactor,
};

/// Something that the API server has handled, fit to stand in a scenario.
pub(crate) fn portable(session: &Session, value: &Value) -> Value {
    let mut value = value.clone();
    strip_server_metadata(&mut value);
    let namespace = &session.namespace;
    rewrite(&mut value, &|text, _| {
        text.contains(namespace)
            .then(|| text.replace(namespace, NAMESPACE))
    });
    if value.namespace() == NAMESPACE {
        return edit::without(&value, "/metadata/namespace").unwrap_or(value);
    }
    value
}

/// An object that the API server has handled, as a user could create it.
pub(crate) fn creatable(session: &Session, object: &Value) -> Value {
    let mut object = portable(session, object);
    pods::remove_token_volume(&mut object);
    edit::without(&object, "/status").unwrap_or(object)
}

/// An object without what is masked or generated, so that two of them can be compared.
pub(crate) fn comparable(session: &Session, object: &Value) -> Value {
    let mut object = object.clone();
    strip_server_metadata(&mut object);
    session.redactor.object(&mut object, &Value::Null);
    object
}

/// A request that names the object of `action`, in its namespace and version and by its user.
pub(crate) fn by_name(session: &Session, action: &Action) -> Action {
    let mut request = Action {
        user: action.user.clone(),
        ..Action::on(action.verb, action.subject.clone())
    };
    let Ok(located) = session.locate(action) else {
        return request;
    };
    let resource = &located.resource;
    // An earlier step's object may have a generated name, which only that step stands for.
    if !matches!(action.subject, Subject::Step(_)) {
        request.subject = Subject::Named {
            kind: resource.full_name(),
            name: located.name.replace(&session.namespace, NAMESPACE),
        };
    }
    if resource.namespaced && located.namespace != session.namespace {
        request.namespace = Some(located.namespace.replace(&session.namespace, NAMESPACE));
    }
    let default = session.locate(&request);
    if default.is_ok_and(|default| default.resource.version != resource.version) {
        request.api_version = Some(resource.api_version());
    }
    request
}

/// Whether the text holds no secret of this run.
pub(crate) fn is_public(environment: &Environment, text: &str) -> bool {
    lock(&environment.log_redactor).text(text) == text
}

/// A scenario has to run, so its secrets get a harmless value in place of a mask.
pub(crate) fn without_secrets(environment: &Environment, scenario: &Scenario) -> Scenario {
    let redactor = lock(&environment.log_redactor);
    let mut scenario = scenario.clone();
    for step in scenario.all_steps_mut() {
        hide_secrets(&redactor, step);
    }
    scenario
}

// SHIM: goes when the redactor has `disguise_step`.
fn hide_secrets(redactor: &Redactor, Step { action, expect, .. }: &mut Step) {
    // A reference does not always spell out its kind, so then every kind's masks apply.
    let kind = action.object().map(|object| object.kind().to_owned());
    let object = if let Subject::Object(object) = &mut action.subject {
        Some(object)
    } else {
        None
    };
    for value in object.into_iter().chain(&mut expect.object) {
        redactor.disguise(value, kind.as_deref());
    }
    match &mut action.patch {
        Some(Patch::Merge(patch) | Patch::Strategic(patch)) => redactor.disguise(patch, None),
        Some(Patch::Json(Value::Array(operations))) => {
            for operation in operations
                .iter_mut()
                .filter(|operation| operation.get("value").is_some())
            {
                let path = operation.text("/path").to_owned();
                let nest = |inner, key: &str| serde_json::json!({crate::k8s::pointer::unescape(key): inner});
                let mut whole = path
                    .rsplit('/')
                    .filter(|key| !key.is_empty())
                    .fold(operation["value"].take(), nest);
                redactor.disguise(&mut whole, None);
                operation["value"] = whole.pointer(&path).cloned().unwrap_or("redacted".into());
            }
        }
        _ => {}
    }
}
