//! One row of the table of kinds.

use super::{
    definition::Definition,
    rules::{Admit, Phase},
};
use crate::{
    admission::{resource::Resource, review::Operation},
    cluster::rights::{Right, Scope},
};

/// All that the server and its manifests know of a kind.
#[derive(Debug)]
pub struct Kind {
    /// What it admits.
    pub resource: Resource,
    pub(crate) hooks: &'static [Hook],
    /// What its hooks ask of the API server.
    pub(crate) rights: &'static [Right],
    /// Its CRD, and those of the kinds that it reads.
    pub(crate) definitions: &'static [Definition],
    pub(crate) admit: Admit,
}

/// One entry of a registration.
#[derive(Debug)]
pub(crate) struct Hook {
    pub phase: Phase,
    /// The name is the Go original's, since it stands in the messages that clients get.
    pub name: &'static str,
    pub operations: &'static [Operation],
    /// If there are any, the API server sends only the updates that change one of these in `spec`.
    pub updated_fields: &'static [&'static str],
}

impl Hook {
    pub const fn mutating(name: &'static str, operations: &'static [Operation]) -> Self {
        Self {
            phase: Phase::Mutate,
            name,
            operations,
            updated_fields: &[],
        }
    }

    pub const fn validating(name: &'static str, operations: &'static [Operation]) -> Self {
        Self {
            phase: Phase::Validate,
            ..Self::mutating(name, operations)
        }
    }
}

impl Kind {
    /// The URL path of each of its hooks.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.hooks.iter().map(|hook| self.path(hook.phase))
    }

    /// The path is the one that kubebuilder would give the hook.
    pub(crate) fn path(&self, phase: Phase) -> String {
        let group = self.resource.group.replace('.', "-");
        let kind = self.resource.kind.to_lowercase();
        format!("/{}-{group}-{}-{kind}", phase.name(), self.resource.version)
    }

    /// Whether its hooks write address claims, which is their only side effect.
    pub(crate) fn claims_addresses(&self) -> bool {
        self.rights
            .iter()
            .any(|right| right.scope == Scope::ClaimNamespace)
    }
}
