//! Describes a test's namespace, and makes it.

use futures::future::BoxFuture;

use super::{Environment, Namespace};
use crate::{
    Result,
    environment::{Error, account::Account},
    host::runtime,
    project::{scenario::Scenario, source::Place},
    runner::{Session, schedule::Company},
};

/// A [`Namespace`] that is made when this is awaited. Each method stands for a key of a scenario.
#[derive(Debug)]
#[must_use = "nothing is made until it is awaited"]
pub struct NamespaceBuilder {
    environment: Environment,
    /// A scenario with no steps.
    scenario: Scenario,
}

impl NamespaceBuilder {
    pub(super) fn new(environment: Environment) -> Self {
        let scenario = Scenario {
            place: Place::named("this namespace"),
            ..Scenario::default()
        };
        Self {
            environment,
            scenario,
        }
    }

    /// Adds a label, for hooks that select by it.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.scenario
            .namespace
            .labels
            .insert(key.into(), value.into());
        self
    }

    /// Adds an annotation.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.scenario
            .namespace
            .annotations
            .insert(key.into(), value.into());
        self
    }

    /// Has only the policies with these names apply to the namespace's requests.
    pub fn policies(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scenario.policies = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Has the test be alone on a shared environment, as a hook that looks across namespaces needs.
    pub fn serial(mut self) -> Self {
        self.scenario.serial = true;
        self
    }
}

impl IntoFuture for NamespaceBuilder {
    type Output = Result<Namespace>;
    type IntoFuture = BoxFuture<'static, Result<Namespace>>;

    fn into_future(self) -> Self::IntoFuture {
        // The test is known by its runtime, so this cannot wait until we are on ours.
        let lease = self.environment.lease();
        let (running, scenario) = (self.environment.running, self.scenario);
        let open = async move {
            if let Some(lease) = &lease {
                lease.take_turn(Company::of(&running, &scenario)).await?;
            }
            let opened = Session::open_for(running.clone(), &scenario).await;
            let session = opened.map_err(|error| error.at(&scenario.place))?;
            // The test may create Pods with a client of its own, which the session does not see.
            Account::default_in(&session.namespace)
                .ensure(running.api())
                .await?;
            Ok::<_, Error>(Namespace::new(session, lease))
        };
        Box::pin(async { Ok(runtime::run(open).await?) })
    }
}
