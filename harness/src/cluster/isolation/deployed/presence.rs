//! Makes sure that there is something to test in a `deployed` run.
//!
//! Without a webhook every request is allowed, and so every scenario that expects that would pass.

use k8s_openapi::api::core::v1::Service;

use crate::{
    cluster::{
        client::{self, Api, Request},
        inventory,
        isolation::{Error, shared::NOT_MADE_BY_A_RUN},
    },
    k8s::{
        object::Fields,
        registration::{Hook, Phase},
        resource::encode,
    },
    project::Project,
};

const BINDINGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";

pub async fn check(api: &Api, project: &Project) -> Result<(), Error> {
    let registered = inventory::hooks(api, NOT_MADE_BY_A_RUN).await?;
    let mut declared: Vec<_> = project.hooks.iter().collect();
    declared.retain(|hook| hook.phase != Phase::Conversion);
    if declared.is_empty() {
        return check_any(api, &registered).await;
    }
    for wanted in declared {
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
    }
    Ok(())
}

/// The manifests do not say which hooks are meant, so any hook or policy will do.
async fn check_any(api: &Api, registered: &[Hook]) -> Result<(), Error> {
    for hook in registered {
        if !is_silently_absent(api, hook).await? {
            return Ok(());
        }
    }
    let bindings = Request::get(BINDINGS).with("labelSelector", NOT_MADE_BY_A_RUN);
    let bindings = api.send(bindings).await?.unless(&[404])?;
    if bindings.is_some_and(|list| !list.items("/items").is_empty()) {
        return Ok(());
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
