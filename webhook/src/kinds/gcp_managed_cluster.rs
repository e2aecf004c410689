//! GCPManagedCluster: a custom network needs a subnet in the cluster's region, and a cluster cannot move.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Hook, Kind, Phase, Resource, Rules, admit};
use crate::{
    admission::object::{Object, text},
    admission::refusal::{FieldError, Refusal},
    admission::review::Operation::{Create, Update},
    kinds::Definition,
};

const CLUSTERS: Resource = Resource {
    group: "infrastructure.cluster.x-k8s.io",
    version: "v1beta1",
    kind: "GCPManagedCluster",
    plural: "gcpmanagedclusters",
};

pub const KIND: Kind = Kind {
    resource: CLUSTERS,
    hooks: &[
        Hook {
            phase: Phase::Mutate,
            name: "mgcpmanagedcluster.kb.io",
            operations: &[Create, Update],
        },
        Hook {
            phase: Phase::Validate,
            name: "vgcpmanagedcluster.kb.io",
            operations: &[Create, Update],
        },
    ],
    needs: &[],
    definitions: &[Definition::of::<Spec>(CLUSTERS, &["gcpmc"])],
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
    subnets: Vec<Subnet>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Subnet {
    region: String,
}

impl Rules for Spec {
    async fn create(new: &Object<Self>, _: &Context<'_>) -> Result<(), Refusal> {
        let Self {
            region, network, ..
        } = &new.spec;
        let is_custom = network.auto_create_subnetworks == Some(false);
        if is_custom
            && !network
                .subnets
                .iter()
                .any(|subnet| subnet.region == text(region.as_ref()))
        {
            return Err(Refusal::forbidden(FieldError::required(
                "spec.network.subnet",
                "at least one given subnets region should be same as spec.network.region \
                 when spec.network.autoCreateSubnetworks is false",
            )));
        }
        Ok(())
    }

    fn update(
        Object {
            metadata,
            spec: new,
        }: &Object<Self>,
        old: &Object<Self>,
    ) -> Result<(), Refusal> {
        const IMMUTABLE: &str = "field is immutable";
        let mut errors = Vec::new();
        if text(new.project.as_ref()) != text(old.spec.project.as_ref()) {
            errors.push(FieldError::invalid("spec.Project", &new.project, IMMUTABLE));
        }
        if text(new.region.as_ref()) != text(old.spec.region.as_ref()) {
            errors.push(FieldError::invalid("spec.Region", &new.region, IMMUTABLE));
        }
        if new.credentials_ref != old.spec.credentials_ref {
            errors.push(FieldError::invalid(
                "spec.CredentialsRef",
                &new.credentials_ref,
                IMMUTABLE,
            ));
        }
        Refusal::unless_valid(&CLUSTERS, &metadata.name, errors)
    }
}
