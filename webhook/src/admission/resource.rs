//! The names under which the API server knows a kind.

/// A kind's names in the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    /// The API group, which is empty for the core kinds.
    pub group: &'static str,
    /// The version that the rules are written for.
    pub version: &'static str,
    /// The name in manifests, such as `Subnet`.
    pub kind: &'static str,
    /// The name in paths and in RBAC, such as `subnets`.
    pub plural: &'static str,
}
