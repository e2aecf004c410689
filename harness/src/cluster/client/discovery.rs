//! What the API server serves, and the paths to it.

use std::sync::Arc;

use serde_json::Value;

use super::{Api, Error, Request, encode};
use crate::{input, object::Fields};

/// v2 came with Kubernetes 1.30.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

#[derive(Debug, Default)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub verbs: Vec<String>,
    /// Each subresource's name, and the kind that it takes.
    pub subresources: Vec<(String, String)>,
    /// The singular and the short names.
    nicknames: Vec<String>,
}

/// In the server's order of preference.
#[derive(Debug, Default)]
pub struct Discovery(pub Vec<Arc<Resource>>);

impl Resource {
    /// The plural, with its group if it has one.
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
            .trim_end_matches('.')
            .to_owned()
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// With an empty namespace, the collection of all namespaces.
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
        self.subresources
            .iter()
            .any(|(subresource, _)| subresource == name)
    }

    pub fn can(&self, verb: &str) -> bool {
        self.verbs.iter().any(|known| known == verb)
    }
}

impl Discovery {
    pub async fn fetch(api: &Api) -> Result<Self, Error> {
        let fetch = |path| {
            api.call(Request {
                accept: AGGREGATED,
                ..Request::get(path)
            })
        };
        let (core, groups) = tokio::try_join!(fetch("/api"), fetch("/apis"))?;
        let mut resources = Vec::new();
        for group in core.items("/items").iter().chain(groups.items("/items")) {
            for version in group.items("/versions") {
                resources.extend(
                    version
                        .items("/resources")
                        .iter()
                        .map(|resource| Arc::new(parse(group, version, resource))),
                );
            }
        }
        Ok(Self(resources))
    }

    pub fn serves(&self, group: &str, version: &str) -> bool {
        self.0
            .iter()
            .any(|resource| resource.group == group && resource.version == version)
    }

    pub fn has_group(&self, group: &str) -> bool {
        self.0.iter().any(|resource| resource.group == group)
    }

    /// Each kind once, in its preferred version.
    pub fn preferred(&self) -> impl Iterator<Item = &Arc<Resource>> {
        let mut seen = std::collections::HashSet::new();
        self.0
            .iter()
            .filter(move |resource| seen.insert((&resource.group, &resource.plural)))
    }

    pub fn exact(&self, api_version: &str, kind: &str) -> Result<Arc<Resource>, String> {
        let same_kind = || self.0.iter().filter(|resource| resource.kind == kind);
        same_kind()
            .find(|resource| resource.api_version() == api_version)
            .cloned()
            .ok_or_else(|| {
                let versions = input::suggestion(
                    api_version,
                    same_kind().map(|resource| resource.api_version()),
                );
                let help = versions
                    .or_else(|| self.suggest(kind))
                    .unwrap_or_else(|| "is its CRD among the manifests?".into());
                format!("the cluster serves no {kind} in {api_version}; {help}")
            })
    }

    pub fn of(&self, object: &Value) -> Result<Arc<Resource>, String> {
        self.exact(object.api_version(), object.kind())
    }

    /// The resource that has a subresource which takes `kind`, as Pods have for an Eviction.
    pub fn taking(&self, subresource: &str, kind: &str) -> Option<Arc<Resource>> {
        let mut takers = self.preferred().filter(|r| {
            r.subresources
                .iter()
                .any(|(name, k)| name == subresource && k == kind)
        });
        takers.next().filter(|_| takers.next().is_none()).cloned()
    }

    /// Finds a kind as kubectl does: by kind, plural, singular or short name, then optionally `.group` or `.version.group`.
    pub fn named(&self, written: &str) -> Result<Arc<Resource>, String> {
        let lower = written.to_lowercase();
        let (name, group) = lower.split_once('.').unwrap_or((&lower, ""));
        let in_group = self.0.iter().filter(|r| {
            r.group.starts_with(group) || format!("{}.{}", r.version, r.group) == group
        });
        let mut by_name = in_group
            .clone()
            .filter(|resource| resource.plural == name || resource.kind.eq_ignore_ascii_case(name));
        let by_nickname = || {
            in_group
                .clone()
                .find(|resource| resource.nicknames.iter().any(|nickname| nickname == name))
        };
        by_name.next().or_else(by_nickname).cloned().ok_or_else(|| {
            let help = self
                .suggest(name)
                .unwrap_or_else(|| "is its CRD among the manifests?".into());
            format!("the cluster serves no kind `{written}`; {help}")
        })
    }

    fn suggest(&self, kind: &str) -> Option<String> {
        input::nearest(kind, self.0.iter().map(|resource| &resource.kind))
            .map(|kind| format!("did you mean `{kind}`?"))
    }
}

fn parse(group: &Value, version: &Value, resource: &Value) -> Resource {
    let subresource = |sub: &Value| {
        (
            sub.text("/subresource").to_owned(),
            sub.text("/responseKind/kind").to_owned(),
        )
    };
    Resource {
        group: group.name().to_owned(),
        version: version.text("/version").to_owned(),
        kind: resource.text("/responseKind/kind").to_owned(),
        plural: resource.text("/resource").to_owned(),
        namespaced: resource["scope"] == "Namespaced",
        verbs: resource.texts("/verbs").map(str::to_owned).collect(),
        subresources: resource
            .items("/subresources")
            .iter()
            .map(subresource)
            .collect(),
        nicknames: resource
            .texts("/shortNames")
            .chain([resource.text("/singularResource")])
            .map(str::to_owned)
            .collect(),
    }
}
