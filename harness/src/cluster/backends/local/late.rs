//! What an API server that starts from a seed may still lack when it first answers.

use serde_json::json;

use crate::cluster::client::{Api, Error, Request};

const SERVICES: &str = "/api/v1/namespaces/kube-system/services";
const PROBE: &str = "admitkit-probe";

/// No seed can hold this run's authority, and the server might publish it only after a webhook has
/// looked for it.
pub async fn publish_authority(api: &Api, authority: &str) -> Result<(), Error> {
    let published = json!({
        "metadata": {"name": "extension-apiserver-authentication"},
        "data": {"client-ca-file": authority},
    });
    let create = Request::post("/api/v1/namespaces/kube-system/configmaps", &published);
    // The server may have been first. A policy that lacks its parameter refuses this too, as it
    // does the server's own write.
    if let Err(error) = api.send(create).await?.ok() {
        tracing::debug!(%error, "the authority was not published");
    }
    Ok(())
}

/// The server answers that its range of Service addresses is full until it has read that range.
/// A dry run asks no allocator, so the probe is a real Service.
pub async fn await_address_allocator(api: &Api) -> Result<(), Error> {
    let service = json!({"metadata": {"name": PROBE}, "spec": {"ports": [{"port": 1}]}});
    let create = Request::post(SERVICES, &service);
    let answered = api.until("Service addresses", create, |reply| reply.code != 500);
    if answered.await?.is_ok() {
        api.call(Request::delete(format!("{SERVICES}/{PROBE}")))
            .await?;
    }
    Ok(())
}
