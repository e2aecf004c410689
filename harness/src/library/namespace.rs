//! A test's namespace, and the requests that start from it.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use serde::Serialize;
use serde_json::Value;
use tokio::sync;

use super::{Request, sharing::Lease};
use crate::{
    Result,
    environment::{
        Environment, Error,
        profiles::{self, ProfileTurn},
    },
    host::runtime::{self, lock},
    k8s::object::strip_server_metadata,
    project::{
        manifests,
        scenario::{self, Action, Command, Patch, Subject, Verb},
        source::{Place, Problems},
    },
    runner::{self, Session, schedule::Company},
    transcript::Redactor,
};

/// A fresh namespace. Objects that name none get this one, and `{namespace}` in any string stands
/// for it.
///
/// A method that takes a reference takes `kind/name` as kubectl does, or the name that an earlier
/// request got from [`Request::named`].
#[derive(Clone)]
pub struct Namespace {
    name: String,
    /// The profile that the servers run with for its requests.
    profile: Option<String>,
    pub(super) session: Arc<sync::Mutex<Session>>,
    /// Knows what the session's own does. Steps share it, since they cannot wait for the session.
    pub(super) redactor: Arc<Mutex<Redactor>>,
    /// The test's lease, if the environment is shared.
    pub(super) lease: Option<Arc<Lease>>,
}

/// Where a mistake in a request is said to be.
pub(super) fn place() -> Place {
    Place::named("this request")
}

impl Namespace {
    pub(super) fn new(
        session: Session,
        profile: Option<String>,
        lease: Option<Arc<Lease>>,
    ) -> Self {
        let namespace = Self {
            name: session.namespace.clone(),
            profile,
            redactor: Arc::new(Mutex::new(session.redactor.clone())),
            session: Arc::new(sync::Mutex::new(session)),
            lease,
        };
        if let Some(lease) = &namespace.lease {
            lease.adopt(namespace.session.clone());
        }
        namespace
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Creates an object: a `serde_json::Value`, or any type that serialises with its `apiVersion`
    /// and `kind`.
    pub fn create(&self, object: &impl Serialize) -> Request {
        self.send_object(Verb::Create, object)
    }

    /// Replaces an object, at its current resourceVersion.
    pub fn update(&self, object: &impl Serialize) -> Request {
        self.send_object(Verb::Update, object)
    }

    /// Reads an object, changes it as [`Self::patch`] would, and sends all of it as an update.
    pub fn update_with(&self, reference: &str, patch: Value) -> Request {
        self.change(Verb::Update, reference, by_shape(patch))
    }

    /// Applies an object server-side.
    pub fn apply(&self, object: &impl Serialize) -> Request {
        self.send_object(Verb::Apply, object)
    }

    /// Patches an object, with a JSON Patch if `patch` is a list and else with a JSON Merge Patch.
    pub fn patch(&self, reference: &str, patch: Value) -> Request {
        self.change(Verb::Patch, reference, by_shape(patch))
    }

    /// Patches an object of a built-in kind with a strategic merge patch.
    pub fn strategic_patch(&self, reference: &str, patch: Value) -> Request {
        self.change(Verb::Patch, reference, Patch::Strategic(patch))
    }

    /// Deletes an object.
    pub fn delete(&self, reference: &str) -> Request {
        self.request(Action::on(Verb::Delete, Subject::parse(reference)))
    }

    /// Deletes every object of a kind, or those that [`Request::selector`] picks.
    pub fn delete_collection(&self, kind: &str) -> Request {
        let subject = Subject::Named {
            kind: kind.to_owned(),
            name: String::new(),
        };
        self.request(Action::on(Verb::DeleteCollection, subject))
    }

    /// Reads an object.
    pub fn get(&self, reference: &str) -> Request {
        self.request(Action::on(Verb::Get, Subject::parse(reference)))
    }

    /// Connects to a Pod's `exec`, `attach` or `portforward`, with any [`Request::option`].
    ///
    /// It is allowed if admission lets it through, although no node is there to answer.
    pub fn connect(&self, reference: &str, subresource: &str) -> Request {
        let action = Action::on(Verb::Connect, Subject::parse(reference));
        self.request(action).subresource(subresource)
    }

    /// Runs a program with `KUBECONFIG`, `NAMESPACE` and kubectl. It is an error unless it exits 0.
    pub fn run(&self, command: impl IntoIterator<Item = impl Into<String>>) -> Request {
        let command = Command {
            words: command.into_iter().map(Into::into).collect(),
            folder: ".".into(),
        };
        let is_empty = command.words.is_empty();
        let request = self.request(Action::on(Verb::Run, Subject::Command(command)));
        if is_empty {
            return request.refused("the command is empty".into());
        }
        request
    }

    /// Plays a scenario's `given` and `steps` here, and gives their transcript.
    ///
    /// The text is YAML or JSON, and its paths start at the current folder. It is an error if a
    /// step is not as expected.
    ///
    /// ```no_run
    /// # async fn example(namespace: admitkit::Namespace) -> admitkit::Result<()> {
    /// namespace.play("steps: [{create: {file: 'samples/bad-*.yaml'}, expect: denied}]").await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn play(&self, scenario: &str) -> Result<String> {
        let (this, text) = (self.clone(), scenario.to_owned());
        Ok(runtime::run(async move { this.play_text(text).await }).await?)
    }

    async fn play_text(&self, text: String) -> Result<String, Error> {
        let mut session = self.session.lock().await;
        let environment = session.environment.clone();
        let scenario = scenario::inline::steps(&environment.project.config, text)?;
        let _turn = self
            .take_turn(&environment, Company::of(&environment, &scenario))
            .await?;
        let run = runner::play(&mut session, &scenario).await?;
        lock(&self.redactor).clone_from(&session.redactor);
        match run.failure {
            Some(failure) => Err(Problems::from(failure).into()),
            None => Ok(run.transcript),
        }
    }

    /// Waits until the test has the company and the profile that its next request needs.
    pub(super) async fn take_turn<'a>(
        &self,
        environment: &'a Environment,
        company: Company,
    ) -> Result<ProfileTurn<'a>, Error> {
        if let Some(lease) = &self.lease {
            lease.take_turn(company).await?;
        }
        profiles::enter(environment, self.profile.as_deref()).await
    }

    fn request(&self, action: Action) -> Request {
        Request::new(self.clone(), action)
    }

    fn change(&self, verb: Verb, reference: &str, patch: Patch) -> Request {
        self.request(Action {
            patch: Some(patch),
            ..Action::on(verb, Subject::parse(reference))
        })
    }

    fn send_object(&self, verb: Verb, object: &impl Serialize) -> Request {
        match to_object(object) {
            Ok(object) => self.request(Action::on(verb, Subject::Object(object))),
            Err(mistake) => self.request(Action::default()).refused(mistake),
        }
    }
}

fn to_object(object: &impl Serialize) -> Result<Value, String> {
    let mut object = serde_json::to_value(object)
        .map_err(|error| format!("the object cannot be written as JSON: {error}"))?;
    strip_server_metadata(&mut object);
    manifests::check_object(&object, &place()).map_err(|problem| problem.message)?;
    Ok(object)
}

fn by_shape(patch: Value) -> Patch {
    if patch.is_array() {
        Patch::Json(patch)
    } else {
        Patch::Merge(patch)
    }
}

impl fmt::Debug for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Namespace")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
