//! Looks up what still uses a Subnet.

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use super::{IPS, Reference, SUBNETS, Spec};
use crate::{
    admission::object::Object,
    admission::refusal::Refusal,
    cluster::{self, Presence},
    kinds::{Context, Resource},
};

pub struct Users {
    pub consumer: Result<Presence, cluster::Error>,
    pub finished_subnets: bool,
    pub finished_ips: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IpSpec {
    subnet: Reference,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChildSubnetSpec {
    parent_subnet: Reference,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Child<Spec: Default> {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    state: String,
}

impl Users {
    pub(super) async fn of(subnet: &Object<Spec>, context: &Context<'_>) -> Result<Self, Refusal> {
        let name = subnet.metadata.name.as_str();
        let consumer = async {
            match subnet
                .spec
                .consumer
                .as_ref()
                .and_then(|consumer| Some((consumer, consumer.group_version()?)))
            {
                Some((consumer, version)) => {
                    context
                        .cluster
                        .presence(version, &consumer.kind, context.namespace, &consumer.name)
                        .await
                }
                None => Ok(Presence::Absent),
            }
        };
        let (consumer, subnets, ips) = tokio::join!(
            consumer,
            any_finished(context, &SUBNETS, |child: &ChildSubnetSpec| child
                .parent_subnet
                .name()
                == name),
            any_finished(context, &IPS, |child: &IpSpec| child.subnet.name() == name),
        );
        Ok(Self {
            consumer,
            finished_subnets: subnets?,
            finished_ips: ips?,
        })
    }
}

async fn any_finished<Spec: DeserializeOwned + Default>(
    context: &Context<'_>,
    resource: &Resource,
    is_child: impl Fn(&Spec) -> bool,
) -> Result<bool, Refusal> {
    let blocks = |child: &Child<Spec>| child.status.state == "Finished" && is_child(&child.spec);
    context
        .cluster
        .any(resource, context.namespace, blocks)
        .await
        .map_err(|error| {
            Refusal::forbidden(format_args!(
                "unable to get connected child {}: {error}",
                resource.plural
            ))
        })
}
