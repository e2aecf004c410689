//! How much of a quota the objects use that are older than it.

use serde_json::Value;

use crate::{
    cluster::{
        barriers::Markers,
        client::{Error, Request},
    },
    k8s::{object::Fields, quantity},
};

/// The use of one of a quota's resources, as a quantity. A quota with scopes starts from nothing.
pub async fn of(markers: &Markers, quota: &Value, name: &str) -> Result<String, Error> {
    let spec = &quota["spec"];
    if !spec.items("/scopes").is_empty() || spec["scopeSelector"].is_object() {
        return Ok("0".into());
    }
    let namespace = quota.namespace();
    let (part, resource) = match name.split_once('.') {
        Some((part @ ("requests" | "limits"), resource)) => (part, resource),
        _ if matches!(name, "cpu" | "memory" | "ephemeral-storage") => ("requests", name),
        _ => {
            let counted = name.strip_prefix("count/").unwrap_or(name);
            return Ok(list(markers, namespace, counted).await?.len().to_string());
        }
    };
    let total: f64 = if resource == "storage" {
        let claims = list(markers, namespace, "persistentvolumeclaims").await?;
        claims
            .iter()
            .map(|claim| amount(&claim["spec"], part, resource))
            .sum()
    } else {
        let pods = list(markers, namespace, "pods").await?;
        pods.iter().map(|pod| of_pod(pod, part, resource)).sum()
    };
    // Adding zero makes the empty sum positive.
    Ok(format!("{:.3}", total + 0.0))
}

/// The objects of a resource such as `deployments.apps`, or none if it is no resource.
async fn list(markers: &Markers, namespace: &str, name: &str) -> Result<Vec<Value>, Error> {
    let (plural, group) = name.split_once('.').unwrap_or((name, ""));
    let discovery = markers.catalog.current();
    let found = discovery
        .preferred()
        .find(|one| one.plural == plural && one.group == group);
    let Some(path) = found.map(|resource| resource.collection(namespace)) else {
        return Ok(Vec::new());
    };
    Ok(markers
        .api
        .call(Request::get(path))
        .await?
        .items("/items")
        .to_vec())
}

/// Containers and sidecars run together, and each other init container runs alone.
fn of_pod(pod: &Value, part: &str, resource: &str) -> f64 {
    let (mut together, mut alone) = (0.0, 0.0_f64);
    for container in pod.items("/spec/initContainers") {
        let own = amount(container, part, resource);
        if container["restartPolicy"] == "Always" {
            together += own;
        } else {
            alone = alone.max(together + own);
        }
    }
    for container in pod.items("/spec/containers") {
        together += amount(container, part, resource);
    }
    alone.max(together)
}

fn amount(holder: &Value, part: &str, resource: &str) -> f64 {
    let text = holder["resources"][part][resource].as_str().unwrap_or("0");
    quantity::amount(text).unwrap_or_else(|| {
        tracing::debug!(text, "a quantity does not count towards a quota");
        0.0
    })
}
