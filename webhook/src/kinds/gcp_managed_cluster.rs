//! GCPManagedCluster: a custom network needs a subnet in the cluster's region, and a cluster cannot
//! move.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    definition::Definition,
    kind::{Hook, Kind},
    rules::{Context, Rules, admit},
};
use crate::{
    admission::{
        lazy::List,
        object::{Object, or_empty},
        refusal::{FieldError, Refusal},
        resource::Resource,
        review::Operation::{Create, Update},
    },
    values::go_types::{GoField, GoType},
};

pub const KIND: Kind = Kind {
    resource: Spec::RESOURCE,
    hooks: &[
        Hook::mutating("mgcpmanagedcluster.kb.io", &[Create, Update]),
        Hook::validating("vgcpmanagedcluster.kb.io", &[Create, Update]),
    ],
    rights: &[],
    definitions: &[Definition::of::<Spec>(Spec::RESOURCE, &["gcpmc"])],
    admit: admit::<Spec>,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    project: Option<String>,
    region: Option<String>,
    credentials_ref: Option<Reference>,
    network: Network,
}

#[derive(Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default)]
struct Reference {
    name: String,
    namespace: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Network {
    auto_create_subnetworks: Option<bool>,
    subnets: List<Subnet>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Subnet {
    region: String,
}

impl Rules for Spec {
    const RESOURCE: Resource = Resource {
        group: "infrastructure.cluster.x-k8s.io",
        version: "v1beta1",
        kind: "GCPManagedCluster",
        plural: "gcpmanagedclusters",
    };

    const GO_FIELDS: &[GoField] = &[
        (&["controlPlaneEndpoint", "port"], GoType::Int32),
        (&["network", "loadBalancerBackendPort"], GoType::Int32),
    ];

    async fn create(new: &Object<Self>, _: &Context<'_>) -> Result<(), Refusal> {
        let network = &new.spec.network;
        let region = or_empty(new.spec.region.as_ref());
        let is_custom = network.auto_create_subnetworks == Some(false);
        if is_custom
            && !network
                .subnets
                .items()
                .any(|subnet| subnet.region == region)
        {
            return Err(Refusal::forbidden(FieldError::required(
                "spec.network.subnet",
                "at least one given subnets region should be same as spec.network.region \
                 when spec.network.autoCreateSubnetworks is false",
            )));
        }
        Ok(())
    }

    async fn update(
        new: &Object<Self>,
        old: &Object<Self>,
        _: &Context<'_>,
    ) -> Result<(), Refusal> {
        Self::unless_valid(new, forbidden_changes(&new.spec, &old.spec))
    }
}

/// The paths have capitals, as the original's do.
fn forbidden_changes(new: &Spec, old: &Spec) -> Vec<FieldError> {
    const IMMUTABLE: &str = "field is immutable";
    let mut errors = Vec::new();
    if or_empty(new.project.as_ref()) != or_empty(old.project.as_ref()) {
        errors.push(FieldError::invalid("spec.Project", &new.project, IMMUTABLE));
    }
    if or_empty(new.region.as_ref()) != or_empty(old.region.as_ref()) {
        errors.push(FieldError::invalid("spec.Region", &new.region, IMMUTABLE));
    }
    if new.credentials_ref != old.credentials_ref {
        errors.push(FieldError::invalid(
            "spec.CredentialsRef",
            &new.credentials_ref,
            IMMUTABLE,
        ));
    }
    errors
}
