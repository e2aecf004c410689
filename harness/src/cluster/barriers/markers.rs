//! What all barriers share: the run's marker objects, and the probe that they match.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, OnceLock},
};

use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex as AsyncMutex, MutexGuard};

use super::{cel_rules::CelRules, policies::StoredPolicies};
use crate::{
    cluster::{
        Cluster,
        catalog::Catalog,
        client::{Api, Error, Request},
        isolation::Isolation,
    },
    k8s::{
        object::Fields,
        resource::{Resource, TypeName, built_in_plural, encode},
    },
};

/// On each probe, with the markers' name. On the markers' namespace, with the latest number.
pub const PROBE_LABEL: &str = "admitkit/probe";
/// On each probe, with the number that it asks for.
pub const NUMBER_LABEL: &str = "admitkit/number";
pub const PROBE_NAME: &str = "admitkit-probe";

/// A place that the API server can call, and that notes the calls. The tap is one.
pub trait Beacon: Send + Sync {
    /// The `clientConfig` by which a hook reaches the beacon under `name`.
    fn client_config(&self, name: &str) -> Value;

    /// Whether the API server has called it under `name`.
    fn has_seen(&self, name: &str) -> bool;
}

pub struct Markers {
    pub api: Api,
    pub catalog: Catalog,
    /// The name of the markers' namespace, and the start of each marker's name.
    pub name: String,
    /// Whether the full controller-manager runs.
    pub has_controllers: bool,
    /// Unset if the project has no hooks.
    pub beacon: OnceLock<Arc<dyn Beacon>>,
    /// The kinds that policies take parameters from.
    pub parameter_kinds: Mutex<BTreeSet<TypeName>>,
    pub policies: StoredPolicies,
    pub cel_rules: CelRules,
    labels: BTreeMap<String, String>,
    number: AsyncMutex<u64>,
}

impl Markers {
    /// The number of the markers that are written at the start, which a seed may hold.
    pub const FIRST_NUMBER: u64 = 0;

    pub fn new(cluster: &Cluster, catalog: Catalog, isolation: &dyn Isolation) -> Self {
        Self {
            api: cluster.api.clone(),
            catalog,
            name: isolation.run_name(),
            has_controllers: cluster.is_complete(),
            beacon: OnceLock::new(),
            parameter_kinds: Mutex::default(),
            policies: StoredPolicies::default(),
            cel_rules: CelRules::default(),
            labels: isolation.labels(),
            number: AsyncMutex::new(Self::FIRST_NUMBER),
        }
    }

    /// A new number. While it is held, no other proof can replace the markers that carry it.
    pub async fn next_number(&self) -> MutexGuard<'_, u64> {
        let mut number = self.number.lock().await;
        *number += 1;
        number
    }

    /// The metadata of a cluster-scoped marker.
    pub fn metadata(&self, suffix: &str) -> ObjectMeta {
        ObjectMeta {
            name: Some(format!("{}{suffix}", self.name)),
            labels: Some(self.labels.clone()),
            ..ObjectMeta::default()
        }
    }

    /// The namespace in which probes are sent.
    pub fn namespace(&self) -> Namespace {
        Namespace {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                ..ObjectMeta::default()
            },
            ..Namespace::default()
        }
    }

    /// Creates or replaces an object of a built-in kind.
    pub async fn write(&self, marker: impl Serialize) -> Result<(), Error> {
        let marker = json!(marker);
        let version = marker.api_version().rsplit('/').next();
        let resource = Resource {
            group: marker.group().to_owned(),
            version: version.unwrap_or_default().to_owned(),
            plural: built_in_plural(marker.kind()),
            namespaced: !marker.namespace().is_empty(),
            ..Resource::default()
        };
        let path = resource.path(marker.namespace(), marker.name());
        self.api.call(Request::apply(path, &marker)).await?;
        Ok(())
    }

    pub async fn label_namespace(&self, labels: &BTreeMap<String, String>) -> Result<(), Error> {
        let path = format!("/api/v1/namespaces/{}", self.name);
        let patch = json!({"metadata": {"labels": labels}});
        self.api.call(Request::merge(path, &patch)).await?;
        Ok(())
    }

    /// The rule of each marker hook and policy.
    pub fn probe_rule() -> Value {
        json!({
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["configmaps"],
            "operations": ["CREATE"],
        })
    }

    /// The object selector that keeps a marker hook or policy to this run's probes.
    pub fn probe_selector(&self) -> LabelSelector {
        LabelSelector {
            match_labels: Some([(PROBE_LABEL.to_owned(), self.name.clone())].into()),
            ..LabelSelector::default()
        }
    }

    /// A dry run that marker hooks and policies match.
    pub fn probe(&self, namespace: &str, number: u64) -> Request {
        self.probe_with(namespace, number, BTreeMap::new())
    }

    /// The same, with `data` for a marker policy to read.
    pub fn probe_with(
        &self,
        namespace: &str,
        number: u64,
        data: BTreeMap<String, String>,
    ) -> Request {
        let labels = [
            (PROBE_LABEL.to_owned(), self.name.clone()),
            (NUMBER_LABEL.to_owned(), number.to_string()),
        ];
        let probe = ConfigMap {
            metadata: ObjectMeta {
                name: Some(PROBE_NAME.into()),
                labels: Some(labels.into()),
                ..ObjectMeta::default()
            },
            data: Some(data),
            ..ConfigMap::default()
        };
        let path = format!("/api/v1/namespaces/{}/configmaps", encode(namespace));
        Request::post(path, &probe).dry_run()
    }
}
