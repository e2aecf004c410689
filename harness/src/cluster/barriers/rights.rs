//! The authorizer's caches of roles and bindings.
//!
//! The markers let a made-up user read a made-up resource, through each of the four RBAC kinds.

use async_trait::async_trait;
use k8s_openapi::{
    api::{
        authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
        rbac::v1::{
            ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
        },
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use super::{Barrier, Markers, Write};
use crate::{
    cluster::client::{Error, Request},
    k8s::object::RBAC_GROUP,
};

const MADE_UP_GROUP: &str = "admitkit.test";
const ROLE: &str = "Role";
const CLUSTER_ROLE: &str = "ClusterRole";
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

pub(super) struct Rights;

#[async_trait]
impl Barrier for Rights {
    fn applies_to(&self, _: &Markers, write: Write<'_>) -> bool {
        write.resource.group == RBAC_GROUP
    }

    async fn pass(&self, markers: &Markers, _: Write<'_>) -> Result<(), Error> {
        prove(markers).await
    }
}

/// Waits until the authorizer knows every role and binding that is stored now.
pub async fn prove(markers: &Markers) -> Result<(), Error> {
    let number = markers.next_number().await;
    mark(markers, *number).await?;
    await_mark(markers, *number).await
}

pub async fn mark(markers: &Markers, number: u64) -> Result<(), Error> {
    let in_namespace = ObjectMeta {
        namespace: Some(markers.name.clone()),
        ..markers.metadata("")
    };
    let subjects = Some(vec![Subject {
        api_group: Some(RBAC_GROUP.into()),
        kind: "User".into(),
        name: user(markers, number),
        namespace: None,
    }]);
    tokio::try_join!(
        markers.write(Role {
            metadata: in_namespace.clone(),
            rules: Some(vec![rule(ROLE, number)]),
        }),
        markers.write(RoleBinding {
            metadata: in_namespace.clone(),
            role_ref: role_reference(markers, ROLE),
            subjects: subjects.clone(),
        }),
        markers.write(ClusterRole {
            metadata: markers.metadata(""),
            rules: Some(vec![rule(CLUSTER_ROLE, number)]),
            aggregation_rule: None,
        }),
        markers.write(ClusterRoleBinding {
            metadata: markers.metadata(""),
            role_ref: role_reference(markers, CLUSTER_ROLE),
            subjects: subjects.clone(),
        }),
    )?;
    Ok(())
}

pub async fn await_mark(markers: &Markers, number: u64) -> Result<(), Error> {
    tokio::try_join!(
        await_right(markers, ROLE, number),
        await_right(markers, CLUSTER_ROLE, number)
    )?;
    Ok(())
}

async fn await_right(markers: &Markers, role_kind: &str, number: u64) -> Result<(), Error> {
    let review = SubjectAccessReview {
        spec: SubjectAccessReviewSpec {
            user: Some(user(markers, number)),
            resource_attributes: Some(ResourceAttributes {
                group: Some(MADE_UP_GROUP.into()),
                resource: Some(role_kind.into()),
                name: Some(number.to_string()),
                namespace: Some(markers.name.clone()),
                verb: Some("get".into()),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        },
        ..SubjectAccessReview::default()
    };
    let probe = Request::post(REVIEWS, &review);
    let allowed = markers.api.until("RBAC to take effect", probe, |reply| {
        reply.body["status"]["allowed"] == true
    });
    allowed.await.map(drop)
}

fn user(markers: &Markers, number: u64) -> String {
    format!("{}:marker-{number}", markers.name)
}

/// The made-up resource is named after the kind of role that grants it.
fn rule(role_kind: &str, number: u64) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![MADE_UP_GROUP.into()]),
        resources: Some(vec![role_kind.into()]),
        resource_names: Some(vec![number.to_string()]),
        verbs: vec!["get".into()],
        non_resource_urls: None,
    }
}

/// It is read from JSON, since the type of `api_group` differs between Kubernetes versions.
fn role_reference(markers: &Markers, role_kind: &str) -> RoleRef {
    let reference =
        serde_json::json!({"apiGroup": RBAC_GROUP, "kind": role_kind, "name": markers.name});
    serde_json::from_value(reference).expect("these are the fields of a role reference")
}
