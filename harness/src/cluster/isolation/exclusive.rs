//! A cluster that was made for this run, and goes with it.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::Value;

use super::{Error, Isolation, Origin, OutsideWrite, Visibility, scope};
use crate::{
    cluster::{
        client::{Api, BYPASS, Reply, Request, USER},
        discovery::Discovery,
    },
    k8s::{object::Fields, resource::Resource},
    project::source::Place,
    transcript::{TAG, policies},
};

pub struct Exclusive {
    api: Api,
}

impl Exclusive {
    pub fn new(api: &Api) -> Self {
        Self { api: api.clone() }
    }
}

#[async_trait]
impl Isolation for Exclusive {
    /// The name is the same in every run, so that a seed can hold the objects that have it.
    fn run_name(&self) -> String {
        USER.to_owned()
    }

    fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    fn run_group(&self) -> Option<String> {
        None
    }

    fn name_suffix(&self) -> String {
        String::new()
    }

    fn visibility(&self) -> Visibility {
        Visibility::Full
    }

    async fn check_project(&self) -> Result<(), Error> {
        Ok(())
    }

    /// The tap lets bypassing requests past the hooks, but a policy has to be told.
    fn confine(
        &self,
        object: &mut Value,
        _: Origin,
        _: &Place,
        _: &Discovery,
    ) -> Result<(), Error> {
        if object.is_policy() {
            let extra = "request.userInfo.extra";
            let unless_bypassing =
                format!("!(has({extra}) && '{TAG}' in {extra} && '{BYPASS}' in {extra}['{TAG}'])");
            scope::add_condition(&mut object["spec"], &unless_bypassing);
            policies::scope::instrument(object);
        }
        Ok(())
    }

    async fn store(&self, resource: &Resource, object: Value) -> Result<Option<Reply>, Error> {
        let create = Request::post(resource.collection(object.namespace()), &object)
            .with("fieldValidation", "Strict");
        let reply = self.api.send(create).await?;
        if reply.code != 409 {
            return Ok(Some(reply));
        }
        // The manifests may restate what every cluster has, such as `kube-system`.
        let path = resource.path(object.namespace(), object.name());
        Ok(Some(self.api.send(Request::apply(path, &object)).await?))
    }

    async fn permit(&self, _: OutsideWrite<'_>) -> Result<(), Error> {
        Ok(())
    }

    async fn take_turn(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn end_turn(&self) -> Result<(), Error> {
        Ok(())
    }

    async fn end(&self) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }
}
