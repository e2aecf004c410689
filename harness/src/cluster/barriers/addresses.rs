//! The allocator of Services' addresses.
//!
//! A server that has started from a seed may answer before it has read its range of addresses, and
//! then says that the range is full. No step's write changes that, so it is proved only once.

use serde_json::json;

use super::{Markers, markers::PROBE_NAME};
use crate::cluster::client::{Error, Request};

/// A dry run asks no allocator, so the probe is a real Service.
pub async fn await_allocator(markers: &Markers) -> Result<(), Error> {
    let api = &markers.api;
    let services = format!("/api/v1/namespaces/{}/services", markers.name);
    let service = json!({"metadata": {"name": PROBE_NAME}, "spec": {"ports": [{"port": 1}]}});
    let create = Request::post(&services, &service);
    let answered = api.until("Service addresses", create, |reply| reply.code != 500);
    // A policy that lacks its parameter may refuse either request, as it will every other. The
    // probe then stays, and takes only one address.
    if answered.await?.is_ok() {
        let path = format!("{services}/{PROBE_NAME}");
        api.send(Request::delete(path)).await?;
    }
    Ok(())
}
