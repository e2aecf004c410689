//! A kind that the API server serves, and the paths to its objects.

use serde::{Deserialize, Serialize};

/// An object's type, as its `apiVersion` and `kind` state it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TypeName {
    pub api_version: String,
    pub kind: String,
}

impl TypeName {
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}

/// One version of one kind, as discovery lists it.
#[derive(Clone, Debug, Default)]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub verbs: Vec<String>,
    pub subresources: Vec<Subresource>,
    /// The singular and the short names.
    pub nicknames: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Subresource {
    pub name: String,
    /// The kind that it takes, such as `Eviction` or `Scale`.
    pub kind: String,
    pub verbs: Vec<String>,
}

impl Resource {
    /// The plural, with its group if it has one. For a custom resource this is its CRD's name.
    pub fn full_name(&self) -> String {
        if self.group.is_empty() {
            self.plural.clone()
        } else {
            format!("{}.{}", self.plural, self.group)
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// Whether this is some version of the given kind.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    pub fn is_crd(&self) -> bool {
        self.is(super::crd::GROUP, super::crd::KIND)
    }

    /// Whether storing an object of this kind can change how other requests are served, or make
    /// the API server call another server.
    pub fn steers_requests(&self) -> bool {
        let steering = [
            "admissionregistration.k8s.io",
            "apiextensions.k8s.io",
            "apiregistration.k8s.io",
        ];
        steering.contains(&self.group.as_str())
    }

    /// The path of its objects in one namespace or, if that is empty, in all of them.
    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = if self.namespaced && !namespace.is_empty() {
            format!("namespaces/{}/", encode(namespace))
        } else {
            String::new()
        };
        format!("/{root}/{}/{scope}{}", self.api_version(), self.plural)
    }

    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), encode(name))
    }

    pub fn has_subresource(&self, name: &str) -> bool {
        self.subresources.iter().any(|known| known.name == name)
    }

    pub fn can(&self, verb: &str) -> bool {
        self.verbs.iter().any(|known| known == verb)
    }
}

/// The group of an `apiVersion`, which is empty for `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The plural of a built-in kind, by the rule that Kubernetes names them with. A custom kind's
/// plural is whatever its CRD says.
pub fn built_in_plural(kind: &str) -> String {
    let lower = kind.to_lowercase();
    if lower == "endpoints" {
        lower
    } else if lower.ends_with('s') {
        format!("{lower}es")
    } else if let Some(stem) = lower.strip_suffix('y') {
        format!("{stem}ies")
    } else {
        format!("{lower}s")
    }
}

/// Text as one path segment or query value.
pub fn encode(text: &str) -> String {
    let form: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    // A plus stands for a space only in a query, while `%20` does so everywhere.
    form.replace('+', "%20")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resource(group: &str, plural: &str) -> Resource {
        Resource {
            group: group.into(),
            version: "v1".into(),
            plural: plural.into(),
            namespaced: true,
            ..Resource::default()
        }
    }

    #[test]
    fn core_kinds_have_their_own_root() {
        assert_eq!(resource("", "pods").collection(""), "/api/v1/pods");
        let deployments = resource("apps", "deployments").collection("a");
        assert_eq!(deployments, "/apis/apps/v1/namespaces/a/deployments");
    }

    #[test]
    fn built_in_plurals_are_not_all_made_with_an_s() {
        let kinds = ["Pod", "StorageClass", "NetworkPolicy", "Endpoints"];
        let plurals = ["pods", "storageclasses", "networkpolicies", "endpoints"];
        assert_eq!(kinds.map(built_in_plural), plurals);
    }

    #[test]
    fn a_name_stays_one_segment() {
        let path = resource("", "pods").path("a", "../b c?d");
        assert_eq!(path, "/api/v1/namespaces/a/pods/..%2Fb%20c%3Fd");
    }
}
