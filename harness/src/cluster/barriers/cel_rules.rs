//! The harness' own cache of each kind's CEL rules, which a write of a CRD empties.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;

use super::{Barrier, Markers, Write};
use crate::{
    cluster::client::{Api, Error},
    host::runtime::lock,
    k8s::{
        cel_rule::{self, CelRule},
        resource::Resource,
    },
};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// By the name of each CRD. A CRD may be megabytes large, and is read when it first refuses.
#[derive(Default)]
pub struct CelRules(Mutex<HashMap<String, Arc<[CelRule]>>>);

impl CelRules {
    /// The rules of a kind. A built-in kind has none.
    pub async fn of(&self, api: &Api, resource: &Resource) -> Result<Arc<[CelRule]>, Error> {
        let name = format!("{}.{}", resource.plural, resource.group);
        if let Some(rules) = lock(&self.0).get(&name) {
            return Ok(rules.clone());
        }
        let crd = api.find(&format!("{CRDS}/{name}")).await?;
        let rules: Arc<[_]> = crd
            .as_ref()
            .map(cel_rule::in_crd)
            .unwrap_or_default()
            .into();
        lock(&self.0).insert(name, rules.clone());
        Ok(rules)
    }
}

pub(super) struct CelRulesBarrier;

#[async_trait]
impl Barrier for CelRulesBarrier {
    fn applies_to(&self, _: &Markers, write: Write<'_>) -> bool {
        write.resource.is_crd()
    }

    async fn pass(&self, markers: &Markers, write: Write<'_>) -> Result<(), Error> {
        lock(&markers.cel_rules.0).remove(write.name);
        Ok(())
    }
}
