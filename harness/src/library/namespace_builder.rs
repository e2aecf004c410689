//! Describes a test's namespace, and makes it.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Environment, Namespace, sharing::Lease};
use crate::{
    Result,
    environment::{Error, account::Account, profiles},
    host::runtime,
    project::{
        scenario::Scenario,
        source::{Place, Problems},
    },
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

    /// Has the servers run with one of the config's `profiles` for this namespace's requests.
    ///
    /// That restarts them, so on a shared environment the test is alone.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.scenario.profile = Some(name.into());
        self.serial()
    }

    /// A slip in a name would have the test pass on the default profile, or on no policy at all.
    fn check_names(&self) -> Result<(), Problems> {
        let (project, mut problems) = (&self.environment.running.project, Problems::default());
        let profiles = &project.config.profiles;
        if let Some(name) = &self.scenario.profile
            && !profiles.contains_key(name)
        {
            let problem = self
                .scenario
                .place
                .problem(format!("the config has no profile `{name}`"));
            problems.add(problem.suggest(name, profiles.keys()));
        }
        project.check_names(std::slice::from_ref(&self.scenario), &mut problems);
        problems.or(())
    }

    async fn open(self, lease: Option<Arc<Lease>>) -> Result<Namespace, Error> {
        self.check_names()?;
        let (running, scenario) = (&self.environment.running, self.scenario);
        if let Some(lease) = &lease {
            lease.take_turn(Company::of(running, &scenario)).await?;
        }
        // The test may send requests with a client of its own, which the session does not see. So
        // the profile and the account that Pods need are set up now.
        let _profile = profiles::enter(running, scenario.profile.as_deref()).await?;
        let opened = Session::open_for(running.clone(), &scenario).await;
        let session = opened.map_err(|error| error.at(&scenario.place))?;
        Account::default_in(&session.namespace)
            .ensure(running.api())
            .await?;
        Ok(Namespace::new(session, scenario.profile, lease))
    }
}

impl IntoFuture for NamespaceBuilder {
    type Output = Result<Namespace>;
    type IntoFuture = BoxFuture<'static, Result<Namespace>>;

    fn into_future(self) -> Self::IntoFuture {
        // The test is known by its runtime, so this cannot wait until we are on ours.
        let lease = self.environment.lease();
        Box::pin(async { Ok(runtime::run(self.open(lease)).await?) })
    }
}
