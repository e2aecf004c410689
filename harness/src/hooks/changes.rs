//! Learns from the API server that objects have changed.

use std::time::Duration;

use futures::TryStreamExt;
use http::header;
use kube::api::WatchEvent;
use serde_json::Value;

use crate::{
    host::{listen::BoxError, runtime::Task},
    k8s::object::Fields,
};

/// Only names are needed, and the API server then sends nothing else.
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
/// A watch that has just failed would fail again at once.
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// Calls `changed` with the name of each object of a list, and again whenever one changes or goes.
/// `list` is a path and a query.
pub fn follow(
    client: kube::Client,
    list: String,
    changed: impl Fn(&str) + Send + Sync + 'static,
) -> Task {
    Task::spawn(async move {
        loop {
            if let Err(error) = watch(&client, &list, &changed).await {
                tracing::debug!(list, %error, "a watch ended");
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    })
}

async fn watch(client: &kube::Client, list: &str, changed: impl Fn(&str)) -> Result<(), BoxError> {
    let separator = if list.contains('?') { '&' } else { '?' };
    let request = http::Request::get(format!("{list}{separator}watch=true&resourceVersion=0"))
        .header(header::ACCEPT, METADATA)
        .body(Vec::new())?;
    let mut events = std::pin::pin!(client.request_events::<Value>(request).await?);
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Added(object)
            | WatchEvent::Modified(object)
            | WatchEvent::Deleted(object) => {
                changed(object.name());
            }
            WatchEvent::Error(status) => return Err(status.message.into()),
            WatchEvent::Bookmark(_) => {}
        }
    }
    Ok(())
}
