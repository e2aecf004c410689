//! One scenario's namespace, and what the scenario has done.

mod writes;

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Instant,
};

use serde_json::{Value, json};

use super::{
    StepError,
    locate::{Located, locate},
    request,
};
use crate::{
    api::{self, Reply, Request},
    config::NamespaceTemplate,
    environment::Environment,
    input::Place,
    install::{self, Undo},
    object::{self, Fields},
    runtime::lock,
    scenario::{Action, Expect, NAMESPACE, Outcome, Patch, Step, Subject, Verb},
    transcript::{Record, Redactor},
};

static NAMESPACES: AtomicU32 = AtomicU32::new(0);

pub struct Session {
    pub environment: Arc<Environment>,
    pub namespace: String,
    pub redactor: Redactor,
    /// Each named step's object.
    steps: HashMap<String, Located>,
    /// The version of each object that was written and not read since; none if it was deleted.
    unsettled: HashMap<String, Option<String>>,
    /// The objects that `changes` covers.
    touched: HashSet<String>,
    changes: Vec<Undo>,
    with_account: HashSet<String>,
}

impl Session {
    pub async fn open(
        environment: Arc<Environment>,
        template: &NamespaceTemplate,
    ) -> Result<Self, StepError> {
        let (config, installer) = (&environment.project.config, &environment.installer);
        // Every name has one length, so that a hook that truncates or pads it does so alike.
        let namespace = format!(
            "test-{}-{:06}",
            environment.id,
            NAMESPACES.fetch_add(1, Ordering::Relaxed)
        );
        let mut metadata = json!({"name": namespace, "labels": installer.scenario_labels()});
        json_patch::merge(&mut metadata, &json!(config.namespace));
        json_patch::merge(&mut metadata, &json!(template));
        object::rewrite(&mut metadata, &|text, _| {
            Some(text.replace(NAMESPACE, &namespace))
        });
        let reply = environment
            .api()
            .send(Request::post(
                "/api/v1/namespaces",
                &json!({"metadata": metadata}),
            ))
            .await?;
        if reply.code == 422 {
            return Err(StepError::Mistake(
                reply.body.text("/message").replace(&namespace, NAMESPACE),
            ));
        }
        let stored = reply.ok()?;

        let mut names = vec![(namespace.clone(), NAMESPACE.to_owned())];
        if let Some(tenancy) = &installer.tenancy {
            names.extend([
                (tenancy.suffix(), String::new()),
                (tenancy.manager(), api::USER.to_owned()),
            ]);
        }
        let resource = installer
            .discovery()
            .of(&stored)
            .map_err(StepError::Mistake)?;
        let (steps, unsettled, touched, changes, with_account) = Default::default();
        let redactor = environment.redactor.clone().with_names(names);
        let mut session = Self {
            environment,
            namespace,
            redactor,
            steps,
            unsettled,
            touched,
            changes,
            with_account,
        };
        let own = Located {
            resource,
            namespace: String::new(),
            name: session.namespace.clone(),
        };
        session.remember(&own, None);
        // A create in a namespace that admission has not heard of yet sleeps for 50 ms.
        session
            .unsettled
            .insert(own.key(), Some(stored.resource_version().to_owned()));
        session.await_cache(&own).await?;
        Ok(session)
    }

    fn fill(&self, text: &str) -> Option<String> {
        text.contains(NAMESPACE)
            .then(|| text.replace(NAMESPACE, &self.namespace))
    }

    fn fill_all<'a>(
        &self,
        texts: impl IntoIterator<Item = &'a mut String>,
        values: impl IntoIterator<Item = &'a mut Value>,
    ) {
        texts
            .into_iter()
            .for_each(|text| *text = text.replace(NAMESPACE, &self.namespace));
        values
            .into_iter()
            .for_each(|value| object::rewrite(value, &|text, _| self.fill(text)));
    }

    pub fn fill_expectation(&self, expect: &Expect) -> Expect {
        let mut expect = expect.clone();
        self.fill_all(
            expect
                .message
                .iter_mut()
                .chain(expect.warnings.iter_mut().flatten()),
            &mut expect.object,
        );
        expect.by = expect
            .by
            .map(|by| match &self.environment.installer.tenancy {
                Some(tenancy) if self.environment.project.manifests.has_policy(&by) => {
                    by + &tenancy.suffix()
                }
                _ => by,
            });
        expect
    }

    fn fill_action(&self, action: &Action) -> Action {
        let mut action = action.clone();
        let (name, object) = match &mut action.subject {
            Subject::Object(object) => (None, Some(object)),
            Subject::Named { name, .. } => (Some(name), None),
            Subject::Step(_) => (None, None),
        };
        let patch = action
            .patch
            .as_mut()
            .map(|(Patch::Merge(patch) | Patch::Strategic(patch) | Patch::Json(patch))| patch);
        let user = action
            .user
            .iter_mut()
            .flat_map(|user| user.groups.iter_mut().chain([&mut user.name]));
        self.fill_all(
            user.chain(name)
                .chain(&mut action.namespace)
                .chain(&mut action.selector),
            object.into_iter().chain(patch),
        );
        action
    }

    pub fn locate(&self, action: &Action) -> Result<Located, StepError> {
        locate(
            &self.environment.installer.discovery(),
            &self.fill_action(action),
            &self.namespace,
            &self.steps,
        )
        .map_err(StepError::Mistake)
    }

    /// Creates an object of `given`, and stores its status.
    pub async fn give(&mut self, step: &Step) -> Result<(Record, Option<String>), StepError> {
        let mut record = self.perform(&step.action, None).await?;
        let Some(object) = step.action.object() else {
            return Ok((record, None));
        };
        if record.code == 409 && object.is_namespace() {
            return Ok((record, None));
        }
        let Located {
            resource,
            namespace,
            ..
        } = self.locate(&step.action)?;
        if let (Some(stored), Some(patch)) = (
            record
                .object
                .as_ref()
                .filter(|_| record.outcome == Outcome::Allowed),
            install::status_patch(&resource, object, object.get("status").cloned()),
        ) {
            let kind = resource.full_name();
            let status = Action {
                patch: Some(Patch::Merge(patch)),
                subresource: Some("status".into()),
                namespace: Some(namespace),
                api_version: Some(resource.api_version()),
                bypass: step.action.bypass,
                ..Action::on(
                    Verb::Patch,
                    Subject::Named {
                        kind,
                        name: stored.name().to_owned(),
                    },
                )
            };
            record = self.perform(&status, None).await?;
        }
        let unmet = record.unmet(&step.expect, &self.redactor);
        Ok((record, unmet))
    }

    /// Sends one request, exactly once, and waits until what it wrote is in effect.
    pub async fn perform(
        &mut self,
        action: &Action,
        name: Option<&str>,
    ) -> Result<Record, StepError> {
        let mut located = self.locate(action)?;
        let action = &self.fill_action(action);
        let is_write = action.verb != Verb::Get && !action.dry_run;
        self.prepare(action, &located, is_write).await?;
        let api = self.environment.api();
        let current = if action.verb == Verb::Update {
            api.find(&request::path(action, &located)).await?
        } else {
            None
        };
        let record = Record {
            name: name.map(str::to_owned),
            ..self.exchange(action, &located, current).await?
        };
        self.redactor.learn(&record);
        lock(&self.environment.log_redactor).learn_secrets_in(&record);
        if let Some(stored) = &record.object {
            if located.name.is_empty() {
                stored.name().clone_into(&mut located.name);
            }
            if is_write {
                self.note_write(action, &located, stored, record.code)
                    .await?;
            }
        }
        self.steps
            .extend(name.map(|name| (name.to_owned(), located)));
        Ok(record)
    }

    /// Sends a dry run, which may go side by side with others. An update needs the `current` object.
    pub async fn rehearse(
        &self,
        action: &Action,
        current: Option<Value>,
    ) -> Result<Record, StepError> {
        let action = Action {
            dry_run: true,
            ..self.fill_action(action)
        };
        let discovery = self.environment.installer.discovery();
        let located = locate(&discovery, &action, &self.namespace, &self.steps)
            .map_err(StepError::Mistake)?;
        self.exchange(&action, &located, current).await
    }

    async fn exchange(
        &self,
        action: &Action,
        located: &Located,
        current: Option<Value>,
    ) -> Result<Record, StepError> {
        let Environment {
            installer,
            tap,
            project,
            ..
        } = &*self.environment;
        let mut sent = request::body(action, located, current)?;
        if action.verb != Verb::Patch {
            installer.prepare(&mut sent, &Place::default(), false)?;
        }
        // Before it is sent, since a step beside this one may fail and show the log at any moment.
        lock(&self.environment.log_redactor).learn_secrets(&sent, &located.resource.kind);
        let manager = installer
            .tenancy
            .as_ref()
            .map_or(api::USER.to_owned(), install::Tenancy::manager);
        let request = request::build(action, located, &sent, &manager);

        let (api, recording, start) = (
            self.environment.api(),
            tap.record(action.fault.clone()),
            Instant::now(),
        );
        let Reply {
            code,
            body,
            warnings,
            ..
        } = if action.bypass {
            api.send(request).await?
        } else {
            api.send_as(
                request,
                Some(
                    &self
                        .environment
                        .identity(action.user.as_ref(), recording.tag.clone()),
                ),
            )
            .await?
        };
        let mut record = Record {
            verb: action.verb,
            subject: request::subject(action, located),
            options: request::options(action, located, &self.namespace),
            warnings,
            sent,
            is_tapped: !project.config.is_deployed(),
            duration: start.elapsed(),
            ..Record::default()
        };
        record.conclude(code, body, recording.finish());
        Ok(record)
    }

    /// What may explain a record: above all, what the webhooks behind its broken calls have to say.
    pub fn diagnosis(&self, record: &Record) -> Vec<String> {
        if record.code == 404 && record.message.starts_with("namespaces \"") {
            return vec!["without its `namespace`, the object gets the scenario's".into()];
        }
        if record.outcome != Outcome::Failed || record.policy.is_some() {
            return Vec::new();
        }
        let project = &self.environment.project;
        let broken: Vec<_> = record
            .calls
            .iter()
            .filter(|call| call.is_broken() && !call.injected)
            .collect();
        let hooks = project.hooks.iter().filter(|hook| {
            broken.iter().any(|call| call.hook == hook.name) || record.calls.is_empty()
        });
        let entries: std::collections::BTreeSet<_> = hooks
            .filter_map(|hook| hook.entry(&project.config.webhooks).ok())
            .collect();
        entries
            .into_iter()
            .filter_map(|index| self.environment.webhooks.get(index))
            .flat_map(crate::webhook::Webhook::diagnosis)
            .map(|log| lock(&self.environment.log_redactor).text(&log))
            .collect()
    }
}
