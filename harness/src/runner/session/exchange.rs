//! Sends a step's request, and joins the reply with the calls that the tap saw.

use std::time::Instant;

use serde_json::Value;

use super::{
    grant::Grant,
    inquiry::{Depth, Inquiry, Question},
    picking,
    rights::Need,
};
use crate::{
    cluster::{
        client::{Impersonation, Request},
        isolation::Visibility,
    },
    environment::{Environment, upkeep},
    host::runtime::lock,
    k8s::object::Fields,
    project::scenario::{Action, Outcome, Verb},
    runner::{Located, StepError, heading, request},
    transcript::{Decision, Record, policies::witness},
};

/// A new object is written a few times at most, as controllers fill in its status.
const MOST_UPDATES: usize = 20;

/// One request that is about to be sent.
pub struct Exchange<'a> {
    pub environment: &'a Environment,
    pub own_namespace: &'a str,
    /// The action, with its placeholders filled in.
    pub action: &'a Action,
    pub located: &'a Located,
    /// The stored names of the only policies that apply, if the scenario picks some.
    pub picked: Option<&'a [String]>,
    pub depth: Depth,
}

impl Exchange<'_> {
    /// Sends the request exactly once. `current` is the stored object, for an update.
    pub async fn send(&self, current: Option<Value>) -> Result<Record, StepError> {
        let (environment, action, located) = (self.environment, self.action, self.located);
        let sent = self.body(current)?;
        let request = request::build(
            action,
            located,
            &sent,
            &environment.isolation.field_manager(),
        );

        let need = Need {
            action,
            located,
            method: &request.method,
            body: &sent,
        };
        if action.user.as_ref().is_none_or(|user| user.rbac) {
            return self.record(request, sent, None).await;
        }
        let grant = Grant::give(environment, self.own_namespace, &need).await?;
        let record = self.record(request, sent, Some(&grant)).await;
        grant.revoke(environment.api()).await?;
        record
    }

    /// Sends a request with the given right, and records what becomes of it.
    async fn record(
        &self,
        request: Request,
        sent: Value,
        grant: Option<&Grant>,
    ) -> Result<Record, StepError> {
        let (environment, action, located) = (self.environment, self.action, self.located);
        upkeep::catch_up(environment).await?;
        let recording = environment.tap.record(action.fault.clone());
        let identity = self.identity(recording.tag.clone(), grant);
        let policies = environment.markers.policies.current();
        let question = Question {
            action,
            located,
            sent: &sent,
            identity: &identity,
            own_namespace: self.own_namespace,
            depth: self.depth,
        };
        let inquiry = Inquiry::new(environment, question, &policies, self.picked);
        let forecast = Box::pin(inquiry.forecast()).await?;

        let start = Instant::now();
        let mut reply = if action.bypass {
            environment.api().send(request).await?
        } else {
            environment.api().send_as(request, Some(&identity)).await?
        };
        let (duration, sightings, calls) =
            (start.elapsed(), recording.sightings(), recording.finish());
        upkeep::check_answer(environment, reply.message(), &calls).await?;
        upkeep::unroute(environment, &mut reply.body);
        if action.verb == Verb::Connect {
            request::pod_request::count_as_allowed_if_admitted(&mut reply, &self.located.name);
        }
        let mut decisions = Box::pin(inquiry.conclude(forecast, &mut reply, &calls)).await?;
        let witnesses: Vec<_> = sightings.iter().map(|one| one.name.as_str()).collect();
        decisions.extend(
            witness::skipped_hooks(&witnesses, &calls)
                .into_iter()
                .map(Decision::Server),
        );

        let mut record = Record {
            verb: action.verb,
            subject: heading::subject(action, located),
            options: heading::options(action, located, self.own_namespace),
            warnings: reply.warnings,
            sent,
            is_tapped: environment.isolation.visibility() == Visibility::Full,
            duration,
            ..Record::default()
        };
        record.conclude(reply.code, reply.body, calls, decisions);
        if record.outcome == Outcome::Invalid && !record.causes.is_empty() {
            let rules = environment
                .markers
                .cel_rules
                .of(environment.api(), &located.resource);
            record.add_broken_rules(&rules.await?);
        }
        Ok(record)
    }

    fn identity(&self, tag: String, grant: Option<&Grant>) -> Impersonation {
        let mut identity = self.environment.identity(self.action.user.as_ref(), tag);
        identity
            .groups
            .extend(grant.map(|grant| grant.group.clone()));
        identity.extra.extend(self.picked.map(picking::extra));
        identity
    }

    /// Reads the stored object and sends the update, again if a controller wrote in between.
    ///
    /// The step never chose the version that it sends, so such a conflict is not its result.
    pub async fn update(&self) -> Result<Record, StepError> {
        let (api, path) = (
            self.environment.api(),
            request::path(self.action, self.located),
        );
        let mut current = api.find(&path).await?;
        for _ in 1..MOST_UPDATES {
            let read = version_of(current.as_ref());
            let record = self.send(current).await?;
            let is_conflict = record.outcome == Outcome::Invalid && record.code == 409;
            if !is_conflict || record.sent.resource_version() != read {
                return Ok(record);
            }
            current = api.find(&path).await?;
            if version_of(current.as_ref()) == read {
                return Ok(record);
            }
            tracing::debug!(path, "the object changed between the read and the update");
        }
        self.send(current).await
    }

    /// What is sent, with any hooks that it registers routed through the tap.
    fn body(&self, current: Option<Value>) -> Result<Value, StepError> {
        let mut body = request::body(self.action, self.located, current)?;
        if self.action.verb != Verb::Patch {
            self.environment.adapt(&mut body)?;
        }
        // A step beside this one may fail and show the servers' logs at any moment, so the secrets
        // must be known before a server hears them.
        lock(&self.environment.log_redactor).learn_secrets(&body, &self.located.resource.kind);
        Ok(body)
    }
}

/// An object's resourceVersion, which is empty if there is no object.
fn version_of(object: Option<&Value>) -> String {
    object.map_or("", Fields::resource_version).to_owned()
}
