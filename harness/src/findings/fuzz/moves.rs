//! The sorts of request that the fuzzer makes.

use crate::k8s::{operation::Operation, resource::Resource, rule::Rule};

/// An operation, with the subresource that it goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Move {
    Create,
    Update,
    Delete,
    Status,
    Scale,
    AddEphemeralContainer,
    Resize,
    Evict,
    Bind,
}

impl Move {
    const ALL: [Self; 9] = [
        Self::Create,
        Self::Update,
        Self::Delete,
        Self::Status,
        Self::Scale,
        Self::AddEphemeralContainer,
        Self::Resize,
        Self::Evict,
        Self::Bind,
    ];

    /// The moves on a kind that some rule matches, in this version or in an equivalent one.
    pub fn matched_by(rules: &[&Rule], resource: &Resource) -> Vec<Self> {
        let mut moves = Vec::from(Self::ALL);
        moves.retain(|candidate| {
            let subresource = candidate.subresource().unwrap_or_default();
            let is_served = subresource.is_empty() || resource.has_subresource(subresource);
            is_served
                && rules.iter().any(|rule| {
                    rule.has_operation(candidate.operation())
                        && rule.has_resource(&resource.plural, subresource)
                })
        });
        moves
    }

    fn operation(self) -> Operation {
        match self {
            Self::Create | Self::Evict | Self::Bind => Operation::Create,
            Self::Delete => Operation::Delete,
            _ => Operation::Update,
        }
    }

    pub fn subresource(self) -> Option<&'static str> {
        match self {
            Self::Create | Self::Update | Self::Delete => None,
            Self::Status => Some("status"),
            Self::Scale => Some("scale"),
            Self::AddEphemeralContainer => Some("ephemeralcontainers"),
            Self::Resize => Some("resize"),
            Self::Evict => Some("eviction"),
            Self::Bind => Some("binding"),
        }
    }

    /// How often it is made, beside the others. A move with little to vary needs few cases.
    pub fn weight(self) -> usize {
        match self {
            Self::Create | Self::Update => 10,
            Self::Status | Self::AddEphemeralContainer => 3,
            Self::Delete | Self::Scale | Self::Resize | Self::Evict | Self::Bind => 1,
        }
    }

    /// What a report calls it.
    pub fn name(self) -> String {
        match self.subresource() {
            Some(subresource) => format!("/{subresource}"),
            None => self.operation().as_str().to_lowercase(),
        }
    }
}
