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
    let name = group_name(balancer)?;
    let group = context
        .cluster
        .get(&GROUPS, &context.request.namespace, &name)
        .await?;
    let group: Group = group.ok_or_else(|| Refusal::not_found(&GROUPS, &name))?;
    check_account(&group.metadata, context).await?;
    Ok(group)
}

/// Refuses as [`group_of`] does, without reading the group's templates.
pub async fn check(balancer: &Metadata, context: &Context<'_>) -> Result<(), Refusal> {
    let name = group_name(balancer)?;
    let group = context
        .cluster
        .metadata(&GROUPS, &context.request.namespace, &name)
        .await?;
    let group = group.ok_or_else(|| Refusal::not_found(&GROUPS, &name))?;
    check_account(&group, context).await
}

fn group_name(balancer: &Metadata) -> Result<Cow<'_, str>, Refusal> {
    let name = balancer.label(GROUP_LABEL);
    name.ok_or_else(|| Refusal::forbidden("LB has no owning service group label"))
}

async fn check_account(group: &Metadata, context: &Context<'_>) -> Result<(), Refusal> {
    let Some(name) = group.label(ACCOUNT_LABEL) else {
        return Err(Refusal::forbidden("LBSG has no owning account label"));
    };
    match context
        .cluster
        .metadata(&ACCOUNTS, &context.request.namespace, &name)
        .await?
    {
        Some(_) => Ok(()),
        None => Err(Refusal::not_found(&ACCOUNTS, &name)),
    }
}

/// A group without the label draws on the pool with the empty name, which is unknown.
pub fn pool_name(group: &Group) -> Cow<'_, str> {
    group.metadata.label(PREFIX_LABEL).unwrap_or_default()
}
