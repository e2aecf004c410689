//! A scenario's request that the checks start from, and the state that it was written for.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use crate::{
    findings::{
        edit::{self, differences, generalised, nodes},
        installed,
        probe::Probe,
        trouble::gist,
    },
    k8s::{object::Fields, operation::Operation, resource::Resource},
    project::{
        config::serde_name,
        scenario::{Action, Outcome, Patch, Scenario, Step, Subject, Verb},
        source::Place,
    },
    transcript::Record,
};

/// The name that an object gets if it has only `generateName`, and has to be found again.
const STAND_IN_NAME: &str = "audit";
/// The finalizer by which experiments hold an object in deletion.
pub(super) const FINALIZER: &str = "admitkit.test/audit";

/// A point in a scenario.
#[derive(Clone)]
pub(super) struct Origin {
    pub scenario: Arc<Scenario>,
    /// How many of its steps come before this point.
    played: usize,
    /// How evidence names the request that is varied here.
    pub title: String,
    /// Where that request is written.
    pub place: Option<Place>,
}

/// A scenario's request, and how it ended.
pub(super) struct Sample {
    pub origin: Origin,
    pub action: Action,
    pub resource: Arc<Resource>,
    pub outcome: Outcome,
    /// Whether it creates an object, by `create` or by `apply`.
    pub is_create: bool,
    pub denials: Vec<Denial>,
    /// The hooks that are called, and the policies that do more than let it pass.
    pub asked: BTreeSet<String>,
    pub calls_hook: bool,
    /// The fields that mutators change, with `*` for indexes.
    pub changed: BTreeSet<String>,
    /// Equal for requests about which the same policies are likely to be asked.
    pub scope: String,
    /// The operations on its kind that some hook or policy matches.
    checked: Vec<Operation>,
    /// A request that names its object, in the same namespace and version and by the same user.
    handle: Action,
}

/// One hook's or policy's refusal of a sample.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Denial {
    pub by: String,
    /// Stands for the rule, since that is all that a refusal tells of it.
    pub gist: String,
}

impl Origin {
    /// The point just before the step with this index.
    pub fn before(scenario: &Arc<Scenario>, index: usize) -> Self {
        Self {
            scenario: scenario.clone(),
            played: index,
            title: scenario.id.clone(),
            place: scenario.steps.get(index).map(|step| step.place.clone()),
        }
    }

    /// The end of a scenario that a check has made up.
    pub fn after_all(scenario: Scenario) -> Self {
        let count = scenario.steps.len();
        Self::before(&Arc::new(scenario), count)
    }

    /// The same request, after another setting.
    pub fn in_setting(&self, setting: Scenario) -> Self {
        Self {
            played: setting.steps.len(),
            scenario: Arc::new(setting),
            ..self.clone()
        }
    }

    /// The point just after this one's step.
    pub fn after(&self) -> Self {
        Self {
            played: self.played + 1,
            ..self.clone()
        }
    }

    /// The givens and the steps that come before this point.
    pub fn earlier_steps(&self) -> impl Iterator<Item = &Step> {
        self.scenario
            .all_steps()
            .take(self.scenario.given.len() + self.played)
    }

    /// A scenario of its own, which leads to this point.
    pub fn setting(&self) -> Scenario {
        let scenario = &*self.scenario;
        Scenario {
            namespace: scenario.namespace.clone(),
            serial: scenario.serial,
            profile: scenario.profile.clone(),
            policies: scenario.policies.clone(),
            given: scenario.given.clone(),
            steps: scenario.steps[..self.played].to_vec(),
            place: scenario.place.clone(),
            ..Scenario::default()
        }
    }
}

impl Sample {
    /// None if the request is about nothing that the cluster serves.
    pub fn new(probe: &Probe, origin: Origin, action: &Action, record: &Record) -> Option<Self> {
        let mut action = action.clone();
        if matches!(action.subject, Subject::WorkloadPod) {
            // The Pod is made only when its step runs, but the checks need it written out.
            action.subject = Subject::Object(probe.creatable(&record.sent));
        }
        let resource = probe.resource(&action)?;
        let request = format!("{} {}", serde_name(action.verb), record.subject);
        let title = format!("`{}` of {}", probe.redact(&request), origin.scenario.id);
        let denials = record.objectors().filter_map(|objector| {
            Some(Denial {
                by: objector.by().to_owned(),
                gist: gist(&probe.redact(objector.denial()?.1)),
            })
        });
        let changed = record
            .mutations()
            .flat_map(|(_, change)| differences(change.before, change.after));
        let rules = installed::rules(probe.environment(), &origin.scenario);
        let checked = Operation::ALL.into_iter().filter(|operation| {
            let mut rules = rules.iter();
            rules.any(|rule| rule.matches(*operation, &resource, ""))
        });
        let is_new = action.verb == Verb::Create || (action.verb == Verb::Apply && is_new(record));
        Some(Self {
            outcome: record.outcome,
            is_create: is_new && action.subresource.is_none(),
            denials: denials.collect(),
            asked: record
                .decisions
                .iter()
                .map(|decision| decision.by().to_owned())
                .collect(),
            calls_hook: record.has_calls(),
            changed: changed.map(|pointer| generalised(&pointer)).collect(),
            scope: scope(probe, &origin.scenario, &action),
            checked: checked.collect(),
            handle: probe.by_name(&action),
            origin: Origin { title, ..origin },
            action,
            resource,
        })
    }

    pub fn kind(&self) -> &str {
        &self.resource.kind
    }

    /// Whether some hook or policy matches this operation on the kind.
    pub fn is_checked(&self, operation: Operation) -> bool {
        self.checked.contains(&operation)
    }

    /// The object as it is written, if the sample is a create that ended in this way.
    pub fn created(&self, outcome: Outcome) -> Option<&Value> {
        let is_wanted = self.is_create && self.outcome == outcome;
        self.action.object().filter(|_| is_wanted)
    }

    /// The object, if the sample is a create that admission looked at and allowed.
    pub fn admitted(&self) -> Option<&Value> {
        let object = self.created(Outcome::Allowed)?;
        self.is_checked(Operation::Create).then_some(object)
    }

    /// Equal for samples of one kind that the same hooks are asked about.
    pub fn family(&self) -> String {
        json!([self.resource.api_version(), self.kind(), self.asked]).to_string()
    }

    /// The same create, of another object.
    pub fn creating(&self, object: Value) -> Action {
        Action {
            verb: Verb::Create,
            subject: Subject::Object(object),
            patch: None,
            namespace: self.handle.namespace.clone(),
            dry_run: false,
            ..self.action.clone()
        }
    }

    /// A request about the object with this name or, without one, about its collection.
    pub fn about(&self, verb: Verb, name: &str) -> Action {
        let subject = Subject::Named {
            kind: self.resource.full_name(),
            name: name.to_owned(),
        };
        Action {
            verb,
            subject,
            ..self.handle.clone()
        }
    }

    /// A merge patch of the object with this name.
    pub fn patching(&self, name: &str, patch: Value) -> Action {
        Action {
            patch: Some(Patch::Merge(patch)),
            ..self.about(Verb::Patch, name)
        }
    }

    /// The scenario's earlier creates whose objects this one may need. What decides who is asked,
    /// and in which namespace, is not among them.
    pub fn references(&self, object: &Value) -> Vec<(&Action, &Value)> {
        let mut references = Vec::new();
        for step in self.origin.earlier_steps() {
            let action = &step.action;
            let is_stored = matches!(action.verb, Verb::Create | Verb::Apply)
                && step.expect.outcome == Outcome::Allowed
                && !action.dry_run
                && action.subresource.is_none();
            let Some(other) = action.object().filter(|_| is_stored) else {
                continue;
            };
            let is_machinery = other.is_namespace()
                || other.is_crd()
                || other.is_registration()
                || other.is_policy()
                || other.is_policy_binding();
            let may_be_needed = other.kind() != object.kind() || is_named(object, other);
            if !is_machinery && !other.name().is_empty() && may_be_needed {
                references.push((action, other));
            }
        }
        references
    }

    /// The objects that other samples were allowed to create in this kind and version. Those most
    /// likely to be allowed here as well come first.
    pub fn allowed_kin<'a>(&self, samples: &'a [Self]) -> Vec<&'a Value> {
        let own = self.action.object().unwrap_or(&Value::Null);
        let mut kin: Vec<_> = samples
            .iter()
            .filter(|other| other.kind() == self.kind())
            .filter_map(|other| Some((other, other.created(Outcome::Allowed)?)))
            .filter(|(_, object)| object.api_version() == own.api_version())
            .collect();
        kin.sort_by_cached_key(|(other, object)| {
            (
                !Arc::ptr_eq(&other.origin.scenario, &self.origin.scenario),
                other.scope != self.scope,
                differences(own, object).len(),
            )
        });
        kin.into_iter().map(|(_, object)| object).collect()
    }
}

/// All that decides which policies see a request, but for its kind.
fn scope(probe: &Probe, scenario: &Scenario, action: &Action) -> String {
    let own_policies = scenario.objects().filter(|object| object.is_policy());
    let own_policies: Vec<_> = own_policies.map(Fields::name).collect();
    let object = action.object().unwrap_or(&Value::Null);
    json!([
        scenario.namespace,
        scenario.profile,
        scenario.policies,
        own_policies,
        installed::selecting_labels(probe.environment(), object),
    ])
    .to_string()
}

/// Whether some value of the object is the other's name.
pub(super) fn is_named(object: &Value, other: &Value) -> bool {
    let mut values = nodes(object).into_iter();
    values.any(|(pointer, value)| *value == other.name() && pointer != "/metadata/name")
}

/// Whether an apply made its object, or would have if it had been allowed.
fn is_new(record: &Record) -> bool {
    let mut calls = record.calls();
    record.code == 201 || calls.any(|call| call.old_object().is_null())
}

/// The object with a name by which later requests can find it.
pub(super) fn named(object: &Value) -> Value {
    if object.name().is_empty() {
        edit::merged(object, &json!({"metadata": {"name": STAND_IN_NAME}}))
    } else {
        object.clone()
    }
}

/// The object with [`FINALIZER`] beside its own.
pub(super) fn with_finalizer(object: &Value) -> Value {
    edit::with_item(object, "/metadata/finalizers", FINALIZER.into()).unwrap_or_default()
}
