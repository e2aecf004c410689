//! What the audit and the fuzzer find, and the smallest scenario that shows it.

mod pointer;
mod replay;
mod shrink;

use std::{fs, path::Path};

use serde_json::{Value, json};

pub(crate) use self::{
    pointer::{edited, excerpt, nodes},
    replay::{replay, second_pass, step_expecting_unchanged},
    shrink::minimise,
};
use crate::{
    environment::Error,
    event::{Case, Status},
    input::{Place, shown},
    object::Fields,
    project::Project,
    runner::{self, Session, StepError},
    scenario::{Action, Expect, NAMESPACE, Patch, Scenario, Step, Subject},
    transcript::{Call, Record, Redactor, Verdict},
};

pub(crate) struct Finding {
    /// The check, or the kind of failure.
    pub name: String,
    /// The hook, policy or webhook that is at fault.
    pub culprit: String,
    /// What would happen in production, and how to fix it.
    pub explanation: &'static str,
    /// What was seen.
    pub evidence: String,
    pub is_advice: bool,
    pub reproducer: Option<Scenario>,
}

impl Finding {
    /// Writes the reproducer into `folder`, under a name that no other file has.
    pub fn into_case(self, project: &Project, folder: &Path) -> Case {
        let is_culprit = |hook: &&crate::manifest::Hook| hook.name == self.culprit;
        let place = project
            .hooks
            .iter()
            .find(is_culprit)
            .map_or(Place::named(project.config.place.file()), |hook| {
                hook.place.clone()
            });
        let mut problem = place.problem(format_args!("{}\n{}", self.explanation, self.evidence));
        if let Some(mut scenario) = self.reproducer {
            let plain = scenario.to_yaml();
            scenario
                .all_steps_mut()
                .for_each(|step| hide_secrets(project, step));
            let proviso = if scenario.to_yaml() == plain {
                ""
            } else {
                ", unless it needs a value that is now `redacted`"
            };
            scenario.description = format!("{}, {}. {}", self.name, self.culprit, self.explanation);
            let stem = format!("{}-{}", self.name, self.culprit)
                .replace(|c: char| !c.is_alphanumeric(), "-");
            problem = match write(folder, &stem, &scenario.to_yaml()) {
                Ok(file) => problem.help(format_args!(
                    "{} reproduces it{proviso}; move it among your scenarios",
                    shown(&file)
                )),
                Err(error) => problem.help(format_args!(
                    "cannot write a scenario for it into {}: {error}",
                    shown(folder)
                )),
            };
        }
        Case {
            id: format!("{}: {}", self.name, self.culprit),
            file: problem.file.clone(),
            status: if self.is_advice {
                Status::Advice
            } else {
                Status::Failed
            },
            failure: Some(problem),
            ..Case::default()
        }
    }
}

/// A reproducer has to run, so a Secret's data and masked text get harmless values in place of a mask.
fn hide_secrets(project: &Project, Step { action, expect, .. }: &mut Step) {
    // A reference does not always spell out its kind, so then every kind's masks apply.
    let kind = action.object().map(|object| object.kind().to_owned());
    let redactor = Redactor::new(&project.config.mask);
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
                let nest = |inner, key: &str| json!({crate::object::unescape(key): inner});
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

fn write(folder: &Path, stem: &str, text: &str) -> std::io::Result<std::path::PathBuf> {
    fs::create_dir_all(folder)?;
    let names = std::iter::once(format!("{stem}.yaml"))
        .chain((2..).map(|number| format!("{stem}-{number}.yaml")));
    let mut files = names.map(|name| folder.join(name));
    let file = files
        .find(|file| !file.exists() || fs::read_to_string(file).is_ok_and(|held| held == text))
        .unwrap_or_default();
    fs::write(&file, text).map(|()| file)
}

/// A scenario's `given` and first `count` steps, and then `steps`.
pub(crate) fn continued(
    scenario: &Scenario,
    count: usize,
    steps: impl IntoIterator<Item = Step>,
) -> Scenario {
    Scenario {
        steps: scenario.steps[..count]
            .iter()
            .cloned()
            .chain(steps)
            .collect(),
        ..scenario.clone()
    }
}

pub(crate) fn expecting(action: Action, expect: Expect) -> Step {
    Step {
        action,
        expect,
        ..Step::default()
    }
}

/// The first call that broke without being asked to, and why.
pub(crate) fn breakage(record: &Record) -> Option<(&Call, String)> {
    record
        .calls()
        .filter(|call| !call.injected)
        .find_map(|call| match &call.verdict {
            Verdict::Broke { cause, detail, .. } if detail.is_empty() => {
                Some((call, cause.clone()))
            }
            Verdict::Broke { cause, detail, .. } => Some((call, format!("{cause} ({detail})"))),
            _ => None,
        })
}

/// An object that a hook was sent, fit to stand in a scenario.
pub(crate) fn portable(object: &Value, session: &Session) -> Value {
    let mut object = object.clone();
    crate::object::strip_server_metadata(&mut object);
    crate::object::rewrite(&mut object, &|text, _| {
        text.contains(&session.namespace)
            .then(|| text.replace(&session.namespace, NAMESPACE))
    });
    edited(&object, "/metadata/namespace", None)
        .filter(|_| object.namespace() == NAMESPACE)
        .unwrap_or(object)
}

/// Plays the steps, and says whether each was as expected.
pub(crate) async fn set_up(
    session: &mut Session,
    scenario: &Scenario,
    count: usize,
) -> Result<bool, Error> {
    Ok(runner::play(session, &continued(scenario, count, []))
        .await?
        .failure
        .is_none())
}

/// None for a request that cannot be made.
pub(crate) fn skip_if_invalid<T>(result: Result<T, StepError>) -> Result<Option<T>, Error> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(StepError::Mistake(_)) => Ok(None),
        Err(StepError::Environment(error)) => Err(error),
    }
}
