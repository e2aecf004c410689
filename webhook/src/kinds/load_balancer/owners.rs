//! Looks up a LoadBalancer's service group and account.

use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use super::BALANCERS;
use crate::{
    admission::object::{Metadata, Object},
    admission::refusal::Refusal,
    kinds::{Context, Resource},
};

pub const GROUPS: Resource = Resource {
    kind: "LBServiceGroup",
    plural: "lbservicegroups",
    ..BALANCERS
};
pub const ACCOUNTS: Resource = Resource {
    kind: "Account",
    plural: "accounts",
    ..BALANCERS
};

const GROUP_LABEL: &str = "epic.acnodal.io/owning-lbservicegroup";
const ACCOUNT_LABEL: &str = "epic.acnodal.io/owning-account";
const PREFIX_LABEL: &str = "epic.acnodal.io/owning-serviceprefix";

pub type Group = Object<GroupSpec>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct GroupSpec {
    pub envoy_template: Option<Map<String, Value>>,
    #[schemars(extend("x-default" = 1))]
    pub envoy_replica_count: Option<i64>,
    #[schemars(extend("x-default" = {
        "dnsName": "{{.PureLBServiceName}}.{{.LBSGName}}.client.acnodal.io",
        "recordTTL": 180,
        "recordType": "A",
    }))]
    pub endpoint_template: Map<String, Value>,
}

/// The LoadBalancer's group, provided that the group's account exists.
pub async fn group_of(balancer: &Metadata, context: &Context<'_>) -> Result<Group, Refusal> {
    let Context {
        cluster, namespace, ..
    } = context;
    let name = balancer
        .label(GROUP_LABEL)
        .ok_or_else(|| Refusal::forbidden("LB has no owning service group label"))?;
    let group: Group = cluster
        .get(&GROUPS, namespace, name)
        .await?
        .ok_or_else(|| Refusal::not_found(&GROUPS, name))?;
    let name = group
        .metadata
        .label(ACCOUNT_LABEL)
        .ok_or_else(|| Refusal::forbidden("LBSG has no owning account label"))?;
    cluster
        .get::<IgnoredAny>(&ACCOUNTS, namespace, name)
        .await?
        .ok_or_else(|| Refusal::not_found(&ACCOUNTS, name))?;
    Ok(group)
}

pub fn pool_name(group: &Group) -> &str {
    group.metadata.label(PREFIX_LABEL).unwrap_or_default()
}
