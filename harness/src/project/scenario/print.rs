//! Writes a scenario as a file would hold it.

use serde_json::{Value, json};

use super::{Action, Expect, FieldValidation, Patch, Scenario, Step, Subject, Verb};
use crate::{k8s::yaml, project::config::serde_name};

/// A map's keys and values, in the order in which they are written.
type Entries = Vec<(String, Value)>;

/// The scenario's YAML. Placeholders that a run fills in stay as they are written.
pub fn to_yaml(scenario: &Scenario) -> String {
    let given: Vec<_> = scenario.given.iter().map(given_object).collect();
    let mut lines = lines_of(&entries([
        ("description", json!(scenario.description)),
        ("serial", json!(scenario.serial)),
        ("skip", json!(scenario.skip)),
        ("profile", json!(scenario.profile)),
        ("policies", json!(scenario.policies)),
        ("namespace", unless_empty(json!(scenario.namespace))),
        ("given", unless_empty(given.into())),
    ]));
    lines.push("steps:".into());
    for step in written_steps(&scenario.steps) {
        let item = yaml::dashed(lines_of(&step_entries(&step)));
        lines.extend(item.into_iter().map(yaml::indent));
    }
    lines.join("\n") + "\n"
}

fn given_object(Step { action, .. }: &Step) -> Value {
    let mut object = action.object().cloned().unwrap_or_default();
    if action.bypass {
        object["bypass"] = true.into();
    }
    object
}

/// A step as it is written: a request, and the one for its Pod if it has `pods`.
struct Written<'a> {
    request: &'a Step,
    pod: Option<&'a Step>,
}

fn written_steps(steps: &[Step]) -> Vec<Written<'_>> {
    let mut written: Vec<Written> = Vec::new();
    for step in steps {
        match (&step.action.subject, written.last_mut()) {
            (Subject::WorkloadPod, Some(workload)) => workload.pod = Some(step),
            _ => written.push(Written {
                request: step,
                pod: None,
            }),
        }
    }
    written
}

/// The name and the verb come first, and the expectation last.
fn step_entries(Written { request, pod }: &Written) -> Entries {
    let action = &request.action;
    let judged = pod.unwrap_or(request);
    let (patch_key, patch) = match &action.patch {
        Some(Patch::Merge(patch)) => ("merge", patch.clone()),
        Some(Patch::Strategic(patch)) => ("strategic", patch.clone()),
        Some(Patch::Json(patch)) => ("json", patch.clone()),
        None => ("merge", Value::Null),
    };
    let is_strict = action.field_validation == FieldValidation::Strict;
    let field_validation = (!is_strict).then_some(action.field_validation);
    let expect = (action.verb != Verb::Run).then(|| expectation(&judged.expect));
    let mut entries = entries([
        ("name", json!(request.name)),
        (&serde_name(action.verb), subject(action)),
        ("apiVersion", json!(action.api_version)),
        ("as", json!(action.user)),
        ("bypass", json!(action.bypass)),
        ("dryRun", json!(action.dry_run)),
        ("fault", json!(judged.action.fault)),
        ("fieldValidation", json!(field_validation)),
        (patch_key, patch),
        ("namespace", json!(action.namespace)),
        ("options", unless_empty(json!(action.options))),
        ("pods", json!(pod.is_some())),
        ("selector", json!(action.selector)),
        ("settle", json!(judged.settle)),
        ("subresource", json!(action.subresource)),
    ]);
    if request.skips_snapshot {
        entries.push(("snapshot".into(), false.into()));
    }
    entries.extend(expect.map(|expect| ("expect".into(), expect)));
    entries
}

fn subject(action: &Action) -> Value {
    match &action.subject {
        Subject::Object(object) => object.clone(),
        Subject::Named { kind, name } if name.is_empty() => json!(kind),
        Subject::Named { kind, name } => json!(format!("{kind}/{name}")),
        Subject::Step(name) => json!(name),
        Subject::Command(command) => json!(command.words),
        Subject::WorkloadPod => Value::Null,
    }
}

fn expectation(expect: &Expect) -> Value {
    let mut details = entries([
        ("code", json!(expect.code)),
        ("by", json!(expect.by)),
        ("hooks", json!(expect.hooks)),
        ("warnings", json!(expect.warnings)),
        ("audit", json!(expect.audit)),
        ("object", json!(expect.object)),
        ("cel", unless_empty(json!(expect.cel))),
    ]);
    if details.is_empty() && expect.message.is_empty() {
        return json!(expect.outcome);
    }
    details.push((serde_name(expect.outcome), json!(expect.message)));
    details.into_iter().collect()
}

/// The entries whose values are not null or false, which is what an absent key means.
fn entries<const N: usize>(all: [(&str, Value); N]) -> Entries {
    all.into_iter()
        .filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)))
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
}

fn unless_empty(value: Value) -> Value {
    if value == json!({}) || value == json!([]) {
        Value::Null
    } else {
        value
    }
}

fn lines_of(entries: &Entries) -> Vec<String> {
    entries
        .iter()
        .flat_map(|(key, value)| yaml::field(key, value))
        .collect()
}
