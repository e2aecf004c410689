//! How a run keeps to itself.
//!
//! On a cluster of its own it need not. As a guest it may intercept only its own requests, and
//! change only what it made. Everything that differs between these is behind [`Isolation`].

mod deployed;
mod exclusive;
mod scope;
mod shared;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde_json::Value;

use self::{deployed::Deployed, exclusive::Exclusive, shared::Shared};
use super::{
    Cluster,
    client::{self, Reply},
    discovery::Discovery,
};
use crate::{
    k8s::resource::Resource,
    project::{Project, scenario::Verb, source::Place},
};

/// On each scenario's namespace, with the run's name.
pub(crate) const SCENARIO_LABEL: &str = "admitkit/scenario";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Api(#[from] client::Error),
    /// The run as a whole cannot go on.
    #[error("cannot share this cluster: {0}")]
    Conflict(String),
    /// What a `deployed` run is to test is not in the cluster.
    #[error("the webhook is not deployed: {0}; deploy it, or choose another `cluster`")]
    NotDeployed(String),
    /// One step may not do what it asks.
    #[error("on a shared cluster, {0}")]
    Forbidden(String),
}

/// How much of a request's admission the harness sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Visibility {
    /// Each hook is called through the tap.
    Full,
    /// The hooks are the cluster's own, so only the API server's answer shows.
    OutcomesOnly,
}

/// Who wants an object stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Manifest,
    Step,
}

/// A step's write outside its scenario's namespace, before it is sent.
pub(crate) struct OutsideWrite<'a> {
    pub verb: Verb,
    pub resource: &'a Resource,
    pub namespace: &'a str,
    /// What is sent, if that is a whole object.
    pub object: Option<&'a Value>,
    /// The names of the stored objects that it would change, and that the scenario did not make.
    pub foreign_names: Vec<&'a str>,
    /// The names of the policies and registrations that the scenario has made.
    pub own_admission_names: Vec<&'a str>,
}

/// One way to stay on a cluster.
#[async_trait]
pub(crate) trait Isolation: Send + Sync {
    /// What the harness' own objects are named after.
    fn run_name(&self) -> String;

    /// The labels of all that the run makes.
    fn labels(&self) -> BTreeMap<String, String>;

    /// The group that marks the run's requests, if the hooks must not see anyone else's.
    fn run_group(&self) -> Option<String>;

    /// What follows the name of each registration, policy and binding of the manifests.
    fn name_suffix(&self) -> String;

    fn visibility(&self) -> Visibility;

    /// Stops where the project could not be tested here.
    async fn check_project(&self) -> Result<(), Error>;

    /// Limits a registration or policy to the requests that it may see.
    fn confine(
        &self,
        object: &mut Value,
        origin: Origin,
        place: &Place,
        discovery: &Discovery,
    ) -> Result<(), Error>;

    /// Stores a manifest. Gives no reply if an equal object is there that this run did not make.
    async fn store(&self, resource: &Resource, object: Value) -> Result<Option<Reply>, Error>;

    /// Refuses a write that would reach the cluster's other users.
    async fn permit(&self, write: OutsideWrite<'_>) -> Result<(), Error>;

    /// Waits until no other run has a scenario that runs alone.
    async fn take_turn(&self) -> Result<(), Error>;

    async fn end_turn(&self) -> Result<(), Error>;

    /// Removes what the run made, and gives the paths of what could not be removed.
    async fn end(&self) -> Result<Vec<String>, Error>;

    /// Whether the cluster outlives the run, so that others may see all that the run does.
    fn is_guest(&self) -> bool {
        self.run_group().is_some()
    }

    /// The field manager of the steps' writes, by which a sweep knows what they made.
    fn field_manager(&self) -> String {
        self.run_name()
    }

    /// What marks a namespace as that of one of this run's scenarios.
    fn scenario_labels(&self) -> BTreeMap<String, String> {
        let mut labels = self.labels();
        labels.insert(SCENARIO_LABEL.to_owned(), self.run_name());
        labels
    }

    /// The texts that only this run has, each with the one that a snapshot shows in its place.
    fn aliases(&self) -> Vec<(String, String)> {
        if !self.is_guest() {
            return Vec::new();
        }
        vec![
            (self.name_suffix(), String::new()),
            (self.field_manager(), client::USER.to_owned()),
        ]
    }
}

/// Begins the stay that fits the cluster and the project.
pub(crate) async fn begin(
    cluster: &Cluster,
    project: &Arc<Project>,
) -> Result<Arc<dyn Isolation>, Error> {
    if cluster.is_ours {
        return Ok(Arc::new(Exclusive::new(&cluster.api)));
    }
    let shared = Shared::begin(&cluster.api, project).await?;
    if project.config.is_deployed() {
        Ok(Arc::new(Deployed::new(shared)))
    } else {
        Ok(Arc::new(shared))
    }
}
