//! The Services in front of a workload, and the port to which they lead the hooks' calls.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, Service, ServicePort},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::namespace_of;
use crate::{
    k8s::{object::Fields, registration::Hook, view},
    project::source::Document,
};

const HTTPS_PORT: i32 = 443;

/// The Services that select Pods with these labels.
pub fn selecting(
    documents: &[&Document],
    namespace: &str,
    labels: &BTreeMap<String, String>,
) -> Vec<Service> {
    let mut services = Vec::new();
    for Document { value, place } in documents {
        if value.kind() != "Service" || namespace_of(value) != namespace {
            continue;
        }
        match view::read::<Service>(value) {
            Ok(service) if selects(&service, labels) => services.push(service),
            Ok(_) => {}
            Err(error) => tracing::debug!(%place, %error, "unreadable Service"),
        }
    }
    services
}

fn selects(service: &Service, labels: &BTreeMap<String, String>) -> bool {
    let selector = service
        .spec
        .as_ref()
        .and_then(|spec| spec.selector.as_ref());
    selector.is_some_and(|selector| {
        !selector.is_empty() && selector.iter().all(|(k, v)| labels.get(k) == Some(v))
    })
}

fn ports(service: &Service) -> &[ServicePort] {
    let ports = service.spec.as_ref().and_then(|spec| spec.ports.as_deref());
    ports.unwrap_or_default()
}

/// The number of a port that is given by its number or by its name.
pub fn port_number(container: &Container, port: &IntOrString) -> Option<u16> {
    let number = match port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            let mut ports = container.ports.iter().flatten();
            ports
                .find(|port| port.name.as_ref() == Some(name))?
                .container_port
        }
    };
    number.try_into().ok()
}

/// The port that a hook's Service leads to. A server that registers itself has no hook yet, so
/// then the only port counts, or the one that is named for webhooks, or the one behind 443.
pub fn hook_port(container: &Container, services: &[Service], hooks: &[Hook]) -> Option<u16> {
    for hook in hooks {
        let reference = &hook.declaration["clientConfig"]["service"];
        let number = reference["port"].as_i64().unwrap_or(HTTPS_PORT.into());
        let named = services
            .iter()
            .filter(|service| service.metadata.name.as_deref() == reference["name"].as_str());
        if let Some(port) = named
            .flat_map(ports)
            .find(|port| i64::from(port.port) == number)
        {
            return target(container, port);
        }
    }
    let own = container.ports.as_deref().unwrap_or_default();
    let for_webhooks = own.iter().find(|port| {
        own.len() == 1
            || port
                .name
                .as_ref()
                .is_some_and(|name| name.contains("webhook"))
    });
    if let Some(port) = for_webhooks {
        return port.container_port.try_into().ok();
    }
    let https = services
        .iter()
        .flat_map(ports)
        .find(|port| port.port == HTTPS_PORT)?;
    target(container, https)
}

fn target(container: &Container, port: &ServicePort) -> Option<u16> {
    let same = IntOrString::Int(port.port);
    port_number(container, port.target_port.as_ref().unwrap_or(&same))
}
