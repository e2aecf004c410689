//! Sends the objects of a real cluster through the hooks and policies, and reports what they do.
//!
//! The objects of the `dump` come in the `order` in which they could have been made. Each is sent
//! as a dry-run create, and then goes into the `store` past the hooks, where later lookups find it.
//! Once all are stored, each is sent as a dry-run update. What the answers say becomes `remark`s,
//! which the `summary` groups by their cause.
//!
//! A hook may refuse a create only because something that it looks up comes later in the dump. So
//! a create that met an objection is sent again at the end, and the milder answer counts.

mod dump;
mod order;
mod pieces;
mod remark;
mod restore;
mod store;
mod summary;

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::json;

pub(crate) use self::{
    dump::Dump,
    summary::{Listing, Report},
};
use self::{
    dump::Entry,
    remark::{Effect, Remark},
    store::Store,
    summary::Summary,
};
use super::{installed, steps::create};
use crate::{
    environment::{Environment, Error, upkeep},
    host::runtime::lock,
    k8s::{operation::Operation, resource::Resource, rule::Rule},
    project::scenario::{Action, FieldValidation, Outcome, Patch, Scenario, Subject, Verb},
    runner::{Depth, Session, StepError},
    transcript::Record,
};

const CONCURRENT_OBJECTS: usize = 16;

/// Replays a dump. `progress` is given how much of the work is done, and how much there is.
pub(crate) async fn replay(
    environment: &Arc<Environment>,
    dump: &Dump,
    listing: Listing,
    mut progress: impl FnMut(usize, usize),
) -> Result<Report, Error> {
    // A hook may quote any Secret that it can look up.
    for entry in dump.entries.iter().filter(|entry| entry.kind == "Secret") {
        lock(&environment.log_redactor).learn_secrets(&entry.object(), "Secret");
    }
    // This session is never undone: the whole cluster goes with the run.
    let mut session = Session::open(environment.clone(), &Scenario::default().namespace)
        .await
        .map_err(|error| error.at(&environment.project.config.place))?;
    session.rehearsal_depth = Depth::EveryRefusal;
    let store = Store::prepare(&mut session, dump).await?;
    let replay = Replay {
        session: &session,
        store,
        rules: installed::rules(environment, &Scenario::default()),
    };
    let mut summary = Summary::new(dump);
    let total = 2 * dump.entries.len();

    let mut visits = Vec::new();
    for stage in order::stages(&dump.entries) {
        let arrivals = stream::iter(stage).map(|entry| replay.arrive(entry));
        let mut arrivals = arrivals.buffer_unordered(CONCURRENT_OBJECTS);
        while let Some(visit) = arrivals.next().await {
            let mut visit = visit?;
            summary.take_examples(&mut visit);
            visits.push(visit);
            progress(visits.len(), total);
        }
    }
    let mut done = visits.len();
    let returns = stream::iter(visits).map(|visit| replay.revisit(visit));
    let mut returns = returns.buffer_unordered(CONCURRENT_OBJECTS);
    while let Some(visit) = returns.next().await {
        summary.add(visit?);
        done += 1;
        progress(done, total);
    }
    upkeep::verify_hooks(environment).await?;
    Ok(summary.into_cases(environment, listing))
}

struct Replay<'a> {
    session: &'a Session,
    store: Store,
    /// The rules of every hook and policy.
    rules: Vec<Rule>,
}

/// What has become of one object so far.
struct Visit<'a> {
    entry: &'a Entry,
    /// There is none for a kind that the API server does not serve.
    resource: Option<Arc<Resource>>,
    is_stored: bool,
    /// Whether a hook, a policy or the project's own CRD has had a say on it.
    is_judged: bool,
    remarks: Vec<Remark>,
}

impl Replay<'_> {
    /// Sends an object as a create, and stores it.
    async fn arrive<'e>(&self, entry: &'e Entry) -> Result<Visit<'e>, Error> {
        let mut visit = Visit {
            entry,
            resource: None,
            is_stored: false,
            is_judged: false,
            remarks: Vec::new(),
        };
        let resource = match self.store.resource_of(entry) {
            Ok(resource) => resource,
            Err(reason) => {
                visit.remarks.push(Remark::unusable(reason));
                return Ok(visit);
            }
        };
        let object = self.store.restored(entry);
        let mut created = None;
        if self.is_matched(Operation::Create, &resource) {
            created = self.ask(create(object.clone()), &mut visit).await?;
        }

        let environment = &self.session.environment;
        let is_own_kind = self.is_own_kind(&resource);
        match self
            .store
            .put(environment.api(), entry, &resource, &object)
            .await?
        {
            Ok(is_stored) => {
                visit.is_stored = is_stored;
                visit.is_judged = is_own_kind || created.is_some();
                visit
                    .remarks
                    .extend(created.into_iter().flat_map(remark::on_valid));
            }
            // The project's CRD is part of the release that is being tried.
            Err(refusal) if is_own_kind && refusal.is_about_the_object() => {
                visit.is_judged = true;
                // A mutator's defaults may be what the schema misses.
                match created.filter(|record| record.outcome == Outcome::Allowed) {
                    Some(record) => visit.remarks.extend(remark::on_valid(record)),
                    None => visit
                        .remarks
                        .push(Remark::by_crd(&resource, &refusal.message)),
                }
            }
            Err(refusal) => visit.remarks.push(Remark::unusable(refusal.reason())),
        }
        visit.resource = Some(resource);
        Ok(visit)
    }

    /// Sends a stored object as an update, and as a create again if that met an objection.
    async fn revisit<'e>(&self, mut visit: Visit<'e>) -> Result<Visit<'e>, Error> {
        let Some(resource) = visit.resource.clone().filter(|_| visit.is_stored) else {
            return Ok(visit);
        };
        let first = remark::gravest(&visit.remarks);
        let may_be_early = matches!(
            first,
            Some(Effect::Broken | Effect::Refused | Effect::Warned)
        );
        if may_be_early
            && let Some(record) = self
                .ask(create(self.store.restored(visit.entry)), &mut visit)
                .await?
        {
            // That the name is taken is found out only after every hook has let it through.
            let has_reached_all = record.outcome != Outcome::Invalid || record.code == 409;
            let second = remark::on_valid(record);
            if has_reached_all && remark::is_milder(&second, &visit.remarks) {
                visit.remarks = second;
            }
        }

        if self.is_matched(Operation::Update, &resource) {
            let subject = Subject::Named {
                kind: resource.full_name(),
                name: visit.entry.name.clone(),
            };
            let update = Action {
                patch: Some(Patch::Merge(json!({}))),
                namespace: Some(self.store.namespace_of(visit.entry).to_owned()),
                api_version: Some(resource.api_version()),
                ..Action::on(Verb::Patch, subject)
            };
            if let Some(record) = self.ask(update, &mut visit).await? {
                visit.is_judged = true;
                visit.remarks.extend(remark::on_valid(record));
            }
        }
        Ok(visit)
    }

    /// Sends a dry run. If that cannot be done, the visit gets a remark that says why.
    async fn ask(&self, action: Action, visit: &mut Visit<'_>) -> Result<Option<Record>, Error> {
        // A real cluster only warns of a field that a new schema lacks.
        let action = Action {
            field_validation: FieldValidation::Warn,
            is_verbatim: true,
            ..action
        };
        let record = match self.session.rehearse(&action, None).await {
            Ok(record) => record,
            Err(StepError::Mistake(reason)) => {
                visit.remarks.push(Remark::unusable(reason));
                return Ok(None);
            }
            Err(StepError::Environment(error)) => return Err(error),
        };
        if record.outcome == Outcome::Failed {
            self.session.environment.revive().await?;
        }
        Ok(Some(record))
    }

    /// Whether a rule matches the kind, in this version or in an equivalent one.
    fn is_matched(&self, operation: Operation, resource: &Resource) -> bool {
        self.rules.iter().any(|rule| {
            rule.has_operation(operation)
                && rule.has_group(&resource.group)
                && rule.has_resource(&resource.plural, "")
        })
    }

    fn is_own_kind(&self, resource: &Resource) -> bool {
        let manifests = &self.session.environment.project.manifests;
        manifests.crd(&resource.group, &resource.kind).is_some()
    }
}
