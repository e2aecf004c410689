//! A cluster in which the webhook under test already runs.
//!
//! The run is a guest there as on any shared cluster, but it installs nothing and taps nothing.

mod presence;

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::Value;

use super::{Error, Isolation, Origin, OutsideWrite, Visibility, shared::Shared};
use crate::{
    cluster::{client::Reply, discovery::Discovery},
    k8s::{object::Fields, resource::Resource},
    project::source::Place,
};

pub struct Deployed {
    guest: Shared,
}

impl Deployed {
    pub fn new(guest: Shared) -> Self {
        Self { guest }
    }
}

#[async_trait]
impl Isolation for Deployed {
    fn run_name(&self) -> String {
        self.guest.run_name()
    }

    fn labels(&self) -> BTreeMap<String, String> {
        self.guest.labels()
    }

    fn run_group(&self) -> Option<String> {
        self.guest.run_group()
    }

    /// The cluster's own policies have their plain names.
    fn name_suffix(&self) -> String {
        String::new()
    }

    fn aliases(&self) -> Vec<(String, String)> {
        self.guest.aliases()
    }

    fn visibility(&self) -> Visibility {
        Visibility::OutcomesOnly
    }

    async fn check_project(&self) -> Result<(), Error> {
        presence::check(&self.guest.api, &self.guest.project).await
    }

    fn confine(
        &self,
        object: &mut Value,
        origin: Origin,
        place: &Place,
        discovery: &Discovery,
    ) -> Result<(), Error> {
        if object.is_registration() || object.converts() {
            let rule = "a `deployed` run cannot register hooks, since it has no tap";
            return Err(Error::Forbidden(rule.into()));
        }
        self.guest.confine(object, origin, place, discovery)
    }

    async fn store(&self, resource: &Resource, object: Value) -> Result<Option<Reply>, Error> {
        self.guest.store(resource, object).await
    }

    async fn permit(&self, write: OutsideWrite<'_>) -> Result<(), Error> {
        self.guest.permit(write).await
    }

    async fn take_turn(&self) -> Result<(), Error> {
        self.guest.take_turn().await
    }

    async fn end_turn(&self) -> Result<(), Error> {
        self.guest.end_turn().await
    }

    async fn end(&self) -> Result<Vec<String>, Error> {
        self.guest.end().await
    }
}
