//! Makes a batch's cases: each is an object that is known to be valid, with a few edits.

use serde_json::{Value, json};

use super::{
    experience::{Experience, Fate, Trail, concerns},
    failure::is_refused_early,
    moves::Move,
    tally::{Counted, Tally},
    target::Target,
};
use crate::{
    findings::{
        generator::{Edit, Generator, Region},
        steps::create,
    },
    k8s::object::Fields,
    project::scenario::{Action, Patch, Subject, Verb},
    transcript::Record,
};

/// While more than this share of a kind's cases is invalid, only safe edits are made.
const INVALID_PERCENT: usize = 13;
/// An edit is safe if its chance of being refused is below this.
const SAFE_RISK: f64 = 0.1;
/// An edit that has been refused before has a risk above this.
const LIKELY_REFUSED: f64 = 0.8;
/// How many edits are thought of, for one that is safe enough.
const PROPOSALS: usize = 24;
const MOST_EDITS: usize = 3;
/// How many valid results are kept for later cases to build on, and how large each may be.
const MOST_BRED: usize = 128;
const LARGEST_BRED_BYTES: usize = 6000;
/// A label's value ends at 63 letters and a name at 253, which code that copies names forgets.
const LONG_NAME_LENGTHS: [usize; 4] = [63, 64, 240, 253];
/// The name of each object that is created, until an edit gives it another.
pub(super) const PLAIN_NAME: &str = "fuzzed";
/// What an update of a Pod may change, beside its metadata.
const MUTABLE_IN_PODS: [&str; 2] = ["/spec/containers/0/image", "/spec/tolerations"];
const EPHEMERAL_CONTAINERS: &str = "/spec/ephemeralContainers";

/// An object that the batch has stored, for the requests that need one.
pub(super) struct Stored {
    /// The request that stored it.
    pub create: Action,
    /// What the API server made of it.
    pub object: Value,
}

/// One request, and what is needed to learn from its answer.
pub(super) struct Plan<'a> {
    pub made: Move,
    pub action: Action,
    pub stored: Option<&'a Stored>,
    edits: Vec<Edit>,
}

pub(super) struct Planner<'a> {
    target: &'a Target,
    generator: Generator<'a>,
    experience: &'a mut Experience,
    /// The valid objects that the batch began with.
    starts: Vec<Value>,
    /// Valid results of its cases, by which edits pile up into objects that no example is near.
    bred: Vec<Value>,
    /// The kind's cases, with those of earlier batches.
    tally: Tally,
    /// Whether it also leaves out required fields, which one build may fill in and another not.
    pub omits_required: bool,
}

impl<'a> Planner<'a> {
    /// `starts` must not be empty.
    pub fn new(
        target: &'a Target,
        generator: Generator<'a>,
        experience: &'a mut Experience,
        starts: Vec<Value>,
    ) -> Self {
        Self {
            target,
            generator,
            experience,
            starts,
            bred: Vec::new(),
            tally: target.tally,
            omits_required: false,
        }
    }

    pub fn plan<'s>(&mut self, stored: &'s [Stored]) -> Plan<'s> {
        let moves = self.target.moves.iter();
        let weighted: Vec<_> = moves.flat_map(|it| vec![*it; it.weight()]).collect();
        let random = &mut self.generator.random;
        match (random.choice(weighted), random.choice(stored)) {
            (Some(made), Some(stored)) if made != Move::Create => self.plan_on(stored, made),
            _ => self.plan_create(),
        }
    }

    fn plan_create(&mut self) -> Plan<'static> {
        let random = &mut self.generator.random;
        let bred = random.choice(&self.bred).filter(|_| random.bool());
        let base = bred.or_else(|| random.choice(&self.starts));
        let mut object = base.cloned().unwrap_or_default();
        object["metadata"]["name"] = PLAIN_NAME.into();
        let mut edits = self.vary(&mut object, Move::Create, Region::Body);
        if let Some(renaming) = self.long_name().filter(|edit| edit.apply(&mut object)) {
            edits.retain(|edit| edit.pointer != renaming.pointer);
            edits.push(renaming);
        }
        if object.name() == PLAIN_NAME && self.generator.random.u8(..12) == 0 {
            let generated = json!({"name": null, "generateName": format!("{PLAIN_NAME}-")});
            json_patch::merge(&mut object["metadata"], &generated);
        }
        Plan {
            made: Move::Create,
            action: create(object),
            stored: None,
            edits,
        }
    }

    /// Now and then, a long name of a length that the kind is not known to refuse.
    fn long_name(&mut self) -> Option<Edit> {
        let random = &mut self.generator.random;
        let length = random
            .choice(LONG_NAME_LENGTHS)
            .filter(|_| random.u8(..8) == 0)?;
        let edit = Edit::add("/metadata", "name", "n".repeat(length).into());
        let risk = self.experience.risk(&self.trail(Move::Create, &edit));
        (risk < LIKELY_REFUSED).then_some(edit)
    }

    /// A request about a stored object.
    ///
    /// Updates are patches, because a whole object would have to repeat what the server generated,
    /// such as a Pod's token volume, and could then never be played again.
    fn plan_on<'s>(&mut self, stored: &'s Stored, made: Move) -> Plan<'s> {
        let name = stored.object.name();
        let resource = self.target.resource();
        let subject = Subject::Named {
            kind: resource.full_name(),
            name: name.to_owned(),
        };
        let mut action = Action::on(Verb::Patch, subject);
        action.api_version = Some(resource.api_version());
        let mut edits = Vec::new();
        let metadata = json!({"name": name});
        match made {
            Move::Delete => action.verb = Verb::Delete,
            Move::Evict => {
                let eviction =
                    json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata});
                action = create(eviction);
            }
            Move::Bind => {
                let node = json!({"kind": "Node", "name": self.generator.name()});
                action = create(json!({
                    "apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": node,
                }));
            }
            Move::Scale => {
                let replicas = self.generator.random.choice([0, 1, 2, 100, i32::MAX]);
                action.patch = Some(Patch::Merge(json!({"spec": {"replicas": replicas}})));
            }
            _ => {
                let mut object = stored.object.clone();
                let (opening, region) = self.opening(&object, made);
                let opening = opening.filter(|edit| edit.apply(&mut object));
                edits = self.vary(&mut object, made, region);
                let operations = opening.iter().chain(&edits).map(Edit::operation);
                action.patch = Some(Patch::Json(operations.collect()));
            }
        }
        action.subresource = made.subresource().map(str::to_owned);
        Plan {
            made,
            action,
            stored: Some(stored),
            edits,
        }
    }

    /// The part of an object that an update is about, and the edit that makes it if it is missing.
    fn opening(&mut self, object: &Value, made: Move) -> (Option<Edit>, Region) {
        let random = &mut self.generator.random;
        match made {
            Move::Status => {
                let is_missing = object.get("status").is_none();
                let empty = is_missing.then(|| Edit::add("", "status", json!({})));
                (empty, Region::Below("/status"))
            }
            Move::AddEphemeralContainer => {
                let debugger = json!([{"name": "debugger", "image": "debug:1"}]);
                let edit = Edit::add("/spec", "ephemeralContainers", debugger);
                (Some(edit), Region::Below(EPHEMERAL_CONTAINERS))
            }
            Move::Resize => (None, Region::Below("/spec/containers/0/resources")),
            // These are too few among a Pod's fields to be met by chance.
            _ if self.target.resource().is("", "Pod") && random.bool() => {
                let field = random.choice(MUTABLE_IN_PODS);
                (None, field.map_or(Region::Body, Region::Below))
            }
            _ => (None, Region::Body),
        }
    }

    /// Makes a few edits, of which only the first may be a risk, and gives them.
    fn vary(&mut self, object: &mut Value, made: Move, region: Region) -> Vec<Edit> {
        let can_afford_risk = self.tally.invalid * 100 <= self.tally.cases() * INVALID_PERCENT;
        let mut limit = SAFE_RISK;
        if can_afford_risk {
            limit += self.generator.random.f64() * (1.0 - SAFE_RISK);
        }
        let mut edits = Vec::new();
        for _ in 0..self.generator.random.usize(1..=MOST_EDITS) {
            let edit = self.edit_within(limit, object, made, region);
            edits.extend(edit.filter(|edit| edit.apply(object)));
            limit = SAFE_RISK;
        }
        edits
    }

    /// An edit whose risk is at most `limit`, if one comes to mind.
    fn edit_within(
        &mut self,
        limit: f64,
        object: &Value,
        made: Move,
        region: Region,
    ) -> Option<Edit> {
        let sites = self.generator.sites(object, region);
        for _ in 0..PROPOSALS {
            let is_about_metadata =
                matches!(region, Region::Body) && self.generator.random.u8(..6) == 0;
            let proposal = if is_about_metadata {
                Some(self.metadata_edit(object, made))
            } else if self.omits_required && self.generator.random.u8(..12) == 0 {
                self.generator.omission(&sites)
            } else {
                self.generator.edit(&sites)
            };
            if let Some(edit) = proposal
                && self.experience.risk(&self.trail(made, &edit)) <= limit
            {
                return Some(edit);
            }
        }
        None
    }

    fn metadata_edit(&mut self, object: &Value, made: Move) -> Edit {
        let value = self.generator.name();
        let random = &mut self.generator.random;
        let map = match random.u8(..6) {
            0 | 1 if made == Move::Create => return Edit::add("/metadata", "name", value.into()),
            4 => return Edit::add("/metadata", "finalizers", json!(["example.com/hold"])),
            5 => "annotations",
            _ => "labels",
        };
        let key = random
            .choice(["app", "example.com/team"])
            .unwrap_or_default();
        if object["metadata"][map].is_object() {
            Edit::add(&format!("/metadata/{map}"), key, value.into())
        } else {
            Edit::add("/metadata", map, json!({key: value}))
        }
    }

    fn trail(&self, made: Move, edit: &Edit) -> Trail {
        let resource = self.target.resource();
        let pointer = edit.pointer.as_str();
        // One validation serves Pods and every workload's template, so they learn together.
        let in_pod = match pointer.rsplit_once("/template/spec/") {
            Some((_, below)) => Some(below),
            None if resource.is("", "Pod") => pointer.strip_prefix("/spec/"),
            None => None,
        };
        match in_pod {
            Some(below) if made == Move::Create && self.target.blueprint.is_built_in() => {
                Trail::new("a Pod's spec", &format!("/{below}"), edit)
            }
            _ => Trail::new((&resource.group, &self.target.title, made), pointer, edit),
        }
    }

    /// Takes note of how a case ended.
    pub fn learn(&mut self, plan: &Plan<'_>, record: &Record, counted: Counted) {
        self.tally.count(counted);
        if counted == Counted::Invalid {
            let refused = record.refused_fields();
            let mut blamed: Vec<_> = plan.edits.iter().collect();
            blamed.retain(|edit| refused.iter().any(|field| concerns(field, edit)));
            if blamed.is_empty() {
                blamed.extend(&plan.edits);
            }
            for edit in blamed {
                let trail = self.trail(plan.made, edit);
                self.experience.note(&trail, Fate::Refused);
            }
            return;
        }
        for edit in &plan.edits {
            let trail = self.trail(plan.made, edit);
            self.experience.note(&trail, Fate::Valid);
        }
        // An object that a mutator refused never reached validation.
        let is_validated = counted != Counted::Failed && !is_refused_early(record);
        if let Some(object) = plan.action.object()
            && plan.made == Move::Create
            && is_validated
        {
            self.breed(object);
        }
    }

    fn breed(&mut self, object: &Value) {
        if object.name().is_empty() || object.to_string().len() > LARGEST_BRED_BYTES {
            return;
        }
        if self.bred.len() == MOST_BRED {
            self.bred
                .swap_remove(self.generator.random.usize(..MOST_BRED));
        }
        self.bred.push(object.clone());
    }
}
