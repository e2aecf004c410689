//! Finds the object that a step is about.

use std::{collections::HashMap, sync::Arc};

use crate::{
    api::{Discovery, Resource},
    object::Fields,
    scenario::{Action, NAMESPACE, Scenario, Subject, Verb},
};

#[derive(Clone, Debug)]
pub struct Located {
    pub resource: Arc<Resource>,
    /// Empty for a cluster-scoped kind.
    pub namespace: String,
    /// Empty for a collection, and before a name is generated.
    pub name: String,
}

impl Located {
    pub fn path(&self) -> String {
        self.resource.path(&self.namespace, &self.name)
    }

    pub fn collection(&self) -> String {
        self.resource.collection(&self.namespace)
    }

    /// The same for every version of the object.
    pub fn key(&self) -> String {
        [
            &*self.resource.group,
            &self.resource.plural,
            &self.namespace,
            &self.name,
        ]
        .join("/")
    }
}

pub fn locate(
    discovery: &Discovery,
    action: &Action,
    namespace: &str,
    steps: &HashMap<String, Located>,
) -> Result<Located, String> {
    let (resource, stated, name) = match &action.subject {
        Subject::Object(object) => {
            let parent = action
                .subresource
                .as_ref()
                .and_then(|subresource| discovery.taking(subresource, object.kind()));
            let resource = match &action.api_version {
                Some(api_version) => discovery.exact(api_version, object.kind()),
                None => discovery.of(object),
            };
            (
                resource.or_else(|error| parent.ok_or(error))?,
                object.namespace(),
                object.name(),
            )
        }
        Subject::Named { kind, name } => (discovery.named(kind)?, "", name.as_str()),
        Subject::Step(step) => {
            let earlier = steps.get(step).filter(|earlier| !earlier.name.is_empty());
            let earlier = earlier.ok_or_else(|| {
                format!("`{step}` is neither kind/name nor a step that has an object")
            })?;
            (
                earlier.resource.clone(),
                earlier.namespace.as_str(),
                earlier.name.as_str(),
            )
        }
    };
    let resource = match action
        .api_version
        .as_ref()
        .filter(|_| action.object().is_none())
    {
        Some(version) if !version.contains('/') && !resource.group.is_empty() => {
            discovery.exact(&format!("{}/{version}", resource.group), &resource.kind)?
        }
        Some(api_version) => discovery.exact(api_version, &resource.kind)?,
        None => resource,
    };
    if let Some(subresource) = action
        .subresource
        .as_ref()
        .filter(|name| !resource.has_subresource(name))
    {
        return Err(format!(
            "{} has no subresource `{subresource}`",
            resource.kind
        ));
    }
    if name.is_empty() && !matches!(action.verb, Verb::Create | Verb::DeleteCollection) {
        return Err("this object needs a name".into());
    }
    let namespace = [
        action.namespace.as_deref().unwrap_or_default(),
        stated,
        namespace,
    ]
    .into_iter()
    .find(|name| !name.is_empty());
    let namespace = namespace
        .filter(|_| resource.namespaced)
        .unwrap_or_default()
        .to_owned();
    Ok(Located {
        resource,
        namespace,
        name: name.to_owned(),
    })
}

pub fn writes_outside(discovery: &Discovery, scenario: &Scenario) -> bool {
    let mut named = HashMap::new();
    scenario.all_steps().any(|step| {
        let Ok(mut located) = locate(discovery, &step.action, NAMESPACE, &named) else {
            return step.action.verb != Verb::Get;
        };
        let is_outside = step.action.verb != Verb::Get && located.namespace != NAMESPACE;
        // Stands for a name that is not generated yet.
        located.name.push('-');
        named.extend(step.name.clone().map(|name| (name, located)));
        is_outside
    })
}
