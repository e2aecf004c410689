//! Looks up a LoadBalancer's service group and account.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    admission::{
        lazy::Opaque,
        object::{Metadata, Object},
        refusal::Refusal,
        resource::Resource,
    },
    kinds::rules::Context,
};

pub const BALANCERS: Resource = epic("LoadBalancer", "loadbalancers");
pub const GROUPS: Resource = epic("LBServiceGroup", "lbservicegroups");
pub const ACCOUNTS: Resource = epic("Account", "accounts");
pub const PREFIXES: Resource = epic("ServicePrefix", "serviceprefixes");

const GROUP_LABEL: &str = "epic.acnodal.io/owning-lbservicegroup";
const ACCOUNT_LABEL: &str = "epic.acnodal.io/owning-account";
const PREFIX_LABEL: &str = "epic.acnodal.io/owning-serviceprefix";

const fn epic(kind: &'static str, plural: &'static str) -> Resource {
    Resource {
        group: "epic.acnodal.io",
        version: "v1",
        kind,
        plural,
    }
}

pub type Group = Object<GroupSpec>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct GroupSpec {
    pub envoy_template: Option<Opaque>,
    #[schemars(extend("x-default" = 1))]
    pub envoy_replica_count: Option<i64>,
    #[schemars(extend("x-default" = {
        "dnsName": "{{.PureLBServiceName}}.{{.LBSGName}}.client.acnodal.io",
        "recordTTL": 180,
        "recordType": "A",
    }))]
    pub endpoint_template: Opaque,
}

/// The LoadBalancer's group, provided that the group's account exists. Both are in its namespace.
pub async fn group_of(balancer: &Metadata, context: &Context<'_>) -> Result<Group, Refusal> {
    let namespace = &context.request.namespace;
    let Some(name) = balancer.label(GROUP_LABEL) else {
        return Err(Refusal::forbidden("LB has no owning service group label"));
    };
    let Some(group) = context
        .cluster
        .get::<Group>(&GROUPS, namespace, &name)
        .await?
    else {
        return Err(Refusal::not_found(&GROUPS, &name));
    };
    let Some(account) = group.metadata.label(ACCOUNT_LABEL) else {
        return Err(Refusal::forbidden("LBSG has no owning account label"));
    };
    if !context
        .cluster
        .exists(&ACCOUNTS, namespace, &account)
        .await?
    {
        return Err(Refusal::not_found(&ACCOUNTS, &account));
    }
    Ok(group)
}

/// A group without the label draws on the pool with the empty name, which is unknown.
pub fn pool_name(group: &Group) -> Cow<'_, str> {
    group.metadata.label(PREFIX_LABEL).unwrap_or_default()
}
