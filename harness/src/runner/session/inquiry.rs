//! Finds out what the policies did with a request, by asking again in dry runs.
//!
//! Each dry run picks some of the policies. The tap answers its calls itself, with what the hooks
//! said to the real request, so no webhook sees a call that production would not make.

mod denials;
mod mutations;
mod warnings;

use serde_json::Value;

use crate::{
    cluster::{
        client::{Error, Impersonation, Reply, Request},
        isolation::Visibility,
    },
    environment::Environment,
    hooks::tap::Sighting,
    k8s::registration::Phase,
    project::scenario::{Action, Verb},
    runner::{Located, request},
    transcript::{
        Call, Decision, Effect, Ruling,
        policies::{BoundPolicy, PolicySet, scope},
    },
};

/// How much is asked about a request that a policy refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Whichever refusal the API server chose is enough.
    FirstRefusal,
    /// Every refusal is found, up to a missing parameter.
    EveryRefusal,
    /// Also those behind a missing parameter. This labels the session's namespace for a moment, so
    /// no other request of the session may be under way.
    PastMissingParameters,
}

/// The request that is asked about.
pub struct Question<'a> {
    pub action: &'a Action,
    pub located: &'a Located,
    pub sent: &'a Value,
    pub identity: &'a Impersonation,
    /// The session's namespace.
    pub own_namespace: &'a str,
    pub depth: Depth,
}

/// One request, and the policies that may apply to it.
pub struct Inquiry<'a> {
    environment: &'a Environment,
    question: Question<'a>,
    set: &'a PolicySet,
    mutating: Vec<&'a BoundPolicy>,
    validating: Vec<&'a BoundPolicy>,
}

/// What has to be asked before the request is sent, since it may change what is stored.
#[derive(Default)]
pub struct Forecast {
    mutations: Vec<Ruling>,
    warnings: Option<warnings::Survey>,
}

impl<'a> Inquiry<'a> {
    /// `picked` has the stored names of the only policies that apply, if the scenario picks some.
    pub fn new(
        environment: &'a Environment,
        question: Question<'a>,
        set: &'a PolicySet,
        picked: Option<&[String]>,
    ) -> Self {
        let Question {
            action, located, ..
        } = question;
        let can_ask = can_ask(environment, action);
        let subresource = action.subresource.as_deref().unwrap_or_default();
        let (mutating, validating) = set
            .iter()
            .filter(|bound| can_ask && bound.may_match(&located.resource, subresource))
            .filter(|bound| {
                picked.is_none_or(|names| names.iter().any(|name| name == bound.name()))
            })
            .partition(|bound| bound.policy.phase == Phase::Mutating);
        Self {
            environment,
            question,
            set,
            mutating,
            validating,
        }
    }

    pub async fn forecast(&self) -> Result<Forecast, Error> {
        Ok(Forecast {
            mutations: mutations::trace(self).await?,
            warnings: warnings::forecast(self).await?,
        })
    }

    /// All that the policies did. Leaves the reply as a client would have it without the harness.
    pub async fn conclude(
        &self,
        forecast: Forecast,
        reply: &mut Reply,
        calls: &[Call],
    ) -> Result<Vec<Decision>, Error> {
        let (mut rulings, dropped) = warnings::read(self, forecast.warnings, reply, calls).await?;
        if !reply.is_ok() {
            let refusal = self.set.read_refusal(reply.code, &mut reply.body);
            let search = denials::Search {
                inquiry: self,
                calls,
            };
            rulings = search.complete(refusal, rulings).await?;
        }
        // What the real request says of a mutating policy comes first, and need not be said twice.
        let mut mutations = forecast.mutations;
        mutations.retain(|traced| {
            matches!(traced.effect, Effect::Changed { .. })
                || rulings.iter().all(|said| said.policy != traced.policy)
        });
        let rulings = mutations.into_iter().chain(rulings).map(Decision::Policy);
        Ok(rulings.chain(dropped.map(Decision::Server)).collect())
    }

    /// Asks with the mutating policies and only these validating ones. Hooks answer as in `calls`.
    async fn ask_validating(
        &self,
        policies: &[&BoundPolicy],
        calls: &[Call],
    ) -> Result<Reply, Error> {
        let names = self
            .mutating
            .iter()
            .chain(policies)
            .map(|bound| bound.name());
        let (reply, _) = self.ask(scope::picking(names), calls).await?;
        Ok(reply)
    }

    async fn ask(&self, picking: String, calls: &[Call]) -> Result<(Reply, Vec<Sighting>), Error> {
        let environment = self.environment;
        let recording = environment.tap.echo(calls);
        let mut identity = self.question.identity.clone();
        identity.tag.clone_from(&recording.tag);
        identity.extra.retain(|(key, _)| key != scope::PICK_KEY);
        identity.extra.push((scope::PICK_KEY.to_owned(), picking));
        let reply = environment
            .api()
            .send_as(self.dry_run(), Some(&identity))
            .await?;
        Ok((reply, recording.sightings()))
    }

    fn dry_run(&self) -> Request {
        let action = Action {
            dry_run: true,
            ..self.question.action.clone()
        };
        let manager = self.environment.isolation.field_manager();
        request::build(&action, self.question.located, self.question.sent, &manager)
    }
}

/// Whether a request meets policies, and can be repeated unseen and without harm.
fn can_ask(environment: &Environment, action: &Action) -> bool {
    let is_harmless = match action.verb {
        Verb::Get | Verb::Run => false,
        // A connection has no dry run, and a borrowed cluster may have a node to run it on.
        Verb::Connect => !environment.isolation.is_guest(),
        _ => true,
    };
    is_harmless && !action.bypass && environment.isolation.visibility() == Visibility::Full
}
