//! One scenario's namespace, and what the scenario has done.
//!
//! A request passes through the modules below in this order: its `bindings` are filled in, the
//! `journal` notes what it may change (if a `guest` may change that), the `exchange` sends and
//! records it, and the `cache` notes what the next request has to wait for.

mod bindings;
mod cache;
mod command;
mod contents;
mod diagnosis;
mod exchange;
mod grant;
mod guest;
mod inquiry;
mod journal;
mod namespace;
mod picking;
mod pods;
mod rights;
mod schema;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

pub(super) use self::diagnosis::StepLogs;
pub(crate) use self::inquiry::Depth;
use self::{bindings::Bindings, cache::WatchCache, exchange::Exchange, journal::Journal};
use super::{Located, StepError, locate::locate, request::pod_request};
use crate::{
    cluster::barriers::Write,
    environment::{self, Environment, Error, account::Account, upkeep},
    host::runtime::lock,
    k8s::{matching, object::Fields},
    project::{
        config::NamespaceTemplate,
        scenario::{Action, Command, Expect, NAMESPACE, Outcome, Scenario, Subject, Verb},
    },
    transcript::{Decision, Record, Redactor},
};

/// A fresh namespace, and the requests that are sent from it.
pub struct Session {
    pub environment: Arc<Environment>,
    pub namespace: String,
    /// Knows the secrets and the generated values of every request so far.
    pub redactor: Redactor,
    /// How much a rehearsal asks about a refusal. Each further one costs a request.
    pub rehearsal_depth: Depth,
    /// The stored names of the only policies that apply, if the scenario picks some.
    picked: Option<Vec<String>>,
    bindings: Bindings,
    /// The object of each step that has a name.
    steps: HashMap<String, Located>,
    journal: Journal,
    cache: WatchCache,
    /// The namespaces that are known to have the account that a Pod gets by default.
    with_account: HashSet<String>,
}

impl Session {
    /// Opens a session with the scenario's namespace and policies.
    pub async fn open_for(
        environment: Arc<Environment>,
        scenario: &Scenario,
    ) -> Result<Self, StepError> {
        let mut template = scenario.namespace.clone();
        let picked = picking::stored_names(&environment, scenario);
        if let Some(picked) = &picked {
            picking::shield(&environment, picked, &mut template);
        }
        let mut session = Self::open(environment, &template).await?;
        session.picked = picked;
        Ok(session)
    }

    /// Makes the namespace, with the template's labels and annotations.
    pub async fn open(
        environment: Arc<Environment>,
        template: &NamespaceTemplate,
    ) -> Result<Self, StepError> {
        let (own, stored) = namespace::create(&environment, template).await?;
        let mut aliases = vec![(own.name.clone(), NAMESPACE.to_owned())];
        aliases.extend(environment.isolation.aliases());
        aliases.extend(grant::aliases(&own.name));
        let mut session = Self {
            namespace: own.name.clone(),
            redactor: environment.redactor.clone().with_names(aliases),
            rehearsal_depth: Depth::FirstRefusal,
            picked: None,
            bindings: Bindings::new(&own.name),
            steps: HashMap::new(),
            journal: Journal::default(),
            cache: WatchCache::default(),
            with_account: HashSet::new(),
            environment,
        };
        session.journal.note_made(&own);

        // A create in a namespace that admission has not heard of yet sleeps for 50 ms.
        session.cache.note_written(&own, &stored);
        session
            .cache
            .catch_up(session.environment.api(), &own)
            .await?;
        Ok(session)
    }

    /// An expectation as it must hold in this namespace and on this cluster.
    pub fn fill_expectation(&self, expect: &Expect) -> Result<Expect, StepError> {
        let mut expect = self.bindings.fill_expectation(expect)?;
        expect.by = expect
            .by
            .map(|name| guest::installed_name(&self.environment, name));
        Ok(expect)
    }

    /// Gives an expectation the schema of the record's object, if that may tell its list items
    /// apart. Most expectations hold without one, and cost no request.
    pub async fn add_schema(&self, expect: &mut Expect, record: &Record) -> Result<(), Error> {
        if let (Some(wanted), Some(stored), None) = (&expect.object, &record.object, &expect.schema)
            && matching::has_list_of_maps(wanted)
            && matching::first_mismatch(wanted, stored, &Value::Null).is_some()
        {
            expect.schema = Some(Arc::new(schema::of(&self.environment, stored).await?));
        }
        Ok(())
    }

    /// The action with its placeholders filled in, and with what it implies spelled out.
    fn fill_action(&self, action: &Action) -> Result<Action, StepError> {
        Ok(pod_request::spelled_out(self.bindings.fill_action(action)?))
    }

    /// Finds the object that an action is about.
    pub fn locate(&self, action: &Action) -> Result<Located, StepError> {
        self.locate_filled(&self.fill_action(action)?)
    }

    fn locate_filled(&self, action: &Action) -> Result<Located, StepError> {
        let discovery = self.environment.discovery();
        locate(&discovery, action, &self.namespace, &self.steps).map_err(StepError::Mistake)
    }

    /// Sends one request, and waits until what it wrote is in effect.
    ///
    /// Later steps can refer to its object by `name`.
    pub async fn perform(
        &mut self,
        action: &Action,
        name: Option<&str>,
    ) -> Result<Record, StepError> {
        let action = self.fill_action(action)?;
        let record = match &action.subject {
            // Most steps are neither of these two, and should not carry their futures.
            Subject::Command(command) => Box::pin(self.run(command, name)).await?,
            Subject::WorkloadPod => {
                let workload = self.bindings.workload().cloned();
                let action = Box::pin(pods::pod_action(self, &action, workload)).await?;
                self.send(&action, name).await?
            }
            _ => self.send(&action, name).await?,
        };
        self.bindings.remember(name, record.object.as_ref());
        Ok(record)
    }

    /// Runs a command, and notes what it made in the namespace.
    async fn run(&mut self, command: &Command, name: Option<&str>) -> Result<Record, StepError> {
        upkeep::catch_up(&self.environment).await?;
        let finished = command::run(
            &self.environment,
            &self.namespace,
            self.picked.as_deref(),
            command,
        )
        .await?;
        let mut record = finished.record;
        self.redactor.learn(&record);
        lock(&self.environment.log_redactor).learn_secrets_in(&record);
        for (made, object) in contents::in_namespace(&self.environment, &self.namespace).await? {
            // A Secret's value may stand among the command's words, or in what it printed.
            self.redactor.learn_secrets(&object, &made.resource.kind);
            lock(&self.environment.log_redactor).learn_secrets(&object, &made.resource.kind);
            self.journal.note_made(&made);
        }
        if let Some(failure) = finished.failure {
            return Err(StepError::Mistake(failure));
        }
        // A command may repeat and reorder its requests, so only the calls that broke are kept.
        record.decisions.retain(Decision::is_broken);
        if !record.decisions.is_empty() {
            record.outcome = Outcome::Failed;
        }
        record.name = name.map(str::to_owned);
        Ok(record)
    }

    /// Does what `perform` says, for a request that has been filled in.
    async fn send(&mut self, action: &Action, name: Option<&str>) -> Result<Record, StepError> {
        if self.locate_filled(action).is_err() {
            // A server may be about to define the kind, in answer to an earlier step.
            let is_known = || self.locate_filled(action).is_ok();
            Box::pin(upkeep::await_kinds(&self.environment, is_known)).await?;
        }
        let mut located = self.locate_filled(action)?;
        let is_write = action.verb.is_write() && !action.dry_run;

        self.prepare(action, &located).await?;
        if is_write && located.namespace != self.namespace {
            self.note_outside_write(action, &located).await?;
        }
        let exchange = self.exchange(action, &located);
        let mut record = match action.verb {
            Verb::Update => exchange.update().await?,
            _ => exchange.send(None).await?,
        };
        record.name = name.map(str::to_owned);
        self.redactor.learn(&record);
        lock(&self.environment.log_redactor).learn_secrets_in(&record);

        if let Some(stored) = &record.object {
            if located.name.is_empty() {
                stored.name().clone_into(&mut located.name);
            }
            if is_write {
                self.note_stored(action, &located, stored, record.code)
                    .await?;
            }
        }
        if let Some(name) = name {
            self.steps.insert(name.to_owned(), located);
        }
        Ok(record)
    }

    /// Sends a dry run, which may go side by side with others. An update needs the stored object.
    pub async fn rehearse(
        &self,
        action: &Action,
        current: Option<Value>,
    ) -> Result<Record, StepError> {
        let action = Action {
            dry_run: true,
            ..self.fill_action(action)?
        };
        let located = self.locate_filled(&action)?;
        let exchange = Exchange {
            depth: self.rehearsal_depth,
            ..self.exchange(&action, &located)
        };
        exchange.send(current).await
    }

    fn exchange<'a>(&'a self, action: &'a Action, located: &'a Located) -> Exchange<'a> {
        Exchange {
            environment: &self.environment,
            own_namespace: &self.namespace,
            action,
            located,
            picked: self.picked.as_deref(),
            depth: Depth::PastMissingParameters,
        }
    }

    /// Lines that may explain why a record is not as expected.
    pub fn diagnosis(&self, record: &Record) -> Vec<String> {
        diagnosis::diagnose(&self.environment, record)
    }

    /// Takes back all that the session did.
    pub async fn close(&mut self) -> Result<(), Error> {
        let environment = &self.environment;
        let (mut inside, mut outside): (Vec<_>, Vec<_>) = (self.journal.take().into_iter())
            .partition(|change| change.namespace == self.namespace);
        inside.extend(environment::side_effects(environment, &self.namespace).await?);
        if !environment::clear(environment, &inside).await? {
            picking::shield_from_all(environment, &self.namespace).await?;
            outside.append(&mut inside);
        }
        // Where no controller runs and nobody else looks, an empty namespace harms nothing, and
        // removing it would take two requests. It can wait until a scenario must be alone.
        let may_wait = !environment.isolation.is_guest() && !environment.cluster.is_complete();
        if may_wait
            && let [only] = &outside[..]
            && only.name == self.namespace
        {
            lock(&environment.leftovers).append(&mut outside);
        }
        environment::undo(environment, outside).await
    }

    /// Brings the cluster into the state that the request would meet on a settled one.
    async fn prepare(&mut self, action: &Action, located: &Located) -> Result<(), StepError> {
        if located.resource.kind == "Pod" && self.with_account.insert(located.namespace.clone()) {
            self.ensure_account(&located.namespace).await?;
        }
        let api = self.environment.api();
        let starts_from_stored = !matches!(action.verb, Verb::Create | Verb::Get);
        if starts_from_stored || action.subresource.is_some() {
            self.cache.catch_up(api, located).await?;
        }
        let makes_namespace = action.verb == Verb::Create && located.resource.kind == "Namespace";
        if makes_namespace && !located.name.is_empty() && !self.journal.covers(located) {
            namespace::await_departure(api, located).await?;
        }
        Ok(())
    }

    /// Makes the account that a Pod gets by default, as a controller would.
    async fn ensure_account(&mut self, namespace: &str) -> Result<(), Error> {
        let account = Account::default_in(namespace);
        let is_made = account.ensure(self.environment.api()).await?;
        // A later scenario may make a namespace of the same name, and must find it empty.
        if is_made
            && self.journal.has_made_namespace(namespace)
            && namespace != self.namespace
            && let Some(resource) = self.environment.discovery().kind("", "ServiceAccount")
        {
            self.journal.note_made(&Located {
                resource: resource.clone(),
                namespace: account.namespace,
                name: account.name,
            });
        }
        Ok(())
    }

    /// Keeps a copy of what a write outside the namespace may change, so that it can be put back.
    async fn note_outside_write(
        &mut self,
        action: &Action,
        located: &Located,
    ) -> Result<(), StepError> {
        let affected = contents::affected(self.environment.api(), action, located).await?;
        guest::permit_write(&self.environment, &self.journal, action, located, &affected).await?;
        for previous in affected {
            let object = located.with_name(previous.name());
            let is_deletion = matches!(action.verb, Verb::Delete | Verb::DeleteCollection);
            if is_deletion && !self.journal.has_made(&object) {
                for (held, stored) in contents::of(&self.environment, &object).await? {
                    self.journal.note_changed(&held, stored);
                }
            }
            self.journal.note_changed(&object, previous);
        }
        Ok(())
    }

    /// Notes a write that succeeded, and waits until the API server acts on it.
    async fn note_stored(
        &mut self,
        action: &Action,
        located: &Located,
        stored: &Value,
        code: u16,
    ) -> Result<(), Error> {
        // A review is answered with 201 too, but nothing is stored.
        if code == 201 && action.subresource.is_none() && located.resource.can("delete") {
            self.journal.note_made(located);
        }
        let is_gone = action.verb == Verb::Delete && !stored.is_being_deleted();
        if is_gone && located.namespace == self.namespace {
            self.journal.forget(located);
        }
        let written = if action.verb == Verb::DeleteCollection {
            let items = stored.items("/items").iter();
            items.map(|item| located.with_name(item.name())).collect()
        } else {
            vec![located.clone()]
        };
        for object in written {
            if matches!(action.verb, Verb::Delete | Verb::DeleteCollection) {
                self.cache.note_deleted(&object);
            } else {
                self.cache.note_written(&object, stored);
            }
            let write = Write {
                resource: &object.resource,
                namespace: &object.namespace,
                name: &object.name,
            };
            self.environment.settle(write).await?;
        }
        Ok(())
    }
}

impl Drop for Session {
    /// Nothing can be awaited here, so the environment is left to undo what remains.
    fn drop(&mut self) {
        lock(&self.environment.leftovers).extend(self.journal.take());
    }
}
