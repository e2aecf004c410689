//! What the API server serves, and finding a kind in that.

use std::{collections::HashSet, sync::Arc};

use kube::core::discovery::v2::{
    ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery, APIGroupDiscoveryList, APIResourceDiscovery,
    GroupVersionKind,
};
use serde_json::Value;

use super::client::{Api, Error, Request};
use crate::{
    k8s::{
        object::Fields,
        policy::{MUTATING_VERSIONS, is_mutating_kind},
        resource::{Resource, Subresource},
    },
    project::source,
};

const MISSING_CRD: &str = "is its CRD among the manifests?";

/// Every version of every kind, in the server's order of preference.
#[derive(Debug, Default)]
pub struct Discovery(pub Vec<Arc<Resource>>);

impl Discovery {
    pub async fn fetch(api: &Api) -> Result<Self, Error> {
        let (core, named) = tokio::try_join!(list(api, "/api"), list(api, "/apis"))?;
        let groups = core.items.into_iter().chain(named.items);
        Ok(Self(groups.flat_map(resources_of).collect()))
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
        let mut seen = HashSet::new();
        self.0
            .iter()
            .filter(move |resource| seen.insert((&resource.group, &resource.plural)))
    }

    /// The preferred version of a kind.
    pub fn kind(&self, group: &str, kind: &str) -> Option<&Arc<Resource>> {
        self.0.iter().find(|resource| resource.is(group, kind))
    }

    /// One version of a kind, or a message that says what may have been meant.
    pub fn exact(&self, api_version: &str, kind: &str) -> Result<Arc<Resource>, String> {
        let same_kind = self.0.iter().filter(|resource| resource.kind == kind);
        let mut candidates = same_kind.clone();
        if let Some(found) = candidates.find(|resource| resource.api_version() == api_version) {
            return Ok(found.clone());
        }
        let versions = same_kind.map(|resource| resource.api_version());
        let help = if is_mutating_kind(kind) {
            MUTATING_VERSIONS.to_owned()
        } else {
            source::suggestion(api_version, versions).unwrap_or_else(|| self.help_for(kind))
        };
        Err(format!(
            "the cluster serves no {kind} in {api_version}; {help}"
        ))
    }

    pub fn of(&self, object: &Value) -> Result<Arc<Resource>, String> {
        self.exact(object.api_version(), object.kind())
    }

    /// The only resource with a subresource that takes `kind`, as Pods have for an Eviction.
    pub fn taking(&self, subresource: &str, kind: &str) -> Option<Arc<Resource>> {
        let takers = self.preferred().filter(|resource| {
            let mut subresources = resource.subresources.iter();
            subresources.any(|known| known.name == subresource && known.kind == kind)
        });
        match takers.collect::<Vec<_>>()[..] {
            [only] => Some(only.clone()),
            _ => None,
        }
    }

    /// Finds a kind as kubectl does: by kind, plural, singular or short name, then optionally
    /// `.group` or `.version.group`.
    pub fn named(&self, written: &str) -> Result<Arc<Resource>, String> {
        let lower = written.to_lowercase();
        let (name, group) = lower.split_once('.').unwrap_or((&lower, ""));
        let mut in_group = self.0.iter().filter(|resource| {
            resource.group.starts_with(group)
                || format!("{}.{}", resource.version, resource.group) == group
        });
        let by_name = in_group
            .clone()
            .find(|resource| resource.plural == name || resource.kind.eq_ignore_ascii_case(name));
        let found = by_name.or_else(|| {
            in_group.find(|resource| resource.nicknames.iter().any(|known| known == name))
        });
        found.cloned().ok_or_else(|| {
            let help = self.help_for(name);
            format!("the cluster serves no kind `{written}`; {help}")
        })
    }

    fn help_for(&self, unknown_kind: &str) -> String {
        let kinds = self.0.iter().map(|resource| &resource.kind);
        match source::nearest(unknown_kind, kinds) {
            Some(kind) => format!("did you mean `{kind}`?"),
            None => MISSING_CRD.to_owned(),
        }
    }
}

async fn list(api: &Api, path: &str) -> Result<APIGroupDiscoveryList, Error> {
    let request = Request::get(path).accepting(ACCEPT_AGGREGATED_DISCOVERY_V2);
    api.send(request).await?.read()
}

fn resources_of(group: APIGroupDiscovery) -> Vec<Arc<Resource>> {
    let name = group.metadata.unwrap_or_default().name.unwrap_or_default();
    let mut resources = Vec::new();
    for version in group.versions {
        let version_name = version.version.unwrap_or_default();
        for listed in version.resources {
            resources.push(Arc::new(resource(&name, &version_name, listed)));
        }
    }
    resources
}

fn resource(group: &str, version: &str, listed: APIResourceDiscovery) -> Resource {
    let subresources = listed.subresources.into_iter().map(|listed| Subresource {
        name: listed.subresource.unwrap_or_default(),
        kind: kind_in(listed.response_kind),
        verbs: listed.verbs,
    });
    let mut nicknames = listed.short_names;
    nicknames.extend(listed.singular_resource);
    Resource {
        group: group.to_owned(),
        version: version.to_owned(),
        kind: kind_in(listed.response_kind),
        plural: listed.resource.unwrap_or_default(),
        namespaced: listed.scope.as_deref() == Some("Namespaced"),
        verbs: listed.verbs,
        subresources: subresources.collect(),
        nicknames,
    }
}

fn kind_in(response: Option<GroupVersionKind>) -> String {
    response.unwrap_or_default().kind.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn discovery() -> Discovery {
        let resources = [
            ("", "v1", "Event", "events", "ev"),
            ("events.k8s.io", "v1", "Event", "events", "ev"),
            ("example.com", "v2", "Policy", "policies", "pol"),
            ("example.com", "v1", "Policy", "policies", "pol"),
        ];
        let resources = resources.map(|(group, version, kind, plural, nickname)| Resource {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural: plural.into(),
            nicknames: vec![nickname.into()],
            ..Resource::default()
        });
        Discovery(resources.map(Arc::new).into())
    }

    #[test]
    fn finds_a_kind_by_each_name_that_kubectl_takes() {
        for (written, api_version) in [
            ("event", "v1"),
            ("events.events", "events.k8s.io/v1"),
            ("pol", "example.com/v2"),
            ("Policy.v1.example.com", "example.com/v1"),
        ] {
            let found = discovery().named(written).unwrap();
            assert_eq!(found.api_version(), api_version, "{written}");
        }
    }

    #[test]
    fn suggests_what_was_meant() {
        let error = discovery().exact("example.com/v1", "Polcy").unwrap_err();
        assert!(error.ends_with("did you mean `Policy`?"), "{error}");
        let error = discovery().named("gadget").unwrap_err();
        assert!(error.ends_with(MISSING_CRD), "{error}");
    }
}
