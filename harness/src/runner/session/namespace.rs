//! Makes a session's namespace.

use std::sync::{
    LazyLock,
    atomic::{AtomicU32, Ordering},
};

use regex::Regex;
use serde_json::{Value, json};

use super::bindings::Bindings;
use crate::{
    cluster::client::{Api, Error, Reply, Request},
    environment::Environment,
    host::runtime::random_word,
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
    let name = template.name.clone().unwrap_or_else(fresh_name);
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
///
/// Both parts differ each time, so a second play shows any value that a hook derives from either.
fn fresh_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let number = COUNT.fetch_add(1, Ordering::Relaxed);
    format!("test-{}-{number:06}", random_word(6))
}

/// Whether a text has the name of any session's namespace in it.
pub fn is_named_in(text: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("test-[0-9a-f]{6}-[0-9]{6}").expect("a literal pattern"));
    NAME.is_match(text)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fresh_name_is_known_in_a_line_of_a_log() {
        assert!(is_named_in(&format!("admitted {}/web", fresh_name())));
        assert!(!is_named_in("admitted test-team-1/web"));
    }
}
