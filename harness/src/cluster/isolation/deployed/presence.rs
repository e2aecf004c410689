//! Makes sure that there is something to test in a `deployed` run.
//!
//! Without a webhook every request is allowed, and so every scenario that expects that would pass.

use k8s_openapi::api::core::v1::Service;

use crate::{
    cluster::{
        client::{self, Api, Request},
        discovery::Discovery,
        inventory,
        isolation::{Error, shared::NOT_MADE_BY_A_RUN},
    },
    k8s::{
        object::Fields,
        policy::Policy,
        registration::{Hook, Phase},
        resource::encode,
    },
    project::{Project, manifests::Manifests},
    transcript::policies::PolicySet,
};

pub async fn check(api: &Api, project: &Project) -> Result<(), Error> {
    let registered = inventory::hooks(api, NOT_MADE_BY_A_RUN).await?;
    let discovery = Discovery::fetch(api).await?;
    let stored = inventory::policies_and_bindings(api, &discovery, NOT_MADE_BY_A_RUN).await?;
    let bound = PolicySet::new(&stored);

    let mut hooks: Vec<_> = project.hooks.iter().collect();
    hooks.retain(|hook| hook.phase != Phase::Conversion);
    let policies = policies_to_find(&project.manifests);
    if hooks.is_empty() && policies.is_empty() {
        return check_any(api, &registered, &bound).await;
    }
    for wanted in hooks {
        check_hook(api, wanted, &registered).await?;
    }
    for wanted in policies {
        if bound.find(wanted.phase, &wanted.name).is_none() {
            let cause = format!("the policy {} is not there, or not bound", wanted.name);
            return Err(Error::NotDeployed(cause));
        }
    }
    Ok(())
}

/// A library may ship policies that a cluster is free to leave unbound. Its bindings, if the
/// manifests have any, tell which are meant.
fn policies_to_find(manifests: &Manifests) -> Vec<&Policy> {
    let bindings = &manifests.bindings;
    let mut policies: Vec<&Policy> = manifests.policies.iter().map(|one| &one.item).collect();
    if !bindings.is_empty() {
        policies.retain(|policy| bindings.iter().any(|binding| policy.is_bound_by(binding)));
    }
    policies
}

async fn check_hook(api: &Api, wanted: &Hook, registered: &[Hook]) -> Result<(), Error> {
    let name = &wanted.name;
    let mut hooks = registered.iter();
    let Some(hook) = hooks.find(|hook| hook.name == *name && hook.phase == wanted.phase) else {
        return Err(Error::NotDeployed(format!("{name} is not registered")));
    };
    if is_silently_absent(api, hook).await? {
        return Err(Error::NotDeployed(format!(
            "{name} fails open, and its Service has no ready endpoint"
        )));
    }
    Ok(())
}

/// The manifests do not say what is meant, so any hook or policy will do.
async fn check_any(api: &Api, registered: &[Hook], bound: &PolicySet) -> Result<(), Error> {
    if bound.iter().next().is_some() {
        return Ok(());
    }
    for hook in registered {
        if !is_silently_absent(api, hook).await? {
            return Ok(());
        }
    }
    let cause = "the cluster has no working hook and no bound policy";
    Err(Error::NotDeployed(cause.into()))
}

/// Whether nothing can answer the hook's calls, and no step would show that.
async fn is_silently_absent(api: &Api, hook: &Hook) -> Result<bool, client::Error> {
    let (false, Some((namespace, name))) = (hook.fails_closed, &hook.target.service) else {
        return Ok(false);
    };
    let (namespace, encoded_name) = (encode(namespace), encode(name));
    let path = format!("/api/v1/namespaces/{namespace}/services/{encoded_name}");
    let reply = api.send(Request::get(path)).await?;
    if reply.code == 404 {
        return Ok(true);
    }
    let service: Service = reply.read()?;
    if service
        .spec
        .is_some_and(|spec| spec.external_name.is_some())
    {
        return Ok(false);
    }
    let path = format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices");
    let selector = format!("kubernetes.io/service-name={name}");
    let request = Request::get(path).with("labelSelector", &selector);
    for slice in api.call(request).await?.items("/items") {
        // An endpoint whose state is unknown counts as ready.
        let mut endpoints = slice.items("/endpoints").iter();
        if endpoints.any(|endpoint| endpoint["conditions"]["ready"] != false) {
            return Ok(false);
        }
    }
    Ok(true)
}
