//! Makes a session's namespace.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::bindings::Bindings;
use crate::{
    cluster::client::{Api, Error, Reply, Request},
    environment::Environment,
    k8s::object::Fields,
    project::{config::NamespaceTemplate, scenario::NAMESPACE},
    runner::{Located, StepError},
};

/// Makes a namespace with the config's labels and annotations, and the template's over them.
///
/// Gives where it is, and what was stored.
pub async fn create(
    environment: &Environment,
    template: &NamespaceTemplate,
) -> Result<(Located, Value), StepError> {
    let name = fresh_name(&environment.id);
    let mut metadata = json!({"name": name, "labels": environment.isolation.scenario_labels()});
    json_patch::merge(&mut metadata, &json!(environment.project.config.namespace));
    json_patch::merge(&mut metadata, &json!(template));
    let metadata = Bindings::new(&name).fill_value(metadata)?;

    let request = Request::post("/api/v1/namespaces", &json!({"metadata": metadata}));
    let reply = environment.api().send(request).await?;
    // Only the user's labels and annotations can make it invalid.
    if reply.code == 422 {
        let message = reply.body.text("/message").replace(&name, NAMESPACE);
        return Err(StepError::Mistake(message));
    }
    let stored = reply.ok()?;
    let resource = environment.discovery().of(&stored);
    let located = Located {
        resource: resource.map_err(StepError::Mistake)?,
        namespace: String::new(),
        name,
    };
    Ok((located, stored))
}

/// Every name has one length, so that a hook that truncates or pads it always does so alike.
fn fresh_name(run: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("test-{run}-{:06}", COUNT.fetch_add(1, Ordering::Relaxed))
}

/// Waits while an earlier scenario's namespace of the same name is still on its way out.
pub async fn await_departure(api: &Api, namespace: &Located) -> Result<(), Error> {
    let what = format!("the old {} to go", namespace.name);
    api.until(&what, Request::get(namespace.path()), |reply: &Reply| {
        reply.body["metadata"]["deletionTimestamp"].is_null()
    })
    .await?;
    Ok(())
}
