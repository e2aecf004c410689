//! The rights that a kind needs. The shipped RBAC and the readiness check both come from them.

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};

use super::{error::Error, lookups::Cluster};
use crate::admission::resource::Resource;

const ACCESS_REVIEWS: Resource = Resource {
    group: "authorization.k8s.io",
    version: "v1",
    kind: "SelfSubjectAccessReview",
    plural: "selfsubjectaccessreviews",
};

/// What the server does with one resource.
#[derive(Clone, Copy, Debug)]
pub struct Right {
    pub resource: Resource,
    pub verbs: &'static [&'static str],
    pub scope: Scope,
}

/// Where a right is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    AllNamespaces,
    /// It is granted everywhere, since a flag names this namespace and another project owns it.
    PoolNamespace,
    ClaimNamespace,
    /// It is the first rule of a ClusterRole that admins extend, and the server runs without it.
    Aggregated {
        /// What follows the server's name in the ClusterRole's.
        role: &'static str,
        /// The label of the ClusterRoles that are merged into it.
        label: &'static str,
    },
}

impl Right {
    pub const fn everywhere(resource: Resource, verbs: &'static [&'static str]) -> Self {
        Self {
            resource,
            verbs,
            scope: Scope::AllNamespaces,
        }
    }

    /// The first verb that the server's account lacks, in one namespace or in all.
    pub async fn missing_verb(
        &self,
        cluster: &Cluster<'_>,
        namespace: Option<&str>,
    ) -> Result<Option<&'static str>, Error> {
        for &verb in self.verbs {
            let attributes = ResourceAttributes {
                group: Some(self.resource.group.to_owned()),
                resource: Some(self.resource.plural.to_owned()),
                namespace: namespace.map(str::to_owned),
                verb: Some(verb.to_owned()),
                ..Default::default()
            };
            let question = SelfSubjectAccessReview {
                spec: SelfSubjectAccessReviewSpec {
                    resource_attributes: Some(attributes),
                    non_resource_attributes: None,
                },
                ..Default::default()
            };
            let answer: SelfSubjectAccessReview =
                cluster.create(&ACCESS_REVIEWS, None, &question).await?;
            if !answer.status.is_some_and(|status| status.allowed) {
                return Ok(Some(verb));
            }
        }
        Ok(None)
    }
}
