//! The rights that a request needs in order to reach hooks and policies.

use http::Method;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use crate::{
    k8s::{
        object::{Fields, RBAC_GROUP},
        resource::built_in_plural,
    },
    project::scenario::{Action, Verb},
    runner::Located,
};

const CERTIFICATES_GROUP: &str = "certificates.k8s.io";

/// A request, as far as it decides which rights are needed.
pub struct Need<'a> {
    pub action: &'a Action,
    pub located: &'a Located,
    pub method: &'a Method,
    /// What is sent.
    pub body: &'a Value,
}

impl Need<'_> {
    /// Whether [`Self::rules`] needs the stored object.
    pub fn depends_on_stored(&self) -> bool {
        let group = self.located.resource.group.as_str();
        let names_others = matches!(group, RBAC_GROUP | CERTIFICATES_GROUP);
        self.may_create() || (names_others && self.action.verb == Verb::Patch)
    }

    /// Whether it makes the object if that is missing.
    fn may_create(&self) -> bool {
        matches!(self.action.verb, Verb::Apply | Verb::Update) && self.action.subresource.is_none()
    }

    /// The least that lets the request through.
    pub fn rules(&self, stored: Option<&Value>) -> Vec<PolicyRule> {
        let resource = &self.located.resource;
        let target = match &self.action.subresource {
            Some(subresource) => format!("{}/{subresource}", resource.plural),
            None => resource.plural.clone(),
        };
        let mut rules = vec![rule(self.verb(), &resource.group, &target, self.name())];
        if self.may_create() && stored.is_none() {
            rules.push(rule("create", &resource.group, &target, self.name()));
        }
        if !matches!(*self.method, Method::GET | Method::DELETE) {
            rules.extend(self.further_rule(stored.unwrap_or(self.body)));
        }
        rules
    }

    /// The verb as RBAC knows it.
    fn verb(&self) -> &'static str {
        match *self.method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if self.action.verb == Verb::DeleteCollection => "deletecollection",
            Method::DELETE => "delete",
            _ => "get",
        }
    }

    /// The name in the request's path. A plain create has none, so RBAC cannot limit it to one.
    fn name(&self) -> &str {
        if self.action.verb == Verb::Create && self.action.subresource.is_none() {
            ""
        } else {
            &self.located.name
        }
    }

    /// The right that the API server also asks for before it writes an object of certain kinds.
    fn further_rule(&self, object: &Value) -> Option<PolicyRule> {
        let resource = &self.located.resource;
        let signer = object.text("/spec/signerName");
        let subresource = self.action.subresource.as_deref();
        match (resource.group.as_str(), resource.kind.as_str(), subresource) {
            // Nobody may hand out a right that they lack, unless they may escalate or bind.
            (RBAC_GROUP, "Role" | "ClusterRole", _) => {
                Some(rule("escalate", RBAC_GROUP, &resource.plural, self.name()))
            }
            (RBAC_GROUP, _, _) => {
                let roles = built_in_plural(object.text("/roleRef/kind"));
                Some(rule(
                    "bind",
                    RBAC_GROUP,
                    &roles,
                    object.text("/roleRef/name"),
                ))
            }
            (CERTIFICATES_GROUP, _, Some("approval")) => {
                Some(rule("approve", CERTIFICATES_GROUP, "signers", signer))
            }
            (CERTIFICATES_GROUP, _, Some("status")) => {
                Some(rule("sign", CERTIFICATES_GROUP, "signers", signer))
            }
            _ => None,
        }
    }
}

/// One verb on one resource, and on one object of it unless `name` is empty.
pub fn rule(verb: &str, group: &str, resource: &str, name: &str) -> PolicyRule {
    PolicyRule {
        verbs: vec![verb.to_owned()],
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(vec![resource.to_owned()]),
        resource_names: (!name.is_empty()).then(|| vec![name.to_owned()]),
        ..PolicyRule::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{k8s::resource::Resource, project::scenario::Subject};

    fn located(group: &str, kind: &str) -> Located {
        let resource = Resource {
            group: group.into(),
            kind: kind.into(),
            plural: built_in_plural(kind),
            ..Resource::default()
        };
        Located {
            resource: resource.into(),
            namespace: "team".into(),
            name: "a".into(),
        }
    }

    fn rules(
        verb: Verb,
        method: &Method,
        located: &Located,
        stored: Option<&Value>,
    ) -> Vec<PolicyRule> {
        let need = Need {
            action: &Action::on(verb, Subject::default()),
            located,
            method,
            body: &Value::Null,
        };
        need.rules(stored)
    }

    #[test]
    fn an_apply_may_create_only_what_is_missing() {
        let (pod, patch) = (located("", "Pod"), rule("patch", "", "pods", "a"));
        let missing = rules(Verb::Apply, &Method::PATCH, &pod, None);
        assert_eq!(missing, [patch.clone(), rule("create", "", "pods", "a")]);
        assert_eq!(
            rules(Verb::Apply, &Method::PATCH, &pod, Some(&json!({}))),
            [patch]
        );
    }

    #[test]
    fn a_binding_may_name_only_its_own_role() {
        let binding = located(RBAC_GROUP, "RoleBinding");
        let stored = json!({"roleRef": {"kind": "ClusterRole", "name": "view"}});
        let wanted = [
            rule("patch", RBAC_GROUP, "rolebindings", "a"),
            rule("bind", RBAC_GROUP, "clusterroles", "view"),
        ];
        assert_eq!(
            rules(Verb::Patch, &Method::PATCH, &binding, Some(&stored)),
            wanted
        );
    }
}
