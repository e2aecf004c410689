//! Who steps and commands ask as.

use k8s_openapi::api::rbac::v1::Subject;
use serde_json::Value;

use super::account;
use crate::{
    cluster::{
        client::{Impersonation, USER},
        isolation::Isolation,
    },
    k8s::object::RBAC_GROUP,
    project::scenario::User,
};

/// The group whose members have every right, without being `system:masters`.
fn admitted_group(isolation: &dyn Isolation) -> String {
    format!("{}:admitted", isolation.run_name())
}

/// The binding that gives that group its rights.
pub fn admitted_binding(isolation: &dyn Isolation) -> Value {
    let group = Subject {
        api_group: Some(RBAC_GROUP.into()),
        kind: "Group".into(),
        name: admitted_group(isolation),
        namespace: None,
    };
    account::admin_binding(&format!("{}-admitted", isolation.run_name()), &group)
}

/// The identity of a step's request: its `as`, or else the harness' own user.
///
/// Only the harness' own user has every right. Another has those that RBAC gives it.
pub fn impersonation(isolation: &dyn Isolation, user: Option<&User>, tag: String) -> Impersonation {
    let mut identity = match user {
        Some(user) => stated(user),
        None => Impersonation {
            user: USER.to_owned(),
            groups: vec![admitted_group(isolation)],
            ..Impersonation::default()
        },
    };
    identity.groups.extend(isolation.run_group());
    identity.tag = tag;
    identity
}

fn stated(user: &User) -> Impersonation {
    let mut extra = Vec::new();
    for (key, values) in &user.extra {
        extra.extend(values.iter().map(|value| (key.clone(), value.clone())));
    }
    Impersonation {
        user: user.name.clone(),
        groups: stated_groups(user),
        uid: user.uid.clone(),
        extra,
        ..Impersonation::default()
    }
}

/// The API server gives an account its groups only when no group is named, and we name some.
fn stated_groups(user: &User) -> Vec<String> {
    let account = user.name.strip_prefix("system:serviceaccount:");
    match account.and_then(|account| account.split_once(':')) {
        Some((namespace, _)) if user.groups.is_empty() => vec![
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
        ],
        _ => user.groups.clone(),
    }
}
