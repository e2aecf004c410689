//! The list of checks. Reports, the manual and the config's schema all follow it.

mod cert_reload;
mod collision;
mod container_lists;
mod control_plane;
mod conversion;
mod create_update;
mod dead_rule;
mod delete;
mod determinism;
mod dry_run;
mod explicit_values;
mod finalizer;
mod generate_name;
mod idempotence;
mod immutability;
mod long_names;
mod lookups;
mod missing_parent;
mod older_object;
mod protocol;
mod restricted_namespace;
mod scale_bypass;
mod self_lockout;
mod stale_label;
mod subresources;
mod unknown_fields;
mod untried_kinds;

use super::check::Check;

/// Every check. Where two meet the same symptom, the earlier one reports it.
pub(super) fn all() -> Vec<Box<dyn Check>> {
    vec![
        Box::new(protocol::Protocol),
        Box::new(idempotence::Idempotence),
        Box::new(unknown_fields::UnknownFields),
        Box::new(missing_parent::MissingParent),
        Box::new(generate_name::GenerateName),
        Box::new(long_names::LongNames::default()),
        Box::new(collision::Collision),
        Box::new(explicit_values::ExplicitValues),
        Box::new(determinism::Determinism),
        Box::new(delete::Delete),
        Box::new(finalizer::Finalizer),
        Box::new(older_object::OlderObject),
        Box::new(create_update::CreateUpdate),
        Box::new(immutability::Immutability::default()),
        Box::new(stale_label::StaleLabel),
        Box::new(lookups::Lookups),
        Box::new(container_lists::ContainerLists),
        Box::new(scale_bypass::ScaleBypass),
        Box::new(subresources::Subresources),
        Box::new(untried_kinds::UntriedKinds),
        Box::new(dead_rule::DeadRule),
        Box::new(conversion::Conversion),
        Box::new(restricted_namespace::RestrictedNamespace),
        Box::new(dry_run::DryRun::default()),
        Box::new(self_lockout::SelfLockout),
        Box::new(control_plane::ControlPlane),
        Box::new(cert_reload::CertReload),
    ]
}
