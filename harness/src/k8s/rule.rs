//! Which requests a hook or a policy applies to. This is the only place that matches rules.

use serde::{Deserialize, Serialize};

use super::{operation::Operation, resource::Resource, view::null_as_default};

const ANY: &str = "*";

/// One entry of a hook's `rules`, or of a policy's `resourceRules`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    #[serde(deserialize_with = "null_as_default")]
    pub api_groups: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub api_versions: Vec<String>,
    /// Each is a plural, optionally followed by a slash and a subresource.
    #[serde(deserialize_with = "null_as_default")]
    pub resources: Vec<String>,
    /// Each is an operation's spelling, or `*`.
    #[serde(deserialize_with = "null_as_default")]
    operations: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub scope: Scope,
    /// Only policies have these.
    #[serde(deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
}

/// Whether a rule is for namespaced kinds, cluster-scoped ones, or both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Cluster,
    Namespaced,
    #[default]
    #[serde(rename = "*")]
    Any,
}

/// An entry of a rule's `resources`, taken apart. Either part may be `*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourcePattern<'a> {
    pub plural: &'a str,
    /// Empty for the objects themselves.
    pub subresource: &'a str,
}

impl Rule {
    pub fn has_group(&self, group: &str) -> bool {
        lists(&self.api_groups, group)
    }

    pub fn has_version(&self, version: &str) -> bool {
        lists(&self.api_versions, version)
    }

    pub fn has_operation(&self, operation: Operation) -> bool {
        lists(&self.operations, operation.as_str())
    }

    /// Whether the rule spells the operation out, and does not only cover it by `*`.
    pub fn names_operation(&self, operation: Operation) -> bool {
        self.operations
            .iter()
            .any(|named| named == operation.as_str())
    }

    pub fn patterns(&self) -> impl Iterator<Item = ResourcePattern<'_>> {
        self.resources.iter().map(|pattern| {
            let (plural, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
            ResourcePattern {
                plural,
                subresource,
            }
        })
    }

    /// `*` matches every resource but no subresource, and `pods/*` matches every subresource and
    /// the Pods themselves.
    pub fn has_resource(&self, plural: &str, subresource: &str) -> bool {
        self.patterns().any(|pattern| {
            let has_plural = pattern.plural == ANY || pattern.plural == plural;
            let has_subresource = pattern.subresource == ANY || pattern.subresource == subresource;
            has_plural && has_subresource
        })
    }

    /// Whether the rule spells the resource out, with or without a subresource.
    pub fn names_resource(&self, resource: &Resource) -> bool {
        self.has_group(&resource.group)
            && self
                .patterns()
                .any(|pattern| pattern.plural == resource.plural)
    }

    /// Whether some version of the resource falls under the rule. By default, the API server
    /// converts a request in another version to the rule's.
    pub fn covers(&self, resource: &Resource, subresource: &str) -> bool {
        let is_in_scope = match self.scope {
            Scope::Any => true,
            Scope::Namespaced => resource.namespaced,
            Scope::Cluster => !resource.namespaced,
        };
        is_in_scope
            && self.has_group(&resource.group)
            && self.has_resource(&resource.plural, subresource)
    }

    /// Whether the rule applies to this operation on some version of the resource.
    pub fn matches(&self, operation: Operation, resource: &Resource, subresource: &str) -> bool {
        self.has_operation(operation) && self.covers(resource, subresource)
    }

    /// Whether both rules spell out one resource. A rule for everything overlaps with none.
    pub fn overlaps(&self, other: &Self) -> bool {
        let shares_resource = other
            .resources
            .iter()
            .any(|name| !name.starts_with(ANY) && self.resources.contains(name));
        let shares_group = other
            .api_groups
            .iter()
            .any(|group| group == ANY || self.has_group(group));
        shares_resource && shares_group
    }
}

/// Whether a list of a hook's or a role's rule has the value, or `*`.
pub fn lists(list: &[String], value: &str) -> bool {
    list.iter().any(|item| item == ANY || item == value)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rule(fields: Value) -> Rule {
        serde_json::from_value(fields).unwrap()
    }

    fn pods() -> Resource {
        Resource {
            plural: "pods".into(),
            namespaced: true,
            ..Resource::default()
        }
    }

    #[test]
    fn wildcards_match_as_in_the_api_server() {
        for (pattern, subresource, expected) in [
            ("*", "", true),
            ("*", "status", false),
            ("*/*", "", true),
            ("*/status", "status", true),
            ("*/status", "", false),
            ("pods/*", "", true),
            ("pods/*", "exec", true),
            ("pods", "exec", false),
            ("nodes/*", "", false),
        ] {
            let found = rule(json!({"resources": [pattern]})).has_resource("pods", subresource);
            assert_eq!(found, expected, "{pattern} on {subresource:?}");
        }
    }

    #[test]
    fn a_request_must_fit_operation_group_and_scope() {
        let mut rule = rule(json!({
            "apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"], "scope": null,
        }));
        assert!(rule.matches(Operation::Create, &pods(), ""));
        assert!(!rule.matches(Operation::Update, &pods(), ""));
        rule.scope = Scope::Cluster;
        assert!(!rule.matches(Operation::Create, &pods(), ""));
        rule.scope = Scope::Namespaced;
        rule.api_groups = vec!["metrics.k8s.io".into()];
        assert!(!rule.matches(Operation::Create, &pods(), ""));
    }

    #[test]
    fn a_rule_for_everything_overlaps_with_none() {
        let everything = rule(json!({"apiGroups": ["*"], "resources": ["*"]}));
        let pods = rule(json!({"apiGroups": [""], "resources": ["pods"]}));
        assert!(pods.overlaps(&pods));
        assert!(!pods.overlaps(&everything));
        assert!(!everything.overlaps(&everything));
    }
}
