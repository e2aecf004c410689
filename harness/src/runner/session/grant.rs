//! Gives the user of an `as` the one right that a request needs, for as long as it takes.
//!
//! With any more, a policy's `authorizer` and a hook's access reviews would say yes where a real
//! cluster says no. The right goes to a group of the session's own and not to the user, so that it
//! does not show in another scenario that asks as the same user.

use k8s_openapi::{
    api::rbac::v1::{PolicyRule, RoleRef, Subject},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::json;

use super::rights::{Need, rule};
use crate::{
    cluster::client::{Api, Error, Reply, Request, USER},
    environment::Environment,
    host::runtime::random_word,
    k8s::{
        object::{Fields, RBAC_GROUP},
        resource::{built_in_plural, encode},
    },
    project::scenario::Verb,
    runner::Located,
};

/// A made-up API group. Each role has a right in it that no other has, to tell when it works.
const MARKER_GROUP: &str = "admitkit.test";

/// A role and its binding, both in effect.
pub struct Grant {
    /// The group that has the right.
    pub group: String,
    /// The name of both objects.
    name: String,
    scope: Scope,
}

/// Where a grant holds.
enum Scope {
    Namespace(String),
    Cluster,
}

/// The names of a session's groups, each with the one that a snapshot shows in its place.
pub fn aliases(own_namespace: &str) -> [(String, String); 2] {
    [Scope::Namespace(String::new()), Scope::Cluster]
        .map(|scope| (scope.group(own_namespace), format!("{USER}:admitted")))
}

impl Grant {
    /// Grants what a request needs, and waits until RBAC allows it.
    pub async fn give(
        environment: &Environment,
        own_namespace: &str,
        need: &Need<'_>,
    ) -> Result<Self, Error> {
        let (api, located) = (environment.api(), need.located);
        let mut stored = None;
        if need.depends_on_stored() {
            stored = api.find(&located.path()).await?;
        }
        let scope = Scope::of(api, own_namespace, need).await?;
        let grant = Self {
            group: scope.group(own_namespace),
            name: format!("{USER}-{}", random_word(12)),
            scope,
        };
        grant
            .store(environment, need.rules(stored.as_ref()))
            .await?;
        grant.await_effect(api).await?;
        Ok(grant)
    }

    async fn store(
        &self,
        environment: &Environment,
        mut rules: Vec<PolicyRule>,
    ) -> Result<(), Error> {
        rules.push(rule("get", MARKER_GROUP, "grants", &self.name));
        let metadata = ObjectMeta {
            name: Some(self.name.clone()),
            labels: Some(environment.isolation.labels()),
            ..ObjectMeta::default()
        };
        let [role_kind, binding_kind] = self.scope.kinds();
        let role_ref = RoleRef {
            api_group: RBAC_GROUP.into(),
            kind: role_kind.into(),
            name: self.name.clone(),
        };
        let subject = Subject {
            kind: "Group".into(),
            name: self.group.clone(),
            ..Subject::default()
        };
        let role = json!({"metadata": metadata, "rules": rules});
        let binding = json!({"metadata": metadata, "roleRef": role_ref, "subjects": [subject]});
        let api = environment.api();
        // Only an admin may bind a role that does not exist yet, and a guest need not be one.
        api.call(Request::post(self.scope.collection(role_kind), &role))
            .await?;
        api.call(Request::post(self.scope.collection(binding_kind), &binding))
            .await?;
        Ok(())
    }

    /// RBAC hears of each kind in order, so by then the group's earlier grants have gone too.
    async fn await_effect(&self, api: &Api) -> Result<(), Error> {
        let access = json!({
            "verb": "get",
            "group": MARKER_GROUP,
            "resource": "grants",
            "name": self.name,
            "namespace": self.scope.namespace(),
        });
        let review = json!({"spec": {"groups": [self.group], "resourceAttributes": access}});
        let request = Request::post(
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            &review,
        );
        api.until(
            "the user's right to take effect",
            request,
            |reply: &Reply| reply.body["status"]["allowed"] == true,
        )
        .await?;
        Ok(())
    }

    /// Removes the role and the binding, so that no later step finds them in its namespace.
    pub async fn revoke(self, api: &Api) -> Result<(), Error> {
        let [role, binding] = self.scope.kinds().map(|kind| {
            let path = format!("{}/{}", self.scope.collection(kind), self.name);
            api.send(Request::delete(path))
        });
        let (role, binding) = tokio::try_join!(role, binding)?;
        role.unless(&[404])?;
        binding.unless(&[404])?;
        Ok(())
    }
}

impl Scope {
    /// The request's namespace, wherever a role can be kept there.
    async fn of(api: &Api, own_namespace: &str, need: &Need<'_>) -> Result<Self, Error> {
        let Located {
            resource,
            namespace,
            ..
        } = need.located;
        // The request would delete its own grant, and show that among its objects.
        let sweeps_roles =
            need.action.verb == Verb::DeleteCollection && resource.group == RBAC_GROUP;
        if namespace.is_empty() || sweeps_roles {
            return Ok(Self::Cluster);
        }
        if namespace != own_namespace {
            let found = api
                .find(&format!("/api/v1/namespaces/{}", encode(namespace)))
                .await?;
            if found.is_none_or(|found| found.is_being_deleted()) {
                return Ok(Self::Cluster);
            }
        }
        Ok(Self::Namespace(namespace.clone()))
    }

    /// Each scope has a group of its own, since RBAC's caches for the two do not keep in step.
    fn group(&self, own_namespace: &str) -> String {
        match self {
            Self::Namespace(_) => format!("admitted:{own_namespace}"),
            Self::Cluster => format!("admitted-anywhere:{own_namespace}"),
        }
    }

    fn namespace(&self) -> &str {
        match self {
            Self::Namespace(namespace) => namespace,
            Self::Cluster => "",
        }
    }

    /// The kinds of the role and of the binding.
    fn kinds(&self) -> [&'static str; 2] {
        match self {
            Self::Namespace(_) => ["Role", "RoleBinding"],
            Self::Cluster => ["ClusterRole", "ClusterRoleBinding"],
        }
    }

    fn collection(&self, kind: &str) -> String {
        let (root, plural) = (format!("/apis/{RBAC_GROUP}/v1"), built_in_plural(kind));
        match self {
            Self::Namespace(namespace) => {
                format!("{root}/namespaces/{}/{plural}", encode(namespace))
            }
            Self::Cluster => format!("{root}/{plural}"),
        }
    }
}
