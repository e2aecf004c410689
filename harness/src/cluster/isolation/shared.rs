//! A cluster that others use.
//!
//! The run holds a Lease, and puts its label on all that it makes. Objects that several runs need,
//! such as CRDs, carry each one's label and go with the last. Whoever finds the Lease of a dead run
//! sweeps up after it.

mod collisions;
mod confinement;
mod departure;
mod lease;
mod release;
mod run_id;
mod sharing;
mod sweep;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde_json::Value;

pub(super) use self::run_id::NOT_MADE_BY_A_RUN;
use self::{confinement::Confinement, lease::RunLease, run_id::RunId};
use super::{Error, Isolation, Origin, OutsideWrite, Visibility};
use crate::{
    cluster::{
        client::{Api, Reply},
        discovery::Discovery,
        wait::Wait,
    },
    k8s::{
        object::{ADMISSION_GROUP, Fields},
        policy::Binding,
        resource::Resource,
    },
    project::{Project, scenario::Verb, source::Place},
};

pub struct Shared {
    pub(super) api: Api,
    pub(super) project: Arc<Project>,
    id: RunId,
    lease: RunLease,
}

impl Shared {
    pub async fn begin(api: &Api, project: &Arc<Project>) -> Result<Self, Error> {
        sweep::dead_runs(api).await?;
        let id = RunId::random();
        Ok(Self {
            lease: RunLease::take(api, &id).await?,
            api: api.clone(),
            project: project.clone(),
            id,
        })
    }

    /// A binding turns its policy on for everyone, unless the policy is confined to this run.
    fn check_binding(&self, write: &OutsideWrite<'_>) -> Result<(), Error> {
        let binding = write.object.filter(|object| object.is_policy_binding());
        let Some(Ok(binding)) = binding.map(Binding::read) else {
            return Ok(());
        };
        let policy = binding.spec.policy_name.as_str();
        if write.own_admission_names.contains(&policy) || self.project.manifests.has_policy(policy)
        {
            return Ok(());
        }
        Err(not_its_own("bind", policy))
    }
}

fn not_its_own(verb: &str, object: &str) -> Error {
    Error::Forbidden(format!(
        "a scenario may not {verb} {object}, which it did not make"
    ))
}

#[async_trait]
impl Isolation for Shared {
    fn run_name(&self) -> String {
        self.id.name()
    }

    fn labels(&self) -> BTreeMap<String, String> {
        self.id.labels()
    }

    fn run_group(&self) -> Option<String> {
        Some(self.id.group())
    }

    fn name_suffix(&self) -> String {
        self.id.suffix()
    }

    fn visibility(&self) -> Visibility {
        Visibility::Full
    }

    async fn check_project(&self) -> Result<(), Error> {
        collisions::check(&self.api, &self.project).await
    }

    fn confine(
        &self,
        object: &mut Value,
        origin: Origin,
        place: &Place,
        discovery: &Discovery,
    ) -> Result<(), Error> {
        let confinement = Confinement {
            id: &self.id,
            manifests: &self.project.manifests,
            discovery,
        };
        confinement.apply(object, origin, place)
    }

    async fn store(&self, resource: &Resource, object: Value) -> Result<Option<Reply>, Error> {
        sharing::share(&self.api, &self.id, resource, object).await
    }

    async fn permit(&self, write: OutsideWrite<'_>) -> Result<(), Error> {
        // A patch could take away the condition that keeps a hook to this run's requests.
        if write.verb == Verb::Patch && write.resource.group == ADMISSION_GROUP {
            let rule = "change a registration or policy with `update`";
            return Err(Error::Forbidden(rule.into()));
        }
        self.check_binding(&write)?;
        if let Some(name) = write.foreign_names.first() {
            let title = format!("{}/{name}", write.resource.kind);
            return Err(not_its_own("change", &title));
        }
        let collection = write.resource.collection(write.namespace);
        Ok(self.lease.note(collection).await?)
    }

    /// The other run's scenario may take any time, and its death ends its turn.
    async fn take_turn(&self) -> Result<(), Error> {
        let wait = Wait::until("another run's scenario that runs alone");
        let mut wait = wait.at_most(std::time::Duration::MAX);
        while !lease::try_take_turn(&self.api, &self.id).await? {
            wait.pause().await?;
            sweep::dead_runs(&self.api).await?;
        }
        Ok(())
    }

    async fn end_turn(&self) -> Result<(), Error> {
        Ok(lease::end_turn(&self.api).await?)
    }

    async fn end(&self) -> Result<Vec<String>, Error> {
        Ok(sweep::run(&self.api, &self.id).await?)
    }
}
