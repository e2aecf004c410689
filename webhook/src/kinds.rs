//! The table of kinds, from which routes, registrations, RBAC and CRDs come.

pub(crate) mod definition;
pub mod kind;
pub(crate) mod rules;

mod gcp_managed_cluster;
mod kuberlogic_service;
pub(crate) mod load_balancer;
mod machine_deployment;
mod subnet;

use self::kind::Kind;

/// Every kind that the server admits.
pub const ALL: &[&Kind] = &[
    &load_balancer::KIND,
    &gcp_managed_cluster::KIND,
    &subnet::KIND,
    &kuberlogic_service::KIND,
    &machine_deployment::KIND,
];

/// Finds a kind by its name, in any letter case.
pub fn named(name: &str) -> Result<&'static Kind, String> {
    let found = ALL
        .iter()
        .find(|kind| kind.resource.kind.eq_ignore_ascii_case(name));
    found.copied().ok_or_else(|| {
        let names: Vec<_> = ALL.iter().map(|kind| kind.resource.kind).collect();
        format!("the kinds are {}", names.join(", "))
    })
}
