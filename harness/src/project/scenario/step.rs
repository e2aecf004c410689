//! The rules of a written step: which keys go together, and which requests it stands for.

use std::path::Path;

use serde_json::Value;

use super::{
    Action, Command, Expect, Patch, Step, Subject, User, Verb,
    scope::Scope,
    written::{Fields, WrittenStep},
};
use crate::{
    k8s::{object::Fields as _, workload},
    project::{
        config::serde_name,
        source::{Place, Problem, Text, TextOr},
    },
};

const VERBS: &str = "create, update, apply, patch, delete, deleteCollection, get, connect or run";
/// The subresources that take a `connect`, with their options.
const CONNECTIONS: [(&str, &[&str]); 3] = [
    (
        "exec",
        &["command", "container", "stdin", "stdout", "stderr", "tty"],
    ),
    ("attach", &["container", "stdin", "stdout", "stderr", "tty"]),
    ("portforward", &["ports"]),
];
/// What a snapshot shows in place of a uid.
const UID_IN_SNAPSHOTS: &str = "{uid}";

/// A verb's value.
pub enum WrittenSubject {
    /// An object, or a map that names a file.
    Objects(Fields),
    /// A kind, `kind/name`, or a step's name.
    Reference(String),
    Command(Vec<Text>),
}

/// Takes the step's one verb out of it.
pub fn take_verb(step: &mut WrittenStep, place: &Place) -> Result<(Verb, WrittenSubject), Problem> {
    use WrittenSubject::{Objects, Reference};
    let update = step.update.take().map(|written| match written {
        TextOr::Short(text) => Reference(text),
        TextOr::Long(fields) => Objects(fields),
    });
    let keys = [
        (Verb::Create, step.create.take().map(Objects)),
        (Verb::Update, update),
        (Verb::Apply, step.apply.take().map(Objects)),
        (Verb::Patch, step.patch.take().map(Reference)),
        (Verb::Delete, step.delete.take().map(Reference)),
        (
            Verb::DeleteCollection,
            step.delete_collection.take().map(Reference),
        ),
        (Verb::Get, step.get.take().map(Reference)),
        (Verb::Connect, step.connect.take().map(Reference)),
        (Verb::Run, step.run.take().map(WrittenSubject::Command)),
    ];
    let mut verbs = keys
        .into_iter()
        .filter_map(|(verb, subject)| Some((verb, subject?)));
    let Some((verb, subject)) = verbs.next() else {
        return Err(place
            .problem("this step has no verb")
            .help(format_args!("use {VERBS}")));
    };
    if let Some((other, _)) = verbs.next() {
        let (verb, other) = (serde_name(verb), serde_name(other));
        let message = format!("this step has both `{verb}` and `{other}`");
        return Err(place
            .at(other)
            .problem(message)
            .help("start each step with a dash"));
    }
    Ok((verb, subject))
}

/// What a text after a verb refers to.
pub fn reference(
    verb: Verb,
    text: String,
    scope: &Scope,
    place: &Place,
) -> Result<Subject, Problem> {
    if verb == Verb::DeleteCollection {
        let name = String::new();
        return Ok(Subject::Named { kind: text, name });
    }
    if scope.has_step(&text) {
        scope.check_has_one_object(&text, place)?;
        return Ok(Subject::Step(text));
    }
    match Subject::parse(&text) {
        Subject::Named { kind, name } if !kind.is_empty() && !name.is_empty() => {
            Ok(Subject::Named { kind, name })
        }
        _ => Err(place
            .problem(format_args!(
                "`{text}` is neither kind/name nor an earlier step's name"
            ))
            .suggest(&text, scope.step_names())),
    }
}

/// The subject of a `run` step in a scenario in `folder`.
pub fn command(words: Vec<Text>, folder: &Path, place: &Place) -> Result<Subject, Problem> {
    if words.is_empty() {
        return Err(place.problem("the command is empty"));
    }
    Ok(Subject::Command(Command {
        words: words.into_iter().map(|word| word.0).collect(),
        folder: folder.to_owned(),
    }))
}

/// Refuses keys that the verb would ignore, and asks for those that it needs.
pub fn check_keys(
    step: &WrittenStep,
    verb: Verb,
    subject: &Subject,
    place: &Place,
) -> Result<(), Problem> {
    let is_edit =
        verb == Verb::Patch || (verb == Verb::Update && !matches!(subject, Subject::Object(_)));
    let patches = [
        step.merge.is_some(),
        step.strategic.is_some(),
        step.json.is_some(),
    ];
    let patches = patches.into_iter().filter(|&is_given| is_given).count();
    if is_edit && patches != 1 {
        return Err(place.problem("this step needs exactly one of `merge`, `strategic` and `json`"));
    }
    if !is_edit && patches > 0 {
        let problem = place.problem("only `patch` and `update: kind/name` take a patch");
        return Err(problem.help("to change a file's object, indent the patch beside `file`"));
    }
    if verb == Verb::Connect {
        check_connection(step.subresource.as_deref(), step.options.as_ref(), place)?;
    }
    if step.rbac && step.r#as.is_none() {
        return Err(place.at("rbac").problem("`rbac` needs `as`"));
    }
    if step.bypass && (step.r#as.is_some() || step.fault.is_some()) {
        let message = "no hook sees a `bypass`, so it takes neither `as` nor `fault`";
        return Err(place.at("bypass").problem(message));
    }
    match misplaced_key(step, verb) {
        Some(key) => {
            let message = format!("`{}` takes no `{key}`", serde_name(verb));
            Err(place.at(key).problem(message))
        }
        None => Ok(()),
    }
}

/// The API server drops an option that it does not know, and the hook would then judge less.
pub fn check_connection(
    subresource: Option<&str>,
    options: Option<&Fields>,
    place: &Place,
) -> Result<(), Problem> {
    let subresources = CONNECTIONS.map(|(name, _)| name);
    let Some(subresource) = subresource else {
        return Err(place
            .problem("`connect` needs a `subresource`")
            .suggest("", subresources));
    };
    let Some((_, known)) = CONNECTIONS.iter().find(|(name, _)| *name == subresource) else {
        let problem = place
            .at("subresource")
            .problem(format_args!("nothing connects to `{subresource}`"));
        return Err(problem.suggest(subresource, subresources));
    };
    let mut options = options.into_iter().flat_map(Fields::keys);
    match options.find(|option| !known.contains(&option.as_str())) {
        Some(option) => {
            let message = format!("{subresource} has no option `{option}`");
            Err(place
                .at("options")
                .at(option)
                .problem(message)
                .suggest(option, *known))
        }
        None => Ok(()),
    }
}

/// The first key that the step has and its verb has no use for.
fn misplaced_key(step: &WrittenStep, verb: Verb) -> Option<&'static str> {
    let is_request = verb != Verb::Run;
    let sends_body = matches!(
        verb,
        Verb::Create | Verb::Update | Verb::Apply | Verb::Patch
    );
    // Each key, whether the step has it, and whether the verb takes it.
    let keys = [
        ("strategic", step.strategic.is_some(), verb == Verb::Patch),
        (
            "selector",
            step.selector.is_some(),
            verb == Verb::DeleteCollection,
        ),
        ("options", step.options.is_some(), verb == Verb::Connect),
        ("dryRun", step.dry_run, verb.is_write()),
        (
            "fieldValidation",
            step.field_validation.is_some(),
            sends_body,
        ),
        ("pods", step.pods, sends_body),
        ("namespace", step.namespace.is_some(), is_request),
        ("subresource", step.subresource.is_some(), is_request),
        ("apiVersion", step.api_version.is_some(), is_request),
        ("as", step.r#as.is_some(), is_request),
        ("bypass", step.bypass, is_request),
        ("fault", step.fault.is_some(), is_request),
        ("settle", step.settle, is_request),
        ("expect", step.expect.is_some(), is_request),
    ];
    let (key, ..) = keys
        .into_iter()
        .find(|&(_, is_given, is_taken)| is_given && !is_taken)?;
    Some(key)
}

/// The step with all but its subject.
pub fn template(written: WrittenStep, verb: Verb, expect: Expect, place: Place) -> Step {
    let mut user = written.r#as.map(|user| match user {
        TextOr::Short(name) => User {
            name,
            ..User::default()
        },
        TextOr::Long(user) => user,
    });
    if let Some(user) = &mut user {
        user.rbac |= written.rbac;
    }
    let patch = match (written.merge, written.strategic, written.json) {
        (Some(merge), ..) => Some(Patch::Merge(merge.into())),
        (_, Some(strategic), _) => Some(Patch::Strategic(strategic.into())),
        (.., json) => json.map(|operations| Patch::Json(operations.into())),
    };
    let action = Action {
        verb,
        subject: Subject::default(),
        patch,
        namespace: written.namespace,
        selector: written.selector,
        options: written.options.unwrap_or_default(),
        dry_run: written.dry_run,
        subresource: written.subresource,
        api_version: written.api_version,
        user,
        fault: written.fault,
        bypass: written.bypass,
        field_validation: written.field_validation.unwrap_or_default(),
        is_verbatim: false,
    };
    Step {
        name: written.name,
        action,
        settle: written.settle,
        expect,
        place,
        ..Step::default()
    }
}

/// One step for each subject, which comes with the place where it is written.
pub fn for_each_subject(template: &Step, subjects: Vec<(Subject, Place)>) -> Vec<Step> {
    let are_several = subjects.len() > 1;
    let mut steps = Vec::new();
    for (subject, place) in subjects {
        let mut step = template.clone();
        step.action.subject = subject;
        step.is_further_object = !steps.is_empty();
        step.object_place = are_several.then_some(place);
        steps.push(step);
    }
    steps
}

/// Follows each workload's step with one that sends its Pod. The workload must then be allowed,
/// and what the step says about the outcome applies to the Pod. Other objects, such as the rest
/// of a rendered chart, only have to be allowed.
pub fn with_pods(steps: Vec<Step>) -> Result<Vec<Step>, Problem> {
    if let Some(first) = steps.first()
        && !steps.iter().any(may_be_workload)
    {
        let problem = first.place.at("pods").problem("`pods` needs a workload");
        return Err(problem.help(format_args!("send one of: {}", workload::KINDS.join(", "))));
    }
    let mut all = Vec::new();
    for mut step in steps {
        let pod = Step {
            name: None,
            action: Action {
                dry_run: step.action.dry_run,
                fault: step.action.fault.take(),
                ..Action::on(Verb::Create, Subject::WorkloadPod)
            },
            settle: std::mem::take(&mut step.settle),
            is_further_object: true,
            expect: std::mem::take(&mut step.expect),
            ..step.clone()
        };
        let has_pod = may_be_workload(&step);
        all.push(step);
        if has_pod {
            all.push(pod);
        }
    }
    Ok(all)
}

/// The kind behind a reference is known only when the step runs.
fn may_be_workload(step: &Step) -> bool {
    step.action
        .object()
        .is_none_or(|object| workload::is_workload(object.group(), object.kind()))
}

/// Refuses a `{uid}` that was copied from a snapshot. It would be sent as those five characters,
/// and the snapshot would show it exactly as it shows a real uid.
pub fn check_uids(action: &Action, place: &Place) -> Result<(), Problem> {
    let patch = action.patch.as_ref();
    let patch =
        patch.map(|(Patch::Merge(patch) | Patch::Strategic(patch) | Patch::Json(patch))| patch);
    if action.object().into_iter().chain(patch).any(has_copied_uid) {
        let problem = place.problem("`{uid}` stands for a uid only in snapshots");
        return Err(problem.help("for an earlier step's uid, write \"{step:NAME/metadata/uid}\""));
    }
    Ok(())
}

fn has_copied_uid(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            let sets_uid = value["path"]
                .as_str()
                .is_some_and(|path| path.ends_with("/uid"));
            let uid = if sets_uid {
                &value["value"]
            } else {
                &value["uid"]
            };
            uid == UID_IN_SNAPSHOTS || fields.values().any(has_copied_uid)
        }
        Value::Array(items) => items.iter().any(has_copied_uid),
        _ => false,
    }
}
