//! Looks up what still uses a Subnet.

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use super::spec::{Consumer, LocalReference};
use crate::{
    admission::{refusal::Refusal, resource::Resource},
    cluster::{
        self,
        presence::{Presence, Reference},
    },
    kinds::rules::Context,
};

pub const SUBNETS: Resource = ipam("Subnet", "subnets");
pub const IPS: Resource = ipam("IP", "ips");
pub const NETWORKS: Resource = ipam("Network", "networks");

const fn ipam(kind: &'static str, plural: &'static str) -> Resource {
    Resource {
        group: "ipam.metal.ironcore.dev",
        version: "v1alpha1",
        kind,
        plural,
    }
}

/// What could keep a Subnet from being deleted.
pub struct Users {
    pub consumer: Result<Presence, cluster::error::Error>,
    pub has_finished_subnets: bool,
    pub has_finished_ips: bool,
}

/// A Subnet or an IP that may have been carved out of a Subnet.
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

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IpSpec {
    subnet: LocalReference,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChildSubnetSpec {
    parent_subnet: LocalReference,
}

impl<Spec: Default> Child<Spec> {
    /// A child holds addresses of its parent only once its controller has finished with it.
    fn finished(self) -> Option<Spec> {
        (self.status.state == "Finished").then_some(self.spec)
    }
}

fn parent_of_subnet(child: Child<ChildSubnetSpec>) -> Option<String> {
    child.finished()?.parent_subnet.name
}

fn parent_of_ip(child: Child<IpSpec>) -> Option<String> {
    child.finished()?.subnet.name
}

impl Users {
    /// Makes the three lookups side by side.
    pub async fn of(
        name: &str,
        consumer: Option<&Consumer>,
        context: &Context<'_>,
    ) -> Result<Self, Refusal> {
        let (consumer, subnets, ips) = tokio::join!(
            presence(consumer, context),
            is_parent(name, &SUBNETS, parent_of_subnet, context),
            is_parent(name, &IPS, parent_of_ip, context),
        );
        Ok(Self {
            consumer,
            has_finished_subnets: subnets?,
            has_finished_ips: ips?,
        })
    }
}

/// A consumer whose apiVersion does not parse counts as absent.
async fn presence(
    consumer: Option<&Consumer>,
    context: &Context<'_>,
) -> Result<Presence, cluster::error::Error> {
    let Some(consumer) = consumer else {
        return Ok(Presence::Absent);
    };
    let Some((group, version)) = consumer.group_version() else {
        return Ok(Presence::Absent);
    };
    let reference = Reference {
        group,
        version,
        kind: &consumer.kind,
        namespace: &context.request.namespace,
        name: &consumer.name,
    };
    // The tenant chooses the kind, which may be one of an aggregated API that never answers.
    let _turn = context.cluster.take_turn(reference.namespace).await?;
    reference.presence(&context.cluster).await
}

async fn is_parent<T: DeserializeOwned>(
    name: &str,
    children: &Resource,
    parent_of: fn(T) -> Option<String>,
    context: &Context<'_>,
) -> Result<bool, Refusal> {
    let namespace = &context.request.namespace;
    match context
        .cluster
        .referenced_names(children, namespace, parent_of)
        .await
    {
        Ok(parents) => Ok(parents.contains(name)),
        Err(error) => Err(Refusal::forbidden(format_args!(
            "unable to get connected child {}: {error}",
            children.plural
        ))),
    }
}
