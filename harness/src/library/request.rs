//! A request from a test's namespace, with the options of a scenario's step.

use std::fmt;

use futures::future::BoxFuture;
use serde_json::Value;

use super::{Namespace, Step, namespace::place};
use crate::{
    Fault, FieldValidation, Result,
    environment::Error,
    host::runtime::{self, lock},
    project::{
        scenario::{self, Action, HookFault, User, Verb},
        source::Problems,
    },
    runner::{
        self, Session,
        schedule::{Company, is_noticeable},
    },
};

/// A request that is sent when it is awaited. Each method stands for a key of a scenario's step.
#[must_use = "nothing is sent until it is awaited"]
pub struct Request {
    namespace: Namespace,
    step: scenario::Step,
    /// The `expect`, as it would stand in a file.
    expectation: Option<Value>,
    sends_pod: bool,
    /// Why it cannot be sent.
    mistake: Option<String>,
}

impl Request {
    pub(super) fn new(namespace: Namespace, action: Action) -> Self {
        let step = scenario::Step {
            action,
            place: place(),
            ..scenario::Step::default()
        };
        Self {
            namespace,
            step,
            expectation: None,
            sends_pod: false,
            mistake: None,
        }
    }

    /// Has awaiting it give an error.
    pub(super) fn refused(mut self, mistake: String) -> Self {
        self.mistake.get_or_insert(mistake);
        self
    }

    /// Names it in the transcript. Later requests refer to its object by this name, and read the
    /// object's fields as `{step:NAME/POINTER}`.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.step.name = Some(name.into());
        self
    }

    /// Stores nothing.
    pub fn dry_run(mut self) -> Self {
        self.step.action.dry_run = true;
        self
    }

    /// Goes past hooks and policies, as if they had not existed yet.
    pub fn bypass(mut self) -> Self {
        self.step.action.bypass = true;
        self
    }

    /// Asks for a subresource, such as `status` or `scale`.
    pub fn subresource(mut self, name: impl Into<String>) -> Self {
        self.step.action.subresource = Some(name.into());
        self
    }

    /// Asks in another version of the kind.
    pub fn api_version(mut self, api_version: impl Into<String>) -> Self {
        self.step.action.api_version = Some(api_version.into());
        self
    }

    /// Asks in another namespace.
    pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.step.action.namespace = Some(namespace.into());
        self
    }

    /// Limits a [`Namespace::delete_collection`] by a label selector.
    pub fn selector(mut self, selector: impl Into<String>) -> Self {
        if self.step.action.verb != Verb::DeleteCollection {
            return self.refused("only `delete_collection` takes a selector".into());
        }
        self.step.action.selector = Some(selector.into());
        self
    }

    /// Gives a [`Namespace::connect`] an option, such as `command` or `stdin`.
    pub fn option(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        if self.step.action.verb != Verb::Connect {
            return self.refused("only `connect` takes options".into());
        }
        self.step.action.options.insert(name.into(), value.into());
        self
    }

    /// Says what the API server does about unknown fields. By default it refuses them.
    pub fn field_validation(mut self, validation: FieldValidation) -> Self {
        self.step.action.field_validation = validation;
        self
    }

    /// Asks as a user, who gets only the right that this request needs.
    pub fn as_user(mut self, user: impl Into<String>, groups: &[&str]) -> Self {
        self.step.action.user = Some(User {
            name: user.into(),
            groups: groups.iter().map(ToString::to_string).collect(),
            ..User::default()
        });
        self
    }

    /// Gives the user of [`Self::as_user`] a uid.
    pub fn user_uid(self, uid: impl Into<String>) -> Self {
        self.change_user(|user| user.uid = Some(uid.into()))
    }

    /// Gives the user of [`Self::as_user`] an entry of `userInfo.extra`.
    pub fn user_extra(self, key: impl Into<String>, values: &[&str]) -> Self {
        let values = values.iter().map(ToString::to_string).collect();
        self.change_user(|user| _ = user.extra.insert(key.into(), values))
    }

    /// Leaves the user of [`Self::as_user`] with only the rights that RBAC gives.
    pub fn rbac(self) -> Self {
        self.change_user(|user| user.rbac = true)
    }

    fn change_user(mut self, change: impl FnOnce(&mut User)) -> Self {
        match &mut self.step.action.user {
            Some(user) => change(user),
            None => return self.refused("call `as_user` before saying more of the user".into()),
        }
        self
    }

    /// Has the tap answer for a hook. The step's assertions fail if that hook is not called.
    pub fn fault(mut self, hook: impl Into<String>, with: Fault) -> Self {
        self.step.action.fault = Some(HookFault {
            hook: hook.into(),
            with,
            optional: false,
        });
        self
    }

    /// Does the same as [`Self::fault`], but it is as good if the hook is not called.
    pub fn optional_fault(mut self, hook: impl Into<String>, with: Fault) -> Self {
        self.step.action.fault = Some(HookFault {
            hook: hook.into(),
            with,
            optional: true,
        });
        self
    }

    /// Also sends the workload's Pod, as its controller would. The step is then the Pod's, and it
    /// is an error if the workload is refused.
    pub fn pods(mut self) -> Self {
        self.sends_pod = true;
        self
    }

    /// Makes it an error unless an `expect`, as a scenario would write it, holds.
    ///
    /// ```no_run
    /// # use serde_json::json;
    /// # async fn example(namespace: admitkit::Namespace) -> admitkit::Result<()> {
    /// namespace
    ///     .patch("widget/a", json!({"spec": {"size": 11}}))
    ///     .expect(json!({"denied": "at most 10", "by": "size.example.com", "code": 422}))
    ///     .await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn expect(mut self, expectation: impl Into<Value>) -> Self {
        self.expectation = Some(expectation.into());
        self
    }

    /// Dry-runs it until [`Self::expect`] holds or 10 s pass, for a webhook that reads a cache.
    ///
    /// With no expectation, it waits until it is allowed.
    pub fn settle(mut self) -> Self {
        self.step.settle = true;
        self
    }

    /// The requests that it stands for: one, or a workload's and its Pod's.
    fn steps(&self, session: &Session) -> Result<Vec<scenario::Step>, Problems> {
        if let Some(mistake) = &self.mistake {
            return Err(place().problem(mistake).into());
        }
        let action = &self.step.action;
        if action.verb == Verb::Connect {
            let subresource = action.subresource.as_deref();
            scenario::inline::check_connection(subresource, Some(&action.options), &place())?;
        }
        if action.bypass && (action.user.is_some() || action.fault.is_some()) {
            let mistake = "no hook sees a `bypass`, so it takes neither a user nor a fault";
            return Err(place().problem(mistake).into());
        }
        let mut step = self.step.clone();
        if let Some(expectation) = &self.expectation {
            let config = &session.environment.project.config;
            step.expect = scenario::inline::expectation(config, expectation.clone(), place())?;
        }
        if self.sends_pod {
            return Ok(scenario::inline::with_pods(vec![step])?);
        }
        Ok(vec![step])
    }

    /// Who else may run while it is sent.
    fn company(&self, session: &Session) -> Company {
        let action = &self.step.action;
        let is_noticed = match session.locate(action) {
            Ok(located) => is_noticeable(action, &located, &session.namespace),
            // A command may do anything, and a kind that is not there yet may have any scope.
            Err(_) => action.verb != Verb::Get,
        };
        if is_noticed {
            Company::Alone
        } else {
            Company::Others
        }
    }

    async fn send(self) -> Result<Step, Error> {
        let mut session = self.namespace.session.lock().await;
        let mut steps = self.steps(&session)?;
        let (environment, company) = (session.environment.clone(), self.company(&session));
        let _turn = self.namespace.take_turn(&environment, company).await?;

        let last = steps.pop().unwrap_or_default();
        for step in steps {
            let (step, unmet) = self.play(&mut session, step).await?;
            step.require(unmet)?;
        }
        let (step, unmet) = self.play(&mut session, last).await?;
        if self.expectation.is_some() || self.step.action.verb == Verb::Run {
            step.require(unmet)?;
        }
        Ok(step)
    }

    /// Takes one step, and says how it was not as expected.
    async fn play(
        &self,
        session: &mut Session,
        step: scenario::Step,
    ) -> Result<(Step, Option<String>), Error> {
        let played = runner::play_step(session, &step).await;
        let (record, unmet) = played.map_err(|error| error.at(&place()))?;
        lock(&self.namespace.redactor).learn(&record);
        let step = Step {
            diagnosis: session.diagnosis(&record),
            redactor: self.namespace.redactor.clone(),
            namespace: session.namespace.clone(),
            action: step.action,
            record,
        };
        Ok((step, unmet))
    }
}

impl IntoFuture for Request {
    type Output = Result<Step>;
    type IntoFuture = BoxFuture<'static, Result<Step>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { Ok(runtime::run(self.send()).await?) })
    }
}

impl fmt::Debug for Request {
    /// The object is left out, since it may be a Secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("namespace", &self.namespace.name())
            .field("verb", &self.step.action.verb)
            .finish_non_exhaustive()
    }
}
