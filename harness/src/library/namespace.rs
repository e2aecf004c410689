//! A test's namespace, and the requests that it sends.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Serialize;
use tokio::sync::Mutex;

use super::Step;
use crate::{
    Fault, Result,
    config::NamespaceTemplate,
    environment::{Environment as RunningEnvironment, Error},
    input::Place,
    manifest,
    object::strip_server_metadata,
    runner::{Session, StepError},
    runtime::{self, lock},
    scenario::{Action, HookFault, Patch, Subject, User, Verb},
    transcript::Redactor,
};

/// A fresh namespace. Objects that name none get this one, and `{namespace}` in any string stands for it.
#[derive(Clone)]
pub struct Namespace {
    name: String,
    shared: Arc<Shared>,
}

struct Shared {
    session: Mutex<Session>,
    /// Knows what the session's does. Steps share it, since a copy for each would grow with the number before it.
    redactor: Arc<std::sync::Mutex<Redactor>>,
}

/// A request that is sent when it is awaited.
#[must_use = "nothing is sent until it is awaited"]
pub struct Request {
    shared: Arc<Shared>,
    action: Action,
    mistake: Option<String>,
}

fn place() -> Place {
    Place::named("this request")
}

impl Namespace {
    pub(super) async fn open(
        environment: Arc<RunningEnvironment>,
        template: NamespaceTemplate,
    ) -> Result<Self> {
        let open = async move {
            let session = Session::open(environment.clone(), &template)
                .await
                .map_err(|error| error.at(&place()))?;
            crate::environment::account::Account::default_in(&session.namespace)
                .ensure(environment.api())
                .await?;
            let (name, redactor) = (
                session.namespace.clone(),
                Arc::new(session.redactor.clone().into()),
            );
            Ok::<_, Error>(Self {
                name,
                shared: Arc::new(Shared {
                    session: session.into(),
                    redactor,
                }),
            })
        };
        Ok(runtime::run(open).await?)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn request(&self, action: Action, mistake: Option<String>) -> Request {
        Request {
            shared: self.shared.clone(),
            action,
            mistake,
        }
    }

    fn with_object(&self, verb: Verb, object: &impl Serialize) -> Request {
        let mut object = serde_json::to_value(object).unwrap_or_default();
        strip_server_metadata(&mut object);
        let mistake = manifest::check_object(&object, &place())
            .err()
            .map(|problem| problem.message);
        self.request(Action::on(verb, Subject::Object(object)), mistake)
    }

    /// Creates an object: a `serde_json::Value`, or any type that serialises with its `apiVersion` and `kind`.
    pub fn create(&self, object: &impl Serialize) -> Request {
        self.with_object(Verb::Create, object)
    }

    /// Replaces an object, at its current resourceVersion.
    pub fn update(&self, object: &impl Serialize) -> Request {
        self.with_object(Verb::Update, object)
    }

    /// Applies an object server-side.
    pub fn apply(&self, object: &impl Serialize) -> Request {
        self.with_object(Verb::Apply, object)
    }

    /// Patches `kind/name`, with a JSON Patch if `patch` is a list and else with a JSON Merge Patch.
    pub fn patch(&self, object: &str, patch: serde_json::Value) -> Request {
        let patch = if patch.is_array() {
            Patch::Json(patch)
        } else {
            Patch::Merge(patch)
        };
        self.request(
            Action {
                patch: Some(patch),
                ..Action::on(Verb::Patch, Subject::parse(object))
            },
            None,
        )
    }

    /// Deletes `kind/name`.
    pub fn delete(&self, object: &str) -> Request {
        self.request(Action::on(Verb::Delete, Subject::parse(object)), None)
    }

    /// Deletes every object of a kind.
    pub fn delete_collection(&self, kind: &str) -> Request {
        self.request(
            Action::on(
                Verb::DeleteCollection,
                Subject::Named {
                    kind: kind.to_owned(),
                    name: String::new(),
                },
            ),
            None,
        )
    }

    /// Reads `kind/name`.
    pub fn get(&self, object: &str) -> Request {
        self.request(Action::on(Verb::Get, Subject::parse(object)), None)
    }
}

impl Request {
    /// Stores nothing.
    pub fn dry_run(mut self) -> Self {
        self.action.dry_run = true;
        self
    }

    /// Goes past hooks and policies, as if they had not existed yet.
    pub fn bypass(mut self) -> Self {
        self.action.bypass = true;
        self
    }

    /// Asks for a subresource, such as `status` or `scale`.
    pub fn subresource(mut self, name: impl Into<String>) -> Self {
        self.action.subresource = Some(name.into());
        self
    }

    /// Asks in another version of the kind.
    pub fn api_version(mut self, api_version: impl Into<String>) -> Self {
        self.action.api_version = Some(api_version.into());
        self
    }

    /// Asks as a user, who is given the rights to get as far as admission.
    pub fn as_user(mut self, user: impl Into<String>, groups: &[&str]) -> Self {
        self.action.user = Some(User {
            name: user.into(),
            groups: groups.iter().map(ToString::to_string).collect(),
            ..User::default()
        });
        self
    }

    /// Has the tap answer for a hook.
    pub fn fault(mut self, hook: impl Into<String>, with: Fault) -> Self {
        self.action.fault = Some(HookFault {
            hook: hook.into(),
            with,
            optional: false,
        });
        self
    }
}

impl IntoFuture for Request {
    type Output = Result<Step>;
    type IntoFuture = BoxFuture<'static, Result<Step>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self {
            shared,
            action,
            mistake,
        } = self;
        let send = async move {
            if let Some(mistake) = mistake {
                return Err(StepError::Mistake(mistake));
            }
            let mut session = shared.session.lock().await;
            let record = session.perform(&action, None).await?;
            let diagnosis = session.diagnosis(&record);
            lock(&shared.redactor).learn(&record);
            Ok(Step {
                record,
                redactor: shared.redactor.clone(),
                diagnosis,
            })
        };
        Box::pin(async {
            Ok(runtime::run(send)
                .await
                .map_err(|error| error.at(&place()))?)
        })
    }
}
