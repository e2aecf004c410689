//! Tells an object that is on its way out from one that is stuck.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{
    cluster::{
        client::{Api, METADATA_LIST, Request},
        isolation::Error,
    },
    k8s::object::Fields,
};

/// The namespace controller takes 5 s for a namespace, so a working one finishes several in this.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(20);

/// An earlier run's namespace may be in the controller's queue behind one for each of its
/// scenarios. So the wait goes on for as long as that queue gets shorter.
#[derive(Default)]
pub struct Departure {
    /// When the terminating namespaces were last counted, and how many there were.
    last_count: Option<(Instant, usize)>,
}

impl Departure {
    /// Fails once `object`, which is being deleted, has come no nearer to going for too long.
    pub async fn check(&mut self, api: &Api, object: &Value) -> Result<(), Error> {
        let last_count = self.last_count;
        if last_count.is_some_and(|(time, _)| time.elapsed() < LONGEST_STANDSTILL) {
            return Ok(());
        }
        let terminating = Request::get("/api/v1/namespaces")
            .with("fieldSelector", "status.phase=Terminating")
            .accepting(METADATA_LIST);
        let count = api.call(terminating).await?.items("/items").len();
        if last_count.is_some_and(|(_, before)| count >= before) {
            return Err(Error::Conflict(stuck(object)));
        }
        self.last_count = Some((Instant::now(), count));
        Ok(())
    }
}

fn stuck(object: &Value) -> String {
    let conditions = object.items("/status/conditions").iter();
    let mut causes: Vec<_> = conditions
        .filter(|condition| object.is_namespace() && condition["status"] == "True")
        .map(|condition| condition.text("/message").to_owned())
        .collect();
    let finalizers = object.texts("/metadata/finalizers");
    let finalizers = finalizers.chain(object.texts("/spec/finalizers"));
    causes.extend(finalizers.map(|name| format!("it has the finalizer {name}")));
    format!(
        "the old {} has been terminating since {} ({}); remove what holds it",
        object.title(),
        object.text("/metadata/deletionTimestamp"),
        causes.join("; ")
    )
}
