//! CustomResourceDefinitions.

use serde::Deserialize;
use serde_json::Value;

use super::{
    object::Fields,
    view::{self, Malformed, null_as_default},
};

pub const GROUP: &str = "apiextensions.k8s.io";
pub const KIND: &str = "CustomResourceDefinition";

/// What a CRD defines. Its schemas are large, so they stay in the JSON: see [`schema`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Crd {
    pub group: String,
    pub names: Names,
    pub scope: CrdScope,
    #[serde(deserialize_with = "null_as_default")]
    pub versions: Vec<CrdVersion>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Names {
    pub kind: String,
    pub plural: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum CrdScope {
    #[default]
    Namespaced,
    Cluster,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CrdVersion {
    pub name: String,
    pub served: bool,
    pub storage: bool,
    #[serde(deserialize_with = "null_as_default")]
    pub subresources: Subresources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Subresources {
    pub scale: Option<Scale>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scale {
    /// A path with dots, such as `.spec.replicas`.
    pub spec_replicas_path: String,
}

/// The part of a CRD that [`Crd`] is read from.
#[derive(Deserialize)]
struct Object {
    spec: Crd,
}

impl Crd {
    pub fn read(object: &Value) -> Result<Self, Malformed> {
        view::read(object).map(|Object { spec }| spec)
    }

    /// The CRD's own name, which the API server requires to be this.
    pub fn name(&self) -> String {
        format!("{}.{}", self.names.plural, self.group)
    }

    pub fn defines(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.names.kind == kind
    }

    pub fn served_versions(&self) -> impl Iterator<Item = &CrdVersion> {
        self.versions.iter().filter(|version| version.served)
    }

    /// The path of all objects of the kind, unless no version is served.
    pub fn collection(&self) -> Option<String> {
        let version = &self.served_versions().next()?.name;
        Some(format!(
            "/apis/{}/{version}/{}",
            self.group, self.names.plural
        ))
    }
}

/// The OpenAPI schema of one version of a CRD.
pub fn schema<'a>(crd: &'a Value, version: &str) -> Option<&'a Value> {
    let versions = crd.items("/spec/versions");
    let found = versions.iter().find(|found| found["name"] == version)?;
    found.pointer("/schema/openAPIV3Schema")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_its_objects_through_a_served_version() {
        let crd = json!({"spec": {
            "group": "example.com",
            "names": {"kind": "Policy", "plural": "policies"},
            "versions": [{"name": "v1", "served": false}, {"name": "v2", "served": true}],
        }});
        let crd = Crd::read(&crd).unwrap();
        assert_eq!(crd.collection().unwrap(), "/apis/example.com/v2/policies");
        assert!(crd.defines("example.com", "Policy"));
        assert!(!crd.defines("", "Policy"));
    }

    #[test]
    fn a_wrong_type_is_reported_with_its_path() {
        let crd = json!({"spec": {"versions": [{"served": "yes"}]}});
        let error = Crd::read(&crd).unwrap_err();
        assert_eq!(error.path, ["spec", "versions", "0", "served"]);
    }
}
