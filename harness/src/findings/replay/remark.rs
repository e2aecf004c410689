//! What one answer says about an object.

use std::{collections::BTreeSet, rc::Rc};

use serde_json::Value;

use crate::{
    findings::{
        edit::{differences, generalised},
        trouble::{Nature, Trouble},
    },
    k8s::{object::strip_server_metadata, operation::Operation, resource::Resource},
    project::scenario::{Outcome, Verb},
    transcript::{self, Decision, Record},
};

const API_SERVER: &str = "the API server";

/// What would happen to an object. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Effect {
    Broken,
    Refused,
    Warned,
    Changed,
    /// It could not be sent, or is not valid with or without hooks.
    Unusable,
}

/// One thing that one party did with an object.
pub(super) struct Remark {
    pub effect: Effect,
    /// The hook, the policy or the CRD. Nobody is named for an unusable object.
    pub by: String,
    pub operation: Operation,
    /// The message, or the changed fields. It is not redacted yet.
    pub text: String,
    /// The whole request. The summary keeps a few of these, and drops the rest at once.
    pub record: Option<Rc<Record>>,
}

impl Remark {
    fn new(effect: Effect, by: &str, text: String) -> Self {
        Self {
            effect,
            by: by.to_owned(),
            operation: Operation::Create,
            text,
            record: None,
        }
    }

    pub fn unusable(reason: String) -> Self {
        Self::new(Effect::Unusable, "", reason)
    }

    /// The refusal of an object by the schema or the rules of the project's own CRD.
    pub fn by_crd(resource: &Resource, message: &str) -> Self {
        Self::new(Effect::Refused, &resource.full_name(), message.to_owned())
    }
}

pub(super) fn gravest(remarks: &[Remark]) -> Option<Effect> {
    remarks.iter().map(|remark| remark.effect).min()
}

/// Whether one answer has fewer of the gravest objections than another.
pub(super) fn is_milder(one: &[Remark], other: &[Remark]) -> bool {
    objections(one) < objections(other)
}

fn objections(remarks: &[Remark]) -> [usize; 3] {
    [Effect::Broken, Effect::Refused, Effect::Warned]
        .map(|effect| remarks.iter().filter(|it| it.effect == effect).count())
}

/// All that is worth saying of a request whose object the API server takes when no hook is asked.
pub(super) fn on_valid(record: Record) -> Vec<Remark> {
    let mut remarks = refusals(&record);
    remarks.extend(warnings(&record));
    // The changes to an object that is then refused would never be seen.
    if !matches!(gravest(&remarks), Some(Effect::Broken | Effect::Refused)) {
        for (mutator, change) in record.mutations() {
            let fields = changed_fields(change.before, change.after);
            if !fields.is_empty() {
                remarks.push(Remark::new(Effect::Changed, mutator.by(), fields));
            }
        }
    }
    let operation = match record.verb {
        Verb::Create => Operation::Create,
        _ => Operation::Update,
    };
    let record = Rc::new(record);
    for remark in &mut remarks {
        remark.operation = operation;
        remark.record = Some(record.clone());
    }
    remarks
}

fn refusals(record: &Record) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let malfunctions = Trouble::objections(record).filter(|it| it.nature != Nature::Refused);
    for trouble in malfunctions {
        remarks.push(Remark::new(Effect::Broken, &trouble.culprit, trouble.what));
    }
    for decision in &record.decisions {
        // Many frameworks pass a crash on as a denial, which is among the malfunctions already.
        if let Some((_, message)) = decision.denial()
            && !remarks
                .iter()
                .any(|known| known.effect == Effect::Broken && known.by == decision.by())
        {
            remarks.push(Remark::new(
                Effect::Refused,
                decision.by(),
                message.to_owned(),
            ));
        }
    }
    if remarks.is_empty()
        && let Some(trouble) = Trouble::malfunction(record)
    {
        remarks.push(Remark::new(Effect::Broken, &trouble.culprit, trouble.what));
    }
    // No hook or policy owns these. A name that is taken says nothing about the object.
    if remarks.is_empty() && record.outcome != Outcome::Allowed && record.code != 409 {
        let message = record.message.clone();
        remarks.push(match record.outcome {
            Outcome::Failed => Remark::new(Effect::Broken, API_SERVER, message),
            Outcome::Denied => Remark::new(Effect::Refused, API_SERVER, message),
            _ => Remark::unusable(format!("{API_SERVER} does not take it: {message}")),
        });
    }
    remarks
}

fn warnings(record: &Record) -> Vec<Remark> {
    let mut remarks = Vec::new();
    for decision in &record.decisions {
        let texts = match decision {
            Decision::Hook(call) => call.warnings.clone(),
            Decision::Policy(ruling) => match &ruling.effect {
                transcript::Effect::Warned { message } => vec![message.clone()],
                _ => Vec::new(),
            },
            Decision::Server(_) => Vec::new(),
        };
        let of_decision = texts.into_iter();
        remarks.extend(of_decision.map(|text| Remark::new(Effect::Warned, decision.by(), text)));
    }
    // The client's warnings hold all of those, and the API server's own.
    for warning in &record.warnings {
        if !remarks.iter().any(|known| warning.contains(&known.text)) {
            remarks.push(Remark::new(Effect::Warned, API_SERVER, warning.clone()));
        }
    }
    remarks
}

/// The pointers at which a mutator changed something, with `*` for indexes.
fn changed_fields(before: &Value, after: &Value) -> String {
    let (mut before, mut after) = (before.clone(), after.clone());
    strip_server_metadata(&mut before);
    strip_server_metadata(&mut after);
    let pointers = differences(&before, &after);
    let fields: BTreeSet<_> = pointers.iter().map(|it| generalised(it)).collect();
    Vec::from_iter(fields).join(", ")
}
