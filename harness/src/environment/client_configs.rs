//! Has the API server check where the manifests' hooks lead.
//!
//! Each `clientConfig` is replaced before it is stored, so one that every cluster refuses would
//! otherwise pass. A dry run of a registration that has them as they were written finds those.

use serde_json::{Value, json};

use super::install::Error;
use crate::{
    cluster::{
        barriers::{Markers, registrations},
        client::{self, Request},
    },
    k8s::{object::VALIDATING, registration::Hook},
    project::manifests::Declared,
};

const REGISTRATIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

pub async fn check(markers: &Markers, hooks: &[Declared<Hook>]) -> Result<(), Error> {
    if hooks.is_empty() || refusal(markers, hooks).await?.is_none() {
        return Ok(());
    }
    for hook in hooks {
        if let Some(cause) = refusal(markers, std::slice::from_ref(hook)).await? {
            let message = format!("a cluster would refuse {}: {cause}", hook.name);
            return Err(hook.place.at("clientConfig").problem(message).into());
        }
    }
    Ok(())
}

async fn refusal(
    markers: &Markers,
    hooks: &[Declared<Hook>],
) -> Result<Option<String>, client::Error> {
    let stand_ins: Vec<_> = hooks.iter().enumerate().map(stand_in).collect();
    let registration = registrations::registration(markers, VALIDATING, "-check", &stand_ins);
    let request = Request::post(REGISTRATIONS, &registration).with("fieldValidation", "Strict");
    let reply = markers.api.send(request.dry_run()).await?;
    // Any other refusal is about the dry run, such as a policy's, and says nothing of the hooks.
    if !matches!(reply.code, 400 | 422) {
        return Ok(None);
    }
    let cause = &reply.body["details"]["causes"][0];
    if reply.code == 422 && !cause["field"].is_string() {
        return Ok(None);
    }
    let message = cause["message"].as_str().unwrap_or(reply.message());
    Ok(Some(message.to_owned()))
}

fn stand_in((index, hook): (usize, &Declared<Hook>)) -> Value {
    let mut client = hook.declaration["clientConfig"].clone();
    // This is commonly a placeholder that is filled in at deployment.
    if let Some(fields) = client.as_object_mut() {
        fields.remove("caBundle");
    }
    json!({
        "name": format!("hook-{index}.admitkit.test"),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": client,
    })
}
