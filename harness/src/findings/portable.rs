//! Takes out of objects and scenarios what belongs to one run, or must not be written down.

use serde_json::Value;

use super::{edit, pods};
use crate::{
    environment::Environment,
    host::runtime::lock,
    k8s::object::{Fields, rewrite_texts, strip_server_metadata},
    project::scenario::{Action, NAMESPACE, Scenario, Subject},
    runner::Session,
};

/// Something that the API server has handled, fit to stand in a scenario.
pub(crate) fn portable(session: &Session, value: &Value) -> Value {
    let mut value = value.clone();
    strip_server_metadata(&mut value);
    let namespace = &session.namespace;
    rewrite_texts(&mut value, &|text, _| {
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
        redactor.disguise_step(step);
    }
    scenario
}
