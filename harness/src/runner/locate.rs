//! Finds the object that a step is about.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use crate::{
    cluster::discovery::Discovery,
    k8s::{object::Fields, resource::Resource},
    project::scenario::{Action, Subject, Verb},
};

/// Where in the API an object is, or would be.
#[derive(Clone, Debug)]
pub struct Located {
    pub resource: Arc<Resource>,
    /// The namespace, which is empty for a cluster-scoped kind.
    pub namespace: String,
    /// The name, which is empty for a collection, and before a name is generated.
    pub name: String,
}

/// What identifies an object, whichever version of its kind it is asked for in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    resource: String,
    namespace: String,
    name: String,
}

impl Located {
    /// The object's path.
    pub fn path(&self) -> String {
        self.resource.path(&self.namespace, &self.name)
    }

    /// The path of all objects of its kind in its namespace.
    pub fn collection(&self) -> String {
        self.resource.collection(&self.namespace)
    }

    pub fn key(&self) -> Key {
        Key {
            resource: self.resource.full_name(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }

    /// The object of this name in the same collection.
    pub fn with_name(&self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self.clone()
        }
    }

    /// `Kind/name`.
    pub fn title(&self) -> String {
        format!("{}/{}", self.resource.kind, self.name)
    }
}

/// Finds an action's object, or says what is wrong with the action.
///
/// `steps` has the objects of the earlier steps that have names.
pub fn locate(
    discovery: &Discovery,
    action: &Action,
    own_namespace: &str,
    steps: &HashMap<String, Located>,
) -> Result<Located, String> {
    let mut located = match &action.subject {
        Subject::Object(object) => Located {
            resource: resource_of(discovery, action, object)?,
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
        },
        Subject::Named { kind, name } => Located {
            resource: discovery.named(kind)?,
            namespace: String::new(),
            name: name.clone(),
        },
        // Its namespace is the workload's, which the step before it is about.
        Subject::WorkloadPod => Located {
            resource: discovery.exact("v1", "Pod")?,
            namespace: String::new(),
            name: String::new(),
        },
        Subject::Command(_) => return Err("a command is about no one object".into()),
        Subject::Step(step) => match steps.get(step) {
            Some(earlier) if !earlier.name.is_empty() => earlier.clone(),
            _ => {
                return Err(format!(
                    "`{step}` is neither kind/name nor a step that has an object"
                ));
            }
        },
    };
    if action.object().is_none()
        && let Some(version) = &action.api_version
    {
        located.resource = in_version(discovery, &located.resource, version)?;
    }

    if let Some(subresource) = &action.subresource
        && !located.resource.has_subresource(subresource)
    {
        let kind = &located.resource.kind;
        return Err(format!("{kind} has no subresource `{subresource}`"));
    }
    let needs_name = !matches!(action.verb, Verb::Create | Verb::DeleteCollection);
    if needs_name && located.name.is_empty() {
        return Err("this object needs a name".into());
    }

    let asked = action.namespace.as_deref().unwrap_or_default();
    if !located.resource.namespaced {
        located.namespace.clear();
    } else if !asked.is_empty() {
        asked.clone_into(&mut located.namespace);
    } else if located.namespace.is_empty() {
        own_namespace.clone_into(&mut located.namespace);
    }
    Ok(located)
}

/// The resource that an object is sent to.
fn resource_of(
    discovery: &Discovery,
    action: &Action,
    object: &Value,
) -> Result<Arc<Resource>, String> {
    let api_version = action.api_version.as_deref();
    let own = discovery.exact(api_version.unwrap_or(object.api_version()), object.kind());
    let Some(subresource) = &action.subresource else {
        return own;
    };
    match own {
        Ok(own) if own.has_subresource(subresource) => Ok(own),
        // Kinds such as Eviction and Binding go to another kind's subresource.
        own => discovery.taking(subresource, object.kind()).map_or(own, Ok),
    }
}

/// The same resource in another version, which may be written without its group.
fn in_version(
    discovery: &Discovery,
    resource: &Resource,
    version: &str,
) -> Result<Arc<Resource>, String> {
    if version.contains('/') || resource.group.is_empty() {
        discovery.exact(version, &resource.kind)
    } else {
        discovery.exact(&format!("{}/{version}", resource.group), &resource.kind)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::resource::{Subresource, built_in_plural};

    fn discovery() -> Discovery {
        let kinds = [
            ("", "v1", "Pod"),
            ("", "v1", "Node"),
            ("a.io", "v2", "Plan"),
            ("a.io", "v1", "Plan"),
        ];
        let resources = kinds.map(|(group, version, kind)| {
            let eviction = Subresource {
                name: "eviction".into(),
                kind: "Eviction".into(),
                ..Subresource::default()
            };
            Arc::new(Resource {
                group: group.into(),
                version: version.into(),
                kind: kind.into(),
                plural: built_in_plural(kind),
                namespaced: kind != "Node",
                subresources: Vec::from_iter((kind == "Pod").then_some(eviction)),
                ..Resource::default()
            })
        });
        Discovery(resources.into())
    }

    fn path(action: &Action) -> Result<String, String> {
        locate(&discovery(), action, "own", &HashMap::new()).map(|located| located.path())
    }

    fn create(kind: &str, namespace: &str) -> Action {
        let metadata = json!({"name": "a", "namespace": namespace});
        let object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
        Action::on(Verb::Create, Subject::Object(object))
    }

    #[test]
    fn the_steps_namespace_beats_the_objects_which_beats_the_scenarios() {
        assert_eq!(
            path(&create("Pod", "")).unwrap(),
            "/api/v1/namespaces/own/pods/a"
        );
        let mut action = create("Pod", "stated");
        assert_eq!(path(&action).unwrap(), "/api/v1/namespaces/stated/pods/a");
        action.namespace = Some("asked".into());
        assert_eq!(path(&action).unwrap(), "/api/v1/namespaces/asked/pods/a");
        assert_eq!(path(&create("Node", "stated")).unwrap(), "/api/v1/nodes/a");
    }

    #[test]
    fn a_version_may_be_written_without_its_group() {
        let mut action = Action::on(Verb::Get, Subject::parse("plan/a"));
        assert_eq!(
            path(&action).unwrap(),
            "/apis/a.io/v2/namespaces/own/plans/a"
        );
        action.api_version = Some("v1".into());
        assert_eq!(
            path(&action).unwrap(),
            "/apis/a.io/v1/namespaces/own/plans/a"
        );
    }

    #[test]
    fn an_eviction_goes_to_its_pod() {
        let mut action = create("Eviction", "");
        assert!(path(&action).is_err());
        action.subresource = Some("eviction".into());
        assert_eq!(path(&action).unwrap(), "/api/v1/namespaces/own/pods/a");
    }
}
